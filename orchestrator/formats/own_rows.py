"""Our rows, as JSON objects or a table's cells. Of a row's fields only `metric` and `value` are needed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter

from orchestrator.base.problems import Problem
from orchestrator.formats.cells import Spelling, quoted
from orchestrator.formats.collector import Column, Sheet, Subject, Text, text
from orchestrator.options import Options, declared
from orchestrator.results.rows import LABELS, SeriesKey, is_series

WORK = frozenset(name for name, option in declared(Options).items() if option.opt.work)
VARYING = ("time", "run_id", "commit", "value", "low", "high", "rounds")
"""The fields that differ among the rows of one series."""


class _Shared(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    series: Text | None = None
    model: Text | None = None
    backend: Text | None = None
    quantization: Text | None = None
    device: Text | None = None
    device_name: Text | None = None
    runner: Text | None = None
    metric: Text
    unit: Text | None = None
    statistic: Text | None = None
    branch: Text | None = None
    settings: dict[Text, Any] | None = None
    tags: tuple[Text, ...] | None = None
    throttled: bool | None = None
    provenance: dict[Text, Text] | None = None


_SHARED = TypeAdapter(_Shared)
_PROBLEM = TypeAdapter(Problem)


def column(sheet: Sheet, fields: Mapping[str, Any], place: int | str) -> Column:
    row = sheet.checked(_SHARED, fields, place)
    if not any(map(str.isalpha, row.metric)):
        raise sheet.bad(place, f"{quoted(row.metric)} is not a metric's name")
    settings = row.settings or {}
    if not finite(settings):
        raise sheet.bad(place, "a setting is not a finite number")
    ours = is_series(row.series or "")
    work = {name: value for name, value in settings.items() if name in WORK and value is not None}
    subject = Subject(
        **row.model_dump(include={*LABELS, "device_name", "branch"}),
        work=work | ({"series": row.series} if row.series and not ours else {}),
        provenance=row.provenance or {},
    )
    found = sheet.column(subject, row.metric, place, row.unit, row.statistic)
    found.fields.update(settings=settings, tags=row.tags or (), throttled=bool(row.throttled))
    if ours:
        # Only the series knows which of the settings the user chose. But someone who edits a row's model
        # or device means it to leave its series.
        key = SeriesKey.parse(row.series or "").with_labels(subject)
        if found.conversion.metric == row.metric and key.metric.startswith(row.metric):
            found.plausible = (-math.inf, math.inf)  # It was judged when it was first read.
        else:
            key = replace(key, metric=SeriesKey.parse(found.fields["series"]).metric)
        found.case = key.case
        found.fields.update(series=str(key), provenance=row.provenance or {})
    return found


def finite(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def until_settled(
    sheet: Sheet, spelling: Spelling, read: Callable[[], None], locate: Callable[[int], str]
) -> None:
    """Read, and read again if the way that dates or numbers are written became clear only on the way."""
    rows, problems = len(sheet.results.rows), len(sheet.results.problems)
    read()
    if not spelling.settled(locate):
        sheet.rewind(rows, problems)
        read()


def count(value: float | None) -> int | None:
    if value is not None and not (0 <= value < 2**31 and value == int(value)):
        raise ValueError(f"{value:g} is not a count of rounds")
    return None if value is None else int(value)


def is_row(record: Mapping[str, Any]) -> bool:
    return isinstance(record.get("metric"), str) and "value" in record


def read(sheet: Sheet, records: Iterable[tuple[int, Any]]) -> None:
    """Rows as JSON objects, each with its number."""
    numbered = list(records)
    spelling = sheet.hints.spelling()

    def each() -> None:
        for number, record in numbered:
            _read_one(sheet, spelling, record, number)

    until_settled(sheet, spelling, each, lambda number: sheet.locate(f"record {number}"))


def _read_one(sheet: Sheet, spelling: Spelling, record: Any, number: int) -> None:
    place = f"record {number}"
    shared = column(sheet, record, place)

    def figure(name: str) -> float | None:
        value = record.get(name)
        if value is None or type(value) is float:
            return value
        return spelling.number(str(value), number)

    def name(key: str) -> str | None:
        value = record.get(key)
        if isinstance(value, dict | list):
            raise ValueError(f"{key} is not a text")
        return None if value is None else text(str(value))

    try:
        if "value" not in record:
            raise ValueError("it has no value")
        time = spelling.time(name("time") or "", number)
        bounds = figure("low"), figure("high")
        sheet.put(
            shared,
            figure("value"),
            place,
            time,
            name("run_id"),
            name("commit"),
            *bounds,
            count(figure("rounds")),
        )
    except ValueError as error:
        raise sheet.bad(place, error) from None


def read_problem(sheet: Sheet, record: object, place: str) -> None:
    sheet.results.problems.append(sheet.checked(_PROBLEM, record, place))


def is_output(document: Mapping[str, Any]) -> bool:
    """What `--format json` prints."""
    return isinstance(document.get("rows"), list) and (
        "problems" in document or any(isinstance(row, dict) and is_row(row) for row in document["rows"])
    )


def read_output(sheet: Sheet, document: Mapping[str, Any]) -> None:
    read(sheet, enumerate(document["rows"], 1))
    problems = document.get("problems") or []
    if not isinstance(problems, list):
        raise sheet.bad(None, "`problems` is not a list")
    for number, problem in enumerate(problems, 1):
        read_problem(sheet, problem, f"problem {number}")
