"""A change in a series, put in the metric's own units, with its commits and what else changed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.base import metrics
from orchestrator.history import nights
from orchestrator.history.bisect_command import NOT_BISECTED, bisect_command
from orchestrator.history.changes import Change, Verdict
from orchestrator.history.findings import Span
from orchestrator.history.locating import Place
from orchestrator.history.noise import Fit, Level
from orchestrator.history.points import Point
from orchestrator.history.series import Series
from orchestrator.results import arguments
from orchestrator.results.rows import COMMIT_TIME, Row


def labels(row: Row) -> dict[str, Any]:
    names = ("series", "model", "device", "metric", "backend", "quantization", "device_name")
    return {name: getattr(row, name) for name in names}


def change(series: Series, fit: Fit, verdict: Verdict, before: Level, after: Level, place: Place) -> Change:
    """`fit` holds the levels under the conditions of this change."""
    points = series.points[: fit.levels[-1].end]
    old, new = series.value(before.value), series.value(after.value)
    good, bad = place.earliest[0], place.latest[1]
    known = metrics.ALL.get(bad.row.metric)
    percent = (new - old) / abs(old) * 100 if abs(old) > (known.least_change if known else 0) else math.inf
    command = None
    can_be_bisected = verdict == "regression" and bad.row.metric not in NOT_BISECTED
    if can_be_bisected and good.row.commit and bad.row.commit not in (None, good.row.commit):
        model_changed = good.row.provenance.get("model_hash") != bad.row.provenance.get("model_hash")
        command = bisect_command(bad.row, good.row.commit, bad.row.commit or "", model_changed)
    earlier = [
        point for point in points[max(0, after.earliest - 3) : after.earliest] if point.time < good.time
    ]
    later = [point for point in points[after.latest : after.latest + 3] if point.time > bad.time]
    return Change(
        **labels(series.rows[-1]),
        time=place.best[1].time,
        before=old,
        after=new,
        verdict=verdict,
        percent=round(percent, 4) if math.isfinite(percent) else None,
        current=new if after.end == len(points) else series.value(fit.levels[-1].value),
        newest=points[-1].row.value,
        noise_percent=round(fit.noise.sigma * 100, 4) if series.logarithmic else None,
        points=len(points) - after.start,
        commit_before=place.best[0].commit,
        commit_after=(bad if after.reached else place.best[1]).commit,
        earliest=place.earliest[1].time,
        latest=bad.time,
        commit_range=f"{good.commit}..{bad.commit}" if good.commit and bad.commit else None,
        also_changed=differences([*earlier, good], [bad, *later]),
        conditions=place.best[1].conditions,
        shape="drift" if after.reached else "step",
        command=command,
    )


def when(place: Place) -> Span:
    """The ends of each gap are left off, since the phones of one night do not run at the same minute."""

    def between(pair: tuple[Point, Point], share: float) -> float:
        last, first = (nights.seconds(point.time) for point in pair)
        return last + share * (first - last)

    return between(place.earliest, 0.3), between(place.best, 0.5), between(place.latest, 0.7)


def where(place: Place, places: Mapping[str, int]) -> Span | None:
    ends = (place.earliest[0], *place.best, place.latest[1])
    good, last, first, bad = (places.get(point.row.commit or "", -1) for point in ends)
    if min(good, last, first) < 0 or bad <= good:
        return None
    low, high = good + 0.4, bad - 0.4
    return low, min(max(low, (last + first) / 2), high), high


def differences(earlier: Sequence[Point], later: Sequence[Point]) -> dict[str, list[Any]]:
    before, after = ([point.row for point in side] for side in (earlier, later))
    old, new = before[-1].provenance, after[0].provenance
    found = {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}
    found = {key: pair for key, pair in found.items() if not _explains_nothing(key)}
    # Some settings, such as the time spent cooling, differ every night, and explain nothing.
    sides = [[_settings(row) for row in side] for side in (before, after)]
    for key in sides[0][-1] | sides[1][0]:
        was, became = ([settings.get(key) for settings in side] for side in sides)
        if was[0] != became[0] and all(side.count(side[0]) == len(side) for side in (was, became)):
            found.setdefault(key, [was[0], became[0]])
    return found


def _explains_nothing(key: str) -> bool:
    return key == COMMIT_TIME or key.endswith(arguments.SUFFIX)


def _settings(row: Row) -> dict[str, Any]:
    more = {"rounds": row.rounds, "statistic": row.statistic}
    return row.settings | more | {"conditions": ", ".join(row.conditions) or None}
