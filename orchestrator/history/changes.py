"""What a check finds, as data."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from orchestrator.base.problems import Problem

Verdict = Literal["regression", "suspected", "stale", "method", "improvement"]
VERDICTS: tuple[Verdict, ...] = ("regression", "suspected", "stale", "method", "improvement")
"""The gravest first. `method` is a step where the launch hold, the thread count or a condition changed."""
HARMLESS: tuple[Verdict, ...] = ("method", "improvement")


@dataclass(frozen=True, kw_only=True)
class Change:
    series: str
    model: str | None
    device: str | None
    metric: str | None
    """None for a case that has never been measured."""
    time: str
    """The first point at the new level. For `stale`, the last measurement, or else the first failure."""
    before: float | None
    after: float | None
    verdict: Verdict
    percent: float | None = None
    """From `before` to `after`, in the metric's own sign."""
    current: float | None = None
    """The series' level now, which later steps may have moved."""
    newest: float | None = None
    noise_percent: float | None = None
    points: int | None = None
    """Since `time`."""
    commit_before: str | None = None
    commit_after: str | None = None
    earliest: str | None = None
    latest: str | None = None
    """Noise blurs `time`: with 95% credibility, the step lies from `earliest` to `latest`."""
    commit_range: str | None = None
    """`GOOD..BAD` around those two."""
    also_changed: dict[str, list[Any]] = field(default_factory=dict)
    """Provenance and settings that differ across the step, each as [before, after]."""
    recovery: bool = False
    """An improvement that undid a regression."""
    reason: str | None = None
    """Why it is stale."""
    backend: str | None = None
    quantization: str | None = None
    device_name: str | None = None
    conditions: tuple[str, ...] = ()
    """Those that stood on the nights at the new level."""


@dataclass
class CheckResult:
    changes: list[Change] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    judged: int = 0
    """How many series had enough points, and a direction."""
    unjudged: int = 0

    @property
    def empty(self) -> bool:
        """There was no series at all."""
        return not self.judged + self.unjudged

    def having(self, verdict: Verdict) -> list[Change]:
        return [change for change in self.changes if change.verdict == verdict]

    def exit_code(self, strict: bool = False) -> int:
        if self.having("regression"):
            return 3
        doubts = strict and (self.having("suspected") or self.having("stale") or self.empty)
        return int(bool(doubts) or any(problem.severity == "error" for problem in self.problems))

    def to_json(self) -> dict[str, Any]:
        return {
            "changes": [asdict(change) for change in self.changes],
            "judged": self.judged,
            "unjudged": self.unjudged,
            "problems": [problem.to_json() for problem in self.problems],
        }
