"""Gives rounds to the cases of one group on one device, turn by turn, as the group's policy names them."""

from __future__ import annotations

import random
from collections.abc import Sequence

from orchestrator.base.errors import PocketbenchError, UnsupportedError
from orchestrator.devices import Device
from orchestrator.measure import profile_turns, sizing, threads
from orchestrator.measure.cases import Case, Group
from orchestrator.measure.energy import EnergyRounds
from orchestrator.measure.executor import Context, Executor, ending_on_failure, out_of_time
from orchestrator.results import rounds
from orchestrator.results.record import RoundRecord
from orchestrator.runners.base import Counts


def measure(group: Group, device: Device, context: Context) -> None:
    """End each pending case as measured, failed or skipped, unless `DeviceLostError` leaves it pending."""
    with context.progress.task(f"{device.info.id}: preparing") as task:
        _Scheduler(Executor(group, device, context, task), device).run()


class _Scheduler:
    def __init__(self, executor: Executor, device: Device) -> None:
        self._energy = EnergyRounds(executor, device)
        self._executor, self._policy = executor, executor.policy
        self._group, self._context = executor.group, executor.context
        self._counts: dict[Case, Counts] = {}
        self._chance = random.Random(self._context.seed)
        self._order_to_reverse: list[Case] = []
        self._mean_round_s = 0.0
        """In the last turn."""
        self._policy.until_deadline_s = lambda: self._context.deadline - self._context.clock.now()
        self._saved_state: object = None

    def run(self) -> None:
        executor, group = self._executor, self._group
        if any(case.record.rounds for case in group.cases):
            self._save()  # After a lost connection, this brings all the earlier rounds back.
        executor.thermostat.read_at_rest(self._context.deadline)
        self._prepare(group.cases)
        group.start_again_together()
        self._policy.start()
        self._size(group.cases)
        in_time = True
        while in_time and any(executor.pending(group.cases)) and (cases := self._policy.next_turn()):
            if added := [case for case in cases if case not in group.cases]:
                self._add(added)
            if self._state() != self._saved_state:
                self._save()
            in_time = self._take_turn(cases)
        if in_time or self._policy.going_on:
            in_time = self._energy.take_turns(self._ordered, self._save) and in_time
        for case in executor.pending(group.cases):
            case.report(*executor.thermostat.problems)
            if in_time or self._policy.going_on:
                self._finish(case)
        group.end(out_of_time())
        self._save()
        if group.profiled:
            self._order_to_reverse = []
            profile_turns.take(executor, self._ordered)
            self._save()

    def _add(self, cases: Sequence[Case]) -> None:
        for case in cases:
            case.record.group = self._group.cases[0].record.group
            self._group.cases.append(case)
            self._context.folder.run.cases.append(case.record)
        self._prepare(cases)
        self._size(cases)

    def _prepare(self, cases: Sequence[Case]) -> None:
        for case in self._executor.pending(self._policy.to_prepare(cases)):
            with ending_on_failure(case):
                self._policy.admit(case, self._executor.prepare, self._executor.score)
        self._group.refuse_displaced_apps()
        self._save()

    def _size(self, cases: Sequence[Case]) -> None:
        """Settle the threads and the length of a round, and check the outputs."""
        executor = self._executor
        threads.choose(executor, cases)
        for case in executor.pending(cases):
            with ending_on_failure(case):
                sizing.run_pilots(executor, case)
                if not self._context.past_deadline():
                    self._check(case)
        if self._group.check and any(executor.pending(cases)):
            try:
                self._group.check(self._group)
            except PocketbenchError as error:
                self._group.end(error)
        for case in executor.pending(cases):
            self._counts[case] = sizing.settle_counts(case, executor.runners[case], self._policy.room_s())
        turn_s = sum(sizing.expected_s(case, self._counts[case]) for case in self._group.pending)
        self._policy.expect(turn_s, sum(executor.runners[case].hold_s for case in self._group.pending))

    def _check(self, case: Case) -> None:
        """End a case whose outputs are wrong, before it is timed."""
        self._executor.check_outputs(case)
        # Whoever asked for the outputs of a wrong model still gets them.
        if self._policy.untimed_first or (case.wrong_outputs and case.options.output):
            self._executor.untimed_jobs(case)
        if errors := case.errors if self._policy.untimed_first else case.wrong_outputs:
            raise PocketbenchError(errors[0].id, errors[0].message)

    def _take_turn(self, cases: Sequence[Case]) -> bool:
        """Give each case one round. False if the deadline came first."""
        turn: list[RoundRecord] = []
        thermostat, long_turns = self._executor.thermostat, self._policy.long_turns
        for case in self._executor.pending(self._ordered(cases)):
            # The rounds of a turn stay close in time, unless the next one would be throttled from its start.
            within_turn = bool(turn) and not long_turns
            throttled = self._executor.is_throttled()
            waited_s = self._executor.cool_down(only_if_throttled=within_turn)
            needed_s = self._mean_round_s * (1 if long_turns else len(cases))
            # The moment that hot cores need is no reason to cut a pair in half.
            if (not within_turn or (throttled and waited_s)) and self._context.past_deadline(needed_s):
                return False
            with ending_on_failure(case):
                turn.append(self._executor.round(case, self._counts[case], waited_s))
                turn[-1].role, case.losses = self._policy.role, 0
                self._energy.add_to(case, turn[-1])
                self._context.folder.add_round(case.record, turn[-1])
                self._policy.note_round(case, turn[-1])
                if long_turns and turn[-1].throttled:
                    thermostat.start_cooler_than(turn[-1].before)
        if turn:
            self._mean_round_s = sum(entry.duration_s for entry in turn) / len(turn)
            self._policy.count(turn)
        if not long_turns and any(entry.throttled for entry in turn):
            thermostat.start_cooler_than(turn[0].before)
        return True

    def _ordered(self, cases: Sequence[Case]) -> list[Case]:
        """A random order, then its reverse, and so on: over two turns, every case has the same mean place."""
        earlier, self._order_to_reverse = self._order_to_reverse, []
        if set(cases) <= set(earlier):
            return [case for case in reversed(earlier) if case in cases]
        self._order_to_reverse = self._chance.sample(cases, len(cases))
        return self._order_to_reverse

    def _finish(self, case: Case) -> None:
        with ending_on_failure(case):
            if not rounds.timed(case.record):
                raise UnsupportedError("not-needed", "The run had its answer before this case got a round.")
            if not self._policy.untimed_first:
                self._executor.untimed_jobs(case)
            case.record.state = "failed" if case.errors else "measured"

    def _state(self) -> object:
        """What can change beside the rounds. Only result.json holds it, so a change is a save point."""
        records = (case.record for case in self._group.cases)
        return self._policy.milestone(), [
            (each.state, each.planned_rounds, dict(each.settings), len(each.problems)) for each in records
        ]

    def _save(self) -> None:
        self._saved_state = self._state()
        self._context.folder.save()
