"""Results over time: the store, and the search for regressions in it.

`db` is a file's path or a PostgreSQL URL. None means POCKETBENCH_DB, else a SQLite file in the home folder.
`filters` are the fields of `FilterOptions`, and `options` those of `RuleOptions` as well.
SQLAlchemy and NumPy are imported only when they are used.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.history.filters import Filters
from orchestrator.history.sources import Files, Listed, Source, nothing_matched
from orchestrator.results.rows import Results

if TYPE_CHECKING:
    from orchestrator.base.revision import Revision
    from orchestrator.history.changes import Change, CheckResult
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


def add(results: Results, db: str | None = None, revision: Revision | None = None) -> Written:
    """Import results, all or nothing. What the store already holds is not added again."""
    from orchestrator.history import database, writing

    with database.transaction(db, write=True, create=True) as connection:
        return writing.merge(connection, results, revision)


def remove(db: str | None = None, *, dry_run: bool = False, **filters: Any) -> tuple[int, int]:
    """Delete what matches, and count its rows and its problems. The runs' folders stay."""
    from orchestrator.history import database, store

    with database.transaction(db, write=not dry_run) as connection:
        return store.Store(connection, Filters.of(filters)).remove(dry_run)


def check(db: str | None = None, *, results: Results | None = None, **options: Any) -> CheckResult:
    """Judge each series of the store, or of `results`. Steps under `min_change` percent are ignored."""
    from orchestrator.history import checking, judging

    rules = judging.Rules.take(options)
    with opened(db, results, Filters.of(options)) as source:
        return checking.check(source, rules)


def accept(db: str | None = None, *, note: str | None = None, **options: Any) -> list[Change]:
    """Take the present level of each matching series that got worse as its new normal."""
    from orchestrator.history import checking, database, judging, store

    rules = judging.Rules.take(options)
    accepted: list[Change] = []
    with database.transaction(db, write=True) as connection:
        source = store.Store(connection, Filters.of(options))

        def take(judgement: judging.Judgement) -> None:
            if found := judgement.acceptance(note):
                source.accept(found[0])
                accepted.extend(found[1])

        findings = checking.check(source, rules, take)
    if findings.empty:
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
