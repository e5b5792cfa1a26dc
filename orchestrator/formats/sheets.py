"""Tables that people keep by hand: a column for each metric, blanks that repeat, and columns of their own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats import own_rows
from orchestrator.formats.cells import quoted
from orchestrator.formats.collector import RowCollector
from orchestrator.results.rows import COLUMNS, LABELS

Records = Iterator[tuple[int, list[str]]]

SETTING = re.compile(
    r"batch(_?size)?|bs|(n|num)_?threads|seq(uence)?_?len(gth)?|(input|image)_?(size|shape)|resolution"
    r"|precision|dtype|delegate|accelerator|framework|engine|variant|config(uration)?|phone"
)
"""Columns that change the work, though no option of ours has their name."""
REMARK = re.compile(r"notes?|comments?|remarks?|description|details|unit|status|result|outcome|state")
_TOTAL = re.compile(r"(grand )?total|average|avg|mean|median|sum", re.IGNORECASE)
_TEXT = ("commit", "branch", "tags", "model", "device", "backend", "metric")
_DIGITS = re.compile(r"[0-9]{1,6}(\.[0-9]+)?")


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


def names_a_test(column: str) -> bool:
    return column in LABELS or column in own_rows.WORK or bool(SETTING.fullmatch(column))


def melted(records: Records, figures: dict[int, str], naming: Sequence[int]) -> Records:
    """One row for each column of figures, with the metric and the value as two further cells.

    `naming` are the columns that say which test a row is of.
    """
    had: dict[tuple[str, ...], set[int]] = {}
    for line, cells in records:
        others = [cell for index, cell in enumerate(cells) if index not in figures]
        # A test need not have every metric. But one that it had before is missing, as are all in a bare row.
        expected = had.setdefault(tuple([cells[index] for index in naming]), set())
        expected.update([index for index in figures if cells[index].strip()])
        for index in sorted(expected) or figures:
            yield line, [*others, figures[index], cells[index]]


def filled_down(collector: RowCollector, records: Records, names: list[str]) -> Records:
    """A pivot table, or a sheet with merged cells, gives a date, model or device only in its first row."""
    date = "day" if "day" in names else "time"
    flags = {date: "time", "model": "model", "device": "device"}
    leading = [names.index(name) for name in flags if name in names and not collector.given(flags[name])]
    first = [] if names[0] in ("metric", "statistic") else [0]
    captions = first + [index for index, name in enumerate(names) if name == "model"]
    above, told = [""] * len(names), False
    for line, cells in records:
        if empty := [index for index in leading if not cells[index] and above[index]]:
            if any(_TOTAL.fullmatch(cells[index].strip()) for index in captions):
                yield line, cells  # It sums up the rows above, and is of no one night or device.
                continue
            for index in (*empty, *_merged_along(names, cells, {names[index] for index in empty}, date)):
                cells[index] = cells[index] or above[index]
            if not told:
                name = "date" if names[empty[0]] == date else names[empty[0]]
                what = f"the empty {name} is read as {quoted(above[empty[0]])}, from the row above"
                collector.note(
                    "cells-filled", line, f"{what}, and so are others. If that is wrong, fill them in."
                )
                told = True
        above = cells
        yield line, cells


def _merged_along(names: list[str], cells: list[str], empty: set[str], date: str) -> list[int]:
    """An empty backend or setting may mean that there is none, so it repeats only along with its model."""
    along = ["time", "commit"] if date in empty else []
    along += ["backend", "quantization"] if "model" in empty else []
    if "model" in empty or "model" not in names:
        # To the right of a name that is written out, another test has begun.
        tests = (index for index, name in enumerate(names) if names_a_test(name))
        along += [names[i] for i in takewhile(lambda i: not cells[i], tests) if names[i] not in LABELS]
    return [names.index(name) for name in along if name in names]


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
            if REMARK.fullmatch(column) or (column in _TEXT and re.fullmatch(r"\d{3}\.\d+", cells[after])):
                raise collector.bad(*doubt, "Put quotes around that number, or write a whole one as in 9.0.")
        yield line, cells
    if doubt and holds_text:
        collector.note("cell-shifted", doubt[0], f"{doubt[1]}. If so, put quotes around that number.")
