"""Delimited text as spreadsheets save it: any delimiter, a title above the header, empty rows."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import TextIO

from orchestrator.formats import limits
from orchestrator.formats.collector import RowCollector

_DELIMITERS = ",;\t|"
_RULE = re.compile(r"\s*\|[\s|:]*-[-\s|:]*")
_TITLE_LINES = 100
_LINE_BREAK = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    names: list[str]
    markdown: bool = False


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip("\ufeff#\"' \t\u00a0").lower())


def find_header(head: str, accepts: Callable[[list[str]], bool]) -> Header | None:
    """The first of the opening lines whose cells `accepts` takes for the names of its columns."""
    for number, line in enumerate(_LINE_BREAK.split(head, _TITLE_LINES)[:_TITLE_LINES], 1):
        markdown = line.lstrip().startswith("|")
        for delimiter in "|" if markdown else filter(line.__contains__, _DELIMITERS):
            plain = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
            cells = _markdown_cells(line) if markdown else next(plain)
            if accepts(names := [column_name(cell) for cell in cells]):
                return Header(number, delimiter, names, markdown)
    return None


def _markdown_cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
    return [re.sub(r"\\([^\w\s]|_)", r"\1", cell.strip().strip("*`")) for cell in cells]


def _markdown_records(
    lines: Iterator[str], header: Header, collector: RowCollector
) -> Iterator[tuple[int, list[str]]]:
    """The rows of each table that has this header. Only the rule under a header shows that it is one."""
    ours, closed = True, False
    for (number, text), (_, below) in pairwise(enumerate(chain(lines, [""]), header.line + 1)):
        if _RULE.fullmatch(text):
            closed = text.rstrip().endswith("|")
        elif text.lstrip().startswith("|"):
            cells = _markdown_cells(text)
            if _RULE.fullmatch(below):
                if not (ours := list(map(column_name, cells)) == header.names):
                    what = "this table has other columns than the first, so it is left out."
                    collector.note(
                        "table-skipped", number, f"{what} To have it, save it in a file of its own."
                    )
            elif ours and closed and not text.rstrip().endswith("|"):
                raise collector.bad(number, "the row is cut short or wrapped")
            elif ours and any(cells):
                yield number, cells


def is_whole(header: Header, head: str) -> bool:
    """Whether its line ends within the text in which it was found."""
    return len(_LINE_BREAK.findall(head)) >= header.line


def records(stream: TextIO, header: Header, collector: RowCollector) -> Iterator[tuple[int, list[str]]]:
    """Each row under the header, with its line. Empty rows, comments and repeated headers are passed over."""
    lines = islice(_lines(stream, collector), header.line, None)
    if header.markdown:
        yield from _markdown_records(lines, header, collector)
        return
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    last = header.names[-1]
    line = header.line + 1
    try:
        for cells in reader:
            joined = "".join(cells)
            aside = len(cells) < len(header.names) or header.names[0] == "time"
            comment = aside and joined.startswith(("#", "```"))
            repeated = cells and cells[-1].lower() == last and list(map(column_name, cells)) == header.names
            if joined.strip().strip("-: ") and not comment and not repeated:
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise collector.bad(line, f"the row's quotes or length are wrong ({error})") from None


def _lines(stream: TextIO, collector: RowCollector) -> Iterator[str]:
    while line := stream.readline(limits.LINE_CHARS + 1):
        if len(line) > limits.LINE_CHARS:
            raise limits.exceeded(
                f"{collector.name} has a line of more than {limits.LINE_CHARS:,} characters"
            )
        yield line


def miscounted(cells: list[str], header: Header) -> str:
    return f"the row has {len(cells)} cells and the header {len(header.names)}, so its values may be shifted"
