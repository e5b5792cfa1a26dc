"""Reads our rows from CSV. Other people's tables are read as if they were ours."""

from __future__ import annotations

import re
import sys
import unicodedata
from array import array
from contextlib import suppress
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any, TextIO

from orchestrator.formats import json_text, own_columns, own_rows, sheets, tables
from orchestrator.formats.cells import quoted
from orchestrator.formats.collector import DETAILS, RowCollector, SeriesTemplate
from orchestrator.formats.csv_writer import original
from orchestrator.formats.statuses import Statuses, is_status
from orchestrator.results.rows import COLUMNS, COMMIT_TIME, UNCOMMITTED

_OTHER_NAMES = {
    "date": "time", "timestamp": "time", "datetime": "time", "date_time": "time",
    "model_name": "model", "metric_name": "metric", "quant": "quantization", "sha": "commit", "tag": "tags",
}  # fmt: skip
_PROVENANCE = frozenset({"os", "runtime_version", "model_hash", "app_build", COMMIT_TIME, UNCOMMITTED})
_YES_OR_NO = dict.fromkeys(("yes", "true", "1"), "yes") | dict.fromkeys(("no", "false", "0"), "")
_STRUCTURED = ("settings", "provenance", "tags")
_COMMIT_TIME = re.compile(rf'"{COMMIT_TIME}": "([0-9TZ:-]+)"')
_DIGITS = re.compile(r"[0-9.]+")
_REMEMBERED = 50_000


def _names(names: list[str]) -> list[str]:
    return [name if _OTHER_NAMES.get(name, name) in names else _OTHER_NAMES[name] for name in names]


def is_header(names: list[str]) -> bool:
    """Our own Markdown is for people: its figures are rounded, and its cells do not name a series."""
    return {"metric", "value"} <= set(_names(names)) and not {"settings", "95%_interval"} <= set(names)


def is_wide(names: list[str]) -> bool:
    """A column for each metric. llama-bench's table looks like one, and has a reader of its own."""
    known = set(_names(names))
    if not known & {"time", "model", "device"} or known & {"metric", "value", "llm_demo"}:
        return False
    return not {"test", "t/s"} <= known and any(map(sheets.is_metric, names))


def _column_names(collector: RowCollector, header: tables.Header) -> list[str]:
    names = _names(header.names)
    for name in COLUMNS:
        if names.count(name) > 1:
            raise collector.bad(header.line, f"there are two columns for {name}", "Remove or rename one.")
    if {"date", "time"} <= set(names):
        names[names.index("date")] = "day"
    if "phone" in names and "device" not in names and not collector.given("device"):
        names[names.index("phone")] = "device"
    return names


def _records(
    collector: RowCollector, stream: TextIO, header: tables.Header, naming: list[str]
) -> tuple[list[str], sheets.Records]:
    """The columns' names, and rows that each have one metric and a cell for every column."""
    names = _column_names(collector, header)
    wide = "value" not in names
    values = [i for i, name in enumerate(names) if (sheets.is_metric(name) if wide else name == "value")]
    width, needed = len(names), max(values if wide else [*values, names.index("metric")]) + 1
    records: sheets.Records = (
        (line, cells if len(cells) == width else _fit(collector, cells, header, needed, values, line))
        for line, cells in tables.records(stream, header, collector)
    )
    if "series" not in names:
        if header.delimiter == "," and max(values) + 1 < width:
            records = sheets.unshifted(collector, records, names, values)
        records = sheets.filled_down(collector, records, names)
    if not wide:
        return names, records
    figures = {index: sheets.label(names[index]) for index in values}
    if len({names[index] for index in values}) < len(values):
        raise collector.bad(header.line, "two columns have one metric's name", "Remove or rename one.")
    others = [name for index, name in enumerate(names) if index not in figures]
    tests = [index for index, name in enumerate(names) if sheets.names_a_test(name) or name in naming]
    return [*others, "metric", "value"], sheets.melted(records, figures, tests)


def read(collector: RowCollector, stream: TextIO, header: tables.Header) -> None:
    naming: list[str] = []
    statuses = Statuses(collector)
    while True:
        more = _read(collector, *_records(collector, stream, header, naming), naming, statuses)
        if statuses.kept_too_many():
            more = []  # They were judged with failed rows among the rest.
        elif not more:
            break
        naming += more
        statuses.restart()
        collector.restart()
        stream.seek(0)
    if guessed := [name for name in naming if not sheets.SETTING.fullmatch(name)]:
        what = f"rows of one day differ in {', '.join(map(quoted, guessed))}, so it is part of their series."
        collector.note("series-split", header.line, f"{what} If they repeat one test, remove the column.")


def _read(
    collector: RowCollector, names: list[str], records: sheets.Records, naming: list[str], statuses: Statuses
) -> list[str]:
    """Returns the further columns that must be part of the series, if the rows have shown any."""
    width = len(names)
    used = (set(COLUMNS) - set(own_rows.VARYING)) | own_rows.WORK | _PROVENANCE | set(naming)
    settled = {*used, *own_rows.VARYING, "day", ""} - ({"device_name"} - set(naming))
    others = [name for name in names if name not in settled]
    used |= set(filter(sheets.SETTING.fullmatch, others))
    # Every row gets one more cell, an empty one, which stands in for each column that the file lacks.
    shared_names = [*(name for name in names if name in used), ""]
    shared = itemgetter(*(names.index(name) for name in shared_names[:-1]), width)
    outcomes = [(index, name) for index, name in enumerate(names) if is_status(name)]
    varying = itemgetter(*(names.index(n) if n in names else width for n in ("day", *own_rows.VARYING)))
    own = [names.index(name) for name in others]
    templates: dict[tuple[str, ...], SeriesTemplate] = {}
    known = _Known(own_rows.WORK | set(naming))
    identifiers: dict[str, str | None] = {"": None}
    rows, by_hand, lines = collector.results.rows, "series" not in names, array("q")
    own_cells: list[tuple[str, ...]] = []
    for line, cells in records:
        cells.append("")
        key = shared(cells)
        day, time, run_id, commit, value, low, high, rounds = varying(cells)
        try:
            if not (template := templates.get(key)):
                template = _template(collector, dict(zip(shared_names, key, strict=True)), line, known)
                if len(templates) < _REMEMBERED:
                    templates[key] = template
            time = collector.cells.time(_joined(day, time) if day else time, line)
            run_id = identifiers.setdefault(run_id, original(run_id)) if run_id else None
            if outcomes and (failure := statuses.of_row(outcomes, cells, line)):
                what = f"{failure}, so {template.label} is left out."
                collector.fail_series(template, line, f"{what} See that run's log.", time, run_id)
                continue
            collector.put(
                template,
                collector.cells.number(value, line),
                line,
                time,
                run_id,
                identifiers.setdefault(commit, original(commit)) if commit else None,
                collector.cells.number(low, line) if low else None,
                collector.cells.number(high, line) if high else None,
                own_rows.count(collector.cells.number(rounds, line)) if rounds else None,
            )
        except ValueError as error:
            raise collector.bad(line, error, "Correct that cell.") from None
        if by_hand and len(rows) > len(lines):
            lines.append(line)
            own_cells.append(tuple([sys.intern(cells[index].strip()) for index in own]) if own else ())
    dated = collector.given("time") or bool({"model", "device"} & set(names))
    return own_columns.telling_apart(collector, others, own_cells, lines, dated) if by_hand else []


@dataclass
class _Known:
    naming: frozenset[str]
    """The columns that are part of the series."""
    spellings: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    by_series: dict[tuple[str, ...], SeriesTemplate] = field(default_factory=dict)


def _template(collector: RowCollector, cells: dict[str, str], line: int, known: _Known) -> SeriesTemplate:
    """In an exported history the settings and the commit's time differ every night, and all else stays."""
    stamp = _COMMIT_TIME.search(cells.get("provenance", ""))
    steady = cells | {"provenance": stamp.string.replace(stamp[0], COMMIT_TIME)} if stamp else cells
    rest = tuple(text for name, text in steady.items() if name != "settings")
    if alike := known.by_series.get(rest):
        with suppress(ValueError):  # Worded below.
            settings = json_text.value(cells["settings"])
            if isinstance(settings, dict) and own_rows.finite(settings):
                settings = {sys.intern(name): value for name, value in settings.items()}
                provenance = alike.fields["provenance"] | (
                    {COMMIT_TIME: sys.intern(stamp[1])} if stamp else {}
                )
                return replace(alike, fields=alike.fields | {"settings": settings, "provenance": provenance})
    fields = _fields(cells | _about_the_commit(collector, cells, line), known.naming)
    if not fields.get("series"):
        _unify_names(collector, fields, known.spellings, line)
    template = own_rows.template(collector, fields, line, known.naming)
    if (
        "settings" in cells
        and template.fields["series"] == fields.get("series")
        and not own_rows.WORK & set(cells)
    ):
        known.by_series[rest] = template
    return template


def _about_the_commit(collector: RowCollector, cells: dict[str, str], line: int) -> dict[str, str]:
    """These two columns, spelled as a run writes them."""
    changed = _YES_OR_NO.get(cells.get(UNCOMMITTED, "").strip().lower() or "no")
    if changed is None:
        raise ValueError(f"{UNCOMMITTED} is {quoted(cells[UNCOMMITTED])}, and not yes or no")
    return {UNCOMMITTED: changed, COMMIT_TIME: collector.cells.time(cells.get(COMMIT_TIME, ""), line) or ""}


def _unify_names(
    collector: RowCollector, fields: dict[str, Any], spellings: dict[tuple[str, str], list[str]], line: int
) -> None:
    """In a table kept by hand, `Pixel 8` and `PIXEL 8` are one phone, and must not halve its series."""
    for column in ("model", "backend", "quantization", "device", "metric"):
        if not fields.get(column):
            continue
        name = unicodedata.normalize("NFC", fields[column]).replace("\u00a0", " ")
        seen = spellings.setdefault((column, unicodedata.normalize("NFKC", name).casefold()), [name])
        fields[column] = seen[0]
        if name not in seen and column != "metric":
            seen.append(name)
            what = f"{quoted(name)} is read as the {column} {quoted(seen[0])}. If it is another, rename it."
            collector.note("names-merged", line, what)


def _joined(day: str, time: str) -> str:
    """Beside a `date` column, `time` is the time of day, or else the whole of it."""
    return f"{day.strip()} {time.strip()}".strip() if re.match(r"\s*(\d\d?:|$)", time) else time


def _fit(
    collector: RowCollector,
    cells: list[str],
    header: tables.Header,
    needed: int,
    values: list[int],
    line: int,
) -> list[str]:
    """Editors add and drop empty cells at the end of a row. Any other difference has moved a value."""
    width = len(header.names)
    if needed <= len(cells) < width:
        return cells + [""] * (width - len(cells))
    split = len(cells) > width and any(
        cells[at].isdigit() and _DIGITS.fullmatch(cells[at + 1]) for at in values
    )
    if len(cells) > width and not split and not "".join(cells[width:]).strip():
        return cells[:width]
    remedy = "Put quotes around any cell that holds the delimiter." if len(cells) > width else ""
    raise collector.bad(line, tables.miscounted(cells, header), remedy)


def _fields(cells: dict[str, str], naming: frozenset[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {name: original(cell) for name, cell in cells.items()}
    if not fields["metric"]:
        raise ValueError("the metric is empty")
    for name in _STRUCTURED:
        if not (cell := fields.get(name)):
            continue
        if name == "tags" and not cell.startswith("["):
            fields[name] = [tag.strip() for tag in cell.split(",")]
        else:
            try:
                fields[name] = json_text.value(cell)
            except ValueError:
                raise ValueError(f"{name} is {quoted(cell)}, which is not JSON") from None
    with suppress(ValueError):  # Any other text is someone's remark.
        fields["conditions"] = json_text.value(fields.get("conditions") or "")
    extra = {
        "settings": {name: _setting(cell) for name, cell in fields.items() if name in naming and cell},
        "provenance": {name: cell for name, cell in fields.items() if name in _PROVENANCE and cell},
    }
    own = (name for name, cell in fields.items() if sheets.SETTING.fullmatch(name) and cell)
    if details := ", ".join(f"{name}={_setting(fields[name])}" for name in own if name not in naming):
        extra["provenance"][DETAILS] = details
    for name, values in extra.items():
        if values and isinstance(fields.get(name) or {}, dict):
            fields[name] = values | (fields.get(name) or {})
    return fields


def _setting(cell: str) -> int | str:
    whole = re.fullmatch(r"([0-9]{1,15})(\.0)?", cell)
    return int(whole[1]) if whole else cell
