"""Which of a table's own columns tell its tests apart, and so belong to the series."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from orchestrator.formats.cells import quoted
from orchestrator.formats.collector import RowCollector
from orchestrator.formats.sheets import REMARK, SETTING, is_metric
from orchestrator.formats.statuses import is_status
from orchestrator.results.rows import Row

_REPEAT = re.compile(r"(run|iter(ation)?|rep(eat|etition)?|trial|sample|round|attempt)(_?(no|number|index))?")
_IDENTIFIER = re.compile(r"(row_?)?(id|index|no|number)|row|uuid|#")
"""Each row has its own, so it shows neither a repeat nor another test."""
_YES_OR_NO = {"yes", "no", "y", "n", "true", "false", "on", "off", ""}
_MOST_CHOICES = 12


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
    choices = {
        index: found
        for index, name in enumerate(names)
        if index not in chosen and _may_be_a_setting(name, found := {own[index] for own in cells})
    }
    candidates = sorted(choices, key=lambda index: len(choices[index]))
    doubt: tuple[int, int] | None = None
    # Tests that run one after another differ in their time and their number too, so those must not hide them.
    for index in (index for index in candidates if len(choices[index]) <= _MOST_CHOICES):
        days = _days(rows, cells, chosen, index)
        varied = [day for day in days if len(day) > 1]
        words = {cell.lower() for cell in choices[index]}
        recurs = (len(varied) > 1 or words <= _YES_OR_NO) and len(choices[index]) == max(map(len, days))
        if recurs and 2 * len(varied) > len(days):
            chosen.append(index)
        elif varied and not any(map(str.isdigit, words)):
            doubt = doubt or (index, max(varied[0].values()))
    groups = _clashes(rows, cells, chosen + repeats)
    for index in candidates:
        # A test's setting takes a few values again and again. A further measurement does not.
        if not groups or len(choices[index]) > 2 * max(map(len, groups)):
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
    elif not chosen and doubt:
        collector.note(
            "series-shared",
            lines[doubt[1]],
            f"rows of one series and day differ in {quoted(names[doubt[0]])}, and count as repeats of one "
            "test. If they are not, tell them apart in `model` or `device`.",
        )
    return [names[index] for index in chosen]


def _may_be_a_setting(name: str, cells: set[str]) -> bool:
    if _REPEAT.fullmatch(name) or _IDENTIFIER.fullmatch(name) or REMARK.fullmatch(name) or is_metric(name):
        return False
    measured = any(re.fullmatch(r"-?[0-9]+[.,][0-9]+", cell) for cell in cells)
    return len(cells) > 1 and not measured and not is_status(name)


def _days(
    rows: list[Row], cells: list[tuple[str, ...]], chosen: list[int], column: int
) -> list[dict[str, int]]:
    """For each series and day, the cells that the column holds, each with a row that has it."""
    days: dict[tuple[object, ...], dict[str, int]] = defaultdict(dict)
    for at, (row, own) in enumerate(zip(rows, cells, strict=True)):
        day = (row.series, (row.time or "")[:10], row.commit, row.branch, *(own[index] for index in chosen))
        days[day].setdefault(own[column], at)
    return list(days.values())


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
