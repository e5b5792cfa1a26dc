"""A profile in the Trace Event JSON format, which Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from orchestrator import parse
from orchestrator.base import storage
from orchestrator.results import profiles


def write_trace(profile: Mapping[str, Any], path: Path) -> None:
    """One typical call, or one of each phase, with its operators end to end in the order that they ran."""
    slices, now = [], 0
    for phase in profiles.phases(profile):
        steps = list(_steps(phase, now))
        end = max([now + _ns(phase["call_ms"]), *(start + length for _, _, start, length in steps)])
        slices += [(phase.get("phase", phase["method"]), "call", now, end - now), *steps]
        now = end
    track = {"pid": 1, "tid": 1}
    events = [{"ph": "M", "name": "thread_name", "args": {"name": "ExecuTorch"}} | track] + [
        {"ph": "X", "name": name, "cat": category, "ts": start / 1000, "dur": length / 1000} | track
        for name, category, start, length in slices
    ]
    storage.write_text(path, json.dumps({"displayTimeUnit": "ns", "traceEvents": events}) + "\n")


def _steps(profile: Mapping[str, Any], now: int) -> Iterator[tuple[str, str, int, int]]:
    """Names, categories, starts and lengths, in whole ns: a viewer drops a slice that overruns its parent."""
    delegates = {delegate["instruction"]: delegate for delegate in profile["delegates"]}
    for instruction, group in groupby(profile["operators"], lambda operator: operator["instruction"]):
        operators, end = list(group), now
        if delegate := delegates.get(instruction):
            end += max(_ns(delegate["time_ms"]), sum(_ns(operator["time_ms"]) for operator in operators))
            yield delegate["name"], "delegate", now, end - now
        for operator in operators:
            name = ": ".join(filter(None, (operator["module"], operator["name"])))
            yield name, operator["delegate"] or "not delegated", now, _ns(operator["time_ms"])
            now += _ns(operator["time_ms"])
        now = max(now, end)


def _ns(time_ms: float) -> int:
    return round(time_ms * parse.NS_PER_MS)
