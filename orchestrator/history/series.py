"""One series on one branch, with its points and the levels that fit them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np

from orchestrator.base import metrics
from orchestrator.base.metrics import Direction
from orchestrator.history import conditions, methods, nights, noiseless, patterns, points
from orchestrator.history.nights import MIN_NIGHTS
from orchestrator.history.noise import Fit, Values
from orchestrator.history.points import Point
from orchestrator.results.rows import Row

MAX_POINTS = 10_000
"""Only the newest are judged."""
WHAT_RAN = ("model_hash", "runtime_version", "app_build", "os", "backend")
"""The keys in provenance whose change is likely to move a figure."""


class Series:
    """`fit` is None where there are too few points."""

    def __init__(
        self, rows: Sequence[Row], direction: Direction | None, min_percent: float, places: Mapping[str, int]
    ) -> None:
        self.rows, self.direction = nights.comparable(rows), direction
        higher = direction == "higher"
        commits = points.of_commits(self.rows, higher, places)
        self._sign = -1 if higher else 1
        self._scale = _linear_scale(commits)
        self.noiseless = len(commits) >= MIN_NIGHTS and noiseless.is_noiseless(rows[-1], self.scaled(commits))
        spans = [methods.split(group) for group in conditions.split(commits[-MAX_POINTS:])]
        if not self.noiseless:
            spans = [[points.of_nights(each, higher) for each in span] for span in spans]
        by_method = [each for span in spans for each in span]
        self.points = [point for each in by_method for point in each]
        """Those that were measured alike stand together, oldest first. The newest point is the last."""
        self.seams = list(accumulate(map(len, by_method)))[:-1]
        """Where each method but the first begins in `points`."""
        ends = accumulate((sum(map(len, span)) for span in spans), initial=0)
        self.spans = [range(*pair) for pair in pairwise(ends)]
        """Where each set of conditions lies in `points`."""
        self.two_speeds: patterns.TwoSpeeds | None = None
        self.fit: Fit | None = None
        if len(self.points) < MIN_NIGHTS:
            return
        self.pattern = np.concatenate([self._pattern(each) for each in by_method])
        """What the phone's own patterns add to each point."""
        self.y = self.scaled(self.points) - self.pattern
        min_change = max(math.log1p(min_percent / 100) - 1e-9, 1e-12)
        self.fit = methods.fit(self.y, self.seams, min_change, self.noiseless)
        explained = [start for start in self.seams if methods.explains(self.points, self.y, self.fit, start)]
        if explained != self.seams:
            self.seams, self.fit = explained, methods.fit(self.y, explained, min_change, self.noiseless)

    @property
    def logarithmic(self) -> bool:
        return self._scale is None

    def scaled(self, these: Sequence[Point]) -> Values:
        """Their values on the scale of the fit, on which higher is worse."""
        values = np.array([point.row.value for point in these], dtype=float)
        return np.asarray(self._sign * (np.log(values) if self._scale is None else values / self._scale))

    def value(self, scaled: float) -> float:
        """In the metric's unit. A line that is fitted to the largest numbers may end beyond them."""
        signed = scaled * self._sign
        value = math.exp(min(signed, 709)) if self._scale is None else signed * self._scale
        return float(f"{min(max(value, -1e308), 1e308):.12g}")

    def _pattern(self, these: Sequence[Point]) -> Values:
        y = self.scaled(these)
        if self.noiseless:
            return np.zeros(len(y))
        offsets = patterns.weekly(y, np.array([nights.seconds(point.row.time) for point in these]))
        self.two_speeds = patterns.two_speeds(y - offsets)
        if self.two_speeds and rare_changes_of_what_ran(these)[self.two_speeds.last_spell]:
            self.two_speeds = None  # The newest switch came with another model or runtime.
        return offsets + self.two_speeds.offsets if self.two_speeds else offsets


def rare_changes_of_what_ran(these: Sequence[Point]) -> list[bool]:
    """For each point, whether something changed just before it that changes on few nights."""
    found = [False] * len(these)
    for key in WHAT_RAN:
        values = [point.row.provenance.get(key) for point in these]
        changed = [
            index for index, (old, new) in enumerate(pairwise(values), 1) if old and new and old != new
        ]
        for index in changed if len(changed) <= max(1, len(these) / 8) else ():
            found[index] = True
    return found


def _linear_scale(these: Sequence[Point]) -> float | None:
    """Noise grows with the level, so logarithms even it out. With zero or less, shares of this size do."""
    if these and these[0].row.metric in metrics.QUALITY:
        return _least_change_of_quality([point.row for point in these]) / math.log1p(0.01)
    if these and these[0].row.metric in metrics.POWERS:  # A resting rail may double, and it means nothing.
        level = sorted(point.row.value for point in these)[len(these) // 2]
        return max(level, metrics.ALL[these[0].row.metric].least_change / math.log1p(0.01))
    if all(point.row.value > 0 for point in these):
        return None
    sizes = sorted(abs(point.row.value) for point in these if point.row.value)
    return max(sizes[len(sizes) // 2], sizes[-1] / 1e9) if sizes else 1.0


def _least_change_of_quality(rows: Sequence[Row]) -> float:
    """What counts as one percent. Another kernel's rounding can move a figure by about its standard error."""
    errors = [(row.high - row.low) / 4 for row in rows if row.low is not None and row.high is not None]
    return max(metrics.ALL[rows[0].metric].least_change, min(errors, default=0))
