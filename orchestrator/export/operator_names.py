"""X.modules.json: the module that each operator of X.pte came from.

The instructions are numbered only as the .pte is written, so the names lie beside it and hold its hash.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orchestrator.base import digests, storage

ENDING = "modules.json"
MAX_BYTES = 16 << 20
"""A 30-layer LLM needs about 0.2 MB."""


@dataclass
class MethodNames:
    """An empty name stands for the model's own `forward`, or for a module that is not known."""

    kernels: dict[int, str] = field(default_factory=dict)
    """By instruction."""
    delegates: dict[int, dict[int, str]] = field(default_factory=dict)
    """By instruction, and then by the debug handle of each node that was delegated."""


@dataclass
class _Stored:
    sha256: str
    methods: dict[str, MethodNames]


def beside(pte: Path) -> Path:
    return pte.with_name(f"{pte.stem}.{ENDING}")


def write(pte: Path, methods: dict[str, MethodNames]) -> None:
    storage.write_text(beside(pte), json.dumps(asdict(_Stored(digests.digest(pte), methods))))


def read(pte: Path) -> dict[str, MethodNames]:
    """By method. Empty if the file is missing, is damaged, or was left by another export."""
    file = beside(pte)
    try:
        if not file.is_file() or file.stat().st_size > MAX_BYTES:
            return {}
        stored = TypeAdapter(_Stored).validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return {}
    return stored.methods if stored.sha256 == digests.digest(pte) else {}


def enclosing(names: Iterable[str]) -> str:
    """The innermost module that holds all of these."""
    levels = zip(*(name.split(".") for name in names), strict=False)
    return ".".join(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))
