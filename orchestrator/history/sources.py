"""A history to read, one series at a time: what the store and a set of files have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.history.filters import Dated, Filters
from orchestrator.history.nights import in_future
from orchestrator.results.rows import COMMIT_TIME, Results, Row, SeriesKey, case_of, series_key, timestamp

MAX_LABEL = 100


@dataclass(frozen=True)
class Acceptance:
    """The level that a series had from `since` to `until` is its new normal."""

    series: str
    since: str
    until: str
    time: str
    note: str | None = None
    branch: str | None = None
    """None is the trunk, whatever it is called."""


class Run(NamedTuple):
    """When something was measured, and on what code."""

    time: str
    commit: str | None
    branch: str | None
    commit_time: str | None


@dataclass(frozen=True)
class Listed:
    newest: Row
    points: int
    since: str | None


class Source(ABC):
    filters: Filters

    @property
    @abstractmethod
    def names(self) -> set[str]:
        """Of the series that match."""

    @abstractmethod
    def series(self) -> Iterator[list[Row]]:
        """The rows of each series, oldest first. Series come in the order of their names."""

    @abstractmethod
    def runs(self) -> list[Run]:
        """Those that the rows come from."""

    @abstractmethod
    def problems(self) -> list[Problem]:
        """Those that have a time, oldest first."""

    @abstractmethod
    def failures(self) -> list[tuple[Problem, str | None]]:
        """The errors among them, each with its run's branch."""

    def cases_with(self, id: str) -> set[str | None]:
        """The cases that ever had this problem."""
        return {problem.case for problem in self.problems() if problem.id == id}

    def acceptances(self) -> list[Acceptance]:
        return []

    def reading_problems(self) -> list[Problem]:
        """What went wrong in reading it, as opposed to what it records."""
        return []

    def now(self) -> str:
        """The moment against which a series is stale."""
        return min(timestamp(), self.filters.until or timestamp())


class Files(Source):
    """Results in memory. Rows without a time are left out."""

    def __init__(self, results: Results, filters: Filters) -> None:
        self.filters = filters
        self._results = results = dated(results)
        self._dated = [row for row in results.rows if filters.admits_run(row)]
        self._series: dict[str, list[Row]] = {}
        for row in sorted(filter(filters.admits_series, self._dated), key=lambda row: row.time or ""):
            self._series.setdefault(row.series, []).append(row)

    @property
    def names(self) -> set[str]:
        return set(self._series)

    def series(self) -> Iterator[list[Row]]:
        return (self._series[name] for name in sorted(self._series))

    def runs(self) -> list[Run]:
        rows = (row for series in self._series.values() for row in series)
        found = (Run(row.time or "", row.commit, row.branch, row.provenance.get(COMMIT_TIME)) for row in rows)
        return list(dict.fromkeys(found))

    def failures(self) -> list[tuple[Problem, str | None]]:
        branches = {row.run_id: row.branch for row in self._results.rows if row.run_id}
        return [(p, branches.get(p.run_id or "")) for p in self.problems() if p.severity == "error"]

    def problems(self) -> list[Problem]:
        cases = {case_of(name) for name in self._series}
        runs = {row.run_id: (row.commit, row.branch, row.tags) for row in self._results.rows if row.run_id}
        found = [
            problem
            for problem in self._results.problems
            if problem.time
            and self.filters.admits_problem(problem, cases)
            and self.filters.admits_run(
                Dated(problem.time, problem.run_id, *runs.get(problem.run_id or "", (None, None, ())))
            )
        ]
        return sorted(found, key=lambda problem: problem.time or "")

    def reading_problems(self) -> list[Problem]:
        return [p for p in self._results.problems if not p.time or (p.file and p.severity == "warning")]

    def now(self) -> str:
        times = [row.time for row in self._dated] + [problem.time for problem in self.problems()]
        return max((time for time in times if time and not in_future(time)), default=timestamp())


class OneDevice(Files):
    """Another source, as if every run had been given this --device-label."""

    def __init__(self, source: Source, label: str) -> None:
        rows = [row for series in source.series() for row in series]
        whole = Results(rows, [*source.problems(), *source.reading_problems()])
        super().__init__(on_one_device(whole, label), Filters())
        self._source, self._label = source, label
        self._names = {row.series for row in rows} | self._series.keys()

    def acceptances(self) -> list[Acceptance]:
        own = (each for each in self._source.acceptances() if each.series in self._names)
        return [replace(each, series=_on_device(each.series, self._label)) for each in own]

    def now(self) -> str:
        return self._source.now()


def _on_device(series: str, label: str) -> str:
    return str(replace(SeriesKey.parse(series), device=label))


def dated(results: Results) -> Results:
    """Without the rows that have no time, which is never guessed. If that is all of them, it raises."""
    rows = [row for row in results.rows if row.time]
    if len(rows) == len(results.rows):
        return results
    error = UsageError(
        "time-missing",
        f"{len(results.rows) - len(rows)} of {len(results.rows)} rows do not say when they were measured, so "
        "they have no place in a history. Add one night's files at a time, with `history import --time`.",
    )
    if not rows:
        raise error
    return Results(rows, [*results.problems, error.problem()])


def on_one_device(results: Results, label: str) -> Results:
    """As if every run had been given this --device-label."""
    if not label.strip() or len(label) > MAX_LABEL:
        raise UsageError("bad-option", f"--device-label needs a name of 1 to {MAX_LABEL} characters.")
    devices: dict[tuple[str, str | None], str | None] = {}
    renamed = partial(_on_device, label=label)
    rows = [replace(row, series=renamed(row.series), device=label) for row in results.rows]
    for old, new in zip(results.rows, rows, strict=True):
        if (other := devices.setdefault((new.series, new.time), old.device)) != old.device:
            raise UsageError(
                "bad-option",
                f"{other} and {old.device} both ran at {old.time}, so they are not one device. Leave out "
                "--device-label, or give it only the rows of one.",
            )
    problems = [
        replace(p, device=p.device and label, case=p.case and renamed(series_key(p.case)).removesuffix("|"))
        for p in results.problems
    ]
    return Results(rows, problems)


def unnamed(rows: Sequence[Row]) -> list[Problem]:
    """A warning if rows could end in one series with those of other models or phones."""
    flags = [f"--{name}" for name in ("model", "device") if not all(getattr(row, name) for row in rows)]
    message = (
        f"Some rows lack {' and '.join(flags).replace('--', 'a ')}, so they share a series with all other "
        f"such rows. Unless that is right, remove them and import them again with {' and '.join(flags)}."
    )
    return [Problem("series-unnamed", "warning", message)] if flags else []


def conflicting(count: int) -> Problem:
    message = (
        f"The history held {count:,} other {'value' if count == 1 else 'values'} for the same series, time "
        "and commit, and now holds both. If this import is a correction, run it again with --replace."
    )
    return Problem("rows-conflict", "warning", message)


def nothing_matched(filtered: bool) -> Problem:
    if not filtered:
        message = "The history holds no measurements. `pocketbench run` and `history import` add them."
    else:
        message = "No measurements match these filters. `pocketbench history list` shows what there is."
    return Problem("history-empty", "warning", message)
