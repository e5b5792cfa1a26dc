"""Figures that repeat exactly, such as a file's size. Each move is real, and needs no second night."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from orchestrator.base import metrics
from orchestrator.history.noise import MIN_NOISE, Fit, Level, Noise, Values, rounding_floor
from orchestrator.results.rows import Row

MAX_JITTER = 0.001
"""Sizes and quality move a little with many commits. Three moves in four must be this like the usual one."""
_NO_NOISE = Noise(1e-15, freedom=1e9)


def is_noiseless(row: Row, y: Values) -> bool:
    """A time, a rate or an amount of memory is never noiseless: however steady, it has odd nights."""
    unit = row.unit or metrics.unit(row.metric) or ""
    if unit == "ms" or unit.endswith("/s") or "mem" in row.metric.lower():
        return False
    moves = np.diff(y)
    jitter = np.quantile(np.abs(moves - np.median(moves)), 0.75, method="lower")
    if "size" in row.metric.lower() or row.metric in metrics.QUALITY:
        return bool(jitter <= MAX_JITTER)
    return bool(jitter < 1e-9) and rounding_floor(y) == MIN_NOISE


def fit(y: Values, min_change: float) -> Fit:
    """A level after each jump of `min_change`, and a drift where smaller moves add up to as much."""
    moves = np.diff(y)
    jumps = np.abs(moves) >= min_change
    # Three moves in a row that are within a factor of two of each other are a steady climb.
    alike = (moves[1:] * moves[:-1] > 0) & (np.abs(np.diff(moves)) <= np.abs(moves[1:] + moves[:-1]) / 3)
    for middle in np.flatnonzero(alike[1:] & alike[:-1]) + 1:
        jumps[middle - 1 : middle + 2] = False
    levels = []
    for start, end in pairwise([0, *map(int, np.flatnonzero(jumps) + 1), len(y)]):
        first, last = float(y[start]), float(y[end - 1])
        if abs(last - first) < min_change:
            levels.append(Level(start, end, last, end - start, start, start))
            continue
        begins = start + int(np.flatnonzero((y[start:end] - first) * (last - first) <= 0)[-1]) + 1
        reached = start + int(np.flatnonzero(y[start:end] != last)[-1]) + 1
        levels.append(Level(start, begins, first, begins - start, start, start))
        levels.append(Level(begins, end, last, end - begins, begins, reached, reached=reached))
    return Fit(levels, _NO_NOISE, min_change)
