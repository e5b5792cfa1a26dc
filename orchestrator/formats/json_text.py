"""JSON within the limit on nesting: whole, one value after another, or in the middle of a line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from orchestrator.formats import limits

_DECODER = json.JSONDecoder()
_NOT_SPACE = re.compile(r"[^\s\ufeff\x1a]")  # Joined files keep their BOMs; DOS's `copy` ends with Ctrl-Z.


class TooDeepError(ValueError):
    pass


def value_at(text: str, start: int = 0) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends. Raises `ValueError`."""
    try:
        found, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise TooDeepError from None
    level = [found] if isinstance(found, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    if level:
        raise TooDeepError
    return found, end


def values(text: str, start: int = 0) -> Iterator[Any]:
    while following := _NOT_SPACE.search(text, start):
        found, start = value_at(text, following.start())
        yield found


def value(text: str) -> Any:
    (found,) = values(text)
    return found
