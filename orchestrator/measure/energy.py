"""Gives the cases of a group their energy rounds. These follow the timed rounds, and so cannot move them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from orchestrator import parse
from orchestrator.base import interrupts
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, DeviceLostError, UnsupportedError
from orchestrator.base.power import UNAVAILABLE, unavailable
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Reply
from orchestrator.devices import Device
from orchestrator.measure import sizing
from orchestrator.measure.cases import Case
from orchestrator.measure.executor import Executor, ending_on_failure
from orchestrator.measure.policies import rough_time
from orchestrator.options import Options, flag
from orchestrator.options import energy as energy_options
from orchestrator.results import energy, power, rounds
from orchestrator.results.record import RoundRecord
from orchestrator.results.rows import timestamp
from orchestrator.runners.energy import SLOWEST_S, Source, examine

DEFAULT_ROUNDS = 8
FEWEST_ROUNDS = 3
DEFAULT_TIME_S = 300.0
ALWAYS_ALLOWED_S = 90.0
"""A --max-time that was meant for the timed rounds does not refuse a source that needs only this."""
MOST_SUSTAINED_S = 3600.0
FAULTS_TO_GIVE_UP = 3
TOO_SLOW = "energy-too-slow"
NOT_BACK_TO_BACK = ("calling_threads", "wipe_cache", "sleep_between_iteration")


class Outlook:
    """Says before any export that a case will have no energy figure. It asks each device once."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress = progress
        self._lacks: dict[tuple[Device, str], UnsupportedError | None] = {}

    def check(self, case: Case, device: Device) -> None:
        options = case.options
        if not energy_options.wanted(options):
            return
        _check_options(options)
        if (key := (device, options.runner)) not in self._lacks:
            self._lacks[key] = None
            try:
                with suppress(DeviceError):  # The scheduler waits for a phone that does not answer.
                    device.power_meter(options)
            except UnsupportedError as error:
                self._lacks[key] = error
                if self._progress and not energy_options.limited(options):
                    self._progress.note(f"{device.info.id}: {error.message} The times are still measured.")
        if lack := self._lacks[key]:
            if energy_options.limited(options):
                raise lack.with_traceback(None)
            case.report(lack.problem())


def _check_options(options: Options) -> None:
    for name in (name for name in NOT_BACK_TO_BACK if getattr(options, name)):
        raise UnsupportedError(
            "option-unsupported",
            f"Energy is measured on calls that one thread makes back to back, so not with {flag(name)}.",
            "Leave one of them out.",
        )
    if (options.sustained or 0) > MOST_SUSTAINED_S:
        raise UnsupportedError(
            "option-unsupported",
            f"Energy is measured over at most {MOST_SUSTAINED_S:.0f} s of --sustained.",
            "Shorten it, or leave out --energy.",
        )


class EnergyRounds:
    def __init__(self, executor: Executor, device: Device) -> None:
        self._executor, self._device, self._context = executor, device, executor.context
        self._sources: dict[str, Source | UnsupportedError] = {}
        self._ready: dict[Case, Source | None] = {}

    def take_turns(
        self, ordered: Callable[[Sequence[Case]], Sequence[Case]], save: Callable[[], None]
    ) -> bool:
        """The number of turns is fixed beforehand. False if the deadline came first."""
        if self._executor.policy.judges_energy:
            return True
        cases = [case for case in self._executor.group.pending if rounds.timed(case.record)]
        cases = [case for case in cases if energy_options.wanted(case.options)]
        if cases and self._context.past_deadline():
            return self._cut_short(cases)
        if not (cases := [case for case in cases if self._source(case)]):
            return True
        turns = min(map(self._rounds_that_fit, cases))
        done = {case: {entry.turn for entry in energy.taken(case.record)} for case in cases}
        left = [turn for turn in range(turns) if any(turn not in done[case] for case in cases)]
        turn_s = sum(map(self._round_s, cases))
        if left:
            self._executor.tell_user(f"measuring energy will take about {rough_time(len(left) * turn_s)}.")
        for turn in left:
            save()  # A record holds only so many new rounds between two saves.
            if self._context.past_deadline(turn_s):
                return self._cut_short(cases)
            due = [case for case in cases if turn not in done[case] and not _is_hopeless(case)]
            for case in self._executor.pending(ordered(due)):
                with ending_on_failure(case):
                    if entry := self._round(case, turn, f"energy round {turn + 1} of {turns}"):
                        self._context.folder.add_round(case.record, entry)
        return True

    def add_to(self, case: Case, timed: RoundRecord) -> None:
        """Where the policy goes by energy, every round that it names is followed by an energy round."""
        if not (self._executor.policy.judges_energy and energy_options.wanted(case.options)):
            return
        if entry := self._round(case, timed.turn, f"{self._executor.policy.label()}, energy"):
            timed.energy, timed.throttled = entry.energy, timed.throttled or entry.throttled
            timed.duration_s += entry.duration_s
            timed.held_s += entry.held_s
            timed.waited_s += entry.waited_s

    def _round(self, case: Case, turn: int, step: str) -> RoundRecord | None:
        if not (source := self._source(case)):
            return None
        executor, runner, sustained_s = self._executor, self._executor.runners[case], case.options.sustained
        interrupts.check()
        waited_s = executor.cool_down()
        before, started, moment = executor.thermostat.read(), self._context.clock.now(), timestamp()
        windows = power.windows(source.period_s, runner.generates, sustained_s)
        reply: Reply | None
        try:
            reply, record = executor.untimed(case, step, lambda: source.round(runner.run_windows, windows))
        except UnsupportedError as error:
            self._ready[case] = None
            case.report(error.problem())
            return None
        except DeviceLostError:
            raise
        except DeviceError as error:  # The case's times still stand.
            reply, record = None, source.record(_failure(error))
        after = executor.thermostat.read()
        inside = Conditions(thermal_status=reply.environment.thermal_status if reply else None)
        # Heating up is what a sustained round is there to show.
        judged = [before] if sustained_s else [before, inside, after]
        return RoundRecord(
            role="energy",
            turn=turn,
            time=moment,
            duration_s=self._context.clock.now() - started,
            held_s=runner.hold_s,
            waited_s=waited_s,
            reply=reply,
            energy=record,
            before=before,
            after=after,
            throttled=any(map(executor.thermostat.throttled, judged)),
        )

    def _source(self, case: Case) -> Source | None:
        """None if the case can have no figure, which its problems then explain."""
        if case not in self._ready:
            self._ready[case] = None
            # The phone may have been unplugged since the plan was made.
            case.record.problems = [each for each in case.record.problems if each.id != UNAVAILABLE]
            with ending_on_failure(case):
                found = self._sources.get(case.options.runner) or self._examine(case)
                self._sources[case.options.runner] = found
                if isinstance(found, UnsupportedError):
                    case.report(found.problem())
                elif _least_s(case.options, self._generates(case), found.period_s) > _allowed_s(case.options):
                    case.report(self._too_slow(case, found.period_s).problem())
                else:
                    self._ready[case] = found
        return self._ready[case]

    def _examine(self, case: Case) -> Source | UnsupportedError:
        listen = partial(self._executor.runners[case].run_windows, load=False)
        slowest_s = _slowest_period_s(case.options, self._generates(case))
        try:
            meter = self._device.power_meter(case.options)
            step = "listening to the source of energy"
            found = self._executor.untimed(case, step, lambda: examine(meter, listen, slowest_s))
            return found or self._too_slow(case, None)
        except UnsupportedError as error:
            return error
        except DeviceLostError:
            raise
        except DeviceError as error:
            return UnsupportedError(
                power.UNCLEAR,
                f"There is no energy figure: {_failure(error)}.",
                "`pocketbench doctor --self-test` checks the source.",
            )

    def _too_slow(self, case: Case, period_s: float | None) -> UnsupportedError:
        options, generates = case.options, self._generates(case)
        slowest_s = _slowest_period_s(options, generates)
        if period_s is None and slowest_s >= SLOWEST_S:
            return unavailable("the source's readings do not change")
        often = f"only every {period_s:.2g} s" if period_s else f"less often than every {slowest_s:.2g} s"
        example_s = period_s or (32.0 if slowest_s < 32 else SLOWEST_S)
        needed_s = 100 * math.ceil(1.05 * _least_s(options, generates, example_s) / 100)
        which = "It" if period_s else f"A source that changes every {example_s:.0f} s, as some gauges do,"
        return UnsupportedError(
            TOO_SLOW,
            f"There is no energy figure: the source changes {often}, which is too slow for the "
            f"{_allowed_s(options):.0f} s that are allowed.",
            f"{which} needs --max-time {needed_s}.",
        )

    def _rounds_that_fit(self, case: Case) -> int:
        options = case.options
        if options.sustained or (options.rounds and not options.max_time):
            return 1 if options.sustained else options.rounds or 1
        fitting = int((options.max_time or DEFAULT_TIME_S) / self._round_s(case))
        return min(options.rounds or DEFAULT_ROUNDS, max(FEWEST_ROUNDS, fitting))

    def _round_s(self, case: Case) -> float:
        source, last = self._ready[case], rounds.timed(case.record)[-1]
        assert source
        windows = power.windows(source.period_s, self._generates(case), case.options.sustained)
        beyond_s = last.held_s + sizing.overhead_s(last) if not case.options.sustained else 0
        return parse.seconds(sum(each.duration_ns for each in windows)) + beyond_s + max(rounds.times(last))

    def _generates(self, case: Case) -> bool:
        return self._executor.runners[case].generates

    def _cut_short(self, cases: Sequence[Case]) -> bool:
        for case in (case for case in cases if not energy.taken(case.record)):
            case.report(unavailable("the deadline came first", "Allow more time.").problem())
        return False


def _failure(error: DeviceError) -> str:
    return f"the runner failed ({error.cause.rstrip('.')})"


def _is_hopeless(case: Case) -> bool:
    taken = energy.taken(case.record)
    return len(taken) >= FAULTS_TO_GIVE_UP and not energy.counted(case.record)


def _allowed_s(options: Options) -> float:
    return max(options.max_time or DEFAULT_TIME_S, ALWAYS_ALLOWED_S)


def _least_s(options: Options, generates: bool, period_s: float) -> float:
    """The windows of the fewest rounds that give an interval, or of those that the user asked for."""
    fewest = 1 if options.sustained else min(FEWEST_ROUNDS, options.rounds or FEWEST_ROUNDS)
    return fewest * (4 if generates else 3) * power.window_s(period_s)


def _slowest_period_s(options: Options, generates: bool) -> float:
    """To the next whole second."""
    periods = range(1, int(SLOWEST_S))
    return next((s for s in periods if _least_s(options, generates, s) > _allowed_s(options)), SLOWEST_S)
