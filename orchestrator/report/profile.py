"""A per-operator profile."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from orchestrator.report import wording
from orchestrator.report.account import Block, Line, Section, Sentence, Table
from orchestrator.results import profiles

MOST_TYPES, MOST_MODULES, MOST_OPERATORS = 15, 10, 5
LOW_ACCOUNTED = 0.8
Operator = Mapping[str, Any]


def table(profile: Mapping[str, Any]) -> list[Block]:
    return [_phase_table(phase) for phase in profiles.phases(profile)]


def conclusions(profile: Mapping[str, Any]) -> Iterator[str]:
    """For each phase, the type of operator that takes most of its time."""
    for phase in profiles.phases(profile):
        if types := _by_type(phase["operators"]):
            what = f"In the {phase['phase']}, the" if "phase" in phase else "The"
            first, share = types[0][0], _total(types[0], "share")
            yield f"{what} most time goes to {first['type']} ({_place(first)}): {share:.1%}."


def _by_type(operators: Sequence[Operator]) -> list[list[Operator]]:
    """The slowest first."""
    groups: dict[tuple[str, str | None], list[Operator]] = defaultdict(list)
    for operator in operators:
        groups[operator["type"], operator["delegate"]].append(operator)
    return sorted(groups.values(), key=lambda group: -_total(group, "time_ms"))


def _phase_table(profile: Mapping[str, Any]) -> Section:
    """The time by type of operator, the slowest single operators, and what was not delegated."""
    operators = sorted(profile["operators"], key=lambda operator: -operator["time_ms"])
    types = _by_type(operators)

    lines = [Line(_cells(group[0]["type"], _place(group[0]), group)) for group in types[:MOST_TYPES]]
    if rest := [operator for group in types[MOST_TYPES:] for operator in group]:
        lines.append(Line(_cells(f"{len(types) - MOST_TYPES} other types", "", rest), "quiet"))
    if modules := _by_module(operators):
        lines.append(Line(["slowest modules"], "quiet", is_title=True))
        for group in modules[:MOST_MODULES]:
            place, *others = set(map(_place, group))
            lines.append(Line(_cells(group[0]["module"], "both" if others else place, group)))
    if len(operators) > len(types):
        lines.append(Line(["slowest of all"], "quiet", is_title=True))
        for operator in operators[:MOST_OPERATORS]:
            lines.append(Line(_cells(_label(operator, operators), _place(operator), [operator])))

    heading = (
        f"Operators account for {profile['accounted']:.0%} of a profiled call of "
        f"{wording.number(profile['call_ms'])} ms"
    )
    if "phase" in profile:
        tokens = "1 token" if profile["tokens"] == 1 else f"{profile['tokens']} tokens"
        heading = f"{profile['phase'].capitalize()}, {tokens} at position {profile['position']}. {heading}"
    notes = [f"Not delegated: {', '.join(profile['not_delegated']) or 'none'}."]
    if any(operator["type"].startswith("Fully Connected") for operator in operators):
        notes.append("XNNPACK runs 1x1 convolutions as Fully Connected too.")
    if not modules:
        notes.append("Modules are named where `pocketbench export` wrote X.modules.json beside X.pte.")
    if profile["accounted"] < LOW_ACCOUNTED:
        notes.append("The rest went to passing inputs and outputs, to the runtime and to profiling itself.")
    headers = ("operator", "runs in", "count", "time(ms)", "share")
    return Section(heading, [Table(headers, lines, headers[2:]), Sentence(" ".join(notes))])


def _by_module(operators: Sequence[Operator]) -> list[list[Operator]]:
    """The slowest first. A module's time leaves out that of the modules inside it."""
    groups: dict[str, list[Operator]] = defaultdict(list)
    for operator in operators:
        if operator.get("module"):
            groups[operator["module"]].append(operator)
    return sorted(groups.values(), key=lambda group: -_total(group, "time_ms"))


def _label(operator: Operator, operators: Sequence[Operator]) -> str:
    if operator.get("module"):
        return f"{operator['module']}: {short_type(operator['type'])}"
    repeated = sum(other["name"] == operator["name"] for other in operators) > 1
    return f"{operator['name']} (step {operator['instruction']})" if repeated else str(operator["name"])


def short_type(name: str) -> str:
    """Without a delegate's layout and data types, or a kernel's namespace and overload."""
    return re.split(r" \(|\.", name.rpartition("::")[2])[0]


def _place(operator: Operator) -> str:
    return str(operator["delegate"] or "runtime").removesuffix("Backend").lower()


def _total(operators: Iterable[Operator], key: str) -> float:
    return float(sum(operator[key] for operator in operators))


def _cells(name: str, place: str, operators: Sequence[Operator]) -> list[str]:
    time, share = f"{_total(operators, 'time_ms'):.3f}", f"{_total(operators, 'share'):.1%}"
    return [str(cell) for cell in (name, place, len(operators), time, share)]
