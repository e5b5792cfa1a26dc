"""What `bisect` found, as every output draws it."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from orchestrator.base.problems import Problem

Outcome = Literal["found", "same", "better", "hidden", "spread", "unclear"]
"""`same` and `better` describe the bad end. `hidden` is a change among candidates that cannot be measured."""
StepKind = Literal["ends", "split", "confirm", "rest"]


@dataclass(frozen=True)
class Culprit:
    last_good: str
    first_bad: str
    metric: str
    ratio: float
    """The metric at `first_bad` over that at `last_good`, from rounds that had no part in choosing them."""
    low: float
    high: float


@dataclass(frozen=True)
class Step:
    kind: StepKind
    good: str
    bad: str
    """The two ends of the range that the step looked at."""
    candidate: str
    """What it judged: one inside the range for a split, else `bad`."""
    verdict: str
    rounds: int
    """Of each side."""
    ratio: float | None
    """The metric at `candidate` over that at `good`."""
    low: float | None
    high: float | None


@dataclass(kw_only=True)
class Bisection:
    outcome: Outcome = "unclear"
    culprit: Culprit | None = None
    candidates: list[str] = field(default_factory=list)
    """Those that may still be the first bad one, where the search could not narrow them to one."""
    steps: list[Step] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    metric: str | None = None
    device: str | None = None
    run_id: str | None = None
    subjects: dict[str, str] = field(default_factory=dict)
    """For commits: the first line of each one's message, by its hash."""
    partial: bool = False
    """The culprit accounts for only a part of the difference between the ends."""
    interrupted: int | None = None
    """The exit code of the signal that cut the search short."""

    @property
    def exit_code(self) -> int:
        return self.interrupted or int(any(problem.severity == "error" for problem in self.problems))

    def short(self, name: str) -> str:
        """A commit's hash as people write it. Any other name stays whole."""
        return name[:10] if name in self.subjects else name

    def to_json(self) -> dict[str, Any]:
        return {
            "culprit": asdict(self.culprit) if self.culprit else None,
            "candidates": self.candidates,
            "steps": [asdict(step) for step in self.steps],
            "outcome": self.outcome,
            "metric": self.metric,
            "device": self.device,
            "run_id": self.run_id,
        }
