"""What a phone does by itself, again and again. Each pattern is taken out before steps are looked for."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from orchestrator.history.nights import DAY_S
from orchestrator.history.noise import Values, first_guess, median_of_three, rounding_floor

WEEK = 7
WEEKDAYS_DIFFER = 16.8
"""Kruskal and Wallis's statistic for seven groups passes this by chance one time in a hundred."""
RECENT_POINTS = 60
MIN_SWITCHES = 4
"""Three switches are also what a slowdown looks like that was reverted and landed again."""
SPEEDS_APART_SIGMAS = 4.5
MIN_SHARE = 0.12
"""A speed that comes up less often is a few odd nights."""
OVERSTAY = 3
"""A slow spell that has lasted this many times the longest before it is no longer a spell."""


@dataclass(frozen=True)
class TwoSpeeds:
    fast: float
    slow: float
    switches: int
    offsets: Values
    """What the slow speed adds to each point."""
    last_spell: int
    """Where the newest spell began."""


def weekly(y: Values, seconds: Values) -> Values:
    """What its day of the week adds to each point. That is nothing, unless the days clearly differ."""
    offsets = np.zeros(len(y))
    if len(y) < 2 * WEEK or seconds[-1] - seconds[0] < (3 * WEEK - 2) * DAY_S:
        return offsets
    # Days are counted from the newest run, so that runs around midnight do not fall on two days.
    days = np.round((seconds - seconds[-1]) / DAY_S).astype(int) % WEEK
    around = np.pad(np.median(sliding_window_view(y, WEEK), axis=1), WEEK // 2, mode="edge")
    residuals = y - around
    ordered = np.sort(residuals)
    ranks = (ordered.searchsorted(residuals, "left") + ordered.searchsorted(residuals, "right") - len(y)) / 2
    counts = np.bincount(days, minlength=WEEK)
    between = (np.bincount(days, ranks, WEEK) ** 2 / np.maximum(counts, 1)).sum()
    if between * (len(y) - 1) <= WEEKDAYS_DIFFER * (ranks @ ranks):
        return offsets
    # The week's median lies among its usual days, so it is found again with the pattern taken out.
    for _ in range(2):
        for day in np.flatnonzero(counts >= 2):
            offsets[days == day] = np.median((y - around)[days == day])
        around = np.pad(np.median(sliding_window_view(y - offsets, WEEK), axis=1), WEEK // 2, mode="edge")
    offsets -= np.median(offsets)
    # Small effects are mostly noise, and taking them out would make the series look calmer than it is.
    error = 1.25 * first_guess(y - offsets) / np.sqrt(np.maximum(counts, 1))
    return np.where(np.abs(offsets) > 2 * error[days], offsets, 0.0)


def two_speeds(y: Values) -> TwoSpeeds | None:
    """Whether the newest points go back and forth between two speeds, as on a big core and a little one."""
    recent = y[-RECENT_POINTS:]
    if len(recent) < 2 * WEEK:
        return None
    smooth = np.concatenate([recent[:1], median_of_three(recent)])
    is_slow = recent > _best_divide(smooth)
    if min(is_slow.mean(), 1 - is_slow.mean()) < MIN_SHARE:
        return None
    fast, slow = float(np.median(recent[~is_slow])), float(np.median(recent[is_slow]))
    gap = slow - fast
    sigma = max(first_guess(recent - gap * is_slow), rounding_floor(recent) / 2)
    if gap < SPEEDS_APART_SIGMAS * sigma:
        return None
    # A night that is near neither speed belongs to the spell that it falls in.
    clear = np.flatnonzero(np.minimum(np.abs(smooth - fast), np.abs(smooth - slow)) < gap / 3)
    spells = [(bool(slower), list(at)) for slower, at in groupby(clear, lambda n: smooth[n] > fast + gap / 2)]
    if len(spells) <= MIN_SWITCHES:
        return None
    skipped = len(y) - len(recent)
    offsets = gap * np.concatenate([np.abs(y[:skipped] - slow) < gap / 3, recent > fast + gap / 2])
    *earlier, (slow_now, places) = spells
    longest = max(at[-1] - at[0] + 1 for slower, at in earlier if slower)
    if slow_now and len(recent) - places[0] > OVERSTAY * longest:
        return None
    return TwoSpeeds(fast, slow, len(earlier), offsets, skipped + int(places[0]))


def _best_divide(values: Values) -> float:
    """The value that parts them into two groups with the least scatter."""
    ordered = np.sort(values)
    lower = np.arange(1, len(ordered))
    best = int((np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (lower * (len(ordered) - lower))).argmax())
    return float(ordered[: best + 1].mean() + ordered[best + 1 :].mean()) / 2
