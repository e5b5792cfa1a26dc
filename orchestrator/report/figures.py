"""The figures of each case, as a heading and a table."""

from __future__ import annotations

from collections.abc import Sequence

from orchestrator.base.provenance import FLOAT_LAYERS, FLOAT_WEIGHTS, ROUTE
from orchestrator.report import filtering, wording
from orchestrator.report.account import Block, Cell, Line, Section, Sentence, Table
from orchestrator.results.rows import LAUNCH_HOLD, Row

HEADERS = ("metric", "value", "95% interval", "±", "rounds")


def of_rows(loose_rows: Sequence[Row]) -> list[Block]:
    return [*case_tables(wording.by_case(loose_rows))]


def case_tables(cases: Sequence[Sequence[Row]]) -> list[Section]:
    """A heading and a table for each case, with the columns of all the tables in line."""
    cells = [[_cells(row, case) for row in case] for case in cases]
    widths = [
        max(map(len, column)) for column in zip(HEADERS, *(c for case in cells for c in case), strict=True)
    ]
    dated = len({case[0].time for case in cases}) > 1
    sections = []
    for (row, *_), own in zip(cases, cells, strict=True):
        lines = [Line((metric, Cell(value, "strong"), *rest)) for metric, value, *rest in own]
        blocks: list[Block] = [Sentence(details, "quiet")] if (details := _details(row, dated)) else []
        blocks.append(Table(HEADERS, lines, HEADERS[1:], widths=widths))
        sections.append(Section(wording.subject(row), blocks, _marks(row), filtering.of_series(row.series)))
    return sections


def _cells(row: Row, case: Sequence[Row]) -> tuple[str, ...]:
    repeated = sum(other.metric == row.metric for other in case) > 1
    return (
        f"{row.metric}, {row.statistic}" if repeated and row.statistic else row.metric,
        wording.figure(row.metric, row.value),
        wording.interval(row),
        wording.half_width(row),
        str(row.rounds or ""),
    )


def _marks(row: Row) -> list[Cell]:
    marks = [Cell("throttled", "bad")] if row.throttled else []
    return marks + ([Cell(", ".join(row.conditions), "doubt")] if row.conditions else [])


def _details(row: Row, dated: bool) -> str:
    details = [
        wording.settings(row.settings),
        f"launch hold {row.provenance[LAUNCH_HOLD]} s" if LAUNCH_HOLD in row.provenance else "",
        row.runner if row.runner not in (None, "app") else "",
        f"route: {row.provenance[ROUTE]}" if ROUTE in row.provenance else "",
        f"{row.provenance['weights']} weights" if "weights" in row.provenance else "",
        f"{row.provenance[FLOAT_WEIGHTS]} of the weights in float" if FLOAT_WEIGHTS in row.provenance else "",
        f"float layers: {row.provenance[FLOAT_LAYERS]}" if FLOAT_LAYERS in row.provenance else "",
        f"{row.time or ''} {(row.commit or '')[:10]}".strip() if dated else "",
    ]
    return "; ".join(filter(None, details))
