"""JSON that is whole, one value after another, or in the middle of a line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

_DECODER = json.JSONDecoder()
NOT_SPACE = re.compile(r"[^\s\ufeff\x1a]")  # Joined files keep their BOMs; DOS's `copy` ends with Ctrl-Z.


class TooDeepError(ValueError):
    """In a log or a cell this is damage like any other, so it is a `ValueError`."""


def value_at(text: str, start: int = 0) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends. Raises `ValueError`."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        raise TooDeepError from None


def values(text: str, start: int = 0) -> Iterator[Any]:
    while following := NOT_SPACE.search(text, start):
        found, start = value_at(text, following.start())
        yield found


def value(text: str) -> Any:
    (found,) = values(text)
    return found
