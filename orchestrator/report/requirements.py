"""A run's limits, each with its figure and its verdict."""

from __future__ import annotations

from collections.abc import Iterator

from orchestrator.report import wording
from orchestrator.report.account import Block, Cell, Line, Table, Tone
from orchestrator.results.requirements import Requirement
from orchestrator.results.summary import Summary

HEADERS = ("case", "limit", "value", "verdict")
TONES: dict[str, Tone] = {"met": "good", "broken": "bad", "unjudged": "bad", "skipped": "aside"}


def verdict(one: Requirement) -> str:
    return f"{one.status}, narrowly" if one.within_interval else one.status


def blocks(summary: Summary) -> list[Block]:
    """The table; nothing for a run with no limit."""
    lines = [Line((*cells, Cell(last, TONES[one.status]))) for one, (*cells, last) in _lines(summary)]
    return [Table(HEADERS, lines, numbers=("value",), whole=HEADERS[1:])] if lines else []


def _lines(summary: Summary) -> Iterator[tuple[Requirement, tuple[str, ...]]]:
    for case in summary.cases:
        record = case.record
        subject = " on ".join(filter(None, (wording.case_model(record.model, record.key), record.device)))
        for one in case.requirements:
            yield one, (subject, str(one.limit), one.figure, verdict(one))
