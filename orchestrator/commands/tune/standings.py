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
from orchestrator.results import ratios, rounds, statistics
from orchestrator.results.statistics import Estimate

FIRST_TURNS = 2
"""Every candidate gets these."""
MOST_FINALISTS = 4
EQUAL_WITHIN = ratios.DEFAULT_THRESHOLD / 100
"""For a metric that has a ratio. One of quality has its own least change."""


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
    """Of candidates that are equal in the optimized metric, the quality decides, and then the headline.

    Where the optimized metric needs no round, as the size, only those that are left after the quality race.
    """

    def __init__(self, book: Scorebook, cases: Sequence[Case]) -> None:
        self._contest, self._cases = book.contest, list(cases)
        self._most = max(FIRST_TURNS, book.contest.turns)
        self.raced = {case: book.of(case, "race") for case in book.contest.group.cases}
        self._known = {case: untimed(case.record) for case in cases}
        given, optimized = {name for each in self._known.values() for name in each}, book.contest.optimized
        self.by_level = optimized in given
        """Whether the optimized metric needs no round."""
        self.headline = book.headline()
        self.metric = self.headline if self.by_level or not optimized else optimized
        """What the rounds are compared by."""
        self.loss = next((name for name in metrics.QUALITY_HEADLINES if name in given), None)
        self._noises: dict[str, pairing.Noise] = {}
        self._lags: dict[tuple[Case, Case, str], Lag | None] = {}
        self.limited = {case: self._limited(case) for case in cases}
        """The race's figures for the metrics that have a limit."""
        self.within_limits = [case for case in cases if not book.contest.broken_by(self.limited[case])]
        self.levels = self._levels()
        """How far each is behind in the optimized metric and in quality; zeros where the rounds decide."""
        first = min((self.levels[case] for case in self.within_limits), default=None)
        self.leader = self._fastest([case for case in self.within_limits if self.levels[case] == first])
        self._equals = self._equals_of_best_quality()
        self.favourite = self._fastest(self._equals, self.headline)
        """The one to ship. Only the race and the quality choose it, so its fresh figures are unbiased."""

    def noise(self, metric: str) -> pairing.Noise:
        if metric not in self._noises:
            self._noises[metric] = pairing.noise(metric, self.raced.values())
        return self._noises[metric]

    def lag(self, leader: Case, case: Case, metric: str | None = None) -> Lag | None:
        if not (metric := metric or self.metric):
            return None
        if (key := (leader, case, metric)) not in self._lags:
            self._lags[key] = pairing.lag(metric, self.raced[leader], self.raced[case], self.noise(metric))
        return self._lags[key]

    def loses_quality(self, case: Case, against: Case) -> bool:
        return self._behind(self.loss, [against]).get(case, 0) > 0 and self.loss in self._known[against]

    def racing(self) -> list[Case]:
        """Those that need more turns, and those that they are measured against; or none."""
        undecided = [case for case in self._cases if self._undecided(case)] if len(self._cases) > 1 else []
        if (best := self.favourite) and self.metric != self.headline:
            near = [c for c in self._equals if c is not best and self._is_open(best, c, self.headline)]
            undecided += near and [*near, best]
        return [case for case in self._cases if case in undecided or case is self.leader] if undecided else []

    def finalists(self) -> list[Case]:
        """The favourite, and then the nearest of those that the race could not tell from the leader."""
        if not (leader := self.leader) or not self.favourite:
            return []
        near = [case for case in self.within_limits if case is not self.favourite and not self.beaten(case)]
        near.sort(key=lambda case: lag.behind if (lag := self.lag(leader, case)) else math.inf)
        return [self.favourite, *near][:MOST_FINALISTS]

    def beaten(self, case: Case) -> bool:
        if not self.leader:
            return False
        if self.levels[case] != self.levels[self.leader]:
            return self.levels[case] > self.levels[self.leader]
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
        # One of better quality wins if it is near enough, so its lag is worth twice the turns.
        return self._is_open(self.leader, case, self.metric, 1 + self.loses_quality(self.leader, case))

    def _is_open(self, leader: Case, case: Case, metric: str | None, times: int = 1) -> bool:
        lag = self.lag(leader, case, metric)
        if lag and (lag.verdict in ("same", "worse") or lag.ratio.count >= times * self._most):
            return False
        return len(self.raced[case].keys() & self.raced[leader].keys()) < 2 * self._most

    def _fastest(self, cases: Sequence[Case], metric: str | None = None) -> Case | None:
        """Each in turn challenges the best so far. Those with the most rounds go first."""
        if not cases:
            return None
        leader, *others = sorted(cases, key=lambda case: -len(self.raced[case]))
        for case in others:
            if (lag := self.lag(leader, case, metric)) and lag.behind < 0:
                leader = case
        return leader

    def _behind(self, name: str | None, among: Sequence[Case]) -> dict[Case, float]:
        """In a figure that needs no round, against the best of `among`. Within the threshold it is zero."""
        if not name:
            return {}
        metric = metrics.ALL[name]
        sign = -1 if metric.better == "higher" else 1
        figures = {case: sign * known[name].value for case, known in self._known.items() if name in known}
        best = min((figures[case] for case in among if case in figures), default=0.0)
        least = metric.least_change or EQUAL_WITHIN * abs(best)
        return {case: value - best if abs(value - best) > least else 0.0 for case, value in figures.items()}

    def _levels(self) -> dict[Case, tuple[float, float]]:
        if not self.by_level:
            return dict.fromkeys(self._cases, (0.0, 0.0))
        behind = self._behind(self._contest.optimized, self.within_limits)
        loss = self._behind(self.loss, [case for case in self.within_limits if behind.get(case) == 0])
        return {case: (behind.get(case, math.inf), loss.get(case, 0.0)) for case in self._cases}

    def _equals_of_best_quality(self) -> list[Case]:
        """Of the leader and those that the race puts within the threshold of it."""
        if not (leader := self.leader):
            return []
        lags = {case: self.lag(leader, case) for case in self.within_limits if not self.beaten(case)}
        near = [c for c, lag in lags.items() if c is leader or (lag and lag.behind <= EQUAL_WITHIN)]
        loss = self._behind(self.loss, near)
        return [case for case in near if not loss.get(case)]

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
    """The finalist whose fresh rounds are clearly better than the favourite's, if there is one."""
    favourite, *others = standings.finalists()
    fresh = book.of(favourite, "timed")
    lags = {case: pairing.lag(standings.metric or "", fresh, book.of(case, "timed")) for case in others}
    ahead = {case: lag.behind for case, lag in lags.items() if lag and lag.verdict == "better"}
    return min(ahead, key=ahead.__getitem__, default=None)
