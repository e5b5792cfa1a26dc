"""Results inside a log of any length, whatever comes before them on a line.

The log is searched a block at a time for each reader's markers, so only the lines that matter cost any
Python, and memory does not grow with the log.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Protocol, TextIO

from orchestrator.formats import limits
from orchestrator.formats.collector import RowCollector

_BLOCK_CHARS = 1 << 18
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


class LogReader(Protocol):
    def markers(self, block: str) -> Sequence[str]:
        """It is given each line of the block that holds one of these. Each costs a pass over the block."""

    def line(self, text: str, number: int) -> None: ...

    def end(self) -> None: ...


def read(collector: RowCollector, stream: TextIO, readers: Sequence[LogReader]) -> None:
    first_line = 1
    for block in _blocks(stream, collector):
        lines = {
            (span, index)
            for index, reader in enumerate(readers)
            for span in _spans(block, reader.markers(block))
        }
        number, counted = first_line, 0
        for (start, end), index in sorted(lines):
            number += block.count("\n", counted, start)
            counted = start
            readers[index].line(_COLOURS.sub("", block[start:end]), number)
        first_line = number + block.count("\n", counted)
    for reader in readers:
        reader.end()


def _spans(block: str, markers: Sequence[str]) -> Iterator[tuple[int, int]]:
    for marker in markers:
        end = 0
        while (found := block.find(marker, end)) >= 0:
            end = block.index("\n", found)
            yield block.rfind("\n", 0, found) + 1, end


def _blocks(stream: TextIO, collector: RowCollector) -> Iterator[str]:
    """Whole lines, each with its newline."""
    while block := stream.read(_BLOCK_CHARS):
        rest = stream.readline(limits.LINE_CHARS)
        if len(rest) == limits.LINE_CHARS:
            raise limits.exceeded(
                f"{collector.name} has a line of more than {limits.LINE_CHARS:,} characters"
            )
        block = (block + rest).replace("\u00a0", " ")  # As in a log copied from a CI's web page.
        yield block if block.endswith("\n") else block + "\n"
