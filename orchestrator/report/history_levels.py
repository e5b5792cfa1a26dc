"""The figure that stands for a series today, which is not always its last night's."""

from __future__ import annotations

from dataclasses import dataclass, replace

from orchestrator.base import metrics
from orchestrator.history.nights import MIN_NIGHTS
from orchestrator.history.series import Series
from orchestrator.report import series_wording as words
from orchestrator.report import wording
from orchestrator.results.rows import Row


@dataclass(frozen=True, slots=True)
class Present:
    row: Row
    """For a level, the newest night's row with the level's value and interval."""
    nights: int
    """How many nights the level rests on; 0 for the figure of one run."""
    label: str
    """What the figure is, and from when."""


def present(series: Series) -> Present:
    """The newest level or, in a series too short to have one, the newest run that was not throttled."""
    row = series.points[-1].row if series.points else series.rows[-1]
    # The interval of quality is across its inputs, which the nights say nothing of.
    if series.fit is None or row.metric in metrics.QUALITY:
        return Present(row, 0, ", ".join(filter(None, (f"on {words.moment(row.time)}", wording.marks(row)))))
    level = series.fit.levels[-1]
    usual = [each for each in series.fit.levels if not series.points[each.start].conditions]
    if usual:  # A few nights on a low battery make no new level, however many came before them.
        last_usual = series.points[usual[-1].end - 1].time
        if sum(series.points[place].time > last_usual for place in series.spans[-1]) < MIN_NIGHTS:
            level = usual[-1]
    row = series.points[level.end - 1].row
    half = 0.0 if series.noiseless else series.fit.noise.half_width(level)
    low, high = sorted(series.value(level.value + side * half) for side in (-1, 1))
    since = series.points[max(level.start, level.reached)].time[:10]
    label = ", ".join(filter(None, (f"level since {since}", wording.marks(row))))
    row = replace(row, value=series.value(level.value), low=low, high=high)
    return Present(row, level.end - level.start, label)


def newest(series: Series, shown: Present) -> str:
    """The last run's figure, unless it is the one that is shown."""
    row = series.rows[-1]
    if not shown.nights and row.time == shown.row.time:
        return ""
    return f"newest {wording.marked_value(row)} on {(row.time or '')[:10]}"
