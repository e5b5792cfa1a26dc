"""The nights of a series: which runs share one, and those on which it failed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise, takewhile

from orchestrator.base.problems import Problem
from orchestrator.results.rows import Row, SeriesKey, case_of

HOUR_S = 3600
DAY_S = 24 * HOUR_S
PAUSE_S = 6 * HOUR_S
NIGHT_S = 12 * HOUR_S
MIN_NIGHTS = 8
"""With fewer, a series' noise is a guess."""


@lru_cache(4096)
def seconds(time: str | None) -> float:
    return datetime.fromisoformat(time or "").timestamp()


def number_nights(times: Sequence[str | None]) -> list[int]:
    """Which night each of these sorted times belongs to, counting from 0.

    Runs of one night share its heat and its background tasks, so they do not confirm each other. Where all
    runs come from a short sitting or two, there are no nights to tell apart, and each is its own.
    """
    moments = [seconds(time) for time in times]
    pauses = sum(later - earlier > PAUSE_S for earlier, later in pairwise(moments))
    busy_s = sum(later - earlier for earlier, later in pairwise(moments) if later - earlier <= PAUSE_S)
    length = NIGHT_S if pauses >= 2 or busy_s >= MIN_NIGHTS * NIGHT_S else 0
    numbers, night, began = [], 0, moments[0] if moments else 0
    for moment in moments:
        if moment > began and moment >= began + length:
            night, began = night + 1, moment
        numbers.append(night)
    return numbers


def in_future(time: str | None) -> bool:
    """By more than a time zone can explain."""
    return seconds(time) > datetime.now(UTC).timestamp() + DAY_S


def misdated(rows: Sequence[Row]) -> int:
    """How many of the newest rows leap over a week into the future, as under a wrong clock."""
    future = sum(1 for _ in takewhile(lambda row: in_future(row.time), reversed(rows)))
    if future in (0, len(rows)):
        return 0
    return future if seconds(rows[-future].time) - seconds(rows[-future - 1].time) > 7 * DAY_S else 0


def comparable(rows: Sequence[Row]) -> list[Row]:
    """Where a run gives several statistics, such as a mean and a median, the series' usual one."""
    counts = Counter(row.statistic for row in rows)
    if len(counts) == 1:
        return list(rows)
    ranks = {name: (count, name == "median", name == "mean", name or "") for name, count in counts.items()}
    chosen: dict[str | None, str | None] = {}
    for row in rows:
        chosen[row.time] = max(chosen.get(row.time, row.statistic), row.statistic, key=ranks.__getitem__)
    return [row for row in rows if row.statistic == chosen[row.time]]


class Failures:
    """The errors of a history, looked up by the series that they left without a figure."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self._by_case: dict[str, list[Problem]] = {}
        self._by_labels: dict[tuple[str | None, str | None], list[Problem]] = {}
        for error in (problem for problem in problems if problem.severity == "error"):
            if error.case:
                self._by_case.setdefault(error.case, []).append(error)
            elif error.model or error.device or error.run_id:
                self._by_labels.setdefault((error.model, error.device), []).append(error)
        self._claimed: set[int] = set()

    def of(self, rows: Sequence[Row], names: Iterable[str] = ()) -> list[Problem]:
        """One for each run that failed, oldest first. `names` are any that the series had before."""
        last = rows[-1]
        cases = dict.fromkeys(map(case_of, (*names, last.series)))
        found = [error for case in cases for error in self._by_case.get(case, ())]
        self._claimed.update(map(id, found))
        # An export fails for a model on every device, and a phone may be lost before its cases are known.
        for labels in {(last.model, last.device), (last.model, None), (None, last.device)} - {(None, None)}:
            errors = self._by_labels.get(labels, [])
            self._claimed.update(map(id, errors))
            found += [error for error in errors if (error.time or "") >= (rows[0].time or "")]
        measured = {row.run_id or row.time for row in rows} if found else set()
        return one_per_run(error for error in found if (error.run_id or error.time) not in measured)

    def unclaimed(self) -> dict[str, list[Problem]]:
        """After `of` has seen every series: the failures of cases that have none, by case."""
        groups = self._by_case | {
            SeriesKey(model=model, device=device).case: errors
            for (model, device), errors in self._by_labels.items()
        }
        return {case: one_per_run(all_) for case, all_ in groups.items() if id(all_[0]) not in self._claimed}


def one_per_run(errors: Iterable[Problem]) -> list[Problem]:
    runs: dict[str | None, Problem] = {}
    for error in errors:
        runs.setdefault(error.run_id or error.time, error)
    return sorted(runs.values(), key=lambda error: error.time or "")
