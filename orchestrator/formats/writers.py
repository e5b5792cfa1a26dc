"""Results as the text of another format. A new one is a member of `RowFormat`, and a line of `_as_json`.

`--help` imports this module, so it imports the writers late.
"""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.base.problems import Problem
    from orchestrator.results.rows import Results


class RowFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    v3 = "v3"
    gha_smaller = "gha-smaller"
    gha_bigger = "gha-bigger"
    bencher = "bencher"


def write(results: Results, name: str) -> str:
    """`name` is any `RowFormat` but table, json and markdown, which `report` draws."""
    import json

    from orchestrator.formats import csv_writer

    if name == "csv":
        return csv_writer.write(results.rows)
    return json.dumps(_as_json(results, name), indent=2, allow_nan=False) + "\n"


def _as_json(results: Results, name: str) -> object:
    from orchestrator.formats import dashboards, v3

    if name == "v3":
        return v3.write(results)
    if name == "bencher":
        return dashboards.bencher(results.rows)
    return dashboards.github_action(results.rows, "lower" if name == "gha-smaller" else "higher")


def left_out(results: Results, name: str) -> list[Problem]:
    """Warnings for the rows that the format `name` has no place for, and for a file with none."""
    from orchestrator.base import metrics
    from orchestrator.base.problems import Problem
    from orchestrator.formats import dashboards

    reasons = []
    if name in ("gha-smaller", "gha-bigger", "bencher"):
        if older := len(results.rows) - len(dashboards.newest(results.rows)):
            reasons.append(
                f"{name} holds one value for each series, so the newest is written and {older} more are "
                "left out. Convert one run at a time; --model and --device tell unnamed runs apart."
            )
        unknown = sorted({row.metric for row in results.rows if not metrics.direction(row.metric, row.unit)})
        if unknown and name != "bencher":
            reasons.append(
                f"Whether more is better is not known for {', '.join(unknown[:5])}, so neither "
                "gha-smaller nor gha-bigger holds it. Use --format bencher, v3 or csv."
            )
    problems = [Problem("rows-left-out", "warning", reason) for reason in reasons]
    if name in ("gha-smaller", "gha-bigger") and not _as_json(results, name):
        other = "gha-bigger" if name == "gha-smaller" else "gha-smaller"
        advice = f"Use --format {other}." if _as_json(results, other) else "Skip the action's step."
        message = f"No row belongs in {name}, and github-action-benchmark fails on an empty list. {advice}"
        problems.append(Problem("output-empty", "warning", message))
    return problems
