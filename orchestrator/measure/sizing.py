"""How long a round is: its warm-up, its samples and their batches, chosen from a pilot round."""

from __future__ import annotations

import math
from dataclasses import replace
from statistics import median, median_high

from orchestrator import parse
from orchestrator.measure.cases import Case
from orchestrator.measure.executor import Executor
from orchestrator.options import Options
from orchestrator.results import rounds
from orchestrator.results.record import RoundRecord
from orchestrator.results.rounds import settling, times
from orchestrator.runners.base import Counts, Findings, Runner

PILOT_S = (1.0, 4.0)
"""The second pilot runs only if the times had not settled by the end of the first."""
PILOT_CALLS = 4000
PILOT_GENERATIONS = 20
ROUND_S = 0.25
"""Of timed calls. Processes differ far more than calls do, so many short rounds beat a few long ones."""
MIN_WARMUP_S = 0.03
MAX_WARMUP_CALLS = 2000
MAX_SAMPLES = 250
MAX_GENERATIONS = 10
MIN_SAMPLE_S = 100e-6
"""Reading a clock takes up to 1 µs on a phone. Shorter calls are timed in batches to keep that under 1%."""
SUSTAINED_SAMPLE_S = 0.1
WIPE_S = 0.02
"""A guess at one eviction of the caches, which is untimed but not free."""
MIN_TIMEOUT_S = 30.0


def run_pilots(executor: Executor, case: Case) -> None:
    options, runner = case.options, executor.runners[case]
    if not runner.takes_counts or (options.iter and options.warmup is not None) or rounds.timed(case.record):
        return
    while case.pending and not executor.context.past_deadline():
        pilots = rounds.pilots(case.record)
        if pilots and (options.warmup is not None or len(pilots) >= len(PILOT_S)):
            return
        if pilots and settling(times(pilots[-1])).settled:
            return
        counts = pilot_counts(options, runner, len(pilots), executor.policy.limit_s())
        executor.keep_pilot(case, executor.round(case, counts, executor.cool_down(), pilot=True))


def settle_counts(case: Case, runner: Runner, room_s: float | None) -> Counts:
    """The counts of every timed round, which are also noted in the case's settings."""
    counts = round_counts(case.options, runner, next(reversed(rounds.pilots(case.record)), None), room_s)
    if not runner.takes_counts:
        return counts
    sized = {"warmup": counts.warmup, "iter": counts.iterations, "batch": counts.batch}
    if rounds.timed(case.record):  # A resumed case goes on with rounds of the same length.
        sized = {name: case.record.settings.get(name, value) for name, value in sized.items()}
    case.learn(Findings(settings=sized))
    return replace(counts, warmup=sized["warmup"], iterations=sized["iter"], batch=sized["batch"])


def expected_s(case: Case, counts: Counts) -> float:
    """What a round with these counts will cost, or 0 if no pilot has shown it."""
    taken = times(pilots[-1]) if (pilots := rounds.pilots(case.record)) else []
    if not taken:
        return 0.0
    return overhead_s(pilots[-1]) + (counts.warmup + counts.iterations * counts.batch) * median_high(taken)


def pilot_counts(options: Options, runner: Runner, number: int, limit_s: float | None) -> Counts:
    budget = min(PILOT_S[number], (limit_s or math.inf) / 8)
    return Counts(
        iterations=PILOT_GENERATIONS if runner.generates else PILOT_CALLS * (1 + 3 * number),
        budget_ns=parse.ns(budget),
        timeout_s=options.round_timeout or runner.patience_s + _pauses(options, 1),
    )


def round_counts(options: Options, runner: Runner, pilot: RoundRecord | None, room_s: float | None) -> Counts:
    """`room_s` is the time that a whole round should fit in, if there is a limit."""
    if pilot is None or not times(pilot):
        warmup, iterations = options.warmup or 0, options.iter or 1
        patience = runner.patience_s + (warmup + iterations) * runner.patience_s / 100
        timeout = options.round_timeout or patience + _pauses(options, iterations)
        return Counts(warmup=warmup, iterations=iterations, timeout_s=timeout)

    taken = times(pilot)
    call = max(median(taken[len(taken) // 2 :]), 1e-9)
    # The first call of a tensor model is timed apart; an LLM's first generation still faults its weights in.
    least = 1 if runner.generates else min(3, int(ROUND_S / call))
    if not runner.generates:
        least = max(least, int(MIN_WARMUP_S / call))
    warmup = min(max(least, settling(taken).calls), MAX_WARMUP_CALLS)

    length = ROUND_S
    if room_s is not None:
        spare = max(0.0, room_s - overhead_s(pilot))
        length = min(length, spare * 0.6)
        warmup = min(warmup, max(min(least, 3), int((spare - length) * 0.8 / call)))
    warmup = warmup if options.warmup is None else options.warmup

    alone = runner.generates or options.iter or options.wipe_cache or options.sleep_between_iteration
    batch = 1 if alone else math.ceil((SUSTAINED_SAMPLE_S if options.sustained else MIN_SAMPLE_S) / call)
    sample = call * batch + (WIPE_S if options.wipe_cache else 0)
    fewest = 3 if sample < length and not runner.generates else 1
    fitting = int(length / (sample + options.sleep_between_iteration))
    iterations = options.iter or min(
        max(fewest, fitting), MAX_GENERATIONS if runner.generates else MAX_SAMPLES
    )

    work = warmup * call + (options.sustained or iterations * sample)
    patience = MIN_TIMEOUT_S + 10 * overhead_s(pilot) + (2 if options.sustained else 10) * work
    return Counts(
        warmup=warmup,
        iterations=math.ceil(100 * options.sustained / sample) if options.sustained else iterations,
        batch=batch,
        budget_ns=parse.ns(options.sustained) if options.sustained else None,
        timeout_s=options.round_timeout or patience + 10 * call + _pauses(options, iterations),
    )


def overhead_s(entry: RoundRecord) -> float:
    """What a round costs beyond its calls and its hold: launching, loading, the first call, and the reply."""
    return max(0.0, entry.charged_s - sum(times(entry)))


def _pauses(options: Options, iterations: int) -> float:
    return options.sleep_before_run + iterations * options.sleep_between_iteration
