"""How numbers and cases are written, in every kind of report."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.results import labels
from orchestrator.results.rows import Row, SeriesKey, case_of

if TYPE_CHECKING:
    from orchestrator.history.changes import Change

if TYPE_CHECKING:
    from orchestrator.results.record import CaseRecord

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

SHOWN_SETTINGS = (
    "threads", "calling_threads", "prompt_tokens", "generated_tokens", "compute_units", "load_mode", "cold",
    "context_length", "method", "chat", "calibration",
)  # fmt: skip


def printable(text: str) -> str:
    """With control characters spelled out, so that text cannot move a cursor or break a table's row."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def number(value: float | None, like: float | None = None) -> str:
    """To four significant digits, or with the decimals that `like` would get."""
    if value is None:
        return ""
    size = float(f"{abs(value if like is None else like):.4g}")  # So 9.9996 counts as 10.00.
    if size and not 1e-6 <= size < 1e12:
        return f"{value:.3g}"
    return f"{value:.{max(0, 3 - math.floor(math.log10(size))) if size else 0}f}"


def figure(metric: str | None, value: float | None) -> str:
    """A metric of quality gets fixed decimals, since its digits that matter lie next to 0 or to 1."""
    if value is not None and metric in metrics.POWERS:
        return f"{value:.3f}"  # No source resolves less than a milliwatt.
    if value is None or metric not in metrics.QUALITY or value >= 100:
        return number(value)
    return f"{value:.{5 if metric == metrics.COSINE_SIMILARITY.name else 4}f}"


def interval(row: Row) -> str:
    if row.low is None or row.high is None:
        return ""
    if row.metric in (*metrics.QUALITY, *metrics.POWERS):
        return f"{figure(row.metric, row.low)} to {figure(row.metric, row.high)}"
    # A bound far from the value gets its own precision.
    bounds = (
        number(b, row.value if 0.5 < abs(b / (row.value or 1)) < 2 else None) for b in (row.low, row.high)
    )
    return " to ".join(bounds)


def half_width(row: Row) -> str:
    if row.low is None or row.high is None or not row.value or row.metric in metrics.QUALITY:
        return ""
    share = abs((row.high - row.low) / 2 / row.value)
    return f"±{share:.1%}" if share < 0.9995 else ">100%"


def settings(values: dict[str, Any], names: Iterable[str] = SHOWN_SETTINGS) -> str:
    shown = [(name.replace("_", " "), values[name]) for name in names if values.get(name) is not None]
    return ", ".join(name if value is True else f"{name} {value}" for name, value in shown)


def facts(row: Row) -> dict[str, Any]:
    """The main settings as they really were, and every part of the row's series after its device."""
    key = SeriesKey.parse(row.series)
    found = {name: row.settings[name] for name in SHOWN_SETTINGS if row.settings.get(name) is not None}
    if "method" in found and row.settings.get("input_dims"):  # Each method has shapes of its own.
        found["input_dims"] = row.settings["input_dims"]
    for name, value in labels.work(key).items():
        used = found.setdefault(name, True if value == "true" else value)
        if value != (used if isinstance(used, str) else json.dumps(used)):
            found[name] = f"{used} (asked for {value})"
    return found | ({"runner": key.runner} if key.runner not in (None, "app") else {})


def descriptions(rows: Sequence[Row], names: Callable[[Row], Iterable[str]] | None = None) -> list[str]:
    """For each row, the words that go with its `subject`, so that no two series are shown alike.

    They are its `facts`, or those of them that `names` chooses.
    """
    cases = [SeriesKey.parse(row.series).case for row in rows]
    known = (facts(row) for row in rows)
    shown = [settings(own, names(row) if names else own) for row, own in zip(rows, known, strict=True)]
    further = labels.further_words(
        {case: (subject(row), own) for case, row, own in zip(cases, rows, shown, strict=True)}
    )
    return [", ".join(filter(None, (own, *further[case]))) for case, own in zip(cases, shown, strict=True)]


model = labels.model


def case_model(name: str | None, case: str | None) -> str:
    """A model's name, with the rest of its case but the device: `mv2 (xnnpack, int8, threads=2)`."""
    key = replace(labels.of_case(case), model=name)
    return model(key, key.variant)


def about(problem: Problem, file: str | None) -> str:
    """Which case, or else which file, a problem concerns."""
    what = case_model(problem.model, problem.case) if problem.model else file
    return " on ".join(filter(None, (what, problem.device)))


def device(of: Row | CaseRecord | Change) -> str:
    names = list(dict.fromkeys(name for name in (of.device_name, of.device) if name))
    return f"{names[0]} ({names[1]})" if len(names) > 1 else "".join(names)


def subject(of: Row | CaseRecord | Change) -> str:
    return " on ".join(filter(None, (model(of), device(of))))


def as_json(content: Mapping[str, Any], problems: Iterable[Problem]) -> str:
    document = {**content, "problems": [problem.to_json() for problem in problems]}
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def by_case(rows: Sequence[Row]) -> list[list[Row]]:
    """Group rows that come with no run, from files or the history, in the order in which they appear."""
    cases: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        cases.setdefault((row.time, row.run_id, row.model, row.device, case_of(row.series)), []).append(row)
    return list(cases.values())


def marks(row: Row) -> str:
    """What sets a row apart from the ordinary nights."""
    return ", ".join(("throttled", *row.conditions) if row.throttled else row.conditions)


def marked_value(row: Row) -> str:
    return figure(row.metric, row.value) + (f" ({found})" if (found := marks(row)) else "")
