"""Who leads a race and who may still win it. This follows from the stored race rounds alone.

So a search resumes where it was, and a candidate that was dropped comes back if the leader fails.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from orchestrator.base import metrics
from orchestrator.commands.tune import pairing
from orchestrator.commands.tune.contest import Contest, clearly_breaks, single, untimed
from orchestrator.commands.tune.pairing import Lag, Reading, Readings
from orchestrator.measure.cases import Case
from orchestrator.results import rounds, statistics
from orchestrator.results.statistics import Estimate

FIRST_TURNS = 2
"""Every candidate gets these."""
MOST_FINALISTS = 4


class Scorebook:
    """Reads each round of a contest once."""

    def __init__(self, contest: Contest) -> None:
        self.contest = contest
        self._read: dict[tuple[Case, int], Reading] = {}
        self._given: set[str] = set()

    def of(self, case: Case, *roles: str) -> Readings:
        found = {}
        for place, entry in enumerate(case.record.rounds):
            if entry.role in roles:
                if (case, place) not in self._read:
                    self._read[case, place] = pairing.read(case.record, entry, self.contest.judged)
                    self._given.update(self._read[case, place].values)
                found[entry.turn] = self._read[case, place]
        return found

    def headline(self) -> str | None:
        """Of all that any candidate gave: an LLM that stops after one token has no rate."""
        for case in self.contest.group.cases:
            self.of(case, "race", "timed")
        return rounds.headline(name for name in metrics.ALL if name in self._given)


class Standings:
    """Where the optimized metric needs no round, as the size, only those that equal the best in it race."""

    def __init__(self, book: Scorebook, cases: Sequence[Case]) -> None:
        self._contest, self._cases = book.contest, list(cases)
        self._most = max(FIRST_TURNS, book.contest.turns)
        self.raced = {case: book.of(case, "race") for case in book.contest.group.cases}
        optimized, known = book.contest.optimized, {case: untimed(case.record) for case in cases}
        self.levels = {case: known[case][optimized].value for case in cases if optimized in known[case]}
        """Each candidate's figure for the optimized metric, if that needs no round."""
        self.metric = book.headline() if self.levels or not optimized else optimized
        """What the rounds are compared by."""
        self.noise = pairing.noise(self.metric, self.raced.values()) if self.metric else pairing.Noise()
        self._lags: dict[tuple[Case, Case, str], Lag | None] = {}
        self.limited = {case: self._limited(case) for case in cases}
        """The race's figures for the metrics that have a limit."""
        self.within_limits = [case for case in cases if not book.contest.broken_by(self.limited[case])]
        self.leader = self._leader()

    def lag(self, leader: Case, case: Case, metric: str | None = None) -> Lag | None:
        if not (metric := metric or self.metric):
            return None
        if (key := (leader, case, metric)) not in self._lags:
            self._lags[key] = pairing.lag(metric, self.raced[leader], self.raced[case], self.noise)
        return self._lags[key]

    def level(self, case: Case) -> float:
        """Lower is better. It is the same for all where the rounds decide."""
        if not self.levels:
            return 0.0
        sign = -1 if metrics.direction(self._contest.optimized or "") == "higher" else 1
        return sign * self.levels[case] if case in self.levels else math.inf

    def racing(self) -> list[Case]:
        """Those that need more turns, and the leader that they are measured against; or none."""
        undecided = [case for case in self._cases if self._undecided(case)] if len(self._cases) > 1 else []
        return [case for case in self._cases if case in undecided or case is self.leader] if undecided else []

    def finalists(self) -> list[Case]:
        """The leader, and then the nearest of those that the race could not tell from it."""
        if not (leader := self.leader):
            return []
        near = [case for case in self.within_limits if case is not leader and not self.beaten(case)]
        near.sort(key=lambda case: lag.behind if (lag := self.lag(leader, case)) else math.inf)
        return [leader, *near][:MOST_FINALISTS]

    def beaten(self, case: Case) -> bool:
        if not self.leader:
            return False
        if self.level(case) != self.level(self.leader):
            return self.level(case) > self.level(self.leader)
        lag = self.lag(self.leader, case)
        return lag is not None and lag.verdict == "worse"

    def _undecided(self, case: Case) -> bool:
        taken = len(self.raced[case])
        if taken < FIRST_TURNS:
            return True
        if case is self.leader or self.beaten(case):
            return False
        if broken := self._contest.broken_by(self.limited[case]):
            clear = any(clearly_breaks(self.limited[case][limit.metric], limit) for limit in broken)
            return not clear and taken < self._most
        assert self.leader  # This case is within the limits.
        lag = self.lag(self.leader, case)
        if lag and (lag.verdict == "same" or lag.ratio.count >= self._most):
            return False
        return len(self.raced[case].keys() & self.raced[self.leader].keys()) < 2 * self._most

    def _leader(self) -> Case | None:
        """Each in turn challenges the best so far. Those with the most rounds go first."""
        if not self.within_limits:
            return None
        best = min(map(self.level, self.within_limits))
        level = [case for case in self.within_limits if self.level(case) == best]
        leader, *others = sorted(level, key=lambda case: -len(self.raced[case]))
        for case in others:
            if (lag := self.lag(leader, case)) and lag.behind < 0:
                leader = case
        return leader

    def _limited(self, case: Case) -> dict[str, Estimate]:
        """From the cool rounds. Hot ones settle nothing until it is plain that no others will come."""
        taken = list(self.raced[case].values())
        cool = [each for each in taken if not each.hot]
        found = {}
        for name in (limit.metric for limit in self._contest.limits):
            if values := [each.values[name] for each in cool or taken if name in each.values]:
                figure = statistics.estimate(values)
                found[name] = figure if cool or len(taken) >= pairing.ALWAYS_HOT else single(figure.value)
        return found


def overtaker(book: Scorebook, standings: Standings) -> Case | None:
    """The finalist whose fresh rounds are clearly better than the leader's, if there is one."""
    leader, *others = standings.finalists()
    fresh = book.of(leader, "timed")
    lags = {case: pairing.lag(standings.metric or "", fresh, book.of(case, "timed")) for case in others}
    ahead = {case: lag.behind for case, lag in lags.items() if lag and lag.verdict == "better"}
    return min(ahead, key=ahead.__getitem__, default=None)
