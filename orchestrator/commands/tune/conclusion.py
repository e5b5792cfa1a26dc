"""From the stored rounds of a contest to its decision: each candidate's status, figures and reason."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict

from orchestrator.base import metrics
from orchestrator.commands.tune import describing, pairing
from orchestrator.commands.tune.contest import Contest, as_if_timed, single, untimed
from orchestrator.commands.tune.pairing import Lag
from orchestrator.commands.tune.standings import Scorebook, Standings, overtaker
from orchestrator.export.model import Planned
from orchestrator.measure.cases import Case
from orchestrator.results import memory, quality, rounds, summary
from orchestrator.results.record import CaseRecord
from orchestrator.results.statistics import Estimate
from orchestrator.results.tuning import Choice, Decision, Figure, Gap, Status, Untried

ORDER: tuple[Status, ...] = ("best", "tied", "slower", "over-limit", "failed")
NO_TIME = "The run ended before it had a round."


class Verdicts:
    def __init__(self, contest: Contest) -> None:
        self.contest, self._book = contest, Scorebook(contest)
        cases = contest.group.cases
        self.fresh = {
            case: summary.estimates(case.record) for case in cases if summary.has_speed(case.record)
        }
        """The figures of those that got fresh rounds."""
        self.out = {case: found for case in cases if (found := self._why_out(case))}
        """Those that failed or broke a limit, each with its status and its reason."""
        running = [case for case in cases if case not in self.out and rounds.in_turns(case.record)]
        self._standings = standings = Standings(self._book, running)
        for case in running:
            if error := contest.over_limit(standings.limited[case], " in the race"):
                self.out[case] = "over-limit", error.message
        ahead = overtaker(self._book, standings) if standings.leader else None
        self.best = ahead or standings.favourite
        self.confirmed = self.best in self.fresh and not ahead
        """Whether the best one's figures are from rounds that had no part in choosing it."""
        self.has_interval = any(
            name == standings.headline and figure.low is not None
            for name, figure in (self.fresh.get(self.best, {}) if self.best else {}).items()
        )
        self._running = [case for case in running if case not in self.out]
        self.untried = [case for case in cases if case not in self.out and case not in running]

    def _why_out(self, case: Case) -> tuple[Status, str] | None:
        if case.record.state == "failed" or case.errors:
            return "failed", next((problem.message for problem in case.errors), "")
        if case.error and case.error.id == "over-limit":
            return "over-limit", case.error.message
        if lack := self.contest.without_energy(case.record):
            return "failed", lack.message
        if error := self.contest.over_limit_when_fresh(case.record):
            return "over-limit", error.message
        return None

    def decision(self, exports: Mapping[Case, Planned], headline: str) -> Decision:
        """`headline` stands in where no round has shown it."""
        contest, headline = self.contest, self._book.headline() or headline
        optimized = contest.optimized or headline
        choices = [
            self._choice(case, exports.get(case)) for case in contest.group.cases if case not in self.untried
        ]
        known = {name for choice in choices for name in choice.figures}
        loss = next((name for name in (quality.KL, quality.COSINE) if name in known), None)
        usual = (headline, loss, metrics.PEAK_MEMORY.name, metrics.MODEL_SIZE.name)
        shown = dict.fromkeys((optimized, *(n for n in (*usual, *contest.judged) if n and n in known)))
        return Decision(
            subject=describing.subject(contest),
            optimized=optimized,
            limits=[str(limit) for limit in contest.limits],
            shown=list(shown),
            choices=sorted(choices, key=lambda choice: _rank(choice, (optimized, headline))),
            untried=[
                Untried(**asdict(describing.candidate(case)), reason=self._why_untried(case))
                for case in self.untried
            ],
            notes=[*_notes(contest), *_memory_notes(contest)],
        )

    def _why_untried(self, case: Case) -> str:
        late = case.error is None or case.error.id == "deadline"
        return self.contest.left_out.get(case) or (NO_TIME if late else str(case.error))

    def _choice(self, case: Case, model: Planned | None) -> Choice:
        status, reason, gap = (*self.out[case], None) if case in self.out else self.judge(case)
        return Choice(
            **asdict(describing.candidate(case)),
            status=status,
            reason=reason,
            against_best=gap,
            figures=self.figures(case),
            command=describing.run_command(self.contest, case, model),
            export_command=describing.export_command(case, model),
        )

    def judge(self, case: Case) -> tuple[Status, str, Gap | None]:
        """For a candidate that is within the limits."""
        best, standings = self.best, self._standings
        assert best
        if case is best:
            alone = len(self._running) == 1
            return "best", "It is the only one left." if alone else "No other was found to be better.", None
        optimized = self.contest.optimized or ""
        equal = f"It equals the best in {optimized}. " if standings.by_level else ""
        if standings.levels[case] != standings.levels[best]:
            in_quality = standings.levels[case][0] == standings.levels[best][0]
            if in_quality and not best.record.quality:
                return "slower", f"{equal}A third candidate has the better {standings.loss}.", None
            gap = _untimed_gap((in_quality and standings.loss) or optimized, case, best)
            undecided = gap.low is not None and gap.high is not None and gap.low <= 0 <= gap.high
            return "tied" if undecided else "slower", equal * in_quality + _against(gap, ""), gap
        lag, where = self._lag(case, best)
        if lag is None:
            return "tied", "It shared no turn with the best, so the two were not told apart.", None
        reason = equal + _against(lag.gap(), f", over {lag.ratio.count} {where}{'s' * (lag.ratio.count > 1)}")
        if lag.verdict == "worse":
            return "slower", reason, lag.gap()
        return "tied", f"{reason} {self._of_the_tie(case, best, lag)}", lag.gap()

    def _of_the_tie(self, case: Case, best: Case, lag: Lag) -> str:
        standings = self._standings
        if standings.loses_quality(case, best):
            return f"The best has the better {standings.loss}."
        speed = standings.lag(best, case, standings.headline)
        if speed and speed.metric != lag.metric and speed.verdict == "worse":
            return f"The best has the better {speed.metric}."
        more = "a longer --max-time" if self.contest.cut_by_max_time else "more --rounds"
        return "It is as good." if lag.verdict == "same" else f"It may be as good: {more} would tell."

    def _lag(self, case: Case, best: Case) -> tuple[Lag | None, str]:
        """By the fresh rounds if they give an interval. The race's allows for its candidates and looks."""
        metric, book = self._standings.metric or "", self._book
        fresh = pairing.lag(metric, book.of(best, "timed"), book.of(case, "timed"))
        if fresh and fresh.ratio.low is not None:
            return fresh, "fresh turn"
        theirs, mine = (book.of(each, "race", "timed") for each in (best, case))
        return pairing.lag(metric, theirs, mine, self._standings.noise(metric)), "turn"

    def figures(self, case: Case) -> dict[str, Figure]:
        found = dict(self.contest.guesses.get(case, {}))
        if case.record.state != "failed" and not case.errors:  # A broken model's speed is withheld.
            found |= self._from_race(case)
            found |= {name: _figure(each) for name, each in self.fresh.get(case, {}).items()}
        found |= {name: _figure(each) for name, each in untimed(case.record).items()}
        return {name: found[name] for name in metrics.ordered(found)}

    def _from_race(self, case: Case) -> dict[str, Figure]:
        """A loser ran earlier than the best, perhaps on a cooler phone, so it is placed by their pairs."""
        if case in self.fresh:
            return {}
        own, best = raced_estimates(case.record), self.best
        if best and best is not case:
            anchors = self.fresh.get(best) or raced_estimates(best.record)
            placed = {
                name: _placed(anchors[name].value, lag.gap())
                for name in own.keys() & anchors.keys() & metrics.ALL.keys()
                if (lag := self._standings.lag(best, case, name))
            }
            # Where either figure breaks a limit, the one that was judged is shown.
            judged = own | self._standings.limited.get(case, {})
            shown = {name: single(value) for name, value in placed.items()}
            for limit in self.contest.broken_by(judged) + self.contest.broken_by(shown):
                placed[limit.metric] = judged[limit.metric].value
            return {name: Figure(value, source="race") for name, value in placed.items()}
        return {name: Figure(each.value, source="race") for name, each in own.items()}


def _untimed_gap(metric: str, case: Case, best: Case) -> Gap:
    mine, theirs = (untimed(each.record)[metric].value for each in (case, best))
    if metrics.ALL[metric].compared_by == "ratio" and theirs > 0:
        return Gap(metric=metric, compared_by="ratio", value=mine / theirs, low=None, high=None, pairs=0)
    scores = best.record.quality, case.record.quality
    found = quality.differences(scores[0], scores[1]).get(metric) if scores[0] and scores[1] else None
    low, high = (found.low, found.high) if found else (None, None)
    return Gap(metric=metric, compared_by="difference", value=mine - theirs, low=low, high=high, pairs=0)


def raced_estimates(record: CaseRecord) -> dict[str, Estimate]:
    return summary.estimates(as_if_timed(record))


def _placed(anchor: float, gap: Gap) -> float:
    return anchor * gap.value if gap.compared_by == "ratio" else anchor + gap.value


def _figure(estimate: Estimate) -> Figure:
    return Figure(estimate.value, estimate.low, estimate.high)


def _against(gap: Gap, where: str) -> str:
    interval = (
        "" if gap.low is None or gap.high is None else f" ({gap.text(gap.low)} to {gap.text(gap.high)})"
    )
    return f"Its {gap.metric} is {gap.text(gap.value)}{interval} against the best{where}."


def _rank(choice: Choice, by: tuple[str, ...]) -> tuple[float, ...]:
    def worse(metric: str) -> float:
        sign = -1 if metrics.direction(metric) == "higher" else 1
        return sign * choice.figures[metric].value if metric in choice.figures else math.inf

    return ORDER.index(choice.status), *map(worse, by)


def _memory_notes(contest: Contest) -> list[str]:
    raced = (case.record for case in contest.group.cases if rounds.in_turns(case.record))
    notes = (f"The memory of {each.model} lacks {lack}." for each in raced if (lack := memory.lacks(each)))
    return list(dict.fromkeys(notes))


def _notes(contest: Contest) -> list[str]:
    """What a reader must know of the quality figures."""
    scores = [case.record.quality for case in contest.group.cases if case.record.quality]
    if not scores:
        return []
    weights = ", whose weights are random" if scores[0].random_weights else ""
    origin = {"default text": "the default text, which is model-written"}.get(scores[0].origin)
    origin = origin or scores[0].origin.replace("own", "your own")
    return [f"Quality is against {scores[0].reference}{weights}, on {origin}."]
