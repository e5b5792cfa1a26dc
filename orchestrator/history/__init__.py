"""Results over time: the store, and the search for regressions in it.

`db` is a file's path or a PostgreSQL URL. None means POCKETBENCH_DB, else a SQLite file in the home folder.
`filters` are the fields of `FilterOptions`, and `options` those of `RuleOptions` as well.
SQLAlchemy and NumPy are imported only when they are used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.history.filters import Filters
from orchestrator.history.sources import Files, Listed, OneDevice, Source, nothing_matched
from orchestrator.results.rows import Results

if TYPE_CHECKING:
    from orchestrator.base.revision import Revision
    from orchestrator.history.changes import Change, CheckResult
    from orchestrator.history.judging import Judgement
    from orchestrator.history.writing import Written

_ORDER = {name: place for place, name in enumerate(metrics.ALL)}


def record(results: Results, db: str | None = None, revision: Revision | None = None) -> None:
    """Store a run, all or nothing, in place of what the store holds under its `run_id`.

    Every row has a time; problems without one are left out. `revision` labels the problems of a run that
    has no rows to tell its commit and branch.
    """
    from orchestrator.history import database, writing

    with database.transaction(db, write=True, create=True) as connection:
        writing.replace_runs(connection, results, revision)


def read(db: str | None = None, *, last: int | None = None, **filters: Any) -> Results:
    """The rows and the problems that match, oldest first. With `last`, that many rows of each series."""
    with opened(db, None, Filters.of(filters)) as source:
        rows = [row for series in source.series() for row in series[-(last or 0) :]]
        rows.sort(key=lambda row: (row.time, _ORDER.get(row.metric, len(_ORDER))))
        start = rows[0].time or "" if last and rows else ""
        return Results(rows, [problem for problem in source.problems() if (problem.time or "") >= start])


def listing(db: str | None = None, **filters: Any) -> list[Listed]:
    """Each series that matches, by name."""
    with opened(db, None, Filters.of(filters)) as source:
        return [Listed(rows[-1], len(rows), rows[0].time) for rows in source.series()]


def add(
    results: Results, db: str | None = None, revision: Revision | None = None, replace: bool = False
) -> Written:
    """Import results, all or nothing. What the store already holds is not added again.

    With `replace`, a row takes the place of stored ones that differ from it only in their value.
    """
    from orchestrator.history import database, writing

    with database.transaction(db, write=True, create=True) as connection:
        return writing.merge(connection, results, revision, replace)


def remove(db: str | None = None, *, dry_run: bool = False, **filters: Any) -> tuple[int, int]:
    """Delete what matches, and count its rows and its problems. The runs' folders stay."""
    from orchestrator.history import database, store

    with database.transaction(db, write=not dry_run) as connection:
        return store.Store(connection, Filters.of(filters)).remove(dry_run)


def check(
    db: str | None = None,
    *,
    results: Results | None = None,
    device_label: str | None = None,
    watcher: Callable[[Source], Callable[[Judgement], None]] | None = None,
    **options: Any,
) -> CheckResult:
    """Judge the series of the store, or of `results`. Steps under `min_change` percent are ignored.

    `watcher` is given the source, and returns a function that is shown each series.
    """
    from orchestrator.history import checking
    from orchestrator.history.rules import Rules

    rules, filters = Rules.take(options), Filters.of(options)
    with opened(db, results, filters.on_any_branch) as source:
        if device_label is not None:
            source = OneDevice(source, device_label)
        return checking.check(source, rules, filters.branch, watcher(source) if watcher else None)


def accept(
    db: str | None = None, *, note: str | None = None, device_label: str | None = None, **options: Any
) -> list[Change]:
    """Take the present level of each matching series that got worse as its new normal."""
    from orchestrator.history import accepting, database
    from orchestrator.history.rules import Rules
    from orchestrator.history.store import Store

    rules, filters = Rules.take(options), Filters.of(options)
    with database.transaction(db, write=True) as connection:
        matching = Store(connection, filters.on_any_branch)
        whole = Store(connection, filters.on_any_branch.of_any_series)
        only = None if matching.filters == whole.filters else matching.names
        source: Source = matching if device_label is None else OneDevice(matching, device_label)
        if only and device_label is not None:
            only = {rows[0].series for rows in source.series()}
        result, accepted = accepting.accept(source, matching, rules, filters.branch, note, only)
        if only and device_label is None:  # Some regressions stand only because other series bear them out.
            accepted += accepting.accept(whole, whole, rules, filters.branch, note, only)[1]
    if result.empty:
        raise UsageError("history-empty", nothing_matched(filtered=bool(options)).message)
    return accepted


@contextmanager
def opened(db: str | None, results: Results | None, filters: Filters) -> Iterator[Source]:
    """`results` if given, and then the store is not touched; else the store."""
    if results is not None:
        yield Files(results, filters)
        return
    from orchestrator.history import database, store

    with database.transaction(db) as connection:
        yield store.Store(connection, filters)
