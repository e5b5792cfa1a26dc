"""Reads flatbuffer tables from bytes that nobody vouches for.

The `flatbuffers` package has no verifier in Python: it follows any offset and trusts any length. Here each
read is checked against the buffer's end, and all reads share a budget, since a small file can point a
million times at one long vector.
"""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator
from typing import Any

MAX_ITEMS = 2_000_000
"""Vector items visited in one file. A 30-layer LLM needs about 10,000."""
TEXT_BYTES_PER_ITEM = 16


class Malformed(ValueError):
    pass


class Reader:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data = data
        # Sound files visit no byte twice, so a small file gets a small budget.
        self._budget = min(MAX_ITEMS, len(data))

    def unpack(self, layout: str, at: int) -> tuple[Any, ...]:
        try:
            if at >= 0:
                return struct.unpack_from("<" + layout, self.data, at)
        except (struct.error, OverflowError):
            pass
        raise Malformed("an offset points outside the file")

    def follow(self, at: int) -> int:
        return at + int(self.unpack("I", at)[0])

    def spend(self, items: int) -> None:
        self._budget -= items
        if self._budget < 0:
            raise Malformed(f"it lists more items than it can hold, or over {MAX_ITEMS:,}")

    def root(self, at: int = 0) -> Table:
        return Table(self, self.follow(at))


class Table:
    """Fields go by their place in the schema, from 0. A union takes two places: its type, then its value."""

    def __init__(self, reader: Reader, at: int) -> None:
        self._reader, self._at = reader, at
        self._vtable = at - reader.unpack("i", at)[0]
        self._fields = (reader.unpack("H", self._vtable)[0] - 4) // 2

    def number(self, field: int, layout: str) -> Any:
        at = self.locate(field)
        return self._reader.unpack(layout, at)[0] if at else 0

    def table(self, field: int) -> Table | None:
        at = self.locate(field)
        return Table(self._reader, self._reader.follow(at)) if at else None

    def span(self, field: int, item_bytes: int = 1) -> tuple[int, int]:
        """Where a vector's items start, and how many there are."""
        if not (at := self.locate(field)):
            return 0, 0
        at = self._reader.follow(at)
        count = self._reader.unpack("I", at)[0]
        if at + 4 + count * item_bytes > len(self._reader.data):
            raise Malformed("a list runs past the end of the file")
        return at + 4, count

    def numbers(self, field: int, layout: str) -> tuple[Any, ...]:
        start, count = self.span(field, struct.calcsize(layout))
        self._reader.spend(count)
        return self._reader.unpack(f"{count}{layout}", start)

    def text(self, field: int) -> str:
        start, count = self.span(field)
        self._reader.spend(count // TEXT_BYTES_PER_ITEM)
        return self._reader.data[start : start + count].decode("utf-8", "replace")

    def tables(self, field: int) -> Iterator[Table]:
        start, count = self.span(field, 4)
        self._reader.spend(count)
        return (self._reader.root(start + 4 * index) for index in range(count))

    def item(self, field: int, index: int) -> Table:
        start, count = self.span(field, 4)
        if not 0 <= index < count:
            raise Malformed("an index is out of range")
        return self._reader.root(start + 4 * index)

    def locate(self, field: int) -> int:
        """Where the field is in the file; 0 if it is left out, as one with its default value is."""
        offset = self._reader.unpack("H", self._vtable + 4 + 2 * field)[0] if field < self._fields else 0
        return self._at + offset if offset else 0
