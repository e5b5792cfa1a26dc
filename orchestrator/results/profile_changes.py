"""Which operators account for the difference between two sides, from profiled rounds taken in turn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from orchestrator.results import operator_matching, profiles, statistics
from orchestrator.results.comparison import SIDES
from orchestrator.results.operator_matching import Match, Operator
from orchestrator.results.profiles import Profile
from orchestrator.results.record import CaseRecord
from orchestrator.results.statistics import Array

Status = Literal["appeared", "went", "left-delegate", "joined-delegate", "replaced", "slower", "faster"]

SMALLEST_SHARE = 0.005
"""An operator that both sides have is listed only if it moved the call by this much."""
RESOLUTION_MS = 0.001
"""XNNPACK rounds each operator down to this, so a smaller change may be none."""


@dataclass(frozen=True, kw_only=True)
class Difference:
    """Times of one call. The interval is that of `change_ms`, which is B's time less A's."""

    a_ms: float
    b_ms: float
    change_ms: float
    low_ms: float
    high_ms: float

    @property
    def beyond_noise(self) -> bool:
        return self.low_ms > 0 or self.high_ms < 0


@dataclass(frozen=True, kw_only=True)
class OperatorChange(Difference):
    status: Status
    module: str | None
    """Its name in B, or in A if it went."""
    module_a: str | None
    operators_a: list[str]
    operators_b: list[str]
    """The type of each of the operators that this line adds up."""
    instruction: int | None
    """Their place in the method, if they share one: in B, or in A if they went."""
    delegated: bool
    """Whether all of them ran in a delegate: in B, or in A if they went."""


@dataclass(frozen=True, kw_only=True)
class ProfileChange:
    side: str
    """The letter of the side that is held against A."""
    model_a: str
    model_b: str
    device: str | None
    phase: str | None
    """`prefill` or `decode` for an LLM."""
    rounds: int
    call: Difference
    operators: list[OperatorChange]
    """The largest change first."""
    rest: Difference
    """All the other operators, and the time between operators."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def against_first(sides: Sequence[CaseRecord]) -> list[ProfileChange]:
    """For each further side that was profiled in turn with A, and for each phase of an LLM."""
    first, *others = sides
    pairs = [
        (side, other, a, b)
        for side, other in zip(SIDES[1:], others, strict=False)
        if first.profile and other.profile
        for a in profiles.phases(first.profile)
        for b in profiles.phases(other.profile)
        if profiles.work(a) == profiles.work(b)
    ]
    return [_change(side, first, other, a, b, len(pairs)) for side, other, a, b in pairs]


def _change(
    side: str, first: CaseRecord, other: CaseRecord, a: Profile, b: Profile, tables: int
) -> ProfileChange:
    matches = operator_matching.match(a["operators"], b["operators"])
    calls = np.array([a["rounds_ms"], b["rounds_ms"]])
    call, rest, changes = _difference(calls, 2 * tables), calls.copy(), []
    for match in matches:
        none = np.zeros(calls.shape[1])
        times = np.array([sum((np.array(each["rounds_ms"]) for each in group), none) for group in match])
        # Among hundreds of operators some would differ by chance, so the intervals hold for all at once.
        difference = _difference(times, len(matches) * tables)
        smallest = max(SMALLEST_SHARE * call.a_ms, RESOLUTION_MS * max(map(len, match)))
        status = _structural_status(match)
        if not status and difference.beyond_noise and abs(difference.change_ms) >= smallest:
            status = "slower" if difference.change_ms > 0 else "faster"
        if status:
            changes.append(_described(match, status, difference))
            rest -= times
    # What took another's place at a cost that the rounds cannot tell comes last, however large that looks.
    changes.sort(key=lambda each: (not is_cause(each), -abs(each.change_ms)))
    return ProfileChange(
        side=side,
        model_a=first.model,
        model_b=other.model,
        device=first.device,
        phase=a.get("phase"),
        rounds=calls.shape[1],
        call=call,
        operators=changes,
        rest=_difference(rest, 2 * tables),
    )


def is_cause(change: OperatorChange) -> bool:
    """An operator that only one side runs costs its time for certain, however that time varies."""
    return change.beyond_noise or not (change.operators_a and change.operators_b)


def _structural_status(match: Match) -> Status | None:
    a, b = ([each for each in side if not operator_matching.is_conversion(each)] or side for side in match)
    if not (a and b):
        return "appeared" if b else "went"
    # What the delegate lost, the runtime's own kernels must have gained.
    inside = _delegated(b) - _delegated(a)
    outside = len(b) - len(a) - inside
    if inside * outside < 0:
        return "left-delegate" if inside < 0 else "joined-delegate"
    if operator_matching.kind(a[0]) != operator_matching.kind(b[0]):
        return "replaced"
    if len(a) != len(b):
        return "appeared" if len(b) > len(a) else "went"
    return None


def _delegated(operators: Sequence[Operator]) -> int:
    return sum(operator["delegate"] is not None for operator in operators)


def _described(match: Match, status: Status, difference: Difference) -> OperatorChange:
    a, b = match
    shown = b or a
    places = {operator["instruction"] for operator in shown if not operator_matching.is_conversion(operator)}
    return OperatorChange(
        **asdict(difference),
        status=status,
        module=shown[0].get("module"),
        module_a=a[0].get("module") if a else None,
        operators_a=[operator["type"] for operator in a],
        operators_b=[operator["type"] for operator in b],
        instruction=places.pop() if len(places) == 1 else None,
        delegated=_delegated(shown) == len(shown),
    )


def _difference(times: Array, tests: int) -> Difference:
    """The trimmed mean of each turn's difference, with a 95% interval that is shared among `tests`."""
    change = times[1] - times[0]
    count, cut = len(change), int(statistics.TRIM * len(change))
    a, b, kept = (np.sort(series)[cut : count - cut] for series in (*times, change))
    spread = float(np.clip(change, kept[0], kept[-1]).std(ddof=1))
    error = spread * math.sqrt((count - 1) / (len(kept) * (len(kept) - 1)))
    centre, half = float(kept.mean()), error * statistics.t_quantile(len(kept) - 1, 1 - 0.025 / tests)
    low, high = centre - half, centre + half
    # No time is below zero, so an operator that one side lacks cannot have saved the other any.
    return Difference(
        a_ms=float(a.mean()),
        b_ms=float(b.mean()),
        change_ms=centre,
        low_ms=low if times[0].any() else max(low, 0.0),
        high_ms=high if times[1].any() else min(high, 0.0),
    )
