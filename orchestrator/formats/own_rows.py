"""Our rows, as JSON objects or a table's cells. Of a row's fields only `metric` and `value` are needed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict

from orchestrator.base.problems import Problem
from orchestrator.formats import limits
from orchestrator.formats.cells import quoted
from orchestrator.formats.collector import CaseLabels, RowCollector, SeriesTemplate, Text, text
from orchestrator.options import Options, declared
from orchestrator.options.runner_choice import BY_ENDING
from orchestrator.results.rows import LABELS, SeriesKey, is_series

WORK = frozenset(name for name, option in declared(Options).items() if option.opt.work)
VARYING = ("time", "run_id", "commit", "value", "low", "high", "rounds")
"""The fields that differ among the rows of one series."""


def _only_a_list(value: object) -> object:
    """Someone's own `conditions` column may hold remarks, which must not split a series."""
    return value if isinstance(value, list) else ()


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
    conditions: Annotated[tuple[Text, ...], BeforeValidator(_only_a_list)] = ()


def template(
    collector: RowCollector, fields: Mapping[str, Any], place: int | str, naming: Collection[str] = WORK
) -> SeriesTemplate:
    """The settings that `naming` lists are part of the series."""
    row = collector.checked(_Shared, fields, place)
    if not any(map(str.isalpha, row.metric)):
        raise collector.bad(place, f"{quoted(row.metric)} is not a metric's name")
    settings = row.settings or {}
    if not finite(settings):
        raise collector.bad(place, "a setting is not a finite number")
    ours = is_series(row.series or "")
    work = {name: value for name, value in settings.items() if name in naming and value is not None}
    labels = CaseLabels(
        **row.model_dump(include={*LABELS, "device_name", "branch"}),
        workload=work | ({"series": row.series} if row.series and not ours else {}),
        provenance=row.provenance or {},
    )
    series = collector.template(labels, row.metric, place, row.unit, row.statistic)
    series.fields.update(settings=settings, tags=row.tags or (), throttled=bool(row.throttled))
    series.fields["conditions"] = tuple(sorted(set(row.conditions)))
    if ours:
        # Only the series knows which of the settings the user chose. But someone who edits a row's model
        # or device means it to leave its series.
        key = SeriesKey.parse(row.series or "")
        # A program that we ran names its backend and quantization too late for its series.
        late = key.runner in BY_ENDING.values() and any(part.startswith("binary=") for part in key.workload)
        key = key.with_labels(replace(labels, backend=None, quantization=None) if late else labels)
        if series.conversion.metric == row.metric and key.metric.startswith(row.metric):
            series.plausible = (-math.inf, math.inf)  # It was judged when it was first read.
        else:
            key = replace(key, metric=SeriesKey.parse(series.fields["series"]).metric)
        series.case = key.case
        series.fields.update(series=str(key), provenance=row.provenance or {})
    return series


def finite(value: Any, levels: int = limits.SETTINGS_DEPTH) -> bool:
    """Whether every number in a row's settings is. Raises `RecursionError` if they nest too deep to keep."""
    if not isinstance(value, dict | list):
        return not isinstance(value, float) or math.isfinite(value)
    if not levels:
        raise RecursionError
    return all(finite(item, levels - 1) for item in (value.values() if isinstance(value, dict) else value))


def count(value: float | None) -> int | None:
    if value is not None and not (0 <= value < 2**31 and value == int(value)):
        raise ValueError(f"{value:g} is not a count of rounds")
    return None if value is None else int(value)


def is_row(record: Mapping[str, Any]) -> bool:
    return isinstance(record.get("metric"), str) and "value" in record


def read(collector: RowCollector, records: Iterable[tuple[str, Any]]) -> None:
    """Rows as JSON objects, each with its place."""
    for place, record in records:
        _read_one(collector, record, place)


def _read_one(collector: RowCollector, record: Any, place: str) -> None:
    shared = template(collector, record, place)

    def figure(name: str) -> float | None:
        value = record.get(name)
        if value is None or type(value) is float:
            return value
        return collector.cells.number(str(value), place)

    def name(key: str) -> str | None:
        value = record.get(key)
        if isinstance(value, dict | list):
            raise ValueError(f"{key} is not a text")
        return None if value is None else text(str(value))

    try:
        if "value" not in record:
            raise ValueError("it has no value")
        time = collector.cells.time(name("time") or "", place)
        bounds = figure("low"), figure("high")
        collector.put(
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
        raise collector.bad(place, error) from None


def is_output(document: Mapping[str, Any]) -> bool:
    """What `--format json` prints."""
    return isinstance(document.get("rows"), list) and (
        "problems" in document or any(isinstance(row, dict) and is_row(row) for row in document["rows"])
    )


def read_output(collector: RowCollector, document: Mapping[str, Any], place: str) -> None:
    read(collector, ((f"record {number}", row) for number, row in enumerate(document["rows"], 1)))
    problems = document.get("problems") or []
    if not isinstance(problems, list):
        raise collector.bad(None, "`problems` is not a list")
    for number, problem in enumerate(problems, 1):
        collector.results.problems.append(collector.checked(Problem, problem, f"problem {number}"))


def read_items(collector: RowCollector, items: Iterable[tuple[str, Any]]) -> None:
    """The same document, as the items of its lists, each with its list's key."""
    counts: Counter[str] = Counter()
    try:
        for key, item in items:
            if key == "rows":
                counts[key] += 1
                _read_one(collector, item, f"record {counts[key]}")
            elif key == "problems":
                counts[key] += 1
                collector.make_room()
                collector.results.problems.append(collector.checked(Problem, item, f"problem {counts[key]}"))
    except UnicodeError:
        raise
    except ValueError as error:
        what = f"the JSON is cut short or malformed ({error})"
        raise collector.bad(f"after record {counts['rows']}", what) from None
