"""Our own JSON, one row at a time, so that a whole history never has to fit in memory as text.

ijson is too strict for this: it refuses NaN, integers past 64 bits, and the marks between joined files.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from orchestrator.base.problems import Problem
from orchestrator.formats import json_text, limits
from orchestrator.results.rows import Results, Row

BLOCK_CHARS = limits.MIB
START = re.compile(r'[\s\ufeff]*\{\s*"rows"\s*:\s*\[')


def write(results: Results) -> str:
    """The document of `Results.to_json`, with a line for each row and each problem."""
    rows, problems = _lines(results.rows), _lines(results.problems)
    return "".join(['{\n  "rows": [', *rows, '\n  ],\n  "problems": [', *problems, "\n  ]\n}\n"])


def _lines(records: Iterable[Row | Problem]) -> Iterator[str]:
    for number, record in enumerate(records):
        yield ",\n    " if number else "\n    "
        yield json.dumps(record.to_json(), allow_nan=False)


def items(stream: TextIO) -> Iterator[tuple[str, Any]]:
    """Each item of each list in the file's objects, with its list's key. Raises `ValueError`."""
    cursor = _Cursor(stream)
    while cursor.peek():
        for _ in cursor.each("{", "}"):
            key = cursor.value()
            cursor.take(":")
            if cursor.peek() == "[":
                yield from ((key, cursor.value()) for _ in cursor.each("[", "]"))
            elif cursor.value() and key in ("rows", "problems"):
                raise ValueError(f"`{key}` is not a list")


def _shared(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Names and labels repeat in every row, and are kept once."""
    return {sys.intern(key): sys.intern(value) if type(value) is str else value for key, value in pairs}


class _Cursor:
    """A place in a text, of which only the next block is held."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._decoder = json.JSONDecoder(object_pairs_hook=_shared)
        self._text, self._at = "", 0

    def peek(self) -> str:
        """The next character that is no space. It is empty at the end."""
        while not (found := json_text.NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def take(self, mark: str) -> None:
        if self.peek() != mark:
            raise ValueError(f"expecting {mark!r}")
        self._at += 1

    def each(self, opening: str, closing: str) -> Iterator[None]:
        """Stop before each member of a list or an object, for the caller to read it."""
        self.take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self.take(",")
                yield
        self.take(closing)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                found, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if len(self._text) - self._at > limits.LINE_CHARS or not self._read_more():
                    raise ValueError(error.msg.removesuffix(" at").lower()) from None
                continue
            # A number that is cut at the end of a block, as in `1.5e+`, still reads as a number.
            if len(self._text) - end > len("e+") or not self._read_more():
                self._at = end
                return found

    def _read_more(self) -> bool:
        if block := self._stream.read(BLOCK_CHARS):
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)
