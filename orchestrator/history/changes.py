"""What a check finds, as data."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from orchestrator.base.problems import Problem

Verdict = Literal["regression", "suspected", "stale", "method", "improvement", "bad-night"]
VERDICTS: tuple[Verdict, ...] = ("regression", "suspected", "stale", "method", "improvement")
"""The gravest first. `method` is a step where the launch hold, the thread count or a condition changed.

A `bad-night` is listed apart from the changes, since most are only a hot phone."""
Cause = Literal["commit", "runtime", "os", "phone", "unknown"]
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
    shape: Literal["step", "drift"] = "step"
    """A drift runs from `earliest` to `latest`, and from `commit_before` to `commit_after`."""
    branch: str | None = None
    command: str | None = None
    """For a regression, the `bisect` command that finds its commit."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """Changes that came at one time, went one way, and are likely to share a cause."""

    cause: Cause
    verdict: Verdict
    """The gravest among its changes."""
    time: str
    percent: float | None
    """The median of how far its changes went, without a sign."""
    commit_range: str | None
    also_changed: dict[str, list[Any]]
    """What most of its changes have in theirs."""
    branch: str | None
    command: str | None
    changes: list[Change]

    @property
    def models(self) -> list[str]:
        return sorted({change.model for change in self.changes if change.model})

    @property
    def devices(self) -> list[str]:
        return sorted({change.device for change in self.changes if change.device})

    def to_json(self) -> dict[str, Any]:
        own = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "changes"}
        series = [change.series for change in self.changes]
        return own | {"models": self.models, "devices": self.devices, "series": series}


@dataclass
class CheckResult:
    changes: list[Change] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    bad_nights: list[Change] = field(default_factory=list)
    trunk: str | None = None
    branches: list[str | None] = field(default_factory=lambda: [None])
    """Those that set the exit code: the trunk, or those that were asked for."""
    problems: list[Problem] = field(default_factory=list)
    judged: int = 0
    """How many series had enough points, and a direction."""
    unjudged: int = 0

    @property
    def empty(self) -> bool:
        """There was no series at all."""
        return not self.judged + self.unjudged

    def having(self, verdict: Verdict) -> list[Change]:
        """On the branches that set the exit code."""
        found = self.bad_nights if verdict == "bad-night" else self.changes
        return [change for change in found if change.verdict == verdict and change.branch in self.branches]

    @property
    def elsewhere(self) -> list[Change]:
        """The regressions on other branches."""
        return [c for c in self.changes if c.verdict == "regression" and c.branch not in self.branches]

    def exit_code(self, strict: bool = False) -> int:
        if self.having("regression"):
            return 3
        never_judged = self.empty or any(problem.id == "series-keeps-changing" for problem in self.problems)
        doubts = strict and (self.having("suspected") or self.having("stale") or never_judged)
        return int(bool(doubts) or any(problem.severity == "error" for problem in self.problems))

    def to_json(self) -> dict[str, Any]:
        return {
            "changes": [asdict(change) for change in self.changes],
            "events": [event.to_json() for event in self.events],
            "bad_nights": [asdict(change) for change in self.bad_nights],
            "trunk": self.trunk,
            "judged": self.judged,
            "unjudged": self.unjudged,
            "problems": [problem.to_json() for problem in self.problems],
        }
