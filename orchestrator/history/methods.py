"""How a point was measured. Points of unlike methods share a series, but never a level.

A step between two methods is no regression, unless the change of method cannot explain it. A regression that
stood before the change stands until it is accepted, or until an improvement as large undoes it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orchestrator.base import metrics
from orchestrator.base.provenance import MEMORY_COUNTED, NO_REWRITES, RESIDENT, REWRITES, ROUTE, TUNED
from orchestrator.history import change_points, noiseless, turns
from orchestrator.history.nights import MIN_NIGHTS
from orchestrator.history.noise import Fit, Level, Values
from orchestrator.history.points import Point
from orchestrator.results.rows import LAUNCH_HOLD, SAFE_THREADS

LARGEST_THREADS_STEP = math.log(2)
"""A run keeps a higher count only if it had two thirds of the speed of four threads. Noise is allowed for."""
EDGE_SIGMAS = 4
"""Two nights that lie within this many standard deviations of each other agree."""


def split(points: Sequence[Point]) -> list[list[Point]]:
    """The points of each method, oldest first. The methods are in the order in which they were last used.

    A method is a launch hold and a thread count. Within one series only their defaults can differ.
    It is also whether the exporter rewrote the weights, for a model that earlier releases left as it was.
    And it is the route by which an LLM was exported, and what a figure of memory counted.
    """
    metric = points[0].row.metric if points else ""
    if metric in metrics.QUALITY:  # Worse answers are worse, however the model was exported or timed.
        return [list(points)]
    # Only the first export that says so counts: later, a change of the model is what changes its rewrites.
    first = next(filter(None, (point.row.provenance.get(REWRITES) for point in points)), NO_REWRITES)
    hold_matters = metrics.unit(metric) != "mb" and metric != metrics.OUTPUT_ERROR.name
    threads = next(filter(None, (point.row.settings.get("threads") for point in points)), None)
    found: dict[tuple[object, ...], list[Point]] = {}
    for point in points:
        threads = point.row.settings.get("threads") or threads  # An unknown count is no sign of a change.
        timing = (point.row.provenance.get(LAUNCH_HOLD) if hold_matters else None, str(threads))
        rewritten = first != NO_REWRITES and REWRITES in point.row.provenance
        route = point.row.provenance.get(ROUTE, TUNED)
        counted = point.row.provenance.get(MEMORY_COUNTED, RESIDENT)  # Only rows of memory have it.
        method = (rewritten, route, counted, None if metric == metrics.MODEL_SIZE.name else timing)
        found[method] = found.pop(method, [])
        found[method].append(point)
    return list(found.values())


def fit(y: Values, starts: Sequence[int], min_change: float, exact: bool) -> Fit:
    """Fit each method's values alone. `starts` are where the second and later methods begin in `y`.

    A method with too few points to tell its own noise borrows that of the whole series.
    `exact` says that the series has no noise.
    """
    parts, shared = np.split(y, starts), None
    if not exact and min(map(len, parts)) < MIN_NIGHTS:
        centred = np.concatenate([part - np.median(part) for part in parts])
        shared = change_points.fit(centred, min_change).noise
    levels = []
    for offset, part in zip((0, *starts), parts, strict=True):
        if exact:
            found = noiseless.fit(part, min_change)
        elif len(part) < MIN_NIGHTS:
            found = change_points.fit(part, min_change, shared)
        else:
            found = turns.fit(part, min_change)
        levels += [level.shifted(offset) for level in found.levels]
    return replace(found, levels=levels)


def explains(points: Sequence[Point], y: Values, found: Fit, start: int) -> bool:
    """Whether the method that begins at `start` may be why the figure got worse there."""
    if points[start - 1].conditions != points[start].conditions:
        return True
    before = next(level for level in found.levels if level.end == start)
    after = next(level for level in found.levels if level.start == start)
    if points[start - 1].time > points[start].time or not found.worse(before, after):
        return True
    step = after.value - before.value
    # The nights on either side of the change agree, so the figure moved a night or two away from it.
    if abs(y[start] - y[start - 1]) < EDGE_SIGMAS * found.noise.sigma < step / 3:
        return False
    old, new = (point.row for point in points[start - 1 : start + 1])
    if old.provenance.get(LAUNCH_HOLD) != new.provenance.get(LAUNCH_HOLD):
        return True
    if old.provenance.get(ROUTE, TUNED) != new.provenance.get(ROUTE, TUNED):
        return True
    if old.provenance.get(MEMORY_COUNTED, RESIDENT) != new.provenance.get(MEMORY_COUNTED, RESIDENT):
        return True
    if REWRITES not in old.provenance and new.provenance.get(REWRITES, NO_REWRITES) != NO_REWRITES:
        return True
    # A run takes four threads only where they are faster, so that cannot be what slowed it.
    was, now = (row.settings.get("threads") or 0 for row in (old, new))
    return not (was > now == SAFE_THREADS or (now > was == SAFE_THREADS and step > LARGEST_THREADS_STEP))


def joined(found: Fit, starts: Sequence[int]) -> Fit:
    """With each method's levels shifted to go on where the method before it ended."""
    levels: list[Level] = []
    shift = 0.0
    for level in found.levels:
        if level.start in starts:
            shift = levels[-1].value - level.value
        levels.append(replace(level, value=level.value + shift))
    return replace(found, levels=levels)
