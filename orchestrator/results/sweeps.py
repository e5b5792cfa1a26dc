"""The best thread count of a sweep, or the counts that tie for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.base import metrics
from orchestrator.options import Options, declared
from orchestrator.results import labels, ratios, rounds, statistics
from orchestrator.results.record import CaseRecord, RunRecord

Finding = Literal["best", "tie", "inconclusive", "too-few-rounds"]

SWEPT = ("threads", "calling_threads")
"""The options that have a best value. The other axes change how much work is done."""


@dataclass(frozen=True)
class Sweep:
    model: str
    device: str | None
    option: str
    metric: str
    best: list[int]
    """The best value first, then those that the rounds cannot tell from it."""
    others: dict[str, int | str]
    """The other swept options, which these cases share, and whatever else tells them from another sweep."""
    finding: Finding
    """Several values tie only if their rounds show them to be as fast as each other."""


def sweeps(run: RunRecord) -> list[Sweep]:
    axes = [name for name, option in declared(Options).items() if option.opt.axis and option.opt.work]
    found: list[Sweep] = []
    for option in SWEPT:
        rest = [name for name in dict.fromkeys((*SWEPT, *axes)) if name != option]
        families: dict[object, list[CaseRecord]] = {}
        for case in run.cases:
            if option in case.options and case.state != "failed" and rounds.counted(case):
                shared = (case.group, case.model, *(case.options.get(name) for name in rest))
                families.setdefault(shared, []).append(case)
        judged = [(best, cases[0]) for cases in families.values() if (best := _best(cases, option, rest))]
        found += _told_apart(judged)
    return found


def _told_apart(judged: list[tuple[Sweep, CaseRecord]]) -> Iterator[Sweep]:
    """Each sweep comes with one of its cases."""
    for sweep, case in judged:
        rivals = [other for _, other in judged if (other.model, other.device) == (case.model, case.device)]
        parts = labels.differences(labels.of_case(each.key) for each in (case, *rivals))
        own = {name: value for name, (value, *_) in parts.items() if value and name != sweep.option}
        yield replace(sweep, others={**own, **sweep.others})


def _best(cases: list[CaseRecord], option: str, rest: list[str]) -> Sweep | None:
    values = [rounds.counted_values(case) for case in cases]
    metric = rounds.headline(name for name in values[0] if all(name in others for others in values))
    if len(cases) < 2 or metric is None or (better := metrics.direction(metric)) is None:
        return None
    levels = [statistics.estimate(each[metric]).value for each in values]
    ranked = [cases[i] for i in sorted(range(len(cases)), key=levels.__getitem__, reverse=better == "higher")]
    best, verdicts, fewest_pairs = ranked[:1], set(), ratios.MIN_PAIRS
    for case in ranked[1:]:
        pairs = rounds.pairs(best[0], case).get(metric)
        verdict = ratios.verdict(ratios.paired(*pairs), better) if pairs else "inconclusive"
        if verdict != "worse":
            best.append(case)
            verdicts.add(verdict)
            fewest_pairs = min(fewest_pairs, len(pairs[0]) if pairs else 0)
    finding: Finding = "best"
    if fewest_pairs < ratios.MIN_PAIRS:
        finding = "too-few-rounds"
    elif verdicts:
        finding = "tie" if verdicts == {"same"} else "inconclusive"
    others = {name: cases[0].options[name] for name in rest if name in cases[0].options}
    counts = [case.options[option] for case in best]
    return Sweep(cases[0].model, cases[0].device, option, metric, counts, others, finding)
