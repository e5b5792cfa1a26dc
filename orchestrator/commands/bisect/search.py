"""The search: which candidate comes next, how many turns it gets, and when to stop. It touches no device.

The candidates that were measured cut the list into ranges. Each step splits the range that seems to hold the
most of the slowdown. No step is final: every range is judged again from all the turns so far, so after a
wrong step the search finds its range empty, and goes back to another.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise

from orchestrator.commands.bisect.levels import Levels, Rise, Trial
from orchestrator.results import ratios
from orchestrator.results.bisection import Outcome, StepKind
from orchestrator.results.statistics import Estimate

Range = tuple[int, int]
Turns = Generator[tuple[int, ...], Mapping[int, float], None]
"""Yields the builds of the next turn, and is sent the cost of each. One that is left out has failed."""

MOST_TURNS = 60
"""Of one step, unless --rounds says otherwise."""
LOOK_EVERY = 10
"""Turns between two looks at the ends. It is also the fewest that confirm a culprit."""
CLEAR_ERRORS = 3.5
"""The standard errors that make a difference clear while turns go on. Each look is a chance to err."""
FEWEST_TO_SPLIT = 4
LOG_ODDS = 5.0
"""A split ends when one half is this much likelier than the other to hold the slowdown: about 150 to 1."""
CONFIRMING_ERRORS = 5.5
"""A confirmation gets enough turns for the expected slowdown to be this many standard errors."""
LEAST_SHARE = 0.3
"""A candidate that holds less of the whole slowdown than this is not named."""
SECOND_STEP = 0.6
"""The search goes on until it can rule out another step of this size, relative to the culprit's."""
MOST_CONFIRMATIONS = 4
MOST_FAILURES = 12
"""In one range. Past this, the rest of its candidates are not tried."""


@dataclass
class Step:
    kind: StepKind
    span: Range
    place: int
    """The candidate that is judged against the start of the range."""
    trial: Trial
    verdict: str = "unfinished"


class Search:
    """Candidates are known by their place in the list, from 0 (good) to `count - 1` (bad).

    `obtain(place)` gives a number for the candidate's build, which is equal for equal bytes, or None if it
    has no build. `exact(build)` gives the cost where the metric has no noise: then no turn is asked for.
    """

    def __init__(
        self,
        count: int,
        obtain: Callable[[int], int | None],
        threshold: float = ratios.DEFAULT_THRESHOLD,
        most_turns: int = MOST_TURNS,
        exact: Callable[[int], float] | None = None,
    ) -> None:
        self._obtain, self._threshold, self._most_turns, self._exact = obtain, threshold, most_turns, exact
        self.whole: Range = (0, count - 1)
        self.span = self.whole
        """The range that is being looked at; at the end, the one that was confirmed."""
        self.steps: list[Step] = []
        self.outcome: Outcome | None = None
        self.builds: dict[int, int | None] = {}
        """By place, for each candidate that was tried."""
        self._failed: set[int | None] = {None}
        self._measured = set(self.whole)
        self._confirmations: Counter[Range] = Counter()
        self._levels = Levels([])

    def run(self) -> Turns:
        yield from self._compare_ends()
        # Twice the splits of a search that never errs, and a few for a short list.
        splits_left = 2 * math.ceil(math.log2(self.whole[1])) + 4
        while self.outcome is None:
            open_ranges = [span for span in self.ranges() if self.rise(span).bound(1) >= self._least_rise()]
            untired = [span for span in open_ranges if self._confirmations[span] < 2]
            if not all(map(self._works, self.whole)):
                self.outcome = "unclear"
            elif not untired or not splits_left or self._confirmations.total() == MOST_CONFIRMATIONS:
                self.outcome = "unclear" if open_ranges else "spread"
            else:
                self.span = max(untired, key=lambda span: self.rise(span).bound(1))
                if (middle := self._middle()) is None:
                    yield from self._confirm()
                else:
                    yield from self._split(middle)
                    splits_left -= middle in self._measured and bool(self.steps[-1].trial.turns)

    def ranges(self) -> list[Range]:
        """Between each two neighbours among the candidates that were measured."""
        return list(pairwise(sorted(p for p in self._measured if p in self.whole or self._works(p))))

    def rise(self, span: Range) -> Rise:
        first, last = self._builds_of(*span)
        if self._exact:
            return Rise(math.log(self._exact(last) / self._exact(first)), 0.0)
        return self._levels.rise(first, last)

    def ratio(self, step: Step) -> Estimate | None:
        """The cost of the step's candidate over that of the start of its range, by this step's turns."""
        if self.builds[step.place] is None:
            return None
        first, second = self._builds_of(step.span[0], step.place)
        if self._exact or first == second:
            value = self._exact(second) / self._exact(first) if self._exact else 1.0
            return Estimate(value, value, value, "single", 0)
        return step.trial.ratio(first, second) if step.trial.turns else None

    def possible(self) -> list[int]:
        """The places that may be the first bad one."""
        spans = [self.span]
        if self.outcome in ("spread", "unclear") and len(self.steps) > 1:
            least = self.rise(self.whole).value / 20
            spans = [span for span in self.ranges() if self.rise(span).bound(2) > least]
        return [place for first, last in spans for place in range(first + 1, last + 1)]

    def other_ranges(self) -> list[Range]:
        """Before and after the confirmed range: where more of the slowdown lies, if any clearly does."""
        least = max(self._threshold / 100, self.rise(self.whole).value / 10)
        rises = {side: self.rise(side) for side in self._sides()}
        return [side for side, rise in rises.items() if rise.value > least and rise.bound(-CLEAR_ERRORS) > 0]

    def work_to_go(self) -> tuple[int, int]:
        """A guess at the splits that are left, and at the rounds that they and the confirmation take."""
        splits = math.ceil(math.log2(self.span[1] - self.span[0]))
        # On average a turn adds 2/3 of the squared ratio of the slowdown to the noise to the log-odds.
        each = 1.5 * LOG_ODDS * (self._levels.noise / self._expected_rise()) ** 2
        turns = min(self._most_turns, max(FEWEST_TO_SPLIT, math.ceil(each)))
        return splits, 3 * turns * splits + 2 * self.confirming_turns()

    def _compare_ends(self) -> Turns:
        self.builds = {place: self._obtain(place) for place in self.whole}
        step = self._begin("ends", self.whole[1], *self.whole)
        verdict = self._verdict(step) if self._is_known(step) else None
        while verdict is None and (yield from self._take(step, LOOK_EVERY)):
            ratio, found = step.trial.ratio(*step.trial.builds), self._verdict(step)
            rise, turns = self.rise(self.whole), len(step.trial.turns)
            if found == "same":
                clear = (ratio.high or math.inf) <= 1 + self._threshold / 100 or turns >= MOST_TURNS / 2
            else:
                clear = found != "inconclusive" and abs(rise.value) >= CLEAR_ERRORS * rise.error
            verdict = found if clear or turns == self._most_turns else None
        step.verdict = verdict or "failed"
        if verdict != "worse":
            self.outcome = verdict if verdict in ("same", "better") else "unclear"

    def _split(self, middle: int) -> Turns:
        first, last = self.span
        step = self._begin("split", middle, first, middle, last)
        while not self._is_known(step) and not self._split_is_done(step):
            if not (yield from self._take(step, 2)):  # Two turns run in opposite orders.
                step.verdict = "failed"
                return
        self._measured.add(middle)
        before, after = self.rise((first, middle)), self.rise((middle, last))
        both = min(before.bound(-2), after.bound(-2)) > max(before.value, after.value) / 10
        step.verdict = "between" if both else "bad" if before.value > after.value else "good"

    def _split_is_done(self, step: Step) -> bool:
        if (turns := len(step.trial.turns)) < FEWEST_TO_SPLIT:
            return False
        rise, lead = self.rise(self.span), self._levels.lead(*step.trial.builds)
        log_odds = 2 * rise.value * abs(lead.value) / lead.error**2
        rivals = [self.rise(span).value for span in self.ranges() if span != self.span]
        is_empty = rise.bound(1) < max([self._least_rise(), *rivals])
        return log_odds >= LOG_ODDS or is_empty or turns == self._most_turns

    def _confirm(self) -> Turns:
        """The turns are fresh, and their number is fixed beforehand, so that the interval can be trusted."""
        least, turns = self._least_rise(), self.confirming_turns()
        step = self._begin("confirm", self.span[1], *self.span)
        if not self._is_known(step) and not (yield from self._take(step, turns)):
            step.verdict = "failed"
            return
        self._confirmations[self.span] += 1
        ratio = self.ratio(step)
        confirmed = ratio is not None and (ratio.low or 0) > 1 and math.log(ratio.value) >= least
        step.verdict = "confirmed" if confirmed else "unconfirmed"
        if confirmed:
            self.outcome = "found" if self.span[1] - self.span[0] == 1 else "hidden"
            yield from self._check_the_rest()

    def _check_the_rest(self) -> Turns:
        """Measure each side of the confirmed range, until it is clear whether it holds a second step."""
        for side in self._sides():
            step = Step("rest", side, side[1], Trial(self._builds_of(*side)))
            while side not in self.other_ranges() and len(step.trial.turns) < self._most_turns:
                if (
                    self._is_known(step)
                    or self.rise(side).bound(2) < SECOND_STEP * self.rise(self.span).value
                ):
                    break
                self.steps += [] if step.trial.turns else [step]
                if not (yield from self._take(step, FEWEST_TO_SPLIT)):
                    step.verdict = "failed"
                    break
                step.verdict = "worse" if side in self.other_ranges() else "not worse"

    def _sides(self) -> list[Range]:
        return [(self.whole[0], self.span[0]), (self.span[1], self.whole[1])]

    def _take(self, step: Step, turns: int) -> Generator[tuple[int, ...], Mapping[int, float], bool]:
        """False if a build failed."""
        trial, failed = step.trial, set[int]()
        for _ in range(min(turns, self._most_turns - len(trial.turns))):
            costs = yield trial.builds
            if failed := set(trial.builds) - set(costs):
                self._failed |= failed
                break
            trial.turns.append(costs)
        self._levels = Levels([each.trial for each in self.steps])
        return not failed

    def _middle(self) -> int | None:
        """The candidate to split the range at, if any has a build."""
        first, last = self.span
        for place in _outwards(first, last):
            if place not in self.builds:
                failures = [other for other in self.builds if first < other < last]
                if len(failures) >= MOST_FAILURES:
                    break
                self.builds[place] = self._obtain(place)
                if not self._works(place):
                    self._begin("split", place).verdict = "failed"
            if self._works(place):
                return place
        return None

    def _begin(self, kind: StepKind, judged: int, *places: int) -> Step:
        self.steps.append(Step(kind, self.span, judged, Trial(self._builds_of(*places))))
        return self.steps[-1]

    def _builds_of(self, *places: int) -> tuple[int, ...]:
        return tuple(build for place in places if (build := self.builds[place]) is not None)

    def _works(self, place: int) -> bool:
        return self.builds[place] not in self._failed

    def _is_known(self, step: Step) -> bool:
        """Whether the step needs no turn, as when its candidate has the very bytes of an end."""
        return bool(self._exact) or len(set(step.trial.builds)) < len(step.trial.builds)

    def _verdict(self, step: Step) -> ratios.Verdict:
        ratio = self.ratio(step)
        assert ratio
        return ratios.verdict(ratio, "lower", self._threshold)

    def _least_rise(self) -> float:
        return max(LEAST_SHARE * self.rise(self.whole).value, self._threshold / 200, 1e-12)

    def _expected_rise(self) -> float:
        return max(self._least_rise(), min(self.rise(self.span).value, self.rise(self.whole).value))

    def confirming_turns(self) -> int:
        pairs = math.ceil((CONFIRMING_ERRORS * self._levels.noise / self._expected_rise()) ** 2 / 2)
        return min(self._most_turns, max(LOOK_EVERY, 2 * pairs))


def _outwards(first: int, last: int) -> Iterator[int]:
    """The places between these: the middle, then leaps away from it, as broken commits come in runs."""
    middle = (first + last) // 2
    leaps = (middle + side * 2**power for power in range((last - first).bit_length()) for side in (1, -1))
    return (place for place in chain([middle], leaps, range(first, last)) if first < place < last)
