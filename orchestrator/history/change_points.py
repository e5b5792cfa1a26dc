"""Steps in a noisy series. Higher is worse here, and the scale is logarithmic: 0.01 is one percent.

A point is its level plus Gaussian noise, or else an odd night, which may be far off and is nearly always
worse. A step must pass two tests:

1. It is part of the most likely partition under that model, less a penalty for each step. An odd night has
   a bounded cost, so it cannot buy a step of its own (Fearnhead and Rigaill's robust segmentation, here on
   a grid of levels).
2. The levels on its two sides differ by a t-test that leaves odd nights out, and allows for the correlation
   between nights and for the number of places that were searched.

`python -m benchmarks.detection` measures what the constants below give.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

CONFIRMING = 3
"""Points at a new level before it counts. With one night in twenty throttled, two in a row are common."""
ODD_WORSE, ODD_BETTER = 0.06, 0.01
"""The shares of odd nights that are expected, before a series shows its own."""
ODD_SCALE = 0.3
"""Throttling costs tens of percent. The tails are Cauchy's, so a night that is far worse is no surprise."""
CORRELATION, MAX_CORRELATION = 0.25, 0.8
PRIOR_POINTS = 20
"""How many points the expected share of odd nights and the expected correlation are worth."""
MIN_NOISE = 2e-4
"""For series that never vary, such as a file's size."""
PENALTY, THRESHOLD = 3.0, 7.0
"""A step must gain log(n) + PENALTY in likelihood, and reach z^2 = 2 log(n) + THRESHOLD."""
DISTINCT_Z = 3.0
"""For one comparison that was not searched for, such as a level against an earlier one."""
MAX_GRID = 400
MAX_STEPS = 200


@dataclass(frozen=True)
class Level:
    start: int
    end: int
    value: float
    weight: float
    """How many of its points are not odd."""
    earliest: int = 0
    latest: int = 0
    """The 95% credible range of `start`."""


@dataclass(frozen=True)
class Noise:
    sigma: float
    odd: float = ODD_WORSE
    correlation: float = CORRELATION
    freedom: float = 1.0

    def likelihood(self, residuals: Values) -> tuple[Values, Values]:
        """The density of each residual as an ordinary night, and as any night."""
        scale = max(ODD_SCALE, 4 * self.sigma)
        squares = residuals * residuals
        # The cap keeps exp out of denormal numbers, which are slow.
        ordinary = np.exp(-np.minimum(squares / (2 * self.sigma**2), 60))
        ordinary *= (1 - self.odd - ODD_BETTER) / (self.sigma * math.sqrt(2 * math.pi))
        odd = np.where(residuals > 0, self.odd, ODD_BETTER) * (2 * scale / math.pi) / (scale**2 + squares)
        return ordinary, ordinary + odd

    def weights(self, residuals: Values) -> Values:
        """The chance that each night is an ordinary one."""
        ordinary, total = self.likelihood(residuals)
        return ordinary / total

    def z(self, one: Level, other: Level) -> float:
        """How much worse `other` is, in standard normal units."""
        t = (other.value - one.value) / math.sqrt(self._variance(one.weight) + self._variance(other.weight))
        # Wallace's approximation from Student's t.
        return math.copysign(math.sqrt((self.freedom - 0.5) * math.log1p(t * t / self.freedom)), t)

    def _variance(self, points: float) -> float:
        """Of the mean of that many points of a first-order autoregression."""
        n, rho = max(points, 1), self.correlation
        return float(
            self.sigma**2 / n * ((1 + rho) / (1 - rho) - 2 * rho * (1 - rho**n) / n / (1 - rho) ** 2)
        )


@dataclass(frozen=True)
class Fit:
    levels: list[Level]
    noise: Noise
    min_change: float

    def worse(self, one: Level, other: Level) -> bool:
        return other.value - one.value >= self.min_change and self.noise.z(one, other) > DISTINCT_Z


def fit(y: Values, min_change: float, borrowed: Noise | None = None) -> Fit:
    """The levels of a series. Neighbours differ by `min_change` or more.

    A series that is too short to tell its own noise is given `borrowed`, and taken to be at least that noisy.
    """
    if borrowed and len(y) < CONFIRMING:
        return Fit([_level(y, 0, len(y), borrowed)], borrowed, min_change)
    floor = max(_noise_floor(y), borrowed.sigma if borrowed else 0)
    # Differences between neighbours hardly feel a step, so they give a first idea of the noise.
    noise = Noise(max(floor, float(np.median(np.abs(np.diff(y)))) / 0.6745 / math.sqrt(2 - 2 * CORRELATION)))
    for _ in range(2):
        guess = noise.sigma
        levels = [_level(y, start, end, noise) for start, end in pairwise(_partition(y, noise))]
        noise = _noise(y, levels, noise, floor)
        if abs(math.log(noise.sigma / guess)) < 0.1 and len(levels) == 1:
            break
    levels = [_level(y, level.start, level.end, noise) for level in levels]
    while len(levels) > 1:
        margins = _margins(y, levels, noise, min_change)
        weakest = margins.index(min(margins))
        if margins[weakest] > 0:
            break
        levels[weakest : weakest + 2] = [_level(y, levels[weakest].start, levels[weakest + 1].end, noise)]
        noise = _noise(y, levels, noise, floor)
    for index in range(1, len(levels)):
        levels[index - 1 : index + 1] = _locate(y, levels[index - 1], levels[index], noise)
    if borrowed and len(levels) == 1:
        noise = replace(noise, freedom=max(noise.freedom, borrowed.freedom))
    return Fit(levels, noise, min_change)


def suspect(y: Values, found: Fit) -> Level | None:
    """The newest points, if all are well above the last level but they are too few to be a step."""
    last, tails = found.levels[-1], []
    lowest_gap = max(found.min_change, 1.5 * found.noise.sigma)
    for start in range(len(y) - 1, last.start, -1):
        if y[start] - last.value < lowest_gap:
            break
        tails.append(Level(start, len(y), float(np.mean(y[start:])), len(y) - start, start, start))
    best = max(tails, key=lambda tail: (tail.value - last.value) * math.sqrt(tail.weight), default=None)
    return best if best and found.worse(last, best) else None


def _noise_floor(y: Values) -> float:
    """Rounded figures may repeat for weeks and then flicker by one unit, which is then the noise."""
    distinct = np.unique(y)
    if len(distinct) < 2:
        return MIN_NOISE
    unit = float(np.diff(distinct).min())
    moves = np.abs(np.diff(y))
    flickers = np.count_nonzero((moves > 0) & (moves < 1.5 * unit))
    return max(MIN_NOISE, unit / 2 if flickers >= 4 else 0)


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
    a, b, c = y[:-2], y[1:-1], y[2:]
    medians = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    spacing = sigma / 4
    while len(cells := np.unique(np.unique(np.round(medians / spacing))[:, None] + (-1, 0, 1))) > MAX_GRID:
        spacing *= 1.5
    return np.asarray(cells * spacing)


def _level(y: Values, start: int, end: int, noise: Noise) -> Level:
    points = y[start:end]
    value = float(np.sort(points)[(len(points) - 1) // 2])
    for _ in range(3):
        weights = noise.weights(points - value)
        # As an offset, so that equal points give exactly their value.
        value += float(weights @ (points - value) / weights.sum())
    return Level(start, end, value, float(weights.sum()))


def _residuals(y: Values, levels: list[Level]) -> Values:
    lengths = [level.end - level.start for level in levels]
    fitted: Values = np.repeat([level.value for level in levels], lengths)
    return y - fitted


def _noise(y: Values, levels: list[Level], noise: Noise, floor: float) -> Noise:
    residuals = _residuals(y, levels)
    for _ in range(4):
        weights = noise.weights(residuals)
        freedom = max(1.0, float(weights.sum()) - len(levels))
        odd = (float((1 - weights) @ (residuals > 0)) + PRIOR_POINTS * ODD_WORSE) / (len(y) + PRIOR_POINTS)
        sigma = math.sqrt(float(weights @ residuals**2) / freedom)
        noise = Noise(max(floor, sigma), min(max(odd, ODD_WORSE), 0.4), freedom=freedom)
    kept = weights * residuals
    pairs = float(weights[1:] @ weights[:-1])
    seen = float(kept[1:] @ kept[:-1]) / max(pairs, 1) / noise.sigma**2
    # Each fitted level takes some of the correlation with it.
    seen += len(levels) * (1 + 3 * max(seen, CORRELATION)) / len(y)
    correlation = (pairs * seen + PRIOR_POINTS * CORRELATION) / (pairs + PRIOR_POINTS)
    return replace(noise, correlation=min(max(correlation, 0), MAX_CORRELATION))


def _margins(y: Values, levels: list[Level], noise: Noise, min_change: float) -> list[float]:
    """For each step, positive if it stands. The lowest is merged first."""
    odd = y[noise.weights(_residuals(y, levels)) < 0.5]
    margins = []
    for before, after in pairwise(levels):
        z, size = abs(noise.z(before, after)), abs(after.value - before.value)
        # Some series hop between two speeds, as when a model lands on a big core or a little one. Then a few
        # nights in a row at either mean nothing, and what must change is how often each comes up.
        hops = max(np.count_nonzero(np.abs(odd - side.value) < 3 * noise.sigma) for side in (before, after))
        if size > 6 * noise.sigma and hops >= CONFIRMING:
            z = min(z, _shares_z(y, before, after))
        margin = z - math.sqrt(2 * math.log(len(y)) + THRESHOLD)
        thin = min(before.weight, after.weight) < CONFIRMING - 0.5
        margins.append(min(margin, 0) if thin or size < min_change else margin)
    return margins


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
    return [
        replace(_level(y, before.start, start, noise), earliest=before.earliest, latest=before.latest),
        replace(_level(y, start, after.end, noise), earliest=earliest, latest=latest),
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
