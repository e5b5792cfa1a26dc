"""A case's stored profile. docs/profiling.md describes its fields."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

Profile = Mapping[str, Any]


def phases(profile: Profile) -> list[Profile]:
    """An LLM has a profile of its prefill and one of a decode step. A tensor model has only the one."""
    return list(profile.get("phases") or [profile])


def work(phase: Profile) -> tuple[str | None, int | None]:
    """Two profiles can be compared only if this is equal."""
    return phase.get("phase"), phase.get("tokens")


def combined(rounds: Sequence[Profile]) -> dict[str, Any]:
    """One profile of the rounds' means, in which `rounds_ms` keeps each round's own time."""
    if "phases" in rounds[0]:
        return {"phases": [combined(each) for each in zip(*map(phases, rounds), strict=True)]}
    calls_ms = [each["call_ms"] for each in rounds]

    def joined(part: str) -> list[dict[str, Any]]:
        entries: dict[tuple[int, str], Profile] = {}
        times: dict[tuple[int, str], list[float]] = defaultdict(lambda: [0.0] * len(rounds))
        for number, each in enumerate(rounds):
            for entry in each[part]:
                entries.setdefault(key := (entry["instruction"], entry["name"]), entry)
                times[key][number] = round(entry["time_ms"], 6)
        return [
            {**entries[key], "time_ms": fmean(found), "share": sum(found) / sum(calls_ms), "rounds_ms": found}
            for key, found in times.items()
        ]

    operators = joined("operators")
    return dict(rounds[0]) | {
        "calls": sum(each["calls"] for each in rounds),
        "call_ms": fmean(calls_ms),
        "rounds_ms": calls_ms,
        "accounted": sum(operator["share"] for operator in operators),
        "operators": operators,
        "delegates": joined("delegates"),
    }
