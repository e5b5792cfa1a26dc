"""What, other than heat, sets a round or a figure apart. Each condition is named by its problem's id."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.base.protocol import Environment
from orchestrator.results.record import CaseRecord, RoundRecord

IDS = (
    "app-not-in-front", "clocks-capped", "debuggable-build", "low-battery", "memory-pressure", "power-saving",
)  # fmt: skip
"""The conditions that a round can be under."""
NO_WARMUP = "no-warmup"
STOPPED_EARLY = "stopped-early"
LOW_BATTERY_PERCENT = 25
"""Below this, phones shed peak power even on a charger. AndroidX Benchmark uses the same level."""
CAPPED_CLOCKS = 0.8
FAULTS_PER_ROUND = 50
"""A few major faults are code being read in. This many in a round is weights being evicted."""

_UNKNOWN = Environment()


def of_round(case: CaseRecord, entry: RoundRecord) -> tuple[str, ...]:
    """The round's conditions, sorted."""
    inside = environment(entry)
    power_saving = entry.before.power_saving or entry.after.power_saving or inside.power_saving
    has_window = case.runner in ("app", None)  # The shell and binary runners are never in front.
    present = {
        "app-not-in-front": has_window and inside.behind(case.emulated),
        "clocks-capped": not power_saving and (entry.after.clock_cap or 1) < CAPPED_CLOCKS,
        "debuggable-build": inside.debuggable,
        "low-battery": battery_percent(entry) < LOW_BATTERY_PERCENT,
        "memory-pressure": (inside.major_faults or 0) >= FAULTS_PER_ROUND,
        "power-saving": power_saving,
    }
    return tuple(name for name in IDS if present[name] or name in entry.reported_conditions)


def usual(of_rounds: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """The conditions that the most rounds share. Of two that are as common, the milder."""
    counts = Counter(of_rounds)
    return min(counts, key=lambda found: (-counts[found], len(found), found), default=())


def of_figure(case: CaseRecord, counted: Sequence[RoundRecord], metric: str) -> set[str]:
    """The conditions of a metric's estimate from these rounds."""
    # Earlier releases kept what an outside runner saw with the case, and not with the round.
    found = {problem.id for problem in case.problems if problem.id in (*IDS, NO_WARMUP)}
    # Fewer tokens take less time, which must not pass for a faster model. The rates are unharmed.
    if metric == metrics.GENERATE_TIME.name and stopped_early(case, counted) is not None:
        found.add(STOPPED_EARLY)
    return found.union(usual(of_round(case, entry) for entry in counted))


def stopped_early(case: CaseRecord, counted: Sequence[RoundRecord]) -> int | None:
    """The fewest tokens of any generation, if that is fewer than were asked for."""
    tokens = [parse.token_count(g) for entry in counted if entry.reply for g in entry.reply.generations]
    return min(tokens) if tokens and min(tokens) < case.settings.get("max_new_tokens", 0) else None


def environment(entry: RoundRecord) -> Environment:
    return entry.reply.environment if entry.reply else _UNKNOWN


def battery_percent(entry: RoundRecord) -> float:
    """The lowest level that was read; 100 where there is no battery."""
    levels = (entry.before.battery_percent, entry.after.battery_percent, environment(entry).battery_percent)
    return min((level for level in levels if level is not None), default=100)
