"""Rows and problems for a terminal of 80 columns. All text goes through `text`, so none is markup."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from rich import box
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from orchestrator.base.problems import Problem
from orchestrator.base.provenance import DEVICE_CHIP, FLOAT_LAYERS, FLOAT_WEIGHTS, ON_THE_CPU, ROUTE
from orchestrator.report import wording
from orchestrator.results import labels
from orchestrator.results.rows import LAUNCH_HOLD, Row, SeriesKey, case_of, series_key

SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "skipped": "cyan"}


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def text(content: object, style: str = "", multiline: bool = False) -> Text:
    lines = str(content).split("\n") if multiline else [str(content)]
    return Text("\n".join(map(wording.printable, lines)), style)


def whole(command: str) -> Text:
    """Never wrapped, so that it can be copied."""
    return Text(text(command, multiline=True).plain, overflow="ignore", no_wrap=True)


def render(renderable: RenderableType, plain: bool = False, width: int | None = None) -> str:
    """As standard output would show it; `plain` leaves the colours out, for a file."""
    colors: Literal["auto"] | None = None if plain else "auto"
    target = Console(markup=False, highlight=False, emoji=False, color_system=colors, width=width)
    with target.capture() as captured:
        target.print(renderable, crop=False)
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
    return case_tables(wording.by_case(loose_rows))


def case_tables(cases: Sequence[Sequence[Row]]) -> RenderableType:
    """A heading and a table for each case, with the columns of all the tables in line."""
    headers = ("metric", "value", "95% interval", "±", "rounds")
    cells = [[_cells(row, case) for row in case] for case in cases]
    widths = [
        max(map(len, column)) for column in zip(headers, *(c for case in cells for c in case), strict=True)
    ]
    fits = sum(widths) + 2 * len(widths) <= console().width
    dated = len({case[0].time for case in cases}) > 1
    parts: list[RenderableType] = []
    described = wording.descriptions([_plainest(case) for case in cases])
    for case, lines, description in zip(cases, cells, described, strict=True):
        grid = table(*headers, numbers=headers[1:])
        if fits:  # Otherwise cells must be free to fold: rich crops a table that is too wide.
            for column, width in zip(grid.columns, widths, strict=True):
                column.min_width = width
        for line in lines:
            grid.add_row(text(line[0]), text(line[1], "bold"), *map(text, line[2:]))
        parts += [*([""] if parts else []), _heading(case[0], description, dated), indented(grid)]
    return Group(*parts)


def _plainest(case: Sequence[Row]) -> Row:
    """Its first row, without what names the series of one metric alone, such as a source of energy."""
    return replace(case[0], series=series_key(case_of(case[0].series)))


def _cells(row: Row, case: Sequence[Row]) -> tuple[str, ...]:
    same = [SeriesKey.parse(other.series) for other in case if other.metric == row.metric]
    own = labels.work(SeriesKey.parse(row.series))
    apart = [f"{name}={own[name]}" for name in labels.differences(same) if name in own] if same[1:] else []
    return (
        ", ".join(filter(None, (row.metric, row.statistic if same[1:] else None, *apart))),
        wording.figure(row.metric, row.value),
        wording.interval(row),
        wording.half_width(row),
        str(row.rounds or ""),
    )


def _heading(row: Row, description: str, dated: bool) -> RenderableType:
    heading = text(wording.subject(row), "bold")
    if row.throttled:
        heading.append("  throttled", "bold red")
    if row.conditions:
        heading.append(text(f"  {', '.join(row.conditions)}", "yellow"))
    details = [
        description,
        f"launch hold {row.provenance[LAUNCH_HOLD]} s" if LAUNCH_HOLD in row.provenance else "",
        f"measured on {row.provenance[DEVICE_CHIP]}" if DEVICE_CHIP in row.provenance else "",
        row.provenance.get(ON_THE_CPU, ""),
        f"route: {row.provenance[ROUTE]}" if ROUTE in row.provenance else "",
        f"{row.provenance['weights']} weights" if "weights" in row.provenance else "",
        f"{row.provenance[FLOAT_WEIGHTS]} of the weights in float" if FLOAT_WEIGHTS in row.provenance else "",
        f"float layers: {row.provenance[FLOAT_LAYERS]}" if FLOAT_LAYERS in row.provenance else "",
        f"{row.time or ''} {(row.commit or '')[:10]}".strip() if dated else "",
    ]
    below = Padding.indent(text("; ".join(filter(None, details)), "dim"), 2)
    return Group(heading, below) if any(details) else heading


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
