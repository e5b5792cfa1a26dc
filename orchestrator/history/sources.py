"""A history to read, one series at a time: what the store and a set of files have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.history.filters import Dated, Filters
from orchestrator.problems import Problem
from orchestrator.rows import Results, Row, timestamp


@dataclass(frozen=True)
class Acceptance:
    """The level that a series had from `since` to `until` is its new normal."""

    series: str
    since: str
    until: str
    time: str
    note: str | None = None


class Source(ABC):
    filters: Filters

    @abstractmethod
    def series(self) -> Iterator[list[Row]]:
        """The rows of each series, oldest first. Series come in the order of their names."""

    @abstractmethod
    def problems(self) -> list[Problem]:
        """Those that have a time, oldest first."""

    def acceptances(self) -> list[Acceptance]:
        return []

    def now(self) -> str:
        """The moment against which a series is stale."""
        return min(timestamp(), self.filters.until or timestamp())


class Files(Source):
    """Results in memory. Rows without a time are left out."""

    def __init__(self, results: Results, filters: Filters) -> None:
        self.filters = filters
        self._results = results
        self._dated = [row for row in results.rows if row.time and filters.admits_run(row)]
        self._series: dict[str, list[Row]] = {}
        for row in sorted(filter(filters.admits_series, self._dated), key=lambda row: row.time or ""):
            self._series.setdefault(row.series, []).append(row)

    def series(self) -> Iterator[list[Row]]:
        return (self._series[name] for name in sorted(self._series))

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

    def now(self) -> str:
        times = [row.time for row in self._dated] + [problem.time for problem in self.problems()]
        return max(filter(None, times), default=timestamp())


def case_of(series: str) -> str:
    return series.rpartition("|")[0]
