"""A run's limits, each with its figure and its verdict, for the terminal and as Markdown."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType

from orchestrator.report import markdown, terminal, wording
from orchestrator.results.requirements import Requirement
from orchestrator.results.summary import Summary

HEADERS = ("case", "limit", "value", "verdict")
STYLES = {"met": "green", "broken": "bold red", "unjudged": "bold red", "skipped": "cyan"}


def verdict(one: Requirement) -> str:
    return f"{one.status}, narrowly" if one.within_interval else one.status


def for_terminal(summary: Summary) -> list[RenderableType]:
    """An empty line and the table; nothing for a run with no limit."""
    table = terminal.table(*HEADERS, numbers=("value",))
    for column in table.columns[1:]:
        column.no_wrap = True
    for one, (*cells, last) in _lines(summary):
        table.add_row(*map(terminal.text, cells), terminal.text(last, STYLES[one.status]))
    return ["", table] if table.rows else []


def as_markdown(summary: Summary) -> list[str]:
    """The table; nothing for a run with no limit."""
    lines = [cells for _, cells in _lines(summary)]
    return [markdown.table(HEADERS, lines, numbers=("value",))] if lines else []


def _lines(summary: Summary) -> Iterator[tuple[Requirement, tuple[str, ...]]]:
    for case in summary.cases:
        record = case.record
        subject = " on ".join(filter(None, (wording.case_model(record.model, record.key), record.device)))
        for one in case.requirements:
            yield one, (subject, str(one.limit), one.figure, verdict(one))
