"""Accounts and problems for a terminal of 80 columns. All text goes through `text`, so none is markup."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Literal, assert_never

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from orchestrator.base.problems import Problem
from orchestrator.report import account, figures, wording
from orchestrator.results.rows import Row

SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "skipped": "cyan"}
STYLES: dict[account.Tone, str] = {
    "plain": "",
    "strong": "bold",
    "quiet": "dim",
    "good": "bold green",
    "bad": "bold red",
    "doubt": "yellow",
    "aside": "cyan",
}


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def text(content: object, style: str = "", multiline: bool = False) -> Text:
    lines = str(content).split("\n") if multiline else [str(content)]
    return Text("\n".join(map(wording.printable, lines)), style)


def render(content: RenderableType | list[account.Block], plain: bool = False) -> str:
    """As standard output would show it; `plain` leaves the colours out, for a file."""
    colors: Literal["auto"] | None = None if plain else "auto"
    target = Console(markup=False, highlight=False, emoji=False, color_system=colors)
    with target.capture() as captured:
        target.print(draw(content) if isinstance(content, list) else content, crop=False)
    return "".join(line.rstrip() + "\n" for line in captured.get().splitlines())


def table(*headers: str, numbers: Sequence[str] = ()) -> Table:
    """An empty table in the house style. The columns named in `numbers` are aligned right."""
    result = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim", collapse_padding=True
    )
    for header in headers:
        result.add_column(text(header), justify="right" if header in numbers else "left", overflow="fold")
    return result


def indented(content: RenderableType) -> RenderableType:
    return Padding(content, (0, 0, 0, 2), expand=False)


def rows(loose_rows: Sequence[Row]) -> RenderableType:
    return draw(figures.of_rows(loose_rows))


def draw(blocks: Sequence[account.Block], spaced: bool = True) -> RenderableType:
    """An empty line parts the blocks if they are `spaced`, and always stands before a section."""
    parts: list[RenderableType] = []
    for block in account.in_words(blocks):
        if parts and (spaced or isinstance(block, account.Section)):
            parts.append("")
        parts.append(_block(block))
    return Group(*parts)


def _block(block: account.Sentence | account.Command | account.Table | account.Section) -> RenderableType:
    match block:
        case account.Sentence():
            return Text.assemble(text(block.lead, "bold"), text(block.text, STYLES[block.tone]))
        case account.Command():
            return Text(text(f"  {block.text}", multiline=True).plain, overflow="ignore", no_wrap=True)
        case account.Table():
            return _table(block)
        case account.Section():
            body = draw(block.blocks, spaced=False)
            if not block.heading:
                return body
            marks = (text(f"  {mark.text}", STYLES[mark.tone]) for mark in block.marks)
            heading = Text.assemble(text(block.heading, "bold"), *marks)
            return Group(heading, indented(body) if block.indented else body)
    assert_never(block)


def _table(given: account.Table) -> Table:
    grid = table(*given.headers, numbers=given.numbers)
    for line in given.lines:
        if line.is_title:
            grid.add_section()
        grid.add_row(*(text(cell.text, STYLES[cell.tone]) for cell in line.cells))
    cells = [[cell.text for cell in line.cells] for line in given.lines if not line.is_title]
    # Where the table does not fit, its cells must be free to fold: rich crops a table that is too wide.
    if sum(given.widths) + 2 * len(given.widths) <= console().width:
        for column, width in zip(grid.columns, given.widths, strict=False):
            column.min_width = width
    for column, header in zip(grid.columns, given.headers, strict=True):
        column.no_wrap = header in given.whole
    if given.layout == "narrow-headers":
        for place, column in enumerate(grid.columns[1:], 1):
            header = given.headers[place].replace("_", " ").replace("(", " (")
            column.header = text(header)
            column.width = max(map(len, (*header.split(), *(line[place] for line in cells))))
    elif given.layout == "tight":
        _tighten(grid, given.headers, cells)
    return grid


def _tighten(grid: Table, headers: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    """No figure folds. Where room is short the gaps narrow, then the last column folds, then the first."""
    widths = [max(map(len, column)) for column in zip(headers, *lines, strict=True)]
    width, gaps = console().width, len(headers) - 1
    if sum(widths) + 2 * gaps > width:
        grid.padding = (0, 0, 0, 0)
    longest_word = max(len(word) for line in lines for word in line[-1].split())
    room = width - gaps - sum(widths[1:-1])
    if room >= 2 * longest_word:  # Otherwise every cell must be free to fold, or rich would crop the table.
        widths[-1] = min(widths[-1], max(longest_word, len(headers[-1]), room - widths[0]))
        widths[0] = min(widths[0], room - widths[-1])
        for column, chars in zip(grid.columns, widths, strict=True):
            column.width = chars


def problems(found: Iterable[Problem]) -> Text:
    """One paragraph for each distinct message. In a log, it is not wrapped."""
    subjects: dict[tuple[str, str, str], list[str]] = {}
    for problem in found:
        file = problem.file if problem.file and problem.file not in problem.message else None
        subject = wording.about(problem, file)
        subjects.setdefault((problem.severity, problem.id, problem.message), []).append(subject)
    screen = console(stderr=True)
    result = Text(overflow="ignore", no_wrap=True)
    for (severity, name, message), named in subjects.items():
        about = ", ".join(dict.fromkeys(filter(None, named)))
        label = f"{severity} [{wording.printable(name)}]"
        subject = f" {wording.printable(about)}" if about else ""
        paragraph = text(f"{label}{subject}: {message}", multiline=True)
        if screen.is_terminal:
            paragraph = Text("\n".join(_wrapped(line, screen.width) for line in paragraph.plain.split("\n")))
        paragraph.stylize(SEVERITY_STYLES[severity], 0, len(label))
        result.append(paragraph + "\n")
    return result


def _wrapped(line: str, width: int) -> str:
    """Broken between words. A command, in backticks or on an indented line, stays whole to copy."""
    if line.startswith(" "):
        return line
    joined = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\0"), line)
    return textwrap.fill(joined, width, break_long_words=False, break_on_hyphens=False).replace("\0", " ")
