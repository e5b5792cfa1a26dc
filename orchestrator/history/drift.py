"""Gradual changes. A drift takes the place of a staircase of levels where it explains their points better."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from orchestrator.history import change_points
from orchestrator.history.noise import (
    CONFIRMING,
    ODD_WORSE,
    PRIOR_POINTS,
    Fit,
    Level,
    Values,
    estimate,
    fitted,
    level_of,
    median_of_three,
    rounding_floor,
)

MIN_POINTS = 5
"""A change that takes fewer nights is one step, or several."""
MARGIN, FOR_EACH_STEP = 4.0, 5.0
"""A drift must beat one step by MARGIN in log likelihood, and by FOR_EACH_STEP less for each further step."""
KNOTS = 40
"""The places that are tried for each end of a drift, before the search closes in."""


def with_drifts(y: Values, found: Fit) -> Fit:
    floor = rounding_floor(y)
    levels = found.levels[:1]
    for _, steps in groupby(pairwise(found.levels), lambda pair: pair[1].value > pair[0].value):
        levels[-1:] = _staircase(y, [levels[-1], *(after for _, after in steps)], found, floor)
    if not levels[-1].reached:
        levels[-1:] = _staircase(y, levels[-1:], found, floor)
    if any(level.reached for level in levels):
        noise = estimate(y - fitted(levels), len(levels) + 1, found.noise, floor)
        found = replace(found, levels=levels, noise=noise)
    return _with_long_fall(y, found)


def cut(found: Fit, start: int) -> Fit:
    """With a new level from `start` on, if that lies within a drift and enough of the drift is left."""
    for index, level in enumerate(found.levels):
        if level.start < start <= level.reached:
            value = float(fitted(found.levels)[start - 1 - found.levels[0].start])
            first = replace(level, end=start, value=value, reached=start - 1, latest=start - 1)
            rest = replace(level, start=start, earliest=start, weight=min(level.weight, level.end - start))
            if found.worse(first, rest):
                return replace(found, levels=[*found.levels[:index], first, rest, *found.levels[index + 1 :]])
    return found


def _staircase(y: Values, levels: list[Level], found: Fit, floor: float) -> list[Level]:
    """Levels that all go one way as one drift or, failing that, those on each side of their largest step."""
    if drift := _as_one_drift(y, levels, found, floor):
        return drift
    if len(levels) <= 2:
        return levels
    largest = 1 + int(np.abs(np.diff([level.value for level in levels])).argmax())
    sides = (levels[:largest], levels[largest:])
    return [new for side in sides for new in (_staircase(y, side, found, floor) if side[1:] else side)]


def _as_one_drift(y: Values, levels: list[Level], found: Fit, floor: float) -> list[Level] | None:
    first, end = levels[0], levels[-1].end
    start = max(first.start, first.reached)
    points = y[start:end]
    if len(points) <= MIN_POINTS + 1:
        return None
    last_before, reached, low, high = _best_ramp(points)
    way = np.clip((np.arange(len(points)) - last_before) / (reached - last_before), 0, 1)
    if abs(high - low) < max(found.min_change, found.noise.sigma):
        return None
    noise = found.noise
    for _ in range(2):
        weights = noise.weights(points - low - (high - low) * way) + 1e-9
        centred = way - weights @ way / weights.sum()
        leverage = float(weights @ centred**2)
        size = float(weights @ (centred * points)) / leverage
        low = float(weights @ (points - size * way) / weights.sum())
        high = low + size
        noise = estimate(points - low - size * way, 3, noise, floor)
    z = noise.normal(size / noise.sigma * math.sqrt(leverage / noise.inflation))
    evidence = change_points.evidence_of(z, len(y))
    on_the_way = weights[last_before + 1 : reached + 1].sum()
    if evidence <= 0 or abs(size) < found.min_change or on_the_way < MIN_POINTS - 0.5:
        return None
    levels = [replace(first, start=start), *levels[1:]]
    if len(levels) == 1:  # The rival is then the best single step, although that did not pass its tests.
        step = start + 1 + int(np.abs(change_points.rise_at_each_place(points, weights)).argmax())
        levels = [level_of(y, start, step, noise), level_of(y, step, end, noise)]
    stairs = points - fitted(levels)
    gain = estimate(stairs, len(levels), found.noise, floor).cost(stairs)
    gain -= noise.cost(points - low - size * way)
    if gain / noise.inflation < MARGIN - FOR_EACH_STEP * (len(levels) - 2):
        return None
    begins, reached = start + last_before + 1, start + reached
    return [
        replace(first, end=begins, value=low, weight=max(1, float(weights @ (1 - way) ** 2) / 2)),
        Level(begins, end, high, max(1, float(weights @ way**2) / 2), begins, reached, evidence, reached),
    ]


def _best_ramp(points: Values) -> tuple[int, int, float, float]:
    """By least squares: the last point before the ramp, the first after it, and the levels at the two."""
    inner = median_of_three(points)
    # Tukey's rule for the ends keeps a point that goes on with the trend, and drops an odd one.
    ends = [sorted((points[i], inner[i], 3 * inner[i] - 2 * inner[j]))[1] for i, j in ((0, 1), (-1, -2))]
    smooth = np.concatenate([ends[:1], inner, ends[1:]])
    n, mean = len(smooth), float(smooth.mean())
    sums, moments = np.cumsum(smooth - mean), np.cumsum((smooth - mean) * np.arange(n))
    stride = math.ceil(n / KNOTS)
    firsts, lasts = np.arange(0, n, stride), np.arange(n - 1, 0, -stride)
    while True:
        a = np.clip(firsts, 0, n - 1 - MIN_POINTS)[:, None]
        b = np.clip(lasts, a + MIN_POINTS, n - 1)
        length, after = b - a, n - 1 - b
        total = (length + 1) / 2 + after
        spread = (length + 1) * (2 * length + 1) / (6 * length) + after - total**2 / n
        product = (moments[b] - moments[a] - a * (sums[b] - sums[a])) / length - sums[b]
        best = np.unravel_index((product**2 / spread).argmax(), b.shape)
        first, last, size = int(a[best[0], 0]), int(b[best]), float(product[best] / spread[best])
        if stride == 1:
            low = mean - size * float(total[best]) / n
            return first, last, low, low + size
        reach, stride = stride, math.ceil(2 * stride / KNOTS)
        firsts, lasts = (np.arange(end - reach, end + reach + 1, stride) for end in (first, last))


def _with_long_fall(y: Values, found: Fit) -> Fit:
    """Bad nights that keep to no level and no line still count, once they are too many for chance."""
    tail, last = change_points.bad_nights(y, found), found.levels[-1]
    if not tail or tail.weight < MIN_POINTS or tail.start <= max(last.reached, last.start + CONFIRMING):
        return found
    odd = (y - fitted(found.levels))[: tail.start] > change_points.BAD_NIGHT_SIGMAS * found.noise.sigma
    share = max(ODD_WORSE, (odd.sum() + PRIOR_POINTS * ODD_WORSE) / (len(odd) + PRIOR_POINTS))
    # Odd nights often come in pairs, so not every one of them is news.
    evidence = change_points.evidence_of(math.sqrt(-1.5 * tail.weight * math.log(share)), len(y))
    if evidence <= 0:
        return found
    points = y[tail.start :]
    tail = replace(tail, value=float(np.median(points)), evidence=evidence)
    if np.mean(np.diff(points) > 0) >= 0.75:
        tail = replace(tail, value=float(np.median(points[-3:])), reached=len(y) - 1, latest=len(y) - 1)
    before = replace(last, end=tail.start, weight=level_of(y, last.start, tail.start, found.noise).weight)
    return replace(found, levels=[*found.levels[:-1], before, tail])
