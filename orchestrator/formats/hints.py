"""What the user says about files: how they are spelled, and what they lack."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.formats.cells import DATE_ORDERS, DECIMAL_MARKS, CellParser
from orchestrator.options import declared
from orchestrator.options.reading import LabelOptions, SpellingOptions
from orchestrator.results.rows import Results, Row, SeriesKey, series_key

_ROW_FIELDS = {"quant": "quantization", "tag": "tags"}


@dataclass(frozen=True, kw_only=True)
class Hints(LabelOptions, SpellingOptions):
    """A file's own value always stands: overriding it could put two models or phones in one series."""

    def __post_init__(self) -> None:
        for flag, value, choices in (
            ("--date-order", self.date_order, DATE_ORDERS),
            ("--decimal", self.decimal, DECIMAL_MARKS),
        ):
            if value is not None and value not in choices:
                raise UsageError("bad-option", f"{flag} takes {' or '.join(choices)}, not {value!r}.")
        try:
            b"text".decode(self.encoding or "utf-8", "replace")
        except (LookupError, ValueError):
            raise UsageError(
                "bad-option", f"--encoding takes a name such as cp1252 or shift_jis, not {self.encoding!r}."
            ) from None
        if self.time:
            parser = CellParser(self)
            try:
                object.__setattr__(self, "time", parser.time(self.time))
            except ValueError as error:
                raise UsageError("bad-option", f"--time: {error}.") from None
            parser.corrections(lambda place: "--time")

    def fill(self, results: Results) -> Results:
        """Give each row and problem what it lacks, and the series that follows from that."""
        values = self._values()
        if not values:
            return results
        return Results(
            [self._fill_row(row, values) for row in results.rows],
            [self._fill_problem(problem) for problem in results.problems],
        )

    def unused(self, rows: list[Row]) -> list[Problem]:
        """A warning for each flag that no row took."""
        flags = {field: name for name, field in _ROW_FIELDS.items()}
        return [
            Problem(
                "flag-unused",
                "warning",
                f"--{flags.get(field, field)} was not used: it fills in what a file lacks, and every row has "
                f"its own {field}. To change that, convert the file with --format csv and edit it.",
            )
            for field, value in self._values().items()
            if rows and not any(getattr(row, field) == value for row in rows)
        ]

    def _values(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in declared(LabelOptions)}
        return {_ROW_FIELDS.get(name, name): value for name, value in given.items() if value}

    def _fill_row(self, row: Row, values: dict[str, Any]) -> Row:
        lacking = {field: value for field, value in values.items() if not getattr(row, field)}
        return replace(row, **lacking, series=_filled(row.series, self._labels)) if lacking else row

    def _fill_problem(self, problem: Problem) -> Problem:
        if problem.case is None:
            return problem
        return replace(
            problem,
            model=problem.model or self.model,
            device=problem.device or self.device,
            time=problem.time or self.time,
            case=SeriesKey.parse(_filled(series_key(problem.case), self._labels)).case,
        )

    @cached_property
    def _labels(self) -> SeriesKey:
        return SeriesKey(self.model, self.backend, self.quant, self.device)


@lru_cache(4096)
def _filled(series: str, given: SeriesKey) -> str:
    """The series' name, with the given labels where it has none of its own."""
    own = SeriesKey.parse(series)
    return str(own.with_labels(given).with_labels(own))
