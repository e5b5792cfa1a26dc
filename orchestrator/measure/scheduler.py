"""Gives rounds to the cases of one group, in turn, on one device, until its stopping rule is met."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol, TypeVar

from orchestrator.base import interrupts
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import (
    DeviceError,
    DeviceLostError,
    PocketbenchError,
    TransientError,
    UnsupportedError,
)
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress, Task
from orchestrator.devices import Device
from orchestrator.measure import cooling, sizing, threads
from orchestrator.measure.cases import Case, Group
from orchestrator.measure.cooling import Clock, Thermostat
from orchestrator.measure.stopping import Rule
from orchestrator.results import rounds
from orchestrator.results.record import CaseRecord, RoundRecord
from orchestrator.results.rows import SAFE_THREADS, timestamp
from orchestrator.runners.base import Counts, Findings, Runner

T = TypeVar("T")

RETRIES = 2
IDENTITY = ("serial", "model_hash", "app_build")
"""Rounds are pooled only while these stay the same."""
SUPERSEDED = Problem(
    "rounds-superseded",
    "warning",
    "The phone, the model's file or the app changed after the first rounds, so the case was started afresh.",
)


class Sink(Protocol):
    """Where a run is kept."""

    path: Path

    def save(self) -> None: ...

    def add_round(self, case: CaseRecord, finished: RoundRecord) -> None: ...


@dataclass
class Context:
    """What all the groups of a run share."""

    sink: Sink
    progress: Progress = field(default_factory=Progress)
    clock: Clock = field(default_factory=Clock)
    deadline: float = math.inf
    """On `clock`."""
    seed: int | None = None
    highest_caps: dict[Device, dict[str, float]] = field(default_factory=dict)
    caps_under_load: dict[Device, dict[str, float]] = field(default_factory=dict)

    def past_deadline(self, margin_s: float = 0.0) -> bool:
        return self.clock.now() + margin_s >= self.deadline


def out_of_time() -> UnsupportedError:
    return UnsupportedError("deadline", "The deadline came before this was finished. --resume goes on.")


def measure(group: Group, device: Device, context: Context) -> None:
    """End each pending case as measured, failed or skipped, unless `DeviceLostError` leaves it pending."""
    with context.progress.task(f"{device.info.id}: preparing") as task:
        _Turns(group, device, context, task).run()


def orders(cases: list[Case], chance: random.Random) -> Iterator[list[Case]]:
    """A random order, then its reverse, and so on: over two turns, every case has the same mean place."""
    while True:
        order = chance.sample(cases, len(cases))
        yield order
        yield order[::-1]


class _Turns:
    def __init__(self, group: Group, device: Device, context: Context, task: Task) -> None:
        self._group, self._device, self._context, self._task = group, device, context, task
        self._clock = context.clock
        caps = (known.setdefault(device, {}) for known in (context.highest_caps, context.caps_under_load))
        self._thermostat = Thermostat(device, group.cases[0].options, context.clock, *caps)
        self._runners: dict[Case, Runner] = {}
        self._reading: Conditions | None = None
        self._told_time_left = False

    def run(self) -> None:
        if any(case.record.rounds for case in self._group.cases):
            self._context.sink.save()  # After a lost connection, this brings all the earlier rounds back.
        self._thermostat.read_at_rest(self._context.deadline)
        for case in self._active():
            self._prepare(case)
        self._group.refuse_displaced_apps()
        self._context.sink.save()
        rule = Rule(self._group)
        self._choose_threads(rule)
        for case in self._active():
            self._pilot(case, rule)
        if self._group.check and any(self._active()):
            try:
                self._group.check(self._group)
            except PocketbenchError as error:
                self._group.end(error)
        counts = {case: self._size(case, rule) for case in self._active()}
        expected_s = sum(self._expected_s(case, sized) for case, sized in counts.items())
        rule.fit(expected_s)
        if expected_s:
            self._tell_time_left(rule, expected_s + sum(self._runners[case].hold_s for case in counts))
        self._context.sink.save()
        complete = self._promote_pilot(rule) or self._take_turns(rule, counts)
        for case in self._active():
            case.report(*self._thermostat.problems)
            if complete:
                self._finish(case)
        self._group.end(self._unfinished(complete))
        self._context.sink.save()

    def _active(self) -> Iterator[Case]:
        for case in self._group.cases:
            if self._group.paired and any(other.error for other in self._group.cases):
                return
            if case.pending:
                yield case

    def _unfinished(self, complete: bool) -> PocketbenchError:
        if complete:
            return UnsupportedError(
                "partner-failed", "The other side of the comparison could not be measured."
            )
        return out_of_time()

    def _prepare(self, case: Case) -> None:
        assert case.make_runner
        info = self._device.info
        with self._ending(case):
            runner = self._runners[case] = case.make_runner(self._device)
            findings = self._retrying(case, lambda: runner.prepare(self._context.progress))
            findings.provenance |= {"serial": info.identity} | ({"os": info.os} if info.os else {})
            record = case.record
            if any(record.provenance.get(key) != findings.provenance.get(key) for key in IDENTITY):
                if rounds.timed(record):
                    case.report(SUPERSEDED)
                for entry in record.rounds:
                    entry.role = "superseded"
                record.planned_rounds, record.values = None, {}
            record.emulated = info.emulated
            case.learn(findings)
            case.report(*info.problems)

    def _choose_threads(self, rule: Rule) -> None:
        """All the cases that name no count get one: the device's default, unless any collapses at it."""
        cases = [case for case in self._active() if self._runners[case].default_threads]
        usual = max((self._runners[case].default_threads or 0 for case in cases), default=0)
        if usual <= SAFE_THREADS:
            return
        chosen = threads.in_use(case.record for case in self._group.cases)
        if chosen is None:
            for case in cases:
                # The smaller count goes first, so that cold caches cannot make it look the better one.
                self._try_threads(case, SAFE_THREADS, rule)
                self._try_threads(case, usual, rule)
            collapsed = any(threads.collapses(case.record, usual) for case in cases)
            chosen = SAFE_THREADS if collapsed else usual
        for case in cases:
            self._runners[case].default_threads = chosen
            case.learn(Findings(settings={"threads": chosen}))
        if chosen != usual:
            names = " and ".join(dict.fromkeys(case.record.model for case in cases))
            self._context.progress.note(
                f"{self._device.info.id}: measuring {names} with {chosen} threads, which ran at least "
                f"{threads.COLLAPSE} times as fast as the usual {usual}."
            )

    def _try_threads(self, case: Case, count: int, rule: Rule) -> None:
        if case not in self._active() or threads.trial(case.record, count):
            return
        if self._context.past_deadline():
            self._group.end(out_of_time())
            return
        runner = self._runners[case]
        runner.default_threads = count
        with self._ending(case):
            counts = sizing.pilot_counts(case.options, runner, 0, rule.limit_s)
            waited_s = self._cool_down()
            started, moment = self._clock.now(), timestamp()
            try:
                entry = self._round(case, counts, None, waited_s)
            except DeviceError as error:
                # A collapse can be so deep that the round runs out of time.
                entry = RoundRecord(role="pilot", time=moment, held_s=runner.hold_s, default_threads=count)
                entry.duration_s = self._clock.now() - started
                safe = threads.trial(case.record, SAFE_THREADS)
                if error.id != "app-hung" or not safe or not threads.much_faster(safe, entry):
                    raise
            rule.spent_s += entry.charged_s
            self._context.sink.add_round(case.record, entry)

    def _tell_time_left(self, rule: Rule, turn_s: float) -> None:
        """Once for a comparison, as soon as a pilot or the first pair has shown what a pair takes."""
        pairs = rule.planned - rule.done
        if self._group.paired and pairs > 1 and not self._told_time_left:
            self._told_time_left = True
            total_s = pairs * turn_s
            span = f"{total_s / 60:.0f} minutes" if total_s >= 100 else f"{math.ceil(total_s)} s"
            more = " more" if rule.done else ""
            self._context.progress.note(
                f"{self._device.info.id}: {pairs}{more} pairs will take about {span}."
            )

    def _pilot(self, case: Case, rule: Rule) -> None:
        runner = self._runners[case]
        with self._ending(case):
            while sizing.needs_pilot(case.options, runner, pilots := rounds.pilots(case.record)):
                if self._context.past_deadline() or rounds.timed(case.record):
                    return
                counts = sizing.pilot_counts(case.options, runner, len(pilots), rule.limit_s)
                entry = self._round(case, counts, None, self._cool_down())
                rule.spent_s += entry.charged_s
                self._context.sink.add_round(case.record, entry)

    def _size(self, case: Case, rule: Rule) -> Counts:
        pilot = next(reversed(rounds.pilots(case.record)), None)
        counts = sizing.round_counts(case.options, self._runners[case], pilot, rule.room_s())
        if self._runners[case].takes_counts:
            sized = {"warmup": counts.warmup, "iter": counts.iterations, "batch": counts.batch}
            if rounds.timed(case.record):  # Resumed: go on with rounds of the same length.
                sized = {name: case.record.settings.get(name, value) for name, value in sized.items()}
            case.learn(Findings(settings=sized))
            return replace(counts, warmup=sized["warmup"], iterations=sized["iter"], batch=sized["batch"])
        return counts

    def _expected_s(self, case: Case, counts: Counts) -> float:
        taken = rounds.times(pilots[-1]) if (pilots := rounds.pilots(case.record)) else []
        if not taken:
            return 0.0
        calls = counts.warmup + counts.iterations * counts.batch
        return sizing.overhead_s(pilots[-1]) + calls * sorted(taken)[len(taken) // 2]

    def _promote_pilot(self, rule: Rule) -> bool:
        """Where the pilot alone used up --max-time, it is the first round, which always completes."""
        if len(self._group.cases) > 1 or rule.turn or not (active := list(self._active())):
            return False
        options, pilots = active[0].options, rounds.pilots(active[0].record)
        if not (options.max_time and pilots) or options.iter or options.warmup or options.sustained:
            return False
        if rule.spent_s < options.max_time:
            return False
        pilots[-1].role = "timed"
        active[0].learn(Findings(settings={"warmup": 0, "iter": len(rounds.times(pilots[-1])), "batch": 1}))
        active[0].report(
            Problem(
                "no-warmup",
                "warning",
                "The time allowed covered only one round, with no warm-up, so the figures may be slow and "
                f"have no interval. One round takes {pilots[-1].charged_s:.3g} s: allow time for six.",
            )
        )
        return True

    def _take_turns(self, rule: Rule, counts: dict[Case, Counts]) -> bool:
        """False if the deadline came first."""
        turn_s = 0.0
        for order in orders(list(counts), random.Random(self._context.seed)):
            if not any(self._active()) or not rule.wants_more():
                break
            waited = self._cool_down()
            if self._context.past_deadline(turn_s):
                return False
            label = f"round {rule.done + 1}" + (f" of {rule.planned}" if rule.will_complete else "")
            entries: list[RoundRecord] = []
            for case in order:
                if case in self._active():
                    with self._ending(case):
                        entry = self._round(case, counts[case], label, 0.0 if entries else waited)
                        entry.turn = rule.turn
                        entries.append(entry)
                        self._store(case, entries)
            turn_s = sum(entry.duration_s for entry in entries)
            if throttled := any(entry.throttled for entry in entries):
                self._thermostat.start_cooler_than(entries[0].before)
            rule.count(rule.turn, throttled, sum(entry.charged_s for entry in entries))
            if any(self._active()):
                self._tell_time_left(rule, turn_s)
        return True

    def _store(self, case: Case, turn: list[RoundRecord]) -> None:
        """Keep the turn's newest round. One hot round spoils the whole turn."""
        spoiled = any(entry.throttled for entry in turn)
        changed = spoiled and not all(entry.throttled for entry in turn[:-1])
        for entry in turn:
            entry.throttled = spoiled
        self._context.sink.add_round(case.record, turn[-1])
        if changed:
            self._context.sink.save()

    def _cool_down(self) -> float:
        """Wait only between turns, so that the rounds of one turn stay close in time."""
        reading = self._reading or self._thermostat.read()
        self._reading, waited = self._thermostat.wait(reading, self._task, self._context.deadline)
        return waited

    def _round(self, case: Case, counts: Counts, label: str | None, waited_s: float) -> RoundRecord:
        """A round with no label is a pilot."""
        interrupts.check()
        self._task.describe(f"{self._device.info.id}: {case.record.model}, {label or 'pilot round'}")
        return self._retrying(case, lambda: self._attempt(case, counts, label is None, waited_s))

    def _attempt(self, case: Case, counts: Counts, pilot: bool, waited_s: float) -> RoundRecord:
        # The reading after one round is the reading before the next.
        before, self._reading = self._reading or self._thermostat.read(), None
        sustained_s = None if pilot else case.options.sustained
        runner, started, moment = self._runners[case], self._clock.now(), timestamp()
        self._thermostat.note_launch()
        with cooling.watching(self._device, sustained_s) as during:
            outcome = runner.round(counts)
        after = self._reading = self._thermostat.read()
        entry = RoundRecord(
            role="pilot" if pilot else "timed",
            time=moment,
            duration_s=self._clock.now() - started,
            held_s=runner.hold_s,
            default_threads=runner.default_threads,
            waited_s=waited_s,
            reply=outcome.reply,
            samples=outcome.samples,
            before=before,
            after=after,
            during=during,
        )
        if sustained_s:  # Heating up is what a sustained round is there to show.
            entry.began_hot = self._thermostat.throttled(before)
            entry.normal_caps = self._thermostat.normal_caps()
        else:
            self._reading = self._thermostat.judge(entry, case.record, self._context.deadline)
        case.report(*outcome.problems)
        return entry

    def _finish(self, case: Case) -> None:
        self._task.describe(f"{self._device.info.id}: {case.record.model}, finishing")
        folder = self._context.sink.path / f"case-{case.record.request[:8]}"
        with self._ending(case):
            case.learn(
                self._retrying(case, lambda: self._runners[case].finish(folder, self._context.progress))
            )
            failed = any(problem.severity == "error" for problem in case.record.problems)
            case.record.state = "failed" if failed else "measured"

    def _retrying(self, case: Case, attempt: Callable[[], T]) -> T:
        faults: list[TransientError] = []
        while True:
            try:
                result = attempt()
            except TransientError as fault:
                if isinstance(fault, DeviceLostError) or len(faults) == RETRIES:
                    raise
                faults.append(fault)
                continue
            if faults and not any(problem.id == "retried" for problem in case.record.problems):
                case.report(
                    Problem("retried", "warning", f"A step passed only when tried again. {faults[0]}")
                )
            return result

    @contextmanager
    def _ending(self, case: Case) -> Iterator[None]:
        """A failure ends this case alone. A lost device is the caller's to deal with."""
        try:
            yield
        except DeviceLostError:
            raise
        except PocketbenchError as error:
            case.end(error)
