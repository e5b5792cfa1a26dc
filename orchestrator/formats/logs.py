"""Results inside a log of any length, whatever comes before them on a line.

The log is searched a block at a time for each reader's markers, so only the lines that matter cost any
Python, and memory does not grow with the log.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Protocol, TextIO

from orchestrator.formats import limits
from orchestrator.formats.collector import RowCollector

_BLOCK_CHARS = 1 << 18
_AHEAD_CHARS = 4096
_WRAPPED = re.compile(r"[0-9.e+]\n[0-9.e+]{1,20}$", re.MULTILINE)
"""A line's last character, where the next line holds only the rest of a number."""
COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


class LogReader(Protocol):
    def markers(self, block: str) -> Sequence[str]:
        """It is given each line of the block that holds one of these. Each costs a pass over the block."""

    def line(self, text: str, number: int) -> None: ...

    def end(self) -> None: ...


def read(collector: RowCollector, stream: TextIO, readers: Sequence[LogReader]) -> None:
    first_line = 1
    for block, following in pairwise(chain(_blocks(stream, collector), [""])):
        # A run's first lines may end one block, and the line by which a reader knows it begin the next.
        ahead = block + following[:_AHEAD_CHARS]
        lines = {
            (span, index)
            for index, reader in enumerate(readers)
            for span in _spans(block, reader.markers(ahead))
        }
        number, counted = first_line, 0
        for (start, end), index in sorted(lines):
            number += block.count("\n", counted, start)
            counted = start
            if _WRAPPED.match(ahead, end - 1) and collector.is_new(("wrapped", number)):
                what = "the number that ends this line seems to go on in the next. If so, join the two."
                collector.note("bad-line", number, what)
            if end == len(block):
                collector.unended_line = number
            readers[index].line(COLOURS.sub("", block[start:end]), number)
        first_line = number + block.count("\n", counted)
    for reader in readers:
        reader.end()


def holds(block: str, *markers: str) -> bool:
    """CPython searches a log about twice as fast backwards as forwards."""
    return any(block.rfind(marker) >= 0 for marker in markers)


def _spans(block: str, markers: Sequence[str]) -> Iterator[tuple[int, int]]:
    for marker in markers:
        start = len(block)
        while (found := block.rfind(marker, 0, start)) >= 0:
            start, end = block.rfind("\n", 0, found) + 1, block.find("\n", found)
            yield start, end if end >= 0 else len(block)


def _blocks(stream: TextIO, collector: RowCollector) -> Iterator[str]:
    """Whole lines."""
    while block := stream.read(_BLOCK_CHARS):
        rest = stream.readline(limits.LINE_CHARS)
        if len(rest) == limits.LINE_CHARS:
            raise limits.exceeded(
                f"{collector.name} has a line of more than {limits.LINE_CHARS:,} characters"
            )
        # A log from a web page has no-break spaces, and one that was added to in UTF-16 has NULs.
        block = (block + rest).replace("\u00a0", " ")
        yield block.replace("\0", "") if "\0" in block else block
