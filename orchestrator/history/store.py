"""The store, as a history to read and to prune."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from typing import Any

import sqlalchemy as sa

from orchestrator.base.problems import Problem
from orchestrator.history import cells, schema, writing
from orchestrator.history.filters import Dated, Filters
from orchestrator.history.sources import Acceptance, Run, Source
from orchestrator.results.rows import COMMIT_TIME, Row, case_of

SERIES_PER_QUERY = 25
"""Few enough to keep memory flat, and enough to spare a distant server its round trips."""


class Store(Source):
    def __init__(self, connection: sa.Connection, filters: Filters) -> None:
        self.filters = filters
        self._connection = connection
        self._labels: dict[int, dict[str, Any]] = {}
        self._ids: dict[str, list[int]] = {}
        for line in connection.execute(sa.select(schema.series)):
            if filters.admits_series(line):
                self._labels[line.id] = {name: getattr(line, name) for name in writing.LABELS}
                self._ids.setdefault(line.series, []).append(line.id)

    @property
    def names(self) -> set[str]:
        return set(self._ids)

    def series(self) -> Iterator[list[Row]]:
        return ([row for _, row in numbered] for numbered in self._numbered())

    def problems(self) -> list[Problem]:
        return [problem for problem, _ in self._problems().values()]

    def runs(self) -> list[Run]:
        table = schema.points
        labels = (table.c.time, table.c.run_id, table.c.commit, table.c.branch, table.c.tags)
        query = sa.select(*labels, sa.func.max(table.c.provenance)).group_by(*labels)
        found = []
        for ids in writing.batches(list(self._labels)):
            for time, run_id, commit, branch, tags, provenance in self._connection.execute(
                query.where(table.c.series_id.in_(ids))
            ):
                with suppress(*cells.DAMAGE):  # Reading its rows reports that, and names their series.
                    cells.check_run(time, run_id, commit, branch)
                    if self.filters.admits_run(Dated(time, run_id, commit, branch, cells.texts(tags))):
                        found.append(
                            Run(time, commit, branch, str(cells.mapping(provenance).get(COMMIT_TIME)))
                        )
        return list(dict.fromkeys(found))

    # A year's warnings may outnumber its rows, so these two leave them in the database.
    def failures(self) -> list[tuple[Problem, str | None]]:
        return list(self._problems(schema.problems.c.severity == "error").values())

    def cases_with(self, id: str) -> set[str | None]:
        table = schema.problems
        return set(self._connection.scalars(sa.select(table.c.case).where(table.c.id == id).distinct()))

    def acceptances(self) -> list[Acceptance]:
        table = schema.acceptances
        query = sa.select(*(table.c[field.name] for field in fields(Acceptance))).order_by(table.c.id)
        return [Acceptance(*line) for line in self._connection.execute(query)]

    def accept(self, acceptance: Acceptance) -> None:
        line = {name: writing.storable(value) for name, value in asdict(acceptance).items()}
        self._connection.execute(schema.acceptances.insert(), line)

    def remove(self, dry_run: bool) -> tuple[int, int]:
        """Delete all that the filters match, and count the rows and the problems."""
        ids = [number for numbered in self._numbered() for number, _ in numbered]
        # A problem belongs to all the metrics of its case, so it outlives the removal of one of them.
        one_metric = self.filters.metric or not all(name.endswith(("*", "|")) for name in self.filters.series)
        digests = [] if one_metric else list(self._problems())
        if not dry_run:
            writing.delete(self._connection, schema.points.c.id, ids)
            writing.delete(self._connection, schema.problems.c.digest, digests)
            writing.drop_empty_series(self._connection)
        return len(ids), len(digests)

    def _numbered(self) -> Iterator[list[tuple[int, Row]]]:
        table = schema.points
        query = sa.select(*(column for column in table.c if column.name != "digest"))
        if self.filters.since:
            query = query.where(table.c.time >= self.filters.since)
        if self.filters.until:
            query = query.where(table.c.time <= self.filters.until)
        picks_runs = self.filters.picks_runs
        for names in writing.batches(sorted(self._ids), SERIES_PER_QUERY):
            found: dict[str, list[tuple[int, Row]]] = {name: [] for name in names}
            ids = [number for name in names for number in self._ids[name]]
            for line in self._connection.execute(query.where(table.c.series_id.in_(ids))).all():
                row = self._row(line)
                if not picks_runs or self.filters.admits_run(row):
                    found[row.series].append((line[0], row))
            for numbered in filter(None, found.values()):
                yield sorted(numbered, key=lambda pair: (pair[1].time, pair[0]))

    def _row(self, line: Sequence[Any]) -> Row:
        # By position: this runs millions of times, and a look-up by name costs as much as all the rest.
        _, series_id, time, run_id, commit, branch, value, low, high, rounds, statistic, throttled = line[:12]
        try:
            cells.check_run(time, run_id, commit, branch, statistic)
            cells.check_numbers(value, low, high, rounds)
            tags, conditions = cells.texts(line[12]), cells.texts(line[15])
            settings, provenance = cells.mapping(line[13]), cells.mapping(line[14])
        except cells.DAMAGE:
            raise cells.damaged(f"a row of {self._labels[series_id]['series']}", run_id, time) from None
        return Row(
            time=time,
            run_id=run_id,
            commit=commit,
            branch=branch,
            value=value,
            low=low,
            high=high,
            rounds=rounds,
            statistic=statistic,
            throttled=throttled,
            tags=tags,
            settings=dict(settings),
            provenance=dict(provenance),
            conditions=conditions,
            **self._labels[series_id],
        )

    def _problems(self, *conditions: sa.ColumnElement[bool]) -> dict[str, tuple[Problem, str | None]]:
        """By their digests, each with its run's branch."""
        table = schema.problems
        cases = set(map(case_of, self._ids))
        query = sa.select(table).where(*conditions).order_by(table.c.time, table.c.digest)
        found = {}
        for line in self._connection.execute(query):
            problem = Problem(**{field.name: getattr(line, field.name) for field in fields(Problem)})
            try:
                cells.check_run(line.time, line.run_id, line.commit, line.branch)
                dated = Dated(line.time, line.run_id, line.commit, line.branch, cells.texts(line.tags))
            except cells.DAMAGE:
                raise cells.damaged("a problem", line.run_id, line.time) from None
            if self.filters.admits_run(dated) and self.filters.admits_problem(problem, cases):
                found[line.digest] = problem, line.branch
        return found
