"""What `compare --profile` found."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.report.account import Block, Line, Section, Table, sentences
from orchestrator.report.profile import short_type
from orchestrator.results.profile_changes import Difference, OperatorChange, ProfileChange, is_cause
from orchestrator.results.summary import Summary

MOST_LINES, MOST_NAMES, MOST_TYPES = 10, 5, 3
STRUCTURAL = {
    "appeared": "appeared",
    "went": "went",
    "left-delegate": "left the delegate",
    "joined-delegate": "joined the delegate",
    "replaced": "replaced",
}


def to_json(summary: Summary) -> dict[str, Any]:
    changes = summary.profile_changes
    return {} if changes is None else {"profile_changes": [change.to_json() for change in changes]}


def blocks(summary: Summary) -> Iterator[Block]:
    for change in summary.profile_changes or ():
        headers = _headers(change)
        table = Table(headers, [Line(cells) for cells in _lines(change)], headers[2:], whole=headers[2:])
        yield Section(_heading(change), [table, *sentences(list(_notes(change)))], indented=False)


def _heading(change: ProfileChange) -> str:
    what = {None: "a call", "prefill": "the prefill", "decode": "a decode step"}[change.phase]
    return (
        f"Where {change.side} differs from A in {what}, on {change.device} ({change.rounds} profiled pairs)"
    )


def _headers(change: ProfileChange) -> tuple[str, ...]:
    return ("operator", "change", "A(ms)", f"{change.side}(ms)", f"{change.side}-A(ms)", "±")


def _shown(change: ProfileChange) -> list[OperatorChange]:
    return list(filter(is_cause, change.operators))[:MOST_LINES]


def _lines(change: ProfileChange) -> Iterator[tuple[str, ...]]:
    for one in (shown := _shown(change)):
        status = STRUCTURAL.get(one.status, one.status)
        outside = not one.delegated and one.status in ("appeared", "replaced")
        yield (_label(one), status + ", not delegated" * outside, *_figures(one))
    if others := change.operators[len(shown) :]:
        a, b = sum(one.a_ms for one in others), sum(one.b_ms for one in others)
        total = sum(one.change_ms for one in others)
        yield (f"{len(others)} more that changed", "", f"{a:.3f}", f"{b:.3f}", f"{total:+.3f}", "")
    rest = {"everything else": change.rest} if change.operators else {}
    for name, part in (rest | {"the profiled call": change.call}).items():
        status = ("slower" if part.change_ms > 0 else "faster") if part.beyond_noise else "within noise"
        yield (name, status, *_figures(part))


def _figures(one: Difference) -> tuple[str, ...]:
    half = max(one.high_ms - one.change_ms, one.change_ms - one.low_ms)
    return f"{one.a_ms:.3f}", f"{one.b_ms:.3f}", f"{one.change_ms:+.3f}", f"{half:.3f}"


def _label(one: OperatorChange) -> str:
    a, b = _types(one.operators_a), _types(one.operators_b)
    types = f"{a} to {b}" if a and b and a != b else b or a
    if one.module is None:
        return types if one.instruction is None else f"{types} (step {one.instruction})"
    renamed = f" (A's {one.module_a})" if one.module_a not in (None, one.module) else ""
    return f"{one.module}{renamed}: {types}"


def _types(types: Sequence[str]) -> str:
    counts = Counter(map(short_type, types))
    return _some([name if count == 1 else f"{count} {name}" for name, count in counts.items()], MOST_TYPES)


def _some(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def _notes(change: ProfileChange) -> Iterator[str]:
    if not (shown := _shown(change)):
        yield "No single operator differs by more than the rounds' noise."
    for status, words in STRUCTURAL.items():
        others = (one for one in change.operators[len(shown) :] if one.status == status)
        if names := [one.module or _label(one) for one in others]:
            yield f"Also {words}: {_some(list(dict.fromkeys(names)), MOST_NAMES)}."
