"""A change against its base, case by case, in each format of `compare-base`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.report import compare, markdown, wording
from orchestrator.results.comparison import Comparison
from orchestrator.results.summary import Summary

VERDICTS = {"worse": "slower", "better": "faster", "same": "as fast", "inconclusive": "inconclusive"}
WORST_FIRST = (
    "slower",
    "less accurate",
    "less efficient",
    "failed",
    "faster",
    "inconclusive",
    "as fast",
    "skipped",
    "new",
    "unchanged",
)
UNCHANGED = "Not measured, since both sides have the same files"


@dataclass(frozen=True)
class CaseOutcome:
    name: str
    state: Literal["compared", "unchanged", "new", "skipped", "failed"]
    problems: list[Problem] = field(default_factory=list)
    summary: Summary | None = None

    @property
    def comparisons(self) -> list[Comparison]:
        return self.summary.comparisons if self.summary else []

    @property
    def verdict(self) -> str:
        if self.state != "compared":
            return self.state
        if (worse := [one for one in self.comparisons if one.is_regression]) and not worse[0].headline:
            return "less efficient" if worse[0].metric in metrics.ENERGY else "less accurate"
        return next((VERDICTS[one.verdict] for one in self.comparisons if one.headline), "inconclusive")


def render(outcomes: Sequence[CaseOutcome], format: str, plain: bool = False) -> str:
    if format == "json":
        cases = [
            {"name": one.name, "verdict": one.verdict, "comparisons": [c.to_json() for c in one.comparisons]}
            for one in outcomes
        ]
        return wording.as_json({"cases": cases}, [problem for one in outcomes for problem in one.problems])
    is_markdown = format == "markdown"
    text = markdown.escape if is_markdown else wording.printable
    ordered = sorted(outcomes, key=lambda one: WORST_FIRST.index(one.verdict))
    counts = ", ".join(f"{count} {word}" for word, count in Counter(one.verdict for one in ordered).items())
    parts = [f"{'### ' * is_markdown}The change against its base: {counts}\n"]
    for one in (one for one in ordered if one.state != "unchanged"):
        parts.append(f"{'#### ' * is_markdown}{text(one.name)}: {one.verdict}\n")
        if one.summary:
            parts.append(compare.render(one.summary, format, plain))
        elif is_markdown:
            parts.append(markdown.problems(one.problems).lstrip())
    if unchanged := [text(one.name) for one in ordered if one.state == "unchanged"]:
        parts.append(f"{UNCHANGED}: {'; '.join(unchanged)}.\n")
    return "\n".join(parts)
