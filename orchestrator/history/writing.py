"""Changes to the store. Each function works inside its caller's one transaction."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa

from orchestrator.base.problems import Problem
from orchestrator.base.revision import Revision
from orchestrator.history import schema
from orchestrator.results.rows import Results, Row, case_of

Item = TypeVar("Item")

BATCH = 500
LABELS = ("series", "model", "backend", "quantization", "device", "device_name", "runner", "metric", "unit")
"""The columns of the series' table. Stored digests rest on this order."""
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


@dataclass
class Written:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    conflicting: int = 0
    """Stored rows that differ from a row of the import only in their value."""


def replace_runs(connection: sa.Connection, results: Results, revision: Revision | None = None) -> Written:
    """Make `results` all that the store holds of the runs that it names."""
    runs = {row.run_id for row in results.rows} | {problem.run_id for problem in results.problems}
    for table in (schema.points, schema.problems):
        delete(connection, table.c.run_id, [storable(run) for run in runs if run])
    return merge(connection, results, revision)


def merge(
    connection: sa.Connection, results: Results, revision: Revision | None = None, replace: bool = False
) -> Written:
    """Add what is new. A file may hold only part of a run, so the rest of that run stays.

    With `replace`, a row also takes the place of those that it conflicts with.
    """
    written = Written()
    series_ids = _series_ids(connection, results.rows)
    changed: set[tuple[str | None, str | None]] = set()
    identified, conflicting = _identified(results.rows), set[str]()
    for batch in batches(list(identified.items())):
        lines = {digest: _point(row, digest, series_ids[_labels(row)]) for digest, row in batch}
        query = sa.select(schema.points).where(schema.points.c.digest.in_(lines))
        stored = {line["digest"]: line for line in connection.execute(query).mappings()}
        same_moments = _at_the_same_moments(connection, list(lines.values()))
        conflicting.update(digest for digest in same_moments if digest not in identified)
        fresh = []
        for digest, row in batch:
            if digest in stored and all(stored[digest][k] == v for k, v in lines[digest].items()):
                written.unchanged += 1
                continue
            written.updated += digest in stored
            written.added += digest not in stored
            fresh.append(lines[digest])
            if row.run_id:
                run = storable(row.run_id)
                changed |= {(run, None), (run, storable(case_of(row.series)))}
        delete(connection, schema.points.c.digest, [p["digest"] for p in fresh if p["digest"] in stored])
        if fresh:
            connection.execute(schema.points.insert(), fresh)
    if replace:
        delete(connection, schema.points.c.digest, list(conflicting))
    written.conflicting = len(conflicting)
    _merge_problems(connection, results, changed, revision or Revision())
    return written


def _at_the_same_moments(connection: sa.Connection, lines: Sequence[dict[str, Any]]) -> set[str]:
    """The digests of the stored rows that only their values tell from these, since neither has a run."""
    table, names = schema.points, ("series_id", "time", "statistic", "commit")
    wanted = {tuple(line[name] for name in names) for line in lines if not line["run_id"]}
    if not wanted:
        return set()
    query = sa.select(table.c.digest, *(table.c[name] for name in names)).where(
        table.c.series_id.in_({key[0] for key in wanted}),
        table.c.time.in_({key[1] for key in wanted}),
        table.c.run_id.is_(None),
    )
    return {digest for digest, *key in connection.execute(query) if tuple(key) in wanted}


def _merge_problems(
    connection: sa.Connection,
    results: Results,
    changed: set[tuple[str | None, str | None]],
    revision: Revision,
) -> None:
    table = schema.problems
    # A case with new figures was resumed, so what went wrong in it before is told afresh.
    for runs in batches(list({run for run, _ in changed})):
        stored = connection.execute(sa.select(table).where(table.c.run_id.in_(runs))).all()
        delete(connection, table.c.digest, [p.digest for p in stored if (p.run_id, p.case) in changed])
    revisions = {row.run_id: row for row in results.rows if row.run_id}
    lines = [_problem(p, revisions.get(p.run_id or "", revision)) for p in results.problems if p.time]
    for batch in batches(list({line["digest"]: line for line in lines}.values())):
        query = sa.select(table.c.digest).where(table.c.digest.in_([line["digest"] for line in batch]))
        known = set(connection.scalars(query))
        if fresh := [line for line in batch if line["digest"] not in known]:
            connection.execute(table.insert(), fresh)


def delete(connection: sa.Connection, column: sa.Column[Any], values: Sequence[Any]) -> None:
    for batch in batches(values):
        connection.execute(column.table.delete().where(column.in_(batch)))


def drop_empty_series(connection: sa.Connection) -> None:
    series, accepted = schema.series, schema.acceptances
    connection.execute(series.delete().where(~sa.exists().where(schema.points.c.series_id == series.c.id)))
    connection.execute(accepted.delete().where(accepted.c.series.not_in(sa.select(series.c.series))))


def batches(items: Sequence[Item], size: int = BATCH) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def storable(value: Any) -> Any:
    """PostgreSQL refuses NUL, and both databases half a surrogate pair. Those are spelled out."""
    if isinstance(value, str) and not value.isprintable():
        return _UNSTORABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), value)
    return value


def _identified(rows: Iterable[Row]) -> dict[str, Row]:
    """Each row under what makes it the same measurement when it comes again.

    A run's figure may change when the run is resumed. Without a run, only its value tells a figure from
    another of the same time. Exact repeats, as from a file that is named twice, are one.
    """
    found: dict[str, Row] = {}
    values: dict[str, dict[float, int]] = {}
    for row in rows:
        source = [row.run_id] if row.run_id else [row.commit, float(row.value)]
        digest = _digest([row.series, row.time, row.statistic, *source])
        if digest in found:
            seen = values.setdefault(digest, {found[digest].value: 0})
            if place := seen.setdefault(row.value, len(seen)):
                digest = _digest([digest, place])
        found[digest] = row
    return found


def _digest(parts: Iterable[Any]) -> str:
    return hashlib.sha256(json.dumps([storable(part) for part in parts]).encode()).hexdigest()[:32]


def _labels(row: Row) -> tuple[str | None, ...]:
    return tuple(getattr(row, name) for name in LABELS)


def _series_ids(connection: sa.Connection, rows: Iterable[Row]) -> dict[tuple[str | None, ...], int]:
    table = schema.series
    digests = {labels: _digest(labels) for labels in dict.fromkeys(map(_labels, rows))}
    ids: dict[str, int] = {}
    for batch in batches(list({digest: labels for labels, digest in digests.items()}.items())):
        query = sa.select(table.c.digest, table.c.id).where(table.c.digest.in_([d for d, _ in batch]))
        known = set(connection.scalars(query))
        fresh = [
            {"digest": digest, **dict(zip(LABELS, map(storable, labels), strict=True))}
            for digest, labels in batch
            if digest not in known
        ]
        if fresh:
            connection.execute(table.insert(), fresh)
        ids |= {line.digest: line.id for line in connection.execute(query)}
    return {labels: ids[digest] for labels, digest in digests.items()}


def _point(row: Row, digest: str, series_id: int) -> dict[str, Any]:
    plain = ("time", "run_id", "commit", "branch", "value", "low", "high", "rounds", "statistic", "throttled")
    return {
        "digest": digest,
        "series_id": series_id,
        **{name: storable(getattr(row, name)) for name in plain},
        **{name: json.dumps(getattr(row, name)) for name in ("tags", "settings", "provenance", "conditions")},
    }


def _problem(problem: Problem, revision: Revision | Row) -> dict[str, Any]:
    line = problem.to_json()
    # The same file may be imported from another place, and a message may name that place.
    identity = [line[name] for name in ("id", "severity", "time", "run_id", "case", "model", "device")]
    identity.append(problem.message.replace(problem.file, "") if problem.file else problem.message)
    line |= {"digest": _digest(identity), "commit": revision.commit, "branch": revision.branch}
    return {name: storable(value) for name, value in line.items()} | {"tags": json.dumps(revision.tags)}
