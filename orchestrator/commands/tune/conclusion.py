"""From the stored rounds of a contest to its decision: each candidate's status, figures and reason."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict

from orchestrator.base import metrics
from orchestrator.commands.tune import describing, pairing
from orchestrator.commands.tune.contest import Contest, untimed
from orchestrator.commands.tune.pairing import Lag
from orchestrator.commands.tune.standings import Scorebook, Standings, overtaker
from orchestrator.export.model import Planned
from orchestrator.measure.cases import Case
from orchestrator.results import quality, rounds, summary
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
        self.best = ahead or standings.leader
        self.confirmed = self.best in self.fresh and not ahead
        """Whether the best one's figures are from rounds that had no part in choosing it."""
        self._running = [case for case in running if case not in self.out]
        self.untried = [case for case in cases if case not in self.out and case not in running]

    def _why_out(self, case: Case) -> tuple[Status, str] | None:
        if case.record.state == "failed" or case.errors:
            return "failed", next((problem.message for problem in case.errors), "")
        if case.error and case.error.id == "over-limit":
            return "over-limit", case.error.message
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
            notes=_notes(contest),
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
        if standings.level(case) != standings.level(best):
            gap = self._untimed_gap(case, best)
            undecided = gap.low is not None and gap.high is not None and gap.low <= 0 <= gap.high
            return "tied" if undecided else "slower", _against(gap, ""), gap
        lag, where = self._lag(case, best)
        if lag is None:
            return "tied", "It shared no turn with the best, so the two were not told apart.", None
        equal = f"It equals the best in {self.contest.optimized}. " if standings.levels else ""
        reason = equal + _against(lag.gap(), f", over {lag.ratio.count} {where}{'s' * (lag.ratio.count > 1)}")
        if lag.verdict == "worse":
            return "slower", reason, lag.gap()
        close = "is as good" if lag.verdict == "same" else "may be as good: more --rounds would tell"
        return "tied", f"{reason} It {close}.", lag.gap()

    def _lag(self, case: Case, best: Case) -> tuple[Lag | None, str]:
        """By the fresh rounds, unless only all the rounds together, at the race's level, show a loss."""
        metric, book = self._standings.metric or "", self._book
        fresh = pairing.lag(metric, book.of(best, "timed"), book.of(case, "timed"))
        theirs, mine = (book.of(each, "race", "timed") for each in (best, case))
        whole = pairing.lag(metric, theirs, mine, self._standings.noise)
        if fresh and (fresh.verdict != "inconclusive" or not whole or whole.verdict != "worse"):
            return fresh, "fresh turn"
        return whole, "turn"

    def _untimed_gap(self, case: Case, best: Case) -> Gap:
        metric = self.contest.optimized or ""
        mine, theirs = (untimed(each.record)[metric].value for each in (case, best))
        if metrics.ALL[metric].compared_by == "ratio" and theirs > 0:
            return Gap(metric=metric, compared_by="ratio", value=mine / theirs, low=None, high=None, pairs=0)
        scores = best.record.quality, case.record.quality
        found = quality.differences(scores[0], scores[1]).get(metric) if scores[0] and scores[1] else None
        low, high = (found.low, found.high) if found else (None, None)
        return Gap(metric=metric, compared_by="difference", value=mine - theirs, low=low, high=high, pairs=0)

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
            broken = {limit.metric for limit in self.contest.broken_by(own)} if case in self.out else set()
            anchors = self.fresh.get(best) or raced_estimates(best.record)
            placed = {
                name: _placed(anchors[name].value, lag.gap())
                for name in own.keys() & anchors.keys() & metrics.ALL.keys()
                if (lag := self._standings.lag(best, case, name))
            }
            # A figure that broke a limit stays as it was judged.
            return {
                name: Figure(own[name].value if name in broken else placed[name], source="race")
                for name in placed.keys() | broken
            }
        return {name: Figure(each.value, source="race") for name, each in own.items()}


def as_if_timed(record: CaseRecord) -> CaseRecord:
    """A copy in which the race's rounds count."""
    raced = [entry.model_copy(update={"role": "timed"}) for entry in rounds.in_turns(record)]
    return record.model_copy(update={"rounds": raced})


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


def _notes(contest: Contest) -> list[str]:
    """What a reader must know of the quality figures."""
    scores = [case.record.quality for case in contest.group.cases if case.record.quality]
    if not scores:
        return []
    weights = ", whose weights are random" if scores[0].random_weights else ""
    origin = {"default text": "the default text, which is model-written"}.get(scores[0].origin)
    origin = origin or scores[0].origin.replace("own", "your own")
    return [f"Quality is against {scores[0].reference}{weights}, on {origin}."]
