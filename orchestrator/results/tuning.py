"""What `tune` plans and what it found. The terminal, Markdown and JSON all draw these."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from orchestrator.base.problems import Problem
from orchestrator.results.rows import Results

Status = Literal["best", "tied", "slower", "over-limit", "failed"]
Source = Literal["measured", "race", "host", "estimate"]

CHOICE_KEYS = (
    "device", "model", "backend", "quantization", "settings", "status", "command", "export_command", "reason",
    "optimized", "against_best", "figures", "case",
)  # fmt: skip


@dataclass(frozen=True)
class Figure:
    value: float
    low: float | None = None
    high: float | None = None
    source: Source = "measured"
    """Only a `measured` figure is also a row. The others serve to choose, and `report.tune` explains them."""


@dataclass(frozen=True, kw_only=True)
class Gap:
    """One candidate against another, from the turns in which both ran."""

    metric: str
    compared_by: Literal["ratio", "difference"]
    value: float
    low: float | None
    high: float | None
    pairs: int
    """0 for a metric that needs no round."""

    def text(self, amount: float) -> str:
        """The value or one of its bounds, as a change."""
        return f"{amount - 1:+.1%}" if self.compared_by == "ratio" else f"{amount:+.3g}"


@dataclass(frozen=True, kw_only=True)
class Candidate:
    device: str | None
    model: str
    backend: str | None
    quantization: str | None
    settings: dict[str, Any]
    case: str
    """`rows.case_key`."""


@dataclass(frozen=True, kw_only=True)
class Choice(Candidate):
    status: Status
    command: str
    """It exports and measures this candidate, in the same series."""
    export_command: str | None
    """It writes the file to ship. None for a ready file."""
    reason: str
    figures: dict[str, Figure]
    against_best: Gap | None = None


@dataclass(frozen=True, kw_only=True)
class Untried(Candidate):
    reason: str


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Among the candidates that competed: those of one model, or the ready files, on one device."""

    subject: str
    optimized: str
    limits: list[str]
    shown: list[str]
    """The metrics of the trade-off, the optimized one first."""
    choices: list[Choice]
    """From the best to the worst."""
    untried: list[Untried]
    notes: list[str]

    @property
    def best(self) -> Choice | None:
        return next((choice for choice in self.choices if choice.status == "best"), None)


@dataclass(kw_only=True)
class Tuning(Results):
    run_id: str | None = None
    """None unless the run was saved."""
    decisions: list[Decision] = field(default_factory=list)
    interrupted: int | None = None
    """The exit code of the signal that cut the run short."""

    def to_json(self) -> dict[str, Any]:
        choices = [asdict(one) | {"optimized": d.optimized} for d in self.decisions for one in d.choices]
        return {
            "run_id": self.run_id,
            "rows": [row.to_json() for row in self.rows],
            "choices": [{key: choice[key] for key in CHOICE_KEYS} for choice in choices],
            "untried": [asdict(one) for decision in self.decisions for one in decision.untried],
        }


@dataclass(frozen=True, kw_only=True)
class Step(Candidate):
    """What is to become of a candidate."""

    action: Literal["ready", "cached", "export", "download", "leave out"]
    reason: str | None = None
    """Why it is left out."""


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """The plan, before anything is exported. Its times are rough, and in seconds."""

    goals: list[str]
    """A sentence for each decision."""
    steps: list[Step]
    exports: int
    export_s: float
    quality_s: float
    rounds_s: float
    deadline_s: float | None
    problems: list[Problem]

    def to_json(self) -> dict[str, Any]:
        plan = {name: value for name, value in asdict(self).items() if name != "problems"}
        return {"rows": [], "choices": [], "plan": plan}
