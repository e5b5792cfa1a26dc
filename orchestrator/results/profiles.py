"""A case's stored profile. docs/reference/profiling.md lists its fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

Profile = Mapping[str, Any]


def phases(profile: Profile) -> list[Profile]:
    """An LLM has a profile of its prefill and one of a decode step. A tensor model has only the one."""
    return list(profile.get("phases") or [profile])


def work(phase: Profile) -> tuple[str | None, int | None]:
    """Two profiles can be compared only if this is equal."""
    return phase.get("phase"), phase.get("tokens")


def combined(rounds: Sequence[Profile]) -> dict[str, Any]:
    """One profile of the rounds' means, in which `rounds_ms` keeps a time for each round."""
    if "phases" in rounds[0]:
        return {"phases": [combined(each) for each in zip(*map(phases, rounds), strict=True)]}
    calls_ms = [each["call_ms"] for each in rounds]

    def joined(part: str) -> list[dict[str, Any]]:
        by_round = [{(entry["instruction"], entry["name"]): entry for entry in each[part]} for each in rounds]
        found = []
        for key, entry in {key: entry for each in by_round for key, entry in each.items()}.items():
            total_ms = sum(each[key]["time_ms"] for each in by_round if key in each)
            found.append({**entry, "time_ms": total_ms / len(rounds), "share": total_ms / sum(calls_ms)})
            if "median_ms" in entry:  # A stall in one call would ruin an operator's mean, and not its median.
                medians = [each[key]["median_ms"] if key in each else 0.0 for each in by_round]
                found[-1] |= {"median_ms": median(medians), "rounds_ms": medians}
        return found

    operators = joined("operators")
    return dict(rounds[0]) | {
        "calls": sum(each["calls"] for each in rounds),
        "call_ms": fmean(calls_ms),
        "between_ms": median(each["between_ms"] for each in rounds),
        "rounds_ms": [
            each["between_ms"] + sum(one["median_ms"] for one in each["operators"]) for each in rounds
        ],
        "accounted": sum(operator["share"] for operator in operators),
        "operators": operators,
        "delegates": joined("delegates"),
    }
