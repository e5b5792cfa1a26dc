"""How many turns a group gets. Everything is derived from the stored rounds, so a run can resume."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from orchestrator import parse
from orchestrator.measure.cases import Case, Group
from orchestrator.options import DEFAULT_PRECISION, Options
from orchestrator.results import ratios, rounds, statistics
from orchestrator.results.record import RoundRecord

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
COMPARISON_TIME_S = 600.0
REPEATS_IN_A_ROW = 2
"""How often a throttled turn is run again before it is accepted that this phone runs it hot."""


class Rule:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._options: Options = group.cases[0].options
        self._throttled: dict[int, bool] = {}
        self._next_turn = 0
        self.spent_s = sum(
            r.charged_s for c in group.pending for r in c.record.rounds if r.role != "superseded"
        )
        self._last_turn_s = 0.0
        self.done = self._cool = self._repeats = self._hot_in_a_row = 0
        self.planned = self._fixed() or max((c.record.planned_rounds or 0 for c in group.pending), default=0)
        for case in group.pending:
            for entry in rounds.timed(case.record):
                self._throttled[entry.turn] = entry.throttled or self._throttled.get(entry.turn, False)
        for turn, throttled in sorted(self._throttled.items()):
            self.count(turn, throttled, 0.0)

    @property
    def limit_s(self) -> float | None:
        """The time for the whole group; None if only a count ends it."""
        options, cases = self._options, 1 if self._group.paired else len(self._group.pending)
        if options.sustained or (options.rounds and not options.max_time):
            return None
        if options.max_time:
            return options.max_time * cases
        if self._group.paired:
            return COMPARISON_TIME_S
        firsts = (entry for case in self._group.pending for entry in rounds.timed(case.record)[:1])
        fewest = MIN_SIZED if all(map(_is_small, firsts)) else SLOW_MODEL_ROUNDS
        return cases * (DEFAULT_TIME_S if self._cool >= fewest else SLOW_MODEL_TIME_S)

    @property
    def turn(self) -> int:
        return self._next_turn

    @property
    def will_complete(self) -> bool:
        """Whether there is a planned number of turns, and time for them."""
        needed_s = self.spent_s + (self.planned - self.done) * self._last_turn_s
        return bool(self.planned) and (self.limit_s is None or needed_s <= self.limit_s)

    def room_s(self) -> float | None:
        """The time for one round, such that rounds are shortened before any is cut."""
        if self.limit_s is None:
            return None
        left = self.limit_s - self.spent_s
        return max(0.0, left) / (self.planned or FIRST_STAGE) / max(1, len(self._group.pending))

    def fit(self, turn_s: float) -> None:
        """Fix a comparison's pairs beforehand: as many of those asked for as the time allows, evenly."""
        if self._group.paired and self.limit_s is not None and not self._throttled:
            fitting = int((self.limit_s - self.spent_s) / max(turn_s, 1e-9))
            if fitting < self.planned:
                self.planned = max(1, fitting - fitting % 2 if fitting > ratios.MIN_PAIRS else fitting)

    def count(self, turn: int, throttled: bool, charged_s: float) -> None:
        self._next_turn = turn + 1
        self.spent_s += charged_s
        self._last_turn_s = charged_s
        self._hot_in_a_row = self._hot_in_a_row + 1 if throttled else 0
        self._cool += not throttled
        most = max(REPEATS_IN_A_ROW, self.planned or FIRST_STAGE)
        if throttled and self._hot_in_a_row <= REPEATS_IN_A_ROW and self._repeats < most:
            self._repeats += 1
        else:
            self.done += 1

    def wants_more(self) -> bool:
        if not self.planned and self.done >= FIRST_STAGE:
            self.planned = min(_sized(self._group.pending), self._most_with_holds())
        for case in self._group.pending:
            case.record.planned_rounds = self.planned or None
        if self.planned and self.done >= self.planned:
            return False
        limit = self.limit_s
        return not self._next_turn or limit is None or self.spent_s + self._last_turn_s <= limit

    def _most_with_holds(self) -> int:
        records = [case.record for case in self._group.pending]
        entries = [entry for record in records for entry in record.rounds if entry.role != "superseded"]
        if self._options.max_time or self._options.precision or not any(entry.held_s for entry in entries):
            return MAX_ROUNDS
        left_s = HELD_WALL_TIME_S * len(records) - sum(entry.duration_s for entry in entries)
        timed = filter(None, map(rounds.timed, records))
        turn_s = sum(median(entry.duration_s for entry in each) for each in timed)
        return max(MIN_SIZED, self.done + int(left_s / max(turn_s, 1e-9)))

    def _fixed(self) -> int | None:
        if self._options.sustained:
            return 1
        return self._options.rounds or (DEFAULT_PAIRS if self._group.paired else None)


def _is_small(entry: RoundRecord) -> bool:
    if (reply := entry.reply) is None:
        return False
    before_s = parse.seconds((reply.load_ns or 0) + (reply.first_ns or 0) + sum(reply.warmup_ns))
    return before_s + sum(rounds.times(entry)) * reply.batch <= SMALL_MODEL_S


def _sized(cases: Sequence[Case]) -> int:
    needed = MIN_SIZED
    for case in cases:
        values = rounds.values(rounds.counted(case.record))
        if metric := rounds.headline(values):
            precision = (case.options.precision or DEFAULT_PRECISION) / 100
            needed = max(needed, statistics.rounds_needed(statistics.estimate(values[metric]), precision))
    return min(needed, MAX_ROUNDS)
