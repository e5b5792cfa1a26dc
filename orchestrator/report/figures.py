"""The figures of each case, as a heading and a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.base.provenance import DEVICE_CHIP, FLOAT_LAYERS, FLOAT_WEIGHTS, ON_THE_CPU, ROUTE
from orchestrator.report import filtering, wording
from orchestrator.report.account import Block, Cell, Line, Section, Sentence, Table
from orchestrator.results import labels
from orchestrator.results.rows import LAUNCH_HOLD, Row, SeriesKey, case_of, series_key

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
    described = wording.descriptions([_plainest(case) for case in cases])
    for (row, *_), own, description in zip(cases, cells, described, strict=True):
        lines = [Line((metric, Cell(value, "strong"), *rest)) for metric, value, *rest in own]
        blocks: list[Block] = (
            [Sentence(details, "quiet")] if (details := _details(row, description, dated)) else []
        )
        blocks.append(Table(HEADERS, lines, HEADERS[1:], widths=widths))
        sections.append(Section(wording.subject(row), blocks, _marks(row), filtering.of_series(row.series)))
    return sections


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


def _marks(row: Row) -> list[Cell]:
    marks = [Cell("throttled", "bad")] if row.throttled else []
    return marks + ([Cell(", ".join(row.conditions), "doubt")] if row.conditions else [])


def _details(row: Row, description: str, dated: bool) -> str:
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
    return "; ".join(filter(None, details))
