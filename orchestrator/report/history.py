"""What the history holds, for a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.padding import Padding

from orchestrator.history.filters import Filters
from orchestrator.history.nights import Failures
from orchestrator.history.sources import Files, Listed
from orchestrator.report import markdown, terminal, wording
from orchestrator.report import series_wording as words
from orchestrator.results.rows import Results

if TYPE_CHECKING:
    from orchestrator.history.writing import Written


def imported(written: Written, results: Results, replaced: bool) -> str:
    failures = sum(problem.severity == "error" and bool(problem.time) for problem in results.problems)
    parts = [f"Added {words.count(written.added, 'row')}"]
    if written.updated:
        parts.append(f"updated {written.updated:,}")
    if replaced:
        parts.append(f"removed {words.count(written.conflicting, 'row')} with another value")
    if written.unchanged:
        parts.append(f"{written.unchanged:,} already there")
    if failures:
        parts.append(f"{words.count(failures, 'failure')} on record")
    return "; ".join(parts) + ".\n"


def series(found: Sequence[Listed]) -> RenderableType:
    cases: dict[str, list[Listed]] = {}
    name = words.cases(one.newest for one in found)
    for one in found:
        cases.setdefault(name(one.newest), []).append(one)
    parts: list[RenderableType] = []
    for case, listed in cases.items():
        grid = terminal.table("metric", "newest", "rows", "from", "to", numbers=("newest", "rows"))
        for one in listed:
            row = one.newest
            dates = ((time or "")[:10] for time in (one.since, row.time))
            grid.add_row(
                *map(
                    terminal.text,
                    (words.metric(row), wording.figure(row.metric, row.value), one.points, *dates),
                )
            )
        parts += ["", terminal.text(case, "bold"), Padding.indent(grid, 2)]
    return Group(*parts[1:])


def as_markdown(results: Results) -> str:
    headers = ("time (UTC)", "commit", "case", "metric", "value", "95% interval")
    name = words.cases(results.rows)
    lines = [
        (
            words.moment(row.time),
            words.short(row.commit or ""),
            name(row),
            words.metric(row),
            wording.marked_value(row),
            wording.interval(row),
        )
        for row in results.rows
    ]
    failures = (replace(p, message=f"{words.moment(p.time)}: {p.message}") for p in results.problems)
    return markdown.table(headers, lines, headers[4:]) + markdown.problems(
        problem for problem in failures if problem.severity == "error"
    )


def nights(results: Results) -> RenderableType:
    failures, name = Failures(results.problems), words.cases(results.rows)
    parts: list[RenderableType] = []
    for rows in Files(results, Filters()).series():
        lines = [
            (row.time, words.short(row.commit or ""), wording.figure(row.metric, row.value),
             wording.half_width(row), wording.marks(row))
            for row in rows
        ]  # fmt: skip
        lines += [(failure.time, "", "failed", "", failure.id) for failure in failures.of(rows)]
        grid = terminal.table("time (UTC)", "commit", "value", "±", "note", numbers=("value", "±"))
        for time, *cells in sorted(lines, key=lambda line: line[0] or ""):
            style = "red" if cells[1] == "failed" else ""
            grid.add_row(*(terminal.text(cell, style) for cell in (words.moment(time), *cells)))
        heading = f"{name(rows[-1])}: {words.metric(rows[-1])}"
        parts += ["", terminal.text(heading, "bold"), Padding.indent(grid, 2)]
    for errors in failures.unclaimed().values():
        subject = wording.about(errors[-1], None) or "The whole run"
        parts += ["", terminal.text(subject, "bold")]
        parts += [terminal.text(f"  {words.moment(e.time)}  failed  {e.id}", "red") for e in errors]
    return Group(*parts[1:])
