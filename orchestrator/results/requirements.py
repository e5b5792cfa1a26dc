"""Whether the cases of a run meet their limits. Only a figure that was measured can meet one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.options import OUR_RUNNERS, limits
from orchestrator.options.limits import Limit
from orchestrator.results import conditions, memory
from orchestrator.results.record import CaseRecord
from orchestrator.results.rows import Row

BROKEN = "requirement-failed"
UNJUDGED = "requirement-unjudged"

_WHY_NO_FIGURE = {
    **dict.fromkeys(metrics.ENERGY, "The device's source does not show it: see the case's other problems."),
    metrics.INFERENCE_LATENCY_P90.name: "It needs 100 calls, each timed alone: allow more rounds or calls.",
    metrics.INFERENCE_LATENCY_P99.name: "It needs 1,000 calls, each timed alone: allow more rounds or calls.",
    metrics.TIME_TO_THROTTLE.name: "Only a device that begins cool and throttles has one: limit "
    f"{metrics.SUSTAINED_SPEED.stem} instead.",
}


@dataclass(frozen=True)
class Requirement:
    """One limit on one case."""

    limit: Limit
    status: Literal["met", "broken", "unjudged", "skipped"]
    """`skipped` is for a case that turned out unable to have the metric. It is no failure."""
    row: Row | None = None
    """The figure that met or broke the limit."""
    reason: str | None = None
    """Why there is no such figure, and the next step."""

    @property
    def within_interval(self) -> bool:
        """Whether another run might well fall on the other side of the limit."""
        low, high = (self.row.low, self.row.high) if self.row else (None, None)
        return low is not None and high is not None and low < high and low <= self.limit.bound <= high

    @property
    def figure(self) -> str:
        """To four digits, or to as many more as show which side of the limit it is on."""
        if self.row is None:
            return ""
        value = self.row.value
        rounded = (float(f"{value:.{digits}g}") for digits in range(4, 18))
        shown = next(each for each in rounded if each == value or self._tells(each))
        return repr(shown).removesuffix(".0")

    def _tells(self, rounded: float) -> bool:
        return rounded != self.limit.bound and self.limit.allows(rounded) == (self.status == "met")

    def to_json(self) -> dict[str, Any]:
        figures = {name: getattr(self.row, name, None) for name in ("value", "low", "high")}
        about = {"limit": str(self.limit), "metric": self.limit.metric, "status": self.status}
        return about | figures | {"within_interval": self.within_interval, "reason": self.reason}


def judge(case: CaseRecord, rows: Mapping[str, Row], failed: bool) -> list[Requirement]:
    """Each limit that the case was given, against its `rows` by metric."""
    return [_judge(limit, case, rows.get(limit.metric), failed) for limit in _stored(case)]


def _stored(case: CaseRecord) -> list[Limit]:
    try:
        return [limits.parse(str(text)) for text in case.options.get("require", ())]
    except (ValueError, TypeError):
        message = (
            "The run holds a limit that this release cannot read. Upgrade pocketbench, or copy it again."
        )
        raise UsageError("bad-file", message) from None


def _judge(limit: Limit, case: CaseRecord, row: Row | None, failed: bool) -> Requirement:
    if failed:
        return Requirement(limit, "unjudged", reason="The case failed. Mend that first.")
    if row and conditions.STOPPED_EARLY in row.conditions:
        reason = "Generation ended early, and fewer tokens take less time. Change the prompt."
        return Requirement(limit, "unjudged", reason=reason)
    if row and limit.metric in metrics.ENERGY_HEADLINES and row.value <= 0:
        reason = "The figure is not above zero, so it is only noise. Take more --rounds."
        return Requirement(limit, "unjudged", reason=reason)
    if row and memory.cannot_pass(case, limit) and limit.allows(row.value):
        reason = f"The figure lacks {memory.lacks(case)}. Limit model_size for this case instead."
        return Requirement(limit, "unjudged", reason=reason)
    if row:
        return Requirement(limit, "met" if limit.allows(row.value) else "broken", row)
    if case.state == "pending" or any(problem.id == "deadline" for problem in case.problems):
        return Requirement(
            limit, "unjudged", reason="The run ended before it had this figure. Pass --resume."
        )
    if case.state == "skipped":
        return Requirement(limit, "skipped", reason="The case was skipped. Use a device that can run it.")
    if case.runner not in OUR_RUNNERS:
        reason = f"--runner {case.runner} reported no {limit.metric}. Limit a metric that it reports."
        return Requirement(limit, "skipped", reason=reason)
    if limit.metric == metrics.TOP1_AGREEMENT.name and case.quality:
        return Requirement(limit, "skipped", reason="The model is no classifier. Limit cosine_similarity.")
    why = _WHY_NO_FIGURE.get(limit.metric, "Leave the limit out for this model or device.")
    return Requirement(limit, "unjudged", reason=f"The case gave no {limit.metric}. {why}")


def across_cases(of_cases: Sequence[Sequence[Requirement]]) -> list[list[Requirement]]:
    """The same, except that a limit which every case skipped is unjudged: it must not pass unseen."""
    binding = {one.limit for found in of_cases for one in found if one.status != "skipped"}
    return [
        [one if one.limit in binding else replace(one, status="unjudged") for one in found]
        for found in of_cases
    ]


def problems(case: CaseRecord, requirements: Sequence[Requirement]) -> list[Problem]:
    found = []
    for one in requirements:
        # Of a case that is still pending, the run's own problem tells.
        if one.status == "unjudged" and case.state != "pending":
            message = f"The limit {one.limit} was not judged. {one.reason}"
            found.append(Problem("requirement-unjudged", "error", message))
        if one.row and one.status == "broken":
            marks = ", ".join(("throttled", *one.row.conditions) if one.row.throttled else one.row.conditions)
            advice = f"That was under bad conditions ({marks}): mend them, and run again." if marks else ""
            message = f"{one.limit.metric} is {one.figure}, which breaks the limit {one.limit}. {advice}"
            found.append(Problem("requirement-failed", "error", message.rstrip()))
        if one.within_interval:
            chance, remedy = "another run", "More rounds"
            if one.limit.metric in metrics.QUALITY:
                chance, remedy = "other inputs", "More tokens or inputs"
            message = (
                f"The limit {one.limit} lies inside the 95% interval, so {chance} may fall on its other "
                f"side. {remedy} narrow the interval."
            )
            found.append(Problem("requirement-uncertain", "warning", message))
    return found
