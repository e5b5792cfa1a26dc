"""Results as the text of another format."""

from __future__ import annotations

import json
from collections.abc import Callable

from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.formats import dashboards, own_csv, v3
from orchestrator.results.rows import Results

_JSON: dict[str, Callable[[Results], object]] = {
    "v3": v3.write,
    "gha-smaller": lambda results: dashboards.github_action(results.rows, "lower"),
    "gha-bigger": lambda results: dashboards.github_action(results.rows, "higher"),
    "bencher": lambda results: dashboards.bencher(results.rows),
}


def write(results: Results, name: str) -> str:
    """`name` is csv, v3, gha-smaller, gha-bigger or bencher."""
    if name == "csv":
        return own_csv.write(results.rows)
    return json.dumps(_JSON[name](results), indent=2, allow_nan=False) + "\n"


def left_out(results: Results, name: str) -> list[Problem]:
    """Warnings for the rows that the format `name` has no place for, and for a file with none."""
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
    if name in ("gha-smaller", "gha-bigger") and not _JSON[name](results):
        other = "gha-bigger" if name == "gha-smaller" else "gha-smaller"
        advice = f"Use --format {other}." if _JSON[other](results) else "Skip the action's step."
        message = f"No row belongs in {name}, and github-action-benchmark fails on an empty list. {advice}"
        problems.append(Problem("output-empty", "warning", message))
    return problems
