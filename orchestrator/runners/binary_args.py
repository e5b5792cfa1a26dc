"""The --args of a plain executable. It is split into words first, so that a value stays one argument."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from orchestrator.base.errors import UsageError

PLACEHOLDERS = (
    "model", "tokenizer", "weights", "threads", "prompt", "prompt_tokens", "max_new_tokens", "context_length",
    "iter", "warmup", "method",
)  # fmt: skip

_BRACES = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|[{}]")


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(
            "bad-args", f"Cannot split --args: {str(error).lower()}. Check its quotes."
        ) from None


class Template:
    def __init__(self, text: str) -> None:
        self._words = words(text)
        self.names: set[str] = set()
        for found in (found for word in self._words for found in _BRACES.finditer(word)):
            if found[1] in PLACEHOLDERS:
                self.names.add(found[1])
            elif found[0] not in ("{{", "}}"):
                known = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
                raise UsageError(
                    "bad-args",
                    f"--args holds {found[0]}, which is none of {known}. Write a plain brace twice.",
                )

    def fill(self, values: Mapping[str, object]) -> list[str]:
        return [
            _BRACES.sub(lambda found: str(values[found[1]]) if found[1] else found[0][0], word)
            for word in self._words
        ]
