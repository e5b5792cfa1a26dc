"""The policies of `run` and `compare`: which cases get a turn, and how many turns there are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from statistics import NormalDist, median

from orchestrator import parse
from orchestrator.base.errors import PocketbenchError, UnsupportedError
from orchestrator.base.problems import Problem
from orchestrator.measure import equal_work
from orchestrator.measure.cases import Case, Group, Policy
from orchestrator.options import DEFAULT_PRECISION, RoundOptions
from orchestrator.results import conditions, ratios, rounds, statistics
from orchestrator.results.record import RoundRecord
from orchestrator.runners.base import Findings

DEFAULT_PAIRS = 30
FIRST_STAGE = 10
"""Rounds from which the final number is fixed, once. Stopping when an interval looks narrow makes it lie."""
MIN_SIZED = 15
"""A first stage that agreed by luck must not be the whole run."""
MAX_ROUNDS = 2000
DEFAULT_TIME_S = 30.0
SLOW_MODEL_TIME_S = 120.0
"""Without --max-time, a model too slow for `SLOW_MODEL_ROUNDS` in the default time may take this long."""
SLOW_MODEL_ROUNDS = 6
SMALL_MODEL_S = 1.0
"""A model that needs no more of a round than this gets `MIN_SIZED` rounds, even where launching is slow."""
HELD_WALL_TIME_S = 60.0
"""Launch holds count towards no time limit. So that they do not make a default run drag on, it plans no
more rounds beyond `MIN_SIZED` than end within this."""
CORRELATED = (0.25, 0.4)
"""A run that would end with a lag-1 correlation above the first goes on to twice its length, and if it is
then above the second, to four times. The first asks for no proof, because a few rounds understate it."""
COMPARISON_TIME_S = 600.0
"""For each side after A."""
REPEATS_IN_A_ROW = 2
"""How often a turn that ran hot, or under other conditions than the rest, is run again before it stands."""


class RunPolicy(Policy):
    """Every case has every turn, until the rounds that were asked for, the precision or the time limit."""

    def __init__(self, group: Group, tell_user: Callable[[str], None]) -> None:
        super().__init__(group, tell_user)
        self._options: RoundOptions = group.cases[0].options
        self._last_turn_s = 0.0
        self._planned = self._done = self._cool = self._repeats = self._hot_in_a_row = 0
        self._conditions: list[tuple[str, ...]] = []
        """For each cool turn, the conditions of all its rounds."""
        self._retakes = self._doublings = 0
        self._conditions_vary = False

    def start(self) -> None:
        earlier = max((case.record.planned_rounds or 0 for case in self.group.pending), default=0)
        self._planned = self._fixed_turns() or earlier
        super().start()

    def next_turn(self) -> Sequence[Case]:
        cases = self.group.pending
        if self._promote_pilot():
            return []
        if not self._planned and self._done >= FIRST_STAGE:
            self._planned = min(_rounds_for_precision(cases), self._most_with_holds())
        if not self._wants_a_turn():
            self._go_on_if_correlated()
        for case in cases:
            case.record.planned_rounds = self._planned or None
        return cases if self._wants_a_turn() else []

    def _wants_a_turn(self) -> bool:
        if self._planned and self._done >= self._planned:
            return False
        return not self.turn or self._has_time_for(1)

    def _go_on_if_correlated(self) -> None:
        """Rounds that move together say less than their number suggests. The user's own limits stand."""
        if self._doublings == len(CORRELATED) or self._fixed_turns() or self._options.max_time:
            return
        if any(_is_correlated(case, CORRELATED[self._doublings]) for case in self.group.pending):
            self._doublings += 1
            self.going_on, self._planned = True, min(2 * self._done, MAX_ROUNDS)

    def count(self, turn: Sequence[RoundRecord]) -> None:
        """A turn with a hot or odd round is run again, so that every pair that held the round is replaced."""
        super().count(turn)
        hot = any(entry.throttled for entry in turn)
        self._last_turn_s = sum(entry.charged_s for entry in turn)
        self._hot_in_a_row = self._hot_in_a_row + 1 if hot else 0
        self._cool += not hot
        most = max(REPEATS_IN_A_ROW, self._planned or FIRST_STAGE)
        if hot and self._hot_in_a_row <= REPEATS_IN_A_ROW and self._repeats < most:
            self._repeats += 1
        else:
            self._done += 1
        if not hot:
            self._retake_odd_turns(turn, most)

    def _retake_odd_turns(self, turn: Sequence[RoundRecord], most: int) -> None:
        """A later turn can show that an earlier one was the odd one, so all are judged afresh."""
        found = (name for entry in turn for name in conditions.of_round(self.group.cases[0].record, entry))
        self._conditions.append(tuple(sorted(found)))
        self._conditions_vary |= self._conditions[-1] != self._conditions[0]
        if not self._conditions_vary:
            return
        usual = conditions.usual(self._conditions)
        streaks = [len(list(streak)) for is_odd, streak in groupby(self._conditions, usual.__ne__) if is_odd]
        retakes = min(most, sum(min(length, REPEATS_IN_A_ROW) for length in streaks))
        self._done -= retakes - self._retakes
        self._retakes = retakes

    def limit_s(self) -> float | None:
        if self._options.sustained or (self._options.rounds and not self._options.max_time):
            return None
        return self._allowed_s()

    def room_s(self) -> float | None:
        """Rounds are shortened before any is cut."""
        if (limit_s := self.limit_s()) is None:
            return None
        left_s = max(0.0, limit_s - self.spent_s)
        return left_s / (self._planned or FIRST_STAGE) / max(1, len(self.group.pending))

    def label(self) -> str:
        will_complete = self._planned and self._has_time_for(self._planned - self._done)
        return f"round {self._done + 1}" + (f" of {self._planned}" if will_complete else "")

    def _has_time_for(self, turns: int) -> bool:
        return self.spent_s + turns * self._last_turn_s <= (self.limit_s() or math.inf)

    def _fixed_turns(self) -> int | None:
        return 1 if self._options.sustained else self._options.rounds

    def _allowed_s(self) -> float:
        cases = self.group.pending
        firsts = (entry for case in cases for entry in rounds.timed(case.record)[:1])
        fewest = MIN_SIZED if all(map(_is_small, firsts)) else SLOW_MODEL_ROUNDS
        default_s = DEFAULT_TIME_S if self._cool >= fewest else SLOW_MODEL_TIME_S
        default_s *= 2**self._doublings
        return len(cases) * (self._options.max_time or default_s)

    def _most_with_holds(self) -> int:
        records = [case.record for case in self.group.pending]
        entries = [entry for record in records for entry in record.rounds if entry.role != "superseded"]
        if self._options.max_time or self._options.precision or not any(entry.held_s for entry in entries):
            return MAX_ROUNDS
        left_s = HELD_WALL_TIME_S * len(records) - sum(entry.duration_s for entry in entries)
        timed = filter(None, map(rounds.timed, records))
        turn_s = sum(median(entry.duration_s for entry in each) for each in timed)
        return max(MIN_SIZED, self._done + int(left_s / max(turn_s, 1e-9)))

    def _promote_pilot(self) -> bool:
        """Where the pilot alone used up --max-time, it is the first round, which always completes."""
        options, (case, *others) = self._options, self.group.cases
        if others or self.turn or options.iter or options.warmup or options.sustained:
            return False
        if self.spent_s < (options.max_time or math.inf) or not (pilots := rounds.pilots(case.record)):
            return False
        pilots[-1].role = "timed"
        case.learn(Findings(settings={"warmup": 0, "iter": len(rounds.times(pilots[-1])), "batch": 1}))
        message = (
            "The time allowed covered only one round, with no warm-up, so the figures may be slow and "
            f"have no interval. One round takes {pilots[-1].charged_s:.3g} s: allow time for six."
        )
        case.report(Problem("no-warmup", "warning", message))
        return True


class ComparePolicy(RunPolicy):
    """Each further case against the first, for a number of turns that is fixed beforehand."""

    _wall_turn_s = 0.0
    _told_time_left = False

    def to_prepare(self, cases: Sequence[Case]) -> Iterable[Case]:
        return equal_work.to_prepare(cases)

    def next_turn(self) -> Sequence[Case]:
        """Say once how long the pairs will take, as soon as a pilot or the first pair has shown it."""
        if self.turn == 1 and self.group.check and self._wants_a_turn():
            self.group.check(self.group)  # Without a pilot, only the first turn shows what a side measures.
            self.end_needless_cases()
        pairs = self._planned - self._done if self.group.pending else 0
        if self._wall_turn_s and pairs > 1 and not self._told_time_left:
            self._told_time_left = True
            span = rough_time(pairs * self._wall_turn_s)
            what = "pairs" if self._sides == 2 else f"turns of {len(self.group.pending)} sides"
            self.tell_user(f"{pairs}{' more' if self._done else ''} {what} will take about {span}.")
        return super().next_turn()

    def count(self, turn: Sequence[RoundRecord]) -> None:
        super().count(turn)
        self._wall_turn_s = sum(entry.duration_s for entry in turn)

    def end_needless_cases(self) -> None:
        end_if_nothing_to_compare(self.group)

    def expect(self, turn_s: float, holds_s: float) -> None:
        """Fix the pairs beforehand: as many of those asked for as the time allows, evenly."""
        if turn_s and all(any(map(rounds.times, rounds.pilots(case.record))) for case in self.group.pending):
            self._wall_turn_s = turn_s + holds_s
        if (limit_s := self.limit_s()) is not None and not self.turn:
            fitting = int((limit_s - self.spent_s) / max(turn_s, 1e-9))
            if fitting < self._planned:
                spare = fitting % 2 if fitting > ratios.fewest_pairs(self._sides) else 0
                self._planned = max(1, fitting - spare)

    @property
    def _sides(self) -> int:
        return max(2, len(self.group.cases))

    def _fixed_turns(self) -> int:
        return super()._fixed_turns() or default_turns(self._sides)

    def _allowed_s(self) -> float:
        return (self._sides - 1) * (self._options.max_time or COMPARISON_TIME_S)


def default_turns(sides: int) -> int:
    """An even number that keeps each interval as narrow as that of two sides, despite its higher level."""
    wide, usual = (NormalDist().inv_cdf((1 + ratios.confidence(count)) / 2) for count in (sides, 2))
    return 2 * math.ceil(DEFAULT_PAIRS * (wide / usual) ** 2 / 2)


def rough_time(seconds: float) -> str:
    return f"{seconds / 60:.0f} minutes" if seconds >= 100 else f"{math.ceil(seconds)} s"


def comparison_failure(group: Group) -> PocketbenchError | None:
    """The error that leaves nothing to compare: the first side's, or that of all the other sides."""
    first, *others = (case.error for case in group.cases)
    return first or (others[0] if others and all(others) else None)


def end_if_nothing_to_compare(group: Group) -> None:
    if comparison_failure(group):
        group.end(
            UnsupportedError("partner-failed", "The other side of the comparison could not be measured.")
        )


def _is_small(entry: RoundRecord) -> bool:
    if (reply := entry.reply) is None:
        return False
    before_s = parse.seconds((reply.load_ns or 0) + (reply.first_ns or 0) + sum(reply.warmup_ns))
    return before_s + sum(rounds.times(entry)) * reply.batch <= SMALL_MODEL_S


def _is_correlated(case: Case, above: float) -> bool:
    """A wander that is small beside the precision aimed for is not worth more time."""
    values = rounds.counted_values(case.record)
    if (metric := rounds.headline(values)) is None:
        return False
    matters = statistics.estimate(values[metric]).spread > (case.options.precision or DEFAULT_PRECISION) / 400
    return matters and statistics.persistence(values[metric]) > above


def _rounds_for_precision(cases: Sequence[Case]) -> int:
    needed = MIN_SIZED
    for case in cases:
        values = rounds.values(rounds.counted(case.record))
        if metric := rounds.headline(values):
            precision = (case.options.precision or DEFAULT_PRECISION) / 100
            needed = max(needed, statistics.rounds_needed(statistics.estimate(values[metric]), precision))
    return min(needed, MAX_ROUNDS)
