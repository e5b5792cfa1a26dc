"""Whether a default thread count is one at which the phone collapses, judged from two pilot rounds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from orchestrator.base.errors import DeviceError
from orchestrator.measure import sizing
from orchestrator.measure.cases import Case
from orchestrator.measure.executor import Executor, ending_on_failure, out_of_time
from orchestrator.results import rounds
from orchestrator.results.record import CaseRecord, RoundRecord
from orchestrator.results.rows import SAFE_THREADS, timestamp
from orchestrator.runners.base import Findings

COLLAPSE = 1.5
"""How many times as fast `SAFE_THREADS` must be. A smaller gain would flip the count from night to night."""


def choose(executor: Executor, new_cases: Sequence[Case]) -> None:
    """All the cases that name no count get one: the device's default, unless any collapses at it."""
    cases = [case for case in executor.pending(new_cases) if executor.runners[case].default_threads]
    usual = max((executor.runners[case].default_threads or 0 for case in cases), default=0)
    if usual <= SAFE_THREADS:
        return
    chosen = executor.chosen_threads or in_use(case.record for case in executor.group.cases)
    if chosen is None:
        for case in executor.pending(cases):
            with ending_on_failure(case):
                # The smaller count goes first, so that cold caches cannot make it look the better one.
                _try_count(executor, case, SAFE_THREADS)
                _try_count(executor, case, usual)
        chosen = SAFE_THREADS if any(collapses(case.record, usual) for case in cases) else usual
    for case in cases:
        executor.chosen_threads = executor.runners[case].default_threads = chosen
        case.learn(Findings(settings={"threads": chosen}))
    if chosen != usual:
        names = " and ".join(dict.fromkeys(case.record.model for case in cases))
        executor.tell_user(
            f"measuring {names} with {chosen} threads, which ran at least {COLLAPSE} times as fast as the "
            f"usual {usual}."
        )


def _try_count(executor: Executor, case: Case, count: int) -> None:
    if not case.pending or trial(case.record, count):
        return
    if executor.context.past_deadline():
        executor.group.end(out_of_time())
        return
    runner, clock = executor.runners[case], executor.context.clock
    runner.default_threads = count
    counts = sizing.pilot_counts(case.options, runner, 0, executor.policy.limit_s())
    waited_s = executor.cool_down()
    started, moment = clock.now(), timestamp()
    try:
        entry = executor.round(case, counts, waited_s, pilot=True)
    except DeviceError as error:
        # A collapse can be so deep that the round runs out of time.
        entry = RoundRecord(role="pilot", time=moment, held_s=runner.hold_s, default_threads=count)
        entry.duration_s = clock.now() - started
        safe = trial(case.record, SAFE_THREADS)
        if error.id != "app-hung" or not safe or not much_faster(safe, entry):
            raise
    executor.keep_pilot(case, entry)


def in_use(cases: Iterable[CaseRecord]) -> int | None:
    """The count that earlier timed rounds of these cases had, which the later ones must keep."""
    timed = (entry for case in cases if "threads" not in case.options for entry in rounds.in_turns(case))
    counts = (entry.default_threads or (entry.reply and entry.reply.threads) for entry in timed)
    return next((count for count in counts if isinstance(count, int)), None)


def trial(case: CaseRecord, count: int) -> RoundRecord | None:
    """The first pilot that ran with this count."""
    return next((r for r in case.rounds if r.role == "pilot" and r.default_threads == count), None)


def collapses(case: CaseRecord, count: int) -> bool:
    few, many = trial(case, SAFE_THREADS), trial(case, count)
    return few is not None and many is not None and much_faster(few, many)


def much_faster(few: RoundRecord, many: RoundRecord) -> bool:
    if (slow := rounds.speed(many)) is None:  # It did not end within its time.
        return many.charged_s >= COLLAPSE * few.charged_s
    return (rounds.speed(few) or 0) >= COLLAPSE * slow
