"""Results over time: the store, and the search for regressions in it.

`db` is a file's path or a PostgreSQL URL. None means POCKETBENCH_DB, else a SQLite file in the home folder.
`filters` are the fields of `filters.Filters`. SQLAlchemy and NumPy are imported only when they are used.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from orchestrator.history.filters import Filters
from orchestrator.history.sources import Files, Source
from orchestrator.rows import Results

if TYPE_CHECKING:
    from orchestrator.revision import Revision


def record(results: Results, db: str | None = None, revision: Revision | None = None) -> None:
    """Store a run, all or nothing, in place of what the store holds under its `run_id`.

    Every row has a time; problems without one are left out. `revision` labels the problems of a run that
    has no rows to tell its commit and branch.
    """
    from orchestrator.history import database, writing

    with database.transaction(db, write=True, create=True) as connection:
        writing.replace_runs(connection, results, revision)


def read(db: str | None = None, **filters: Any) -> Results:
    """The rows and the problems that match, oldest first."""
    with opened(db, None, Filters.of(filters)) as source:
        rows = [row for series in source.series() for row in series]
        return Results(sorted(rows, key=lambda row: row.time or ""), source.problems())


@contextmanager
def opened(db: str | None, results: Results | None, filters: Filters) -> Iterator[Source]:
    """`results` if given, and then the store is not touched; else the store."""
    if results is not None:
        yield Files(results, filters)
        return
    from orchestrator.history import database, store

    with database.transaction(db) as connection:
        yield store.Store(connection, filters)
