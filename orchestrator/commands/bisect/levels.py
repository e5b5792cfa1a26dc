"""How slow each measured build is, from all the turns of a search together. Levels are logarithms."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.results import ratios
from orchestrator.results.statistics import Estimate

WILD = 6.0
"""Times the median residual: about four standard deviations."""
LEAST_NOISE = 1e-4
"""A coarse clock can make most turns agree exactly, which must not pass for certainty."""


class Rise(NamedTuple):
    """A difference of levels, and its standard error."""

    value: float
    error: float

    def bound(self, errors: float) -> float:
        return self.value + errors * self.error


@dataclass
class Trial:
    """Turns in which the same two or three builds each had a round. A cost is higher where it is worse."""

    builds: tuple[int, ...]
    turns: list[Mapping[int, float]] = field(default_factory=list)
    _known: dict[tuple[int, int, int], Estimate] = field(default_factory=dict)

    def ratio(self, first: int, second: int) -> Estimate:
        """The second build's cost over the first's."""
        if (key := (first, second, len(self.turns))) not in self._known:
            self._known[key] = ratios.paired(*([turn[b] for turn in self.turns] for b in (first, second)))
        return self._known[key]


class Levels:
    """A least-squares fit to the ratios within each trial, so that drift between turns drops out."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        trials = [trial for trial in trials if trial.turns]
        self._rows = {build: row for row, build in enumerate({b for trial in trials for b in trial.builds})}
        size = len(self._rows)
        weights, sums, residuals = np.zeros((size, size)), np.zeros(size), []
        for trial in trials:
            for first, second in combinations(trial.builds, 2):
                rise = math.log(trial.ratio(first, second).value)
                # The three ratios of three builds hold only as much as two independent ones.
                weight = len(trial.turns) * 2 / len(trial.builds)
                contrast = self._contrast({first: -1, second: 1})
                weights += weight * np.outer(contrast, contrast)
                sums += weight * rise * contrast
                if (count := len(trial.turns)) > 1:
                    scale = math.sqrt(count / (count - 1))  # Fitting the ratio has drawn them together.
                    residuals += [scale * (math.log(t[second] / t[first]) - rise) for t in trial.turns]
        self.noise = max(LEAST_NOISE, _deviation(residuals) if residuals else 0.0)
        """The standard deviation of one turn's ratio."""
        self._covariance = np.linalg.pinv(weights, 1e-10, hermitian=True) if size else weights
        self._levels = self._covariance @ sums

    def rise(self, first: int, second: int) -> Rise:
        return Rise(0.0, 0.0) if first == second else self._estimate({first: -1, second: 1})

    def lead(self, first: int, middle: int, last: int) -> Rise:
        """By how much the rise up to the middle build exceeds the rise after it."""
        return self._estimate({first: -1, middle: 2, last: -1})

    def _estimate(self, factors: Mapping[int, int]) -> Rise:
        contrast = self._contrast(factors)
        error = self.noise * math.sqrt(contrast @ self._covariance @ contrast)
        return Rise(float(contrast @ self._levels), error)

    def _contrast(self, factors: Mapping[int, int]) -> NDArray[np.float64]:
        contrast = np.zeros(len(self._rows))
        contrast[[self._rows[build] for build in factors]] = list(factors.values())
        return contrast


def _deviation(residuals: Sequence[float]) -> float:
    """The root mean square, with wild turns drawn in. A median alone is too unsteady over ten turns."""
    sizes = np.abs(residuals)
    return math.sqrt(np.mean(np.minimum(sizes, WILD * np.median(sizes)) ** 2))
