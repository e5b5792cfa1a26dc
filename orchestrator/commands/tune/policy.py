"""The scheduler's policy for `tune`: prune, race in pairs of turns, and confirm on fresh rounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestrator.base import metrics
from orchestrator.base.errors import DeviceError, DeviceLostError, PocketbenchError
from orchestrator.commands.tune.contest import Contest, DroppedError, likely_rounds, untimed
from orchestrator.commands.tune.standings import FIRST_TURNS, Scorebook, Standings, overtaker
from orchestrator.measure.cases import Case, Group, Policy
from orchestrator.measure.energy import FAULTS_TO_GIVE_UP
from orchestrator.measure.executor import out_of_time
from orchestrator.measure.policies import rough_time
from orchestrator.options import Options
from orchestrator.results import rounds, run_folder

FEWEST_FRESH = 10
"""When time is short, the race ends while this many turns of the finalists still fit."""
PREPARING_SHARE = 0.5
"""Of the time that is left when the device is taken. Later candidates wait for --resume."""
MOST_CONFIRMATIONS = 3
MOST_LOSSES = 2
"""A candidate that takes the phone down this often fails, before the whole search is given up."""


class TunePolicy(Policy):
    untimed_first = long_turns = True

    def __init__(self, contest: Contest, group: Group, tell_user: Callable[[str], None]) -> None:
        super().__init__(group, tell_user)
        self._contest, self._book = contest, Scorebook(contest)
        self.judges_energy = any(name in metrics.ENERGY for name in contest.judged)
        self._second_turn: list[Case] = []
        self._admitted: set[Options] = set()
        self._own_s: float | None = None
        self._kept_for_others_s = 0.0
        self._allowed_s = math.inf
        self._cut_by_deadline = self._race_is_cut = False
        self._step = ""

    def admit(self, case: Case, prepare: Callable[[Case], None], score: Callable[[Case], None]) -> None:
        if case.losses >= MOST_LOSSES:
            message = f"The device went away {case.losses} times in a row while it ran this. Leave it out."
            raise DeviceError("candidate-drops-device", message)
        self._require_time_for(case)
        try:
            prepare(case)
        except PocketbenchError as error:
            if not (error.id.startswith("quality-") and self._contest.do_without_quality(case, error)):
                raise
            prepare(case)
        self._prune(case)
        try:
            score(case)
        except PocketbenchError as error:
            if isinstance(error, DeviceLostError) or not self._contest.do_without_quality(case, error):
                raise
        if case.errors:
            raise PocketbenchError(case.errors[0].id, case.errors[0].message)
        self._prune(case)
        self._require_figures(case, [name for name in self._contest.judged if name in metrics.QUALITY])
        self._admitted.add(_file(case))

    def _require_time_for(self, case: Case) -> None:
        if self._own_s is None:
            left_s = self.until_deadline_s()
            self._own_s = left_s / (1 + sum(bool(c.group.pending) for c in self._contest.rivals_for_time))
            self._kept_for_others_s = left_s - self._own_s if left_s < math.inf else 0.0
        # A further thread count of a file that is there already costs next to nothing.
        is_new = not case.record.rounds and _file(case) not in self._admitted
        late = self._left_s() < (1 - PREPARING_SHARE) * self._own_s
        if self._left_s() <= 0 or (late and is_new and self._admitted):
            raise out_of_time()

    def _prune(self, case: Case) -> None:
        if error := self._contest.over_limit(untimed(case.record)):
            raise error

    def start(self) -> None:
        """A candidate that has ended may have had the latest turns, whose numbers must not come again."""
        super().start()
        turns = (entry.turn for case in self.group.cases for entry in rounds.in_turns(case.record))
        self.turn = max(self.turn, 1 + max(turns, default=-1))

    def expect(self, turn_s: float, holds_s: float) -> None:
        count = len(self.group.pending)
        self._allowed_s = count * (self.group.cases[0].options.max_time or math.inf)
        if turn_s and count > 1 and not self.turn and not self.judges_energy:  # No pilot shows its time.
            likely_s = likely_rounds(count, self._contest.turns) * (turn_s + holds_s) / count
            span = rough_time(max(1, min(likely_s, self._left_s(), self._allowed_s)))
            self.tell_user(f"{count} candidates race, which is likely to take {span}.")

    def limit_s(self) -> float | None:
        return self.group.cases[0].options.max_time

    def milestone(self) -> object:
        return self.role, self.turn // (run_folder.HELD_ROUNDS // 2)

    def label(self) -> str:
        return self._step

    def _require_figures(self, case: Case, needed: Sequence[str | None]) -> None:
        taken = self._book.of(case, "race", "timed")
        given = {*untimed(case.record), *(name for each in taken.values() for name in each.values)}
        if lacking := [name for name in needed if name not in given]:
            raise PocketbenchError(
                "metric-missing",
                f"It gave no {lacking[0] or 'known metric'}, so it cannot be judged. If it is an LLM that "
                "stops early, change the prompt. Otherwise choose another metric.",
            )

    def _require_energy(self, case: Case, confirmed: bool) -> None:
        """A faulty round may not come again, so a source that can be read gets several tries."""
        taken = rounds.in_turns(case.record)
        raced_enough = len(taken) >= FAULTS_TO_GIVE_UP and not rounds.timed(case.record)
        is_due = confirmed or raced_enough or not taken[-1].energy
        if is_due and (lack := self._contest.without_energy(case.record)):
            raise lack

    def next_turn(self) -> Sequence[Case]:
        """The scheduler reverses the order of a turn for the next, so nothing is decided between the two."""
        second, self._second_turn = [case for case in self._second_turn if case.pending], []
        if second and self._has_time_for(second):
            return second
        while (cases := self._decide()) is None:
            pass
        if not cases:
            self._end()
        return cases

    def _decide(self) -> list[Case] | None:
        """The next turn's cases; or None if the field has changed, and must be judged again."""
        self._drop_those_that_cannot_win()
        standings = Standings(self._book, self.group.pending)
        racing, finalists = standings.racing(), standings.finalists()
        self._race_is_cut |= bool(racing) and not self._may_race(racing, finalists, standings)
        if racing and not self._race_is_cut:
            self._unconfirm()
            self.role, self._second_turn, self._step = "race", racing, f"{len(racing)} in the race"
            return racing
        if not finalists:
            return []
        if (wanted := self._fresh_turns_wanted(finalists[0])) > 0:
            if self.turn and not self._has_time_for(finalists):
                return []
            self.role, self._second_turn = "timed", finalists if wanted > 1 else []
            self._step = f"confirming, {wanted} more turns"
            return finalists
        confirmations = len(standings.raced[finalists[0]]) // self._contest.turns
        if overtaker(self._book, standings) and confirmations < MOST_CONFIRMATIONS and not racing:
            self._unconfirm()
            return None
        return []

    def _drop_those_that_cannot_win(self) -> None:
        headline = self._book.headline()
        for case in self.group.pending:
            try:
                self._prune(case)
                confirmed = self._fresh_turns_wanted(case) <= 0
                if taken := rounds.in_turns(case.record):
                    if lack := self._contest.with_partial_memory(case.record):
                        raise lack
                    self._require_energy(case, confirmed)
                    has_energy = any(entry.energy and entry.energy.values for entry in taken)
                    needed = [
                        name for name in self._contest.judged if has_energy or name not in metrics.ENERGY
                    ]
                    self._require_figures(case, [*needed, headline])
                if confirmed and (broken := self._contest.over_limit_when_fresh(case.record)):
                    raise broken
            except PocketbenchError as error:
                case.end(error)

    def _may_race(self, racing: list[Case], finalists: list[Case], standings: Standings) -> bool:
        if any(len(standings.raced[case]) < FIRST_TURNS for case in racing):
            return not self.turn or self._has_time_for(racing)
        return self._has_time_for(racing * 2 + finalists * min(FEWEST_FRESH, self._contest.turns))

    def _fresh_turns_wanted(self, case: Case) -> int:
        """Their number is fixed beforehand. A hot turn is run again, unless all have been hot."""
        fresh, turns = rounds.timed(case.record), self._contest.turns
        cool = sum(not entry.throttled for entry in fresh)
        return min(turns - cool, 2 * turns - len(fresh)) if cool else turns - len(fresh)

    def _unconfirm(self) -> None:
        """Rounds that now take part in the choice are no longer fresh."""
        for case in self.group.pending:
            for entry in rounds.timed(case.record):
                entry.role = "race"

    def _left_s(self) -> float:
        return self.until_deadline_s() - self._kept_for_others_s

    def _has_time_for(self, cases: Sequence[Case]) -> bool:
        last = [entry for case in cases for entry in case.record.rounds[-1:]]
        in_time = sum(entry.duration_s + entry.waited_s for entry in last) < self._left_s()
        self._cut_by_deadline |= not in_time
        allowed = self.spent_s + sum(entry.charged_s for entry in last) <= self._allowed_s
        self._contest.cut_by_max_time |= not allowed
        return in_time and allowed

    def _end(self) -> None:
        """If the deadline cut anything short, every candidate waits for --resume."""
        if self._cut_by_deadline:
            self.group.end(out_of_time())
        for case in self.group.pending:
            if not rounds.timed(case.record):
                case.end(DroppedError("outraced", "It lost the race, so it got no fresh rounds."))


def _file(case: Case) -> Options:
    return replace(case.options, threads=None)
