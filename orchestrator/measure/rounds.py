"""Which rounds of a case count, and what each of them measured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from orchestrator import metrics, parse
from orchestrator.record import CaseRecord, RoundRecord

MIN_COOL_ROUNDS = 3


def timed(case: CaseRecord) -> list[RoundRecord]:
    return [entry for entry in case.rounds if entry.role == "timed"]


def pilots(case: CaseRecord) -> list[RoundRecord]:
    """Those that ran with the case's thread count. A pilot with another count was only a trial of it."""
    counts = (None, case.settings.get("threads"))
    return [entry for entry in case.rounds if entry.role == "pilot" and entry.default_threads in counts]


def counted(case: CaseRecord) -> list[RoundRecord]:
    """The cool rounds or, if too few remain, the throttled ones. Never a mixture."""
    cool = [entry for entry in timed(case) if not entry.throttled]
    hot = [entry for entry in timed(case) if entry.throttled]
    enough = min(MIN_COOL_ROUNDS, case.planned_rounds or MIN_COOL_ROUNDS, len(hot))
    return cool if len(cool) >= enough else hot


def samples(entry: RoundRecord) -> dict[str, list[float]]:
    return (parse.reply_samples(entry.reply) if entry.reply else {}) | entry.samples


def values(entries: Iterable[RoundRecord]) -> dict[str, list[float]]:
    """For each metric, the median of each round that has it."""
    found: dict[str, list[float]] = defaultdict(list)
    for entry in entries:
        for metric, taken in samples(entry).items():
            if taken:
                found[metric].append(median(taken))
    return dict(found)


def pairs(a: CaseRecord, b: CaseRecord) -> dict[str, tuple[list[float], list[float]]]:
    """For each metric, A's and B's values from the turns in which both gave one."""
    others = {entry.turn: entry for entry in counted(b)}
    found: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for entry in counted(a):
        if entry.turn in others:
            first, second = values([entry]), values([others[entry.turn]])
            for metric in first:
                if metric in second and first[metric][0] > 0 and second[metric][0] > 0:
                    found[metric][0].extend(first[metric])
                    found[metric][1].extend(second[metric])
    return dict(found)


def headline(names: Iterable[str]) -> str | None:
    """The metric by which a case is sized and judged."""
    present = list(names)
    fallbacks = (metrics.GENERATE_TIME.name, metrics.PREFILL_TOKENS_PER_S.name, *present)
    return next((name for name in (*metrics.HEADLINES, *fallbacks) if name in present), None)


def speed(entry: RoundRecord) -> float | None:
    """The headline metric as a rate, over the second half of the samples, since a pilot has no warm-up."""
    found = {metric: taken for metric, taken in samples(entry).items() if taken}
    if (metric := headline(found)) is None:
        return None
    level = median(found[metric][len(found[metric]) // 2 :])
    return level if metrics.direction(metric) == "higher" else 1 / max(level, 1e-12)
