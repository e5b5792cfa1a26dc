"""A series that drifts one way and then goes the other. No level or ramp fits it, so it looks noisy."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from orchestrator.history import change_points, drift
from orchestrator.history.nights import MIN_NIGHTS
from orchestrator.history.noise import (
    CONFIRMING,
    Fit,
    Noise,
    Values,
    estimate,
    first_guess,
    fitted,
    median_of_three,
    rounding_floor,
)

UNEXPLAINED = 1.5
"""A fit has missed something if its noise is this many times what the moves from night to night show."""
PENALTY = 6.0
"""Two parts take the place of the whole if they gain log(n) + PENALTY in likelihood."""
MAX_DEPTH = 2


def fit(y: Values, min_change: float, depth: int = 0) -> Fit:
    """Its steps and drifts. Where they leave much unexplained or end in a drift, two parts may do better."""
    whole = drift.with_drifts(y, change_points.fit(y, min_change))
    nightly = max(first_guess(y), rounding_floor(y))
    may_turn = whole.noise.sigma > UNEXPLAINED * nightly or whole.levels[-1].reached
    if depth == MAX_DEPTH or len(y) < 2 * MIN_NIGHTS or not may_turn:
        return whole
    tried = (_in_two_parts(y, place, min_change, depth + 1, nightly) for place in _turning_places(y))
    best = min(filter(None, tried), key=lambda found: _cost(y, found), default=whole)
    gain = (_cost(y, whole) - _cost(y, best)) / best.noise.inflation
    return best if gain > math.log(len(y)) + PENALTY else whole


def _cost(y: Values, found: Fit) -> float:
    return found.noise.cost(y - fitted(found.levels))


def _turning_places(y: Values) -> set[int]:
    """The sharpest jump that lasts, and the best night."""
    smooth = median_of_three(y)  # smooth[i] is the middle of y[i : i + 3].
    before, after = smooth[MIN_NIGHTS - CONFIRMING : -CONFIRMING], smooth[MIN_NIGHTS:]
    jumps = np.abs(after - before + np.diff(y)[MIN_NIGHTS - 1 : 1 - CONFIRMING])
    return {MIN_NIGHTS + int(jumps.argmax()), MIN_NIGHTS + int(before.argmin())}


def _in_two_parts(y: Values, place: int, min_change: float, depth: int, nightly: float) -> Fit | None:
    """None unless the series turns there."""
    first, rest = fit(y[:place], min_change, depth), y[place:]
    short = len(rest) < MIN_NIGHTS
    second = change_points.fit(rest, min_change, first.noise) if short else fit(rest, min_change, depth)
    (*earlier, before), (after, *later) = first.levels, [level.shifted(place) for level in second.levels]
    levels = [*earlier, before, after, *later]
    fitted_values = len(levels) + sum(bool(level.reached) for level in levels)
    noise = estimate(y - fitted(levels), fitted_values, Noise(nightly), rounding_floor(y))
    evidence = change_points.evidence_of(noise.z(before, after), len(y))
    if evidence > 0 and abs(after.value - before.value) >= min_change and after.weight > CONFIRMING - 0.5:
        meeting = [before, replace(after, earliest=place, latest=place, evidence=evidence)]
    else:
        meeting = [replace(before, end=after.end)]
    levels = [*earlier, *meeting, *later]
    if not earlier or not (following := [*meeting[1:], *later]):
        return None
    if (before.value > earlier[-1].value) == (following[0].value > before.value):
        return None
    return Fit(levels, estimate(y - fitted(levels), fitted_values, noise, rounding_floor(y)), min_change)
