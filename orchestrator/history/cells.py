"""Stored cells, checked as they are read. SQLite keeps anything in any column."""

from __future__ import annotations

import json
import math
from datetime import datetime
from functools import lru_cache
from typing import Any

from orchestrator.base.errors import UsageError

DAMAGE = (ValueError, TypeError, RecursionError)
"""What the functions below raise for a damaged cell."""


def damaged(subject: str, run_id: object, time: object) -> UsageError:
    return UsageError(
        "history-damaged",
        f"The history holds a damaged cell in {subject}, of run {run_id!r:.80} at {time!r:.40}. Restore a "
        "copy, or import the runs' folders into a new history.",
    )


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


# These repeat from night to night, so rows share them.
@lru_cache(1024)
def mapping(cell: str) -> dict[str, Any]:
    if not isinstance(found := _DECODER.decode(cell), dict):
        raise TypeError(cell)
    return found


@lru_cache(1024)
def texts(cell: str) -> tuple[str, ...]:
    found = _DECODER.decode(cell)
    if not isinstance(found, list) or not all(isinstance(item, str) for item in found):
        raise TypeError(cell)
    return tuple(found)


@lru_cache(4096)
def check_run(time: str, *names: str | None) -> None:
    datetime.fromisoformat(time)
    if not all(isinstance(name, str | None) for name in names):
        raise TypeError(names)


def check_numbers(value: float, low: float | None, high: float | None, rounds: int | None) -> None:
    finite = math.isfinite
    if not (finite(value) and finite(low or 0) and finite(high or 0) and finite(rounds or 0)):
        raise ValueError(value)
