"""Tables that people keep by hand: a column for each metric, blanks that repeat, and columns of their own."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats import own_rows
from orchestrator.formats.cells import quoted
from orchestrator.formats.collector import RowCollector
from orchestrator.results.rows import COLUMNS, Row

Records = Iterator[tuple[int, list[str]]]

STATUS = ("status", "result", "outcome", "state", "success", "passed", "ok")
_FAILED = re.compile(r"fail|error|crash|abort|time(d[ _-]?)?out|oom|killed|cancel|false$|no$")
SETTING = re.compile(
    r"batch(_?size)?|bs|(n|num)_?threads|seq(uence)?_?len(gth)?|(input|image)_?(size|shape)|resolution"
    r"|precision|dtype|delegate|accelerator|framework|engine|variant|config(uration)?|phone"
)
"""Columns that change the work, though no option of ours has their name."""
_REMARK = re.compile(r"notes?|comments?|remarks?|description|details|unit|" + "|".join(STATUS[:4]))
_REPEAT = re.compile(
    r"(run|iter(ation)?|rep(eat|etition)?|trial|sample|round|attempt)(_?(no|number|index))?|id"
)
_TEXT = ("commit", "branch", "tags", "model", "device", "backend", "metric")
_DIGITS = re.compile(r"[0-9]{1,6}(\.[0-9]+)?")


def failed(column: str, cell: str) -> bool:
    """0 is no success, but it is a good status."""
    said = cell.strip().lower()
    return bool(_FAILED.match(said)) or (said == "0" and column in ("success", "passed", "ok"))


def label(name: str) -> str:
    """A column's name as a metric's."""
    if parse.normalize(name).metric in metrics.ALL:
        return name
    name = re.sub(r"(?:_per|(?<![a-z])(tok|tokens?|img|images|frames|it))_s(?:ec)?$", r"\1/s", name)
    name = re.sub(r"_(s|sec|seconds|[kmg]i?b|bytes|mj)$", r"(\1)", name)
    return re.sub(r"_(?=[(\[])", "", name)


def is_metric(name: str) -> bool:
    """Whether a column's name shows that it holds figures."""
    if name in COLUMNS or name in own_rows.WORK:
        return False
    conversion = parse.normalize(label(name))
    return metrics.direction(conversion.metric, conversion.unit) is not None


def melted(records: Records, figures: dict[int, str]) -> Records:
    """One row for each column of figures, with the metric and the value as two further cells."""
    for line, cells in records:
        others = [cell for index, cell in enumerate(cells) if index not in figures]
        # A model need not have every metric, but a row without any is a night without a value.
        for index in [index for index in figures if cells[index].strip()] or figures:
            yield line, [*others, figures[index], cells[index]]


def filled_down(collector: RowCollector, records: Records, names: list[str]) -> Records:
    """A pivot table, or a sheet with merged cells, names a model or a device only in its first row."""
    named = [names.index(name) for name in ("model", "device") if name in names and not collector.given(name)]
    # An empty backend may mean that there is none, so it repeats only along with its model.
    following = [names.index(name) for name in ("backend", "quantization") if name in names]
    above, told = [""] * len(names), False
    for line, cells in records:
        for index in named:
            if not cells[index] and above[index]:
                for column in (index, *(following if names[index] == "model" else ())):
                    cells[column] = cells[column] or above[column]
                if not told:
                    what = f"the empty {names[index]} is read as {quoted(above[index])}, from the row above"
                    collector.note(
                        "cells-filled", line, f"{what}, and so are others. If that is wrong, fill them in."
                    )
                    told = True
        above = cells
        yield line, cells


def unshifted(collector: RowCollector, records: Records, names: list[str], values: Sequence[int]) -> Records:
    """A bare `9,25` is two cells. In a row that leaves out its last cell, the count does not show it."""
    after = max(values) + 1
    column = names[after]
    if column in ("low", "high", "rounds") or column in own_rows.WORK or SETTING.fullmatch(column):
        yield from records  # A number is at home there.
        return
    doubt: tuple[int, str] | None = None
    holds_text = column in _TEXT
    for line, cells in records:
        if not _DIGITS.fullmatch(cells[after]):
            holds_text = holds_text or not cells[after] or bool(cells[after].strip("0123456789.eE+-"))
        elif not doubt and any(cells[index].isdigit() for index in values):
            written = quoted(",".join(cells[min(values) : after + 1]))
            doubt = line, f"{written} may hold a number with a comma, whose end has shifted into `{column}`"
            if _REMARK.fullmatch(column) or (column in _TEXT and re.fullmatch(r"\d{3}\.\d+", cells[after])):
                raise collector.bad(*doubt, "Put quotes around that number, or write a whole one as in 9.0.")
        yield line, cells
    if doubt and holds_text:
        collector.note("cell-shifted", doubt[0], f"{doubt[1]}. If so, put quotes around that number.")


def telling_apart(
    collector: RowCollector, names: list[str], cells: list[tuple[str, ...]], lines: Sequence[int], dated: bool
) -> list[str]:
    """Which of a file's own columns tell different tests apart. `cells` has them for each row that was read.

    It warns of any rows that would still share a series and a time.
    """
    rows = collector.results.rows
    chosen = [
        index
        for index, name in enumerate(names)
        if SETTING.fullmatch(name)
        and len({(row.series, own[index]) for row, own in zip(rows, cells, strict=True)})
        > len({row.series for row in rows})
    ]
    repeats = [index for index, name in enumerate(names) if _REPEAT.fullmatch(name)]
    groups = _clashes(rows, cells, chosen + repeats)
    choices = {index: {own[index] for own in cells} for index in range(len(names))} if groups else {}
    for index, found in sorted(choices.items(), key=lambda pair: len(pair[1])):
        # A test's setting takes a few values again and again. A further measurement does not.
        few = groups and len(found) <= 2 * max(map(len, groups))
        measured = any(re.fullmatch(r"-?[0-9]+[.,][0-9]+", cell) for cell in found)
        if not few or measured or _REMARK.fullmatch(names[index]) or is_metric(names[index]):
            continue
        if any(len({cells[at][index] for at in group}) > 1 for group in groups):
            chosen.append(index)
            groups = _clashes(rows, cells, chosen + repeats)
    if not chosen and (clash := next((group for group in groups if dated or rows[group[0]].time), None)):
        collector.note(
            "series-shared",
            lines[clash[1]],
            f"this row and line {lines[clash[0]]} give {rows[clash[0]].metric} for one series and time, so "
            "they count as repeats of one test. If they are not, tell them apart in `model` or `device`.",
        )
    return [names[index] for index in chosen]


def _clashes(rows: list[Row], cells: list[tuple[str, ...]], columns: list[int]) -> list[list[int]]:
    """The groups of rows that give different values for what seems one measurement."""
    if len({hash((row.series, row.time)) for row in rows}) == len(rows):
        return []  # As in most tables, and quick to see.
    first: dict[tuple[object, ...], int] = {}
    groups: dict[int, list[int]] = defaultdict(list)
    for at, row in enumerate(rows):
        own = [cells[at][index] for index in columns] if columns else ()
        other = first.setdefault((row.series, row.time, row.run_id, row.commit, row.branch, *own), at)
        if rows[other].value != row.value:
            groups[other].append(at)
    return [[other, *later] for other, later in groups.items()]
