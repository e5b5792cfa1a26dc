"""Levels, and the noise around them. Higher is worse here, and the scale is logarithmic: 0.01 is one percent.

A point is its level plus Gaussian noise, or else an odd night, which may be far off and is nearly always
worse. `python -m benchmarks.detection` measures what the constants of this package give.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from orchestrator.results.statistics import t_quantile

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
"""For series that never vary."""
DISTINCT_Z = 3.0
"""For one comparison that was not searched for, such as a level against an earlier one."""
NEARBY_POINTS, NOISIER_Z = 12, 2.0
"""The nights this near to a step get a noise of their own, if a rank test finds them the noisier."""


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
    evidence: float = math.inf
    """For the step to this level, in log likelihood. For a series that is judged alone, 0 is just enough."""
    reached: int = 0
    """After a drift, the first point at `value`. The points from `start` to it lie on the way there."""

    def shifted(self, offset: int) -> Level:
        """The same level in a series that has this many points before those that were fitted."""
        places = {name: getattr(self, name) + offset for name in ("start", "end", "earliest", "latest")}
        return replace(self, **places, reached=self.reached + offset if self.reached else 0)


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

    def cost(self, residuals: Values) -> float:
        """The negative log likelihood of these residuals."""
        return float(-np.log(self.likelihood(residuals)[1]).sum())

    @property
    def inflation(self) -> float:
        """How many correlated nights tell as much as one independent night."""
        return (1 + self.correlation) / (1 - self.correlation)

    def weights(self, residuals: Values) -> Values:
        """The chance that each night is an ordinary one."""
        ordinary, total = self.likelihood(residuals)
        return ordinary / total

    def z(self, one: Level, other: Level) -> float:
        """How much worse `other` is, in standard normal units."""
        spread = math.sqrt(self._variance(one.weight) + self._variance(other.weight))
        return self.normal((other.value - one.value) / spread)

    def half_width(self, level: Level) -> float:
        """Of the 95% interval of a level."""
        return t_quantile(self.freedom) * math.sqrt(self._variance(level.weight))

    def normal(self, t: float) -> float:
        """Wallace's approximation from Student's t."""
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


def first_guess(y: Values) -> float:
    """Differences between neighbours hardly feel a step, so they give a first idea of the noise."""
    return float(np.median(np.abs(np.diff(y)))) / 0.6745 / math.sqrt(2 - 2 * CORRELATION)


def median_of_three(y: Values) -> Values:
    """Each point but the first and the last, or a neighbour if the point is a lone odd night."""
    a, b, c = y[:-2], y[1:-1], y[2:]
    return np.asarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))


def rounding_floor(y: Values) -> float:
    """Rounded figures may repeat for weeks and then flicker by one unit, which is then the noise."""
    distinct = np.unique(y)
    if len(distinct) < 2:
        return MIN_NOISE
    unit = float(np.diff(distinct).min())
    moves = np.abs(np.diff(y))
    flickers = np.count_nonzero((moves > 0) & (moves < 1.5 * unit))
    return max(MIN_NOISE, unit / 2 if flickers >= 4 else 0)


def level_of(y: Values, start: int, end: int, noise: Noise) -> Level:
    points = y[start:end]
    value = float(np.sort(points)[(len(points) - 1) // 2])
    for _ in range(3):
        weights = noise.weights(points - value)
        # As an offset, so that equal points give exactly their value.
        value += float(weights @ (points - value) / weights.sum())
    return Level(start, end, value, float(weights.sum()))


def fitted(levels: list[Level]) -> Values:
    """What the levels expect of each of their points."""
    values: Values = np.repeat(
        [level.value for level in levels], [level.end - level.start for level in levels]
    )
    for before, level in pairwise(levels):
        if level.reached:
            way = np.linspace(before.value, level.value, level.reached - level.start + 2)[1:-1]
            values[level.start - levels[0].start :][: len(way)] = way
    return values


def estimate(residuals: Values, levels: int, noise: Noise, floor: float) -> Noise:
    """The noise of what is left after fitting that many levels, starting from a guess."""
    for _ in range(4):
        weights = noise.weights(residuals)
        freedom = max(1.0, float(weights.sum()) - levels)
        odd = (float((1 - weights) @ (residuals > 0)) + PRIOR_POINTS * ODD_WORSE) / (
            len(residuals) + PRIOR_POINTS
        )
        sigma = math.sqrt(float(weights @ residuals**2) / freedom)
        noise = Noise(max(floor, sigma), min(max(odd, ODD_WORSE), 0.4), freedom=freedom)
    kept = weights * residuals
    pairs = float(weights[1:] @ weights[:-1])
    seen = float(kept[1:] @ kept[:-1]) / max(pairs, 1) / noise.sigma**2
    # Each fitted level takes some of the correlation with it.
    seen += levels * (1 + 3 * max(seen, CORRELATION)) / len(residuals)
    correlation = (pairs * seen + PRIOR_POINTS * CORRELATION) / (pairs + PRIOR_POINTS)
    return replace(noise, correlation=min(max(correlation, 0), MAX_CORRELATION))


def near(residuals: Values, start: int, noise: Noise) -> Noise:
    """The noise around one point. It is the series' own, unless the series is noisier there."""
    moves = np.abs(np.diff(residuals))
    window = slice(max(0, start - NEARBY_POINTS), start + NEARBY_POINTS)
    inside = len(moves[window])
    if (outside := len(moves) - inside) < NEARBY_POINTS // 2 or not inside:
        return noise
    ordered = np.sort(moves)
    ranks = (
        ordered.searchsorted(moves[window], "left") + ordered.searchsorted(moves[window], "right") + 1
    ) / 2
    spread = math.sqrt(inside * outside * (len(moves) + 1) / 12)
    if ranks.sum() - inside * (len(moves) + 1) / 2 < NOISIER_Z * spread:
        return noise
    sigma = first_guess(residuals[window])
    return replace(noise, sigma=sigma) if sigma > noise.sigma else noise
