"""Steps in a noisy series, on the scale and with the noise of `noise.py`. A step must pass two tests:

1. It is part of the most likely partition into levels, less a penalty for each step. An odd night has a
   bounded cost, so it cannot buy a step of its own (Fearnhead and Rigaill's robust segmentation, here on
   a grid of levels).
2. The levels on its two sides differ by a t-test that leaves odd nights out, and allows for the correlation
   between nights and for the number of places that were searched.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from orchestrator.history.noise import (
    CONFIRMING,
    DISTINCT_Z,
    Fit,
    Level,
    Noise,
    Values,
    estimate,
    first_guess,
    fitted,
    level_of,
    median_of_three,
    near,
    rounding_floor,
)

PENALTY, THRESHOLD = 3.0, 7.0
"""A step must gain log(n) + PENALTY in likelihood, and reach z^2 = 2 log(n) + THRESHOLD."""
FAINT_Z = 2.5
"""A step that fails the tests but reaches this may still be borne out by other series."""
BAD_NIGHT_SIGMAS = 2.5
MAX_GRID = 400
MAX_STEPS = 200


def evidence_of(z: float, points: int) -> float:
    """What is left of a test statistic after the search among that many points is paid for."""
    return (z * z - THRESHOLD) / 2 - math.log(points)


def fit(y: Values, min_change: float, borrowed: Noise | None = None) -> Fit:
    """The levels of a series. Neighbours differ by `min_change` or more.

    A series that is too short to tell its own noise is given `borrowed`, and taken to be at least that noisy.
    """
    if borrowed and len(y) < CONFIRMING:
        return Fit([level_of(y, 0, len(y), borrowed)], borrowed, min_change)
    floor = max(rounding_floor(y), borrowed.sigma if borrowed else 0)
    noise = Noise(max(floor, first_guess(y)))
    for _ in range(2):
        guess = noise.sigma
        levels = [level_of(y, start, end, noise) for start, end in pairwise(_partition(y, noise))]
        noise = estimate(y - fitted(levels), len(levels), noise, floor)
        if abs(math.log(noise.sigma / guess)) < 0.1 and len(levels) == 1:
            break
    levels = [level_of(y, level.start, level.end, noise) for level in levels]
    evidence: list[float] = []
    while len(levels) > 1:
        evidence = _evidence(y, levels, noise, min_change)
        weakest = evidence.index(min(evidence))
        if evidence[weakest] > 0:
            break
        levels[weakest : weakest + 2] = [level_of(y, levels[weakest].start, levels[weakest + 1].end, noise)]
        noise = estimate(y - fitted(levels), len(levels), noise, floor)
    for index in range(1, len(levels)):
        after = replace(levels[index], evidence=evidence[index - 1])
        levels[index - 1 : index + 1] = _locate(y, levels[index - 1], after, noise)
    if borrowed and len(levels) == 1:
        noise = replace(noise, freedom=max(noise.freedom, borrowed.freedom))
    return Fit(levels, noise, min_change)


def bad_nights(y: Values, found: Fit) -> Level | None:
    """The newest points, if each is well above the last level."""
    last = found.levels[-1]
    residuals = y - fitted(found.levels)

    def first_bad(noise: Noise) -> int:
        gap, start = max(found.min_change, BAD_NIGHT_SIGMAS * noise.sigma), len(y)
        while start - 1 > last.start and residuals[start - 1] >= gap:
            start -= 1
        return start

    if (start := first_bad(found.noise)) == len(y):
        return None
    noise = near(residuals[:start], start, found.noise)
    if (start := first_bad(noise)) == len(y):
        return None
    tail = Level(start, len(y), float(np.mean(y[start:])), len(y) - start, start, start)
    return tail if noise.z(last, tail) > DISTINCT_Z else None


def faint_step(y: Values, found: Fit) -> list[Level] | None:
    """The last level in two parts, if the second looks worse but fails the tests."""
    last, noise = found.levels[-1], found.noise
    if last.reached or last.end - last.start < 2 * CONFIRMING:
        return None
    points = y[last.start :]
    scores = rise_at_each_place(points, noise.weights(points - last.value))[CONFIRMING - 1 : 1 - CONFIRMING]
    if scores.max() < FAINT_Z * noise.sigma:
        return None
    start = last.start + CONFIRMING + int(scores.argmax())
    before, after = level_of(y, last.start, start, noise), level_of(y, start, last.end, noise)
    levels = [*found.levels[:-1], before, after]
    noise = estimate(y - fitted(levels), len(levels), noise, rounding_floor(y))
    evidence = _evidence(y, levels, noise, found.min_change)[-1]
    if after.value < before.value or evidence < evidence_of(FAINT_Z, len(y)):
        return None
    return _locate(y, before, replace(after, evidence=min(evidence, -0.01)), noise)


def rise_at_each_place(points: Values, weights: Values) -> Values:
    """For a step before each point but the first: its z, times the noise, if the nights were independent."""
    counts = np.cumsum(weights)[:-1]
    shortfalls = np.cumsum(weights * (weights @ points / weights.sum() - points))[:-1]
    return np.asarray(shortfalls / np.sqrt(np.maximum(counts * (1 - counts / weights.sum()), 1)))


def _partition(y: Values, noise: Noise) -> list[int]:
    """The boundaries, from 0 to n, of the best partition into levels of `CONFIRMING` points or more."""
    n, penalty = len(y), math.log(len(y)) + PENALTY
    costs = np.zeros((n + 1, len(grid := _grid(y, noise.sigma))))
    np.cumsum(-np.log(noise.likelihood(y[:, None] - grid)[1]), axis=0, out=costs[1:])
    # best[t] is the least cost of the first t points. Each pass allows one more level, for every t at once.
    best = np.full(n + 1, np.inf)
    best[0] = 0
    best[CONFIRMING:] = costs[CONFIRMING:].min(axis=1) + penalty
    for _ in range(MAX_STEPS):
        opened = np.minimum.accumulate(best[:-CONFIRMING, None] - costs[:-CONFIRMING], axis=0)
        opened += costs[CONFIRMING:]
        better = opened.min(axis=1) + penalty
        if not (better < best[CONFIRMING:] - 1e-6).any():
            break
        best[CONFIRMING:] = better
    bounds = [n]
    while end := bounds[-1]:
        starts = end - CONFIRMING + 1
        bounds.append(int((best[:starts] + (costs[end] - costs[:starts]).min(axis=1)).argmin()))
    return bounds[::-1]


def _grid(y: Values, sigma: float) -> Values:
    """Levels a quarter of the noise apart, wherever the series stays for two points in three."""
    medians, spacing = median_of_three(y), sigma / 4
    while len(cells := np.unique(np.unique(np.round(medians / spacing))[:, None] + (-1, 0, 1))) > MAX_GRID:
        spacing *= 1.5
    return np.asarray(cells * spacing)


def _evidence(y: Values, levels: list[Level], noise: Noise, min_change: float) -> list[float]:
    """For each step, positive if it stands. The lowest is merged first."""
    residuals = y - fitted(levels)
    odd = y[noise.weights(residuals) < 0.5]
    found = []
    for before, after in pairwise(levels):
        z, size = abs(near(residuals, after.start, noise).z(before, after)), abs(after.value - before.value)
        # Some series hop between two speeds, as when a model lands on a big core or a little one. Then a few
        # nights in a row at either mean nothing, and what must change is how often each comes up.
        hops = max(np.count_nonzero(np.abs(odd - side.value) < 3 * noise.sigma) for side in (before, after))
        if size > 6 * noise.sigma and hops >= CONFIRMING:
            z = min(z, _shares_z(y, before, after))
        if min(before.weight, after.weight) < CONFIRMING - 0.5 or size < min_change:
            z = min(z, FAINT_Z) - 0.01
        found.append(evidence_of(z, len(y)))
    return found


def _shares_z(y: Values, before: Level, after: Level) -> float:
    """A G-test of how many nights, on each side of the step, are nearer the higher level."""
    high = y[before.start : after.end] > (before.value + after.value) / 2

    def entropy(flags: NDArray[np.bool_]) -> float:
        counts = (int(flags.sum()), len(flags) - int(flags.sum()))
        return -sum(count * math.log(count / len(flags)) for count in counts if count)

    split = before.end - before.start
    return math.sqrt(2 * max(0, entropy(high) - entropy(high[:split]) - entropy(high[split:])))


def _locate(y: Values, before: Level, after: Level, noise: Noise) -> list[Level]:
    """Move a step to the median of its posterior, which misses by less than the likeliest place does."""
    points = y[before.start : after.end]
    odds = np.log(noise.likelihood(points - before.value)[1] / noise.likelihood(points - after.value)[1])
    evidence = np.cumsum(odds)[CONFIRMING - 1 : len(points) - CONFIRMING]
    # Correlated nights say less than independent ones.
    mass = np.cumsum(np.exp((evidence - evidence.max()) / (1 + noise.correlation)))
    places = np.searchsorted(mass, mass[-1] * np.array([0.025, 0.5, 0.975])) + before.start + CONFIRMING
    earliest, start, latest = map(int, places)
    first, second = level_of(y, before.start, start, noise), level_of(y, start, after.end, noise)
    return [
        replace(before, end=start, value=first.value, weight=first.weight),
        replace(second, earliest=earliest, latest=latest, evidence=after.evidence),
    ]


def standing(found: Fit, first: int, settled: int, seams: Collection[int]) -> tuple[list[int], list[int]]:
    """By the levels' indices, after `first`: steps for the worse that stand, and steps that undid one.

    The end of a good spell of under `settled` points is no regression, if the series is back where it was.
    A level that starts at one of the `seams` begins another method, and is no step.
    """
    levels, open_steps, recoveries = found.levels, list[int](), list[int]()
    for index in range(first + 1, len(levels)):
        before, level = levels[index - 1], levels[index]
        if level.start in seams:
            continue
        spell = index - 2 >= first and before.end - before.start < settled
        if level.value < before.value:
            left = [step for step in open_steps if found.worse(levels[step - 1], level)]
            if left != open_steps:
                recoveries.append(index)
            open_steps = left
        elif not spell or index - 1 in recoveries or found.worse(levels[index - 2], level):
            open_steps.append(index)
    return open_steps, recoveries
