"""Which rounds of a case count, and what each of them measured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median, median_low
from typing import Any

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.results import conditions
from orchestrator.results.record import CaseRecord, RoundRecord

MIN_COOL_ROUNDS = 3
SETTLED_WITHIN = 0.03

_Pair = tuple[RoundRecord, RoundRecord]


def timed(case: CaseRecord) -> list[RoundRecord]:
    return [entry for entry in case.rounds if entry.role == "timed"]


def in_turns(case: CaseRecord) -> list[RoundRecord]:
    """The timed rounds and those of a race."""
    return [entry for entry in case.rounds if entry.role in ("timed", "race")]


def pilots(case: CaseRecord) -> list[RoundRecord]:
    """Those that ran with the case's thread count. A pilot with another count was only a trial of it."""
    counts = (None, case.settings.get("threads"))
    return [entry for entry in case.rounds if entry.role == "pilot" and entry.default_threads in counts]


def counted(case: CaseRecord) -> list[RoundRecord]:
    """The cool rounds with the usual conditions or, if too few ran cool, the hot ones. Never a mixture."""
    cool = [entry for entry in timed(case) if not entry.throttled]
    hot = [entry for entry in timed(case) if entry.throttled]
    if not _enough_cool(case, len(cool), len(hot)):
        return hot
    of_rounds = [conditions.of_round(case, entry) for entry in cool]
    usual = conditions.usual(of_rounds)
    return [entry for entry, found in zip(cool, of_rounds, strict=True) if found == usual]


def wrong_outputs(case: CaseRecord) -> list[Problem]:
    """The problems for which the case's times are withheld."""
    return [problem for problem in case.problems if problem.id in ("output-mismatch", "output-nan")]


def standing_conditions(case: CaseRecord) -> tuple[str, ...]:
    """The conditions under which the rounds that count were measured."""
    return conditions.usual(conditions.of_round(case, entry) for entry in counted(case))


def _enough_cool(case: CaseRecord, cool: int, hot: int) -> bool:
    return cool >= min(MIN_COOL_ROUNDS, case.planned_rounds or MIN_COOL_ROUNDS, hot)


def samples(entry: RoundRecord) -> dict[str, list[float]]:
    of_energy = {metric: [value] for metric, value in entry.energy.values.items()} if entry.energy else {}
    return (parse.reply_samples(entry.reply) if entry.reply else {}) | entry.samples | of_energy


def values(entries: Iterable[RoundRecord]) -> dict[str, list[float]]:
    """For each metric, the median of each round that has it."""
    found: dict[str, list[float]] = defaultdict(list)
    for entry in entries:
        for metric, taken in samples(entry).items():
            if taken:
                found[metric].append(median(taken))
    return dict(found)


def counted_values(case: CaseRecord) -> dict[str, list[float]]:
    """For each metric, one value from each round that counts."""
    return values(counted(case))


def settings(case: CaseRecord) -> dict[str, Any]:
    """What was asked for, overlaid with what the runner says was really used."""
    used = dict(case.settings)
    replies = [entry.reply for entry in counted(case) or case.rounds if entry.reply]
    if replies:
        used["threads"] = replies[-1].threads
        used["warmup_ms"] = round(parse.ms(median(sum(reply.warmup_ns) for reply in replies)), 3)
    if generations := [generation for reply in replies for generation in reply.generations]:
        used["prompt_tokens"] = generations[-1].prompt_tokens
        used["generated_tokens"] = median_low(map(parse.token_count, generations))
    if waited := sum(entry.waited_s for entry in case.rounds):
        used["cooling_s"] = round(waited, 1)
    return used


def pairs(a: CaseRecord, b: CaseRecord) -> dict[str, tuple[list[float], list[float]]]:
    """For each metric, A's and B's values from the turns in which both gave one.

    A hot round spoils its pair. As in `counted`, the spoiled pairs are used only if too few others remain.
    A change of conditions that hit only one of its rounds spoils a pair too.
    """
    others = {entry.turn: entry for entry in timed(b)}
    both = [(entry, others[entry.turn]) for entry in timed(a) if entry.turn in others]
    cool = [(x, y) for x, y in both if not (x.throttled or y.throttled)]
    hot = [(x, y) for x, y in both if x.throttled or y.throttled]
    found: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for x, y in (_fair(a, b, cool) or cool) if _enough_cool(a, len(cool), len(hot)) else hot:
        first, second = values([x]), values([y])
        for metric in first:
            if metric in second and first[metric][0] > 0 and second[metric][0] > 0:
                found[metric][0].extend(first[metric])
                found[metric][1].extend(second[metric])
    return dict(found)


def _fair(a: CaseRecord, b: CaseRecord, both: list[_Pair]) -> list[_Pair]:
    usual_a, usual_b = set(standing_conditions(a)), set(standing_conditions(b))
    return [
        (x, y)
        for x, y in both
        if usual_a ^ set(conditions.of_round(a, x)) == usual_b ^ set(conditions.of_round(b, y))
    ]


MAY_HEAD = (*metrics.HEADLINES, metrics.GENERATE_TIME.name, metrics.PREFILL_TOKENS_PER_S.name)
"""Our metrics that can be a headline, in the order in which they are preferred."""


def headline(names: Iterable[str]) -> str | None:
    """The metric by which a case is sized and judged."""
    present = list(names)
    return next((name for name in (*MAY_HEAD, *present) if name in present), None)


def speed(entry: RoundRecord) -> float | None:
    """The headline metric as a rate, over the second half of the samples, since a pilot has no warm-up."""
    found = {metric: taken for metric, taken in samples(entry).items() if taken}
    if (metric := headline(found)) is None:
        return None
    level = median(found[metric][len(found[metric]) // 2 :])
    return level if metrics.direction(metric) == "higher" else 1 / max(level, 1e-12)


def times(entry: RoundRecord) -> list[float]:
    """The seconds that each timed call or generation of a round took, in order."""
    if entry.reply is None:
        return []
    reply = entry.reply
    calls = reply.callers[0].samples_ns if reply.callers else reply.samples_ns
    durations = [generation.end_ns for generation in reply.generations] or calls
    return [parse.seconds(duration) / reply.batch for duration in durations]


@dataclass(frozen=True)
class Settling:
    calls: int
    """How many calls passed before the times stayed at their final level."""
    settled: bool


def warmup_unsettled(case: CaseRecord) -> bool:
    """Whether the warm-up was chosen from a pilot whose calls were still getting faster at its end."""
    taken = pilots(case)
    return bool(taken) and "warmup" not in case.options and not settling(times(taken[-1])).settled


def settling(times: Sequence[float]) -> Settling:
    """Compare running medians with the level of the last half. Only a slower start is warm-up."""
    half = len(times) // 2
    if half < 2:
        return Settling(half, True)
    level = median(times[half:])
    noise = median(abs(time - level) for time in times[half:])
    limit = level + max(SETTLED_WITHIN * level, 2 * noise)
    window = max(1, len(times) // 20)
    step = max(1, window // 4)
    calls = next((i for i in range(0, half, step) if median(times[i : i + window]) <= limit), half)
    quarters = [median(times[len(times) * i // 4 : len(times) * (i + 1) // 4]) for i in range(4)]
    still_falling = all(quarters[i + 1] < quarters[i] * (1 - SETTLED_WITHIN) for i in range(3))
    return Settling(calls + window // 2 if calls else 0, half < 6 or not still_falling)
