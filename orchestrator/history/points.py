"""From a series' rows to the points that are judged, in the order of the code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from statistics import median

from orchestrator.base import metrics
from orchestrator.history.nights import MIN_NIGHTS, number_nights
from orchestrator.results.rows import UNCOMMITTED, Row

EDITED = "-dirty"
"""Follows the commit of a run whose files had changes, as in `git describe`."""
EDITED_TREE = "uncommitted-changes"
_UNMOVED_BY_CONDITIONS = (metrics.MODEL_SIZE.name, metrics.OUTPUT_ERROR.name, *metrics.QUALITY)


@dataclass(slots=True)
class Point:
    night: int
    time: str
    """When this code, or any later code, was first measured. So it never goes back along a series."""
    row: Row
    commit: str | None
    conditions: tuple[str, ...] = ()
    """Those of its row that can move its metric."""
    rerun: bool = False
    """It was measured after a newer commit."""
    others: tuple[Point, ...] = ()
    """For a point that stands for a night of several: the points of its commits and of their reruns."""

    @property
    def parts(self) -> tuple[Point, ...]:
        return self.others or (self,)


def of_commits(rows: Sequence[Row], higher_is_better: bool, places: Mapping[str, int]) -> list[Point]:
    """One for each commit of each night, in the order of `places`. Unlike conditions give a point each.

    Uncommitted changes count as a condition, so such runs are judged only against each other.
    """
    usable = [row for row in rows if not row.throttled]
    groups: dict[tuple[int, str | None, tuple[str, ...]], list[Row]] = {}
    for night, row in zip(number_nights([row.time for row in usable]), usable, strict=True):
        conditions = () if row.metric in _UNMOVED_BY_CONDITIONS else row.conditions
        if UNCOMMITTED in row.provenance:
            conditions += (EDITED_TREE,)
        groups.setdefault((night, row.commit, conditions), []).append(row)
    found = []
    for (night, commit, conditions), group in groups.items():
        row = sorted(group, key=lambda row: row.value, reverse=higher_is_better)[(len(group) - 1) // 2]
        label = commit + EDITED if commit and EDITED_TREE in conditions else commit
        found.append(Point(night, group[0].time or "", row, label, conditions))
    return _in_order_of_code(found, places)


def of_nights(points: Sequence[Point], higher_is_better: bool) -> list[Point]:
    """One for each night, since its runs share its heat and its background tasks: the median of its commits.

    A rerun only helps to place a step. But old commits that are measured for the first time, in a backfill or
    a bisection by hand, are the only evidence of their part of the history, and each is a point of its own.
    """
    regular = [point for point in points if not point.rerun]
    measured = {point.commit for point in regular}
    sizes = Counter(point.night for point in regular)
    first = min(sizes, default=0)
    backfill = first if sizes and sizes[first] >= max(MIN_NIGHTS, 3 * median(sizes.values())) else None
    groups: list[list[Point]] = []
    for point in points:
        opening = groups[-1][0] if groups else None
        if point.rerun:
            joins = point.commit in measured
        else:
            joins = opening is not None and not opening.rerun and opening.night == point.night != backfill
        if opening and joins:
            groups[-1].append(point)
        else:
            groups.append([point])
    return [group[0] if len(group) == 1 else _median(group, higher_is_better) for group in groups]


def _median(group: list[Point], higher_is_better: bool) -> Point:
    """Of an even number, it is the better of the middle two."""
    own = [point for point in group if point.night == group[0].night and point.rerun == group[0].rerun]
    own.sort(key=lambda point: point.row.value, reverse=higher_is_better)
    return replace(own[(len(own) - 1) // 2], time=group[0].time, others=tuple(group))


def _in_order_of_code(points: list[Point], places: Mapping[str, int]) -> list[Point]:
    """`points` are in the order of time. One whose commit has no place stays after the newest before it."""
    keys, era, newest = [], 0, -1
    for index, point in enumerate(points):
        place = places.get(point.row.commit or "", newest)
        if place < newest and not points[index - 1].rerun and _went_back(points[index:], places, newest):
            era, newest = era + 1, place
        point.rerun, newest = place < newest, max(place, newest)
        keys.append((era, place))
    ordered = [points[index] for index in sorted(range(len(points)), key=keys.__getitem__)]
    for index in range(len(ordered) - 2, -1, -1):
        ordered[index].time = min(ordered[index].time, ordered[index + 1].time)
    return ordered


def _went_back(points: Sequence[Point], places: Mapping[str, int], newest: int) -> bool:
    """Whether older commits are all that ran for so many days that the branch itself must have been reset."""
    older = list(takewhile(lambda point: places.get(point.row.commit or "", newest) < newest, points))
    first, last = (places[point.row.commit or ""] for point in (older[0], older[-1]))
    return len({point.time[:10] for point in older}) >= MIN_NIGHTS and first <= last
