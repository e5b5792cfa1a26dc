"""From a search, finished or not, to what is reported: the culprit, the steps, and every doubt."""

from __future__ import annotations

import math
from dataclasses import replace

from orchestrator.base.problems import Problem
from orchestrator.commands.bisect import metric, search
from orchestrator.commands.bisect.candidates import end_failure
from orchestrator.commands.bisect.inquiry import Inquiry
from orchestrator.results import comparison
from orchestrator.results.bisection import Bisection, Culprit, Step
from orchestrator.results.record import RunRecord
from orchestrator.results.summary import summarize

OF_ONE_SIDE = (
    "noisy",
    "drifting",
    "rounds-correlated",
    "rounds-cut",
    "precision-not-reached",
    "not-needed",
    "partner-failed",
)
"""Problems that say nothing of a ratio between rounds of one turn."""


def conclude(inquiry: Inquiry, run: RunRecord | None) -> Bisection:
    """`run` is None where no round was needed."""
    found, candidates = inquiry.search, inquiry.roster.candidates
    result = Bisection(
        outcome=found.outcome or "unclear",
        steps=[_step(inquiry, step) for step in found.steps],
        metric=inquiry.metric,
        subjects=dict(candidates.subjects),
    )
    if run:
        result.run_id, result.device, result.problems = run.run_id, run.cases[0].device, list(run.problems)
    result.problems += _failures(inquiry)
    if result.outcome == "found":
        last = next(step for step in reversed(result.steps) if step.kind == "confirm")
        assert last.ratio and last.low and last.high and inquiry.metric
        result.culprit = Culprit(last.good, last.bad, inquiry.metric, last.ratio, last.low, last.high)
        result.problems += candidates.remarks(found.span[1])
    elif result.outcome not in ("same", "better"):
        result.candidates = [candidates.names[place] for place in found.possible()]
    if result.outcome == "same":
        result.problems += candidates.doubts()
    if result.outcome in ("found", "hidden") and found.other_ranges():
        result.partial = True
        result.problems.append(_partial(inquiry))
    # A search that an error has cut short needs no second reason.
    if (found.outcome not in (None, "unclear") or not result.exit_code) and (problem := _no_culprit(inquiry)):
        result.problems.append(problem)
    result.problems += _doubts(inquiry, run) if run else []
    return result


def _step(inquiry: Inquiry, step: search.Step) -> Step:
    names, ratio = inquiry.roster.candidates.names, inquiry.search.ratio(step)
    if ratio and metric.higher_is_better(inquiry.metric):
        ratio = ratio.inverse()
    figures = (ratio.value, ratio.low, ratio.high) if ratio else (None, None, None)
    good, bad = (names[place] for place in step.span)
    return Step(step.kind, good, bad, names[step.place], step.verdict, len(step.trial.turns), *figures)


def _failures(inquiry: Inquiry) -> list[Problem]:
    roster, ends = inquiry.roster, inquiry.search.whole
    errors = {place: roster.error(place) for place in (*ends, *inquiry.search.builds)}
    errors = {place: error for place, error in errors.items() if error and error.id not in OF_ONE_SIDE}
    # What ends a whole group, such as a lost phone, is one error that all its cases share.
    shared = errors.get(ends[0]) if errors.get(ends[0]) is errors.get(ends[1]) else None
    problems = [Problem(shared.id, "error", shared.message)] if shared else []
    for place, error in errors.items():
        if error is None or error is shared:
            continue
        if place in ends:
            problems.append(Problem(error.id, "error", end_failure(roster.candidates, place, error).message))
        else:
            message = f"{roster.candidates.short(place)} was stepped around [{error.id}]. {error}"
            problems.append(Problem("candidate-skipped", "warning", message))
    return problems


def _partial(inquiry: Inquiry) -> Problem:
    found, candidates = inquiry.search, inquiry.roster.candidates
    sign = -1 if metric.higher_is_better(inquiry.metric) else 1
    parts = [
        f"{candidates.narrowed(*span)} ({math.expm1(sign * found.rise(span).value):+.1%})"
        for span in found.other_ranges()
    ]
    message = (
        f"More than one change made the bad end worse. For the rest, run again with {' and '.join(parts)}."
    )
    return Problem("slowdown-partial", "warning", message)


def _no_culprit(inquiry: Inquiry) -> Problem | None:
    found = inquiry.search
    if found.outcome == "better":
        message = "The bad end is better than the good one. Check their order, the device and --metric."
        return Problem("bad-end-better", "error", message)
    if found.outcome == "hidden":
        message = (
            "The change lies among candidates that could not be measured. Read their changes, or get them to "
            "build and run again."
        )
        return Problem("culprit-hidden", "error", message)
    if found.outcome == "spread":
        message = (
            f"No one candidate holds {search.LEAST_SHARE:.0%} of the difference between the ends: it is "
            "spread over several. To find its largest parts, search a shorter range."
        )
        return Problem("slowdown-spread", "error", message)
    if found.outcome == "unclear":
        doubt = (
            "whether the ends differ"
            if len(found.steps) == 1
            else "where the change is, and it may be spread out"
        )
        message = (
            f"The rounds cannot tell {doubt}. Allow each step more with --rounds, or use a quieter device."
        )
        return Problem("bisect-unclear", "error", message)
    if found.outcome is None:
        return Problem(
            "bisect-unclear", "error", "--max-time ended the search before its answer. Allow more."
        )
    return None


def _doubts(inquiry: Inquiry, run: RunRecord) -> list[Problem]:
    """What is doubtful about the rounds that the answer rests on. Each kind of doubt is said once."""
    found, cases = inquiry.search, inquiry.roster.cases
    pair = [cases[build] for place in found.span if (build := found.builds.get(place)) in cases]
    records = [case.record for case in (*pair, *(cases[end] for end in found.whole)) if not case.error]
    problems: dict[str, Problem] = {}
    if found.outcome in ("found", "hidden"):
        good, bad = (comparison.facts(case.record) for case in pair)
        for unlike in comparison.check_alike(good, bad, force=True):
            message = unlike.message.replace("A and B", "The last good and the first bad candidate")
            problems[unlike.id] = replace(unlike, message=message)
    for summary in summarize(run).cases:
        if any(summary.record is record for record in records):
            problems = {each.id: each for each in summary.problems if each.id not in OF_ONE_SIDE} | problems
    return list(problems.values())
