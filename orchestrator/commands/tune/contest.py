"""The candidates that compete for one choice, and what they are judged by."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from orchestrator.base import metrics
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.measure.cases import Case, Group
from orchestrator.options.limits import Limit
from orchestrator.results import energy, memory, quality, rounds, summary
from orchestrator.results.record import CaseRecord
from orchestrator.results.statistics import Estimate
from orchestrator.results.tuning import Figure

DEFAULT_TURNS = 20


class DroppedError(PocketbenchError):
    """Ends a candidate that lost, which is no failure of the run."""

    severity = "skipped"


@dataclass(eq=False)
class Contest:
    group: Group
    optimized: str | None = None
    """None stands for the headline metric, which only the rounds show."""
    limits: list[Limit] = field(default_factory=list)
    rivals_for_time: list[Contest] = field(default_factory=list)
    """The other contests on its device, with which it shares the time to the deadline."""
    left_out: dict[Case, str] = field(default_factory=dict)
    """Candidates that the user did not ask for and that are not tried, each with the reason."""
    listed: set[Case] = field(default_factory=set)
    """Those whose quantization the user named. No estimate rules them out."""
    quality_is_optional: bool = False
    """It is measured only to be shown: the user did not ask for it."""
    guesses: dict[Case, dict[str, Figure]] = field(default_factory=dict)
    """Figures that are not the device's, and so are never stored: estimates, and the host's quality."""
    cut_by_max_time: bool = False

    @property
    def turns(self) -> int:
        """Of the confirmation, and the most of the race."""
        return self.group.cases[0].options.rounds or DEFAULT_TURNS

    @property
    def judged(self) -> list[str]:
        """The metrics that the user named."""
        return [name for name in (self.optimized, *(limit.metric for limit in self.limits)) if name]

    def do_without_quality(self, case: Case, error: PocketbenchError) -> bool:
        """Whether the case goes on after this failure. An optional figure must not cost it its place."""
        if not (self.quality_is_optional and case.options.quality):
            return False
        case.options = replace(case.options, quality=False)
        case.report(Problem("quality-unavailable", "warning", f"Its quality is not known. {error.cause}"))
        return True

    def broken_by(self, figures: Mapping[str, Estimate]) -> list[Limit]:
        return [
            limit
            for limit in self.limits
            if limit.metric in figures and not limit.allows(figures[limit.metric].value)
        ]

    def over_limit(self, figures: Mapping[str, Estimate], how: str = "") -> DroppedError | None:
        """What ends a candidate with these figures, if they break a limit. `how` tells their origin."""
        facts = [
            f"{limit.metric} is {_telling(figures[limit.metric].value, limit)}{how}, which breaks the limit "
            f"{limit.sign}{limit.bound:g}."
            for limit in self.broken_by(figures)
        ]
        return DroppedError("over-limit", " ".join(facts)) if facts else None

    def without_energy(self, record: CaseRecord) -> PocketbenchError | None:
        """Why a candidate cannot be judged by energy. Fresh rounds decide, if it has any."""
        if not (set(self.judged) & set(metrics.ENERGY) and rounds.in_turns(record)):
            return None
        record = record if rounds.timed(record) else as_if_timed(record)
        if not (figures := energy.estimates(record)):
            found = (*record.problems, *energy.problems(record))
            lacks = (each for each in found if each.id.startswith("energy-") and each.severity != "warning")
            return next((PocketbenchError(each.id, each.message) for each in lacks), None)
        for name in set(self.judged) & set(metrics.ENERGY_HEADLINES) & figures.keys():
            if figures[name].value <= 0:
                message = f"Its {name} is not above zero, so it is only noise. Take more --rounds."
                return PocketbenchError("energy-unclear", message)
        return None

    def with_partial_memory(self, record: CaseRecord) -> PocketbenchError | None:
        """A figure that is only a lower bound must neither meet a limit nor win."""
        for name in self.judged:
            if memory.is_partial(record, name):
                lack = f"Its {name} would lack {memory.lacks(record)}."
                return PocketbenchError("metric-missing", lack, "To include it, use model_size instead.")
        return None

    def over_limit_when_fresh(self, record: CaseRecord) -> DroppedError | None:
        hot = any(entry.throttled for entry in rounds.counted(record))
        return self.over_limit(summary.estimates(record), f" on fresh{', throttled' * hot} rounds")


def as_if_timed(record: CaseRecord) -> CaseRecord:
    """A copy in which the race's rounds count."""
    raced = [entry.model_copy(update={"role": "timed"}) for entry in rounds.in_turns(record)]
    return record.model_copy(update={"rounds": raced})


def untimed(record: CaseRecord) -> dict[str, Estimate]:
    """The figures that need no round, such as the size and the quality."""
    return {name: single(value) for name, value in record.values.items()} | quality.estimates(record)


def single(value: float) -> Estimate:
    return Estimate(value, None, None, "single", 0)


def clearly_breaks(figure: Estimate, limit: Limit) -> bool:
    """Whether the whole of its interval does."""
    return not any(bound is None or limit.allows(bound) for bound in (figure.low, figure.high))


def _telling(value: float, limit: Limit) -> str:
    """To four digits, unless that would round it onto the limit's good side."""
    short = f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return repr(value) if limit.allows(float(short)) else short


def likely_rounds(candidates: int, turns: int) -> int:
    """A loser takes about three rounds. A leader and its nearest rival race on, and both are confirmed."""
    return min(3, turns + 1) * candidates + 3 * turns if candidates > 1 else candidates * turns
