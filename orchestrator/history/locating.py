"""From the night of a step to its commit, with all that was measured around it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from orchestrator.history.noise import MIN_NOISE, Level, Noise, Values
from orchestrator.history.points import Point
from orchestrator.history.series import Series, rare_changes_of_what_ran

MAX_COMMITS = 1000
"""Around one step. With more, the step is placed by its nights alone."""
CHANGE_ODDS = 50
"""A step is this much likelier where the model, the runtime or the OS changed than at any other commit."""


@dataclass(frozen=True)
class Place:
    """Each field is the last point before a step and the first after it."""

    best: tuple[Point, Point]
    earliest: tuple[Point, Point]
    latest: tuple[Point, Point]


def by_nights(series: Series, after: Level) -> Place:
    points = series.points

    def around(start: int) -> tuple[Point, Point]:
        return points[start - 1].parts[-1], points[start].parts[0]

    if after.reached:
        first, last = around(after.start), (points[after.reached - 1], points[after.reached].parts[-1])
        return Place(first, first, last)
    return Place(around(after.start), around(after.earliest), around(after.latest))


def by_commits(series: Series, before: Level, after: Level, noise: Noise) -> Place:
    """The median and the 95% range of the step's posterior, among single commits and their reruns."""
    near = range(max(before.start, before.reached, after.earliest - 2), min(after.end, after.latest + 2))
    nights = [series.points[index] for index in near]
    commits = [part for point in nights for part in point.parts]
    if after.reached or series.noiseless or not 1 < len(commits) <= MAX_COMMITS:
        return by_nights(series, after)
    changed = np.array(rare_changes_of_what_ran(commits)[1:])
    if len(commits) == len(nights) and not changed.any():
        return by_nights(series, after)
    y = series.scaled(commits) - np.repeat(series.pattern[near], [len(point.parts) for point in nights])
    # Each row holds the residuals for one place of the step.
    is_after = np.arange(len(y)) >= np.arange(1, len(y))[:, None]
    residuals = y - np.where(is_after, after.value, before.value)
    sittings, within = np.array([point.night for point in commits]), _noise_within_nights(series, noise)
    evidence = np.log(CHANGE_ODDS) * changed
    for night in np.unique(sittings):
        own = residuals[:, sittings == night]
        shared = np.median(own, axis=1)
        evidence += np.log(noise.likelihood(shared)[1]) / (1 + noise.correlation)
        if own.shape[1] > 1:
            evidence += _log_student(own - shared[:, None], within).sum(axis=1)
    mass = np.cumsum(np.exp(evidence - evidence.max()))
    starts = np.searchsorted(mass, mass[-1] * np.array([0.5, 0.025, 0.975])) + 1
    return Place(*((commits[start - 1], commits[start]) for start in starts))


def _noise_within_nights(series: Series, noise: Noise) -> float:
    """The runs of one night often agree far better than nights do."""
    pairs = [pair for point in series.points[-200:] for pair in pairwise(point.others)]
    pairs = [(one, other) for one, other in pairs if one.night == other.night]
    if len(pairs) < 8:
        return noise.sigma
    ones, others = (series.scaled(side) for side in zip(*pairs, strict=True))
    return max(MIN_NOISE, float(np.median(np.abs(ones - others))) / 0.6745 / np.sqrt(2))


def _log_student(residuals: Values, sigma: float) -> Values:
    """With four degrees of freedom, so that one hot run does not move the step."""
    return np.asarray(-2.5 * np.log1p((residuals / sigma) ** 2 / 4))
