"""The problems of a search. A candidate's failure is only a warning as long as another can be chosen."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from orchestrator import export
from orchestrator.base import metrics
from orchestrator.base.errors import DeviceLostError
from orchestrator.base.problems import Problem
from orchestrator.base.provenance import DYNAMIC_INT8, REWRITES
from orchestrator.commands.tune import conclusion
from orchestrator.commands.tune.conclusion import Verdicts
from orchestrator.commands.tune.contest import as_if_timed
from orchestrator.measure.cases import Case
from orchestrator.options import OUR_RUNNERS
from orchestrator.options.limits import Limit
from orchestrator.report import wording
from orchestrator.results import advice, conditions, quality, requirements, rounds
from orchestrator.results.summary import CaseSummary
from orchestrator.results.tuning import Decision

OF_LOSERS = ("over-limit", "outraced", "deadline")
"""The decision itself tells of these."""
OF_THE_DEVICE = (*conditions.IDS, "emulator", "thermal-throttled")
NOTICEABLE = (Limit(quality.KL, "<=", 0.1), Limit(quality.COSINE, ">=", 0.99))
"""A winner that no limit holds to its quality gets a warning if it would break one of these."""
WORK = ("input_dims", "prompt_tokens", "generated_tokens")


def problems(verdicts: Verdicts, decision: Decision, summaries: Mapping[Case, CaseSummary]) -> list[Problem]:
    first = verdicts.contest.group.cases[0].record
    own = [*_without_answer(verdicts, decision), *_of_the_best(verdicts, summaries), *_unlike(decision)]
    if any(case.error and case.error.id == "deadline" for case in verdicts.contest.group.cases):
        message = "The deadline cut the search short, so it rests on what was measured. --resume goes on."
        own.append(Problem("deadline", "skipped", message))
    if verdicts.contest.cut_by_max_time:
        message = "--max-time cut the search short, so it rests on fewer rounds. Raise it, or leave it out."
        own.append(Problem("search-cut-short", "warning", message))
    own += _of_made_up_data(verdicts, decision)
    about = [replace(problem, device=first.device) for problem in own]
    return [*_of_candidates(verdicts, decision, summaries), *_of_the_race(verdicts), *about]


def _of_candidates(
    verdicts: Verdicts, decision: Decision, summaries: Mapping[Case, CaseSummary]
) -> Iterator[Problem]:
    """Of the warnings, only those about what the user may ship."""
    chosen = {choice.case for choice in decision.choices if choice.status in ("best", "tied")}
    for case, found in summaries.items():
        for problem in (problem for problem in found.problems if problem.id not in OF_LOSERS):
            if case.record.key in chosen:
                yield problem
            elif problem.severity != "warning":
                tolerated = problem.severity == "error" and verdicts.best
                yield replace(problem, severity="warning") if tolerated else problem


def _of_the_race(verdicts: Verdicts) -> Iterator[Problem]:
    """With no fresh rounds to tell of the device's state, the race's must."""
    raced = [case for case in verdicts.contest.group.cases if rounds.in_turns(case.record)]
    if raced and verdicts.best not in verdicts.fresh:
        record = as_if_timed((verdicts.best or raced[0]).record)
        for problem in advice.problems(record, conclusion.raced_estimates(record)):
            if problem.id in OF_THE_DEVICE:
                yield replace(advice.enforced(problem, record), device=record.device)


def _without_answer(verdicts: Verdicts, decision: Decision) -> Iterator[Problem]:
    if verdicts.best:
        return
    cases = verdicts.contest.group.cases
    unfinished = any(is_unfinished(case) for case in cases)
    if {choice.status for choice in decision.choices} == {"over-limit"} and not unfinished:
        yield Problem(
            requirements.BROKEN,
            "error",
            f"No candidate of {decision.subject} meets {' and '.join(decision.limits)}. Relax a limit, or "
            "give a smaller model.",
        )
    elif unfinished or decision.choices or verdicts.contest.left_out:
        remedy = "Allow more time, and pass --resume" if unfinished else "Mend the failures, and run again"
        yield Problem(
            "nothing-chosen", "error", f"No candidate of {decision.subject} was found fit. {remedy}."
        )


def is_unfinished(case: Case) -> bool:
    late = case.error is not None and case.error.id == "deadline"
    return case.pending or late or isinstance(case.error, DeviceLostError)


def _of_the_best(verdicts: Verdicts, summaries: Mapping[Case, CaseSummary]) -> Iterator[Problem]:
    if not (best := verdicts.best):
        return
    contest, rows, name = (
        verdicts.contest,
        summaries[best].rows,
        wording.case_model(best.record.model, best.record.key),
    )
    if not verdicts.confirmed:
        yield Problem(
            "best-unconfirmed",
            "warning",
            f"The figures of {name} are from the rounds that chose it, so they may be lucky ones. "
            "Measure it with its command.",
        )
    elif not verdicts.has_interval:
        message = f"{name} had too few fresh rounds for an interval. Measure it with its command."
        yield Problem("best-unconfirmed", "warning", message)
    for limit in contest.limits:
        if row := rows.get(limit.metric):
            yield from requirements.problems(best.record, [requirements.Requirement(limit, "met", row)])
    if best in verdicts.fresh and (lacking := [each for each in contest.judged if each not in rows]):
        message = f"The fresh rounds of {name} gave too few calls for {lacking[0]}. Raise --rounds or --iter."
        yield Problem("requirement-unjudged", "error", message)
    if not any(limit.metric in metrics.QUALITY for limit in contest.limits):
        yield from _of_its_quality(verdicts, best, name)


def _of_its_quality(verdicts: Verdicts, best: Case, name: str) -> Iterator[Problem]:
    figures = quality.estimates(best.record)
    for limit in NOTICEABLE:
        if (metric := limit.metric) in figures and not limit.allows(figures[metric].value):
            same = figures.get(quality.TOP1)
            agrees = f", and it agrees with the original in {same.value:.0%} of its answers" if same else ""
            yield Problem(
                "best-loses-quality",
                "warning",
                f"The best one, {name}, has a cost in quality: its {metric} is {figures[metric].value:.3g}"
                f"{agrees}. To hold the choice to a quality, add a limit such as --require '{limit}'.",
            )
    files = {(c.options.model, c.record.backend, c.record.quantization) for c in verdicts.contest.group.cases}
    if not figures and len(files) > 1:
        ready = best.options.runner in OUR_RUNNERS and not best.options.quant
        remedy = "Give --quality-reference its original" if ready else "Check its answers before you ship it"
        message = f"The quality of {name} was not measured, so it may be the best only by losing some."
        yield Problem("quality-unavailable", "warning", f"{message} {remedy}.")


def _of_made_up_data(verdicts: Verdicts, decision: Decision) -> Iterator[Problem]:
    """A quality limit is met too easily where neither the scales nor the score come from real data."""
    keys = {choice.case for choice in decision.choices if choice.status in ("best", "tied")}
    chosen = [case for case in verdicts.contest.group.cases if case.record.key in keys]
    if case := next(filter(_lacks_calibration, chosen), None):
        yield Problem(
            "best-uncalibrated",
            "warning",
            f"The int8 export of {case.record.model} for {case.record.backend} takes its scales from one "
            "example input, so it can be far worse on real data. Before you ship it, tune with real samples "
            "in --calibration, and others in --quality-inputs.",
        )
    scores = [case.record.quality for case in chosen if case.record.quality]
    if any(score.random_weights for score in scores):
        message = (
            f"The quality of {decision.subject} is that of random weights, so it says nothing of a trained "
            "model. Tune the trained one, on your own --quality-inputs or --quality-text."
        )
        yield Problem("quality-on-random-data", "warning", message)
    elif any(score.origin == "random inputs" for score in scores):
        message = (
            f"The quality of {decision.subject} was judged on random inputs, and can be far worse on real "
            "ones. Give real ones in --quality-inputs."
        )
        yield Problem("quality-on-random-data", "warning", message)


def _lacks_calibration(case: Case) -> bool:
    static = case.options.quant == "int8" and DYNAMIC_INT8 not in case.record.provenance.get(REWRITES, "")
    return static and not case.options.calibration and export.takes_calibration(case.options)


def _unlike(decision: Decision) -> Iterator[Problem]:
    running = [choice for choice in decision.choices if choice.status in ("best", "tied", "slower")]
    for name in WORK:
        if len(values := {str(c.settings[name]) for c in running if c.settings.get(name)}) > 1:
            yield Problem(
                "candidates-unlike",
                "warning",
                f"The candidates differ in {name.replace('_', ' ')} ({' and '.join(sorted(values))}), so "
                "their times are for unequal work. If that is not meant, give them one prompt or one shape.",
            )
