"""Saved runs side by side. What any of them failed to measure is part of the answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.commands import definitions
from orchestrator.options import Options, declared, flag
from orchestrator.results import comparison, energy, quality, requirements, rounds
from orchestrator.results.comparison import SIDES
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.results.rows import Results
from orchestrator.results.summary import Summary, has_speed, summarize

NOT_INTERLEAVED = Problem(
    "not-interleaved",
    "warning",
    "These runs were not interleaved, so heat, battery and other apps may differ between them, and the "
    "intervals leave that out. To be sure, measure the models in turn.",
)


def can_be_judged(case: CaseRecord) -> bool:
    """The rounds that a model finished before it crashed do not show that it is as fast as another."""
    return has_speed(case) and case.state != "failed"


def compare(runs: Sequence[RunRecord], threshold: float, force: bool) -> Summary:
    """Each further run against the first. One that cannot be compared does not cost the others a verdict."""
    result = Summary(problems=[NOT_INTERLEAVED], run=runs[1])
    for side, run in zip(SIDES, runs, strict=False):
        result.problems += _failures(side, run)
    refusals = []
    for side, run in zip(SIDES[1:], runs[1:], strict=False):
        try:
            _judge(runs[0], run, side, len(runs), threshold, force, result)
        except UsageError as error:
            refusals.append(error)
    if len(refusals) == len(runs) - 1:
        raise UsageError(refusals[0].id, "\n".join(error.message for error in refusals))
    result.problems = list(dict.fromkeys([*result.problems, *(error.problem() for error in refusals)]))
    return result


def _judge(
    run_a: RunRecord, run_b: RunRecord, side: str, sides: int, threshold: float, force: bool, result: Summary
) -> None:
    """Add to the result the verdicts on one further run, or raise and add nothing."""
    matched, pairs, problems = _matched(run_a, run_b), [], []
    for a, b in matched:
        if can_be_judged(a) and can_be_judged(b):
            problems += _doubts(a, b, side, force)
            if pair := comparison.compare(a, b, threshold, interleaved=False, side=side, sides=sides):
                pairs.append(definitions.noted(pair, a, b))
                problems += quality.not_compared(a, b, side) + energy.not_compared(a, b, side)
        elif can_be_judged(a) or can_be_judged(b):
            problems += _not_measured(side, b) if can_be_judged(a) else _not_measured("A", a)
    if pairs:
        problems += _unmatched("A", side, run_a, [a for a, _ in matched])
        problems += _unmatched(side, "A", run_b, [b for _, b in matched])
    elif not Results(problems=[*problems, *_failures("A", run_a), *_failures(side, run_b)]).failed:
        raise _nothing_in_common(run_a, run_b, side)
    elif all(any(map(can_be_judged, run.cases)) for run in (run_a, run_b)):
        problems.append(_nothing_in_common(run_a, run_b, side).problem())
    result.pairs += pairs
    result.problems += problems


def _matched(run_a: RunRecord, run_b: RunRecord) -> list[tuple[CaseRecord, CaseRecord]]:
    """The one case of each run or, where either holds several, the cases of the same series."""
    if len(run_a.cases) == len(run_b.cases) == 1:
        return [(run_a.cases[0], run_b.cases[0])]
    by_key = {case.key: case for case in run_b.cases}
    return [(case, by_key[case.key]) for case in run_a.cases if case.key in by_key]


def _failures(side: str, run: RunRecord) -> list[Problem]:
    return [
        replace(problem, message=f"In run {side}: {problem.message}")
        for case in summarize(run).cases
        for problem in case.problems
        # A run's limits are no part of a comparison with another.
        if problem.severity == "error" and problem.id not in (requirements.BROKEN, requirements.UNJUDGED)
    ]


def _not_measured(side: str, case: CaseRecord) -> list[Problem]:
    """For a case that only the other run measured, unless an error of its own already says why."""
    if any(problem.severity == "error" for problem in case.problems):
        return []
    reasons = [problem.message for problem in case.problems if problem.severity == "skipped"]
    message = " ".join([f"Run {side} did not measure this, so it has no verdict.", *reasons, "Run it again."])
    return [Problem("not-compared", "error", message, case.model, case.device)]


def _unmatched(side: str, other: str, run: RunRecord, matched: list[CaseRecord]) -> list[Problem]:
    keys = {case.key for case in matched}
    message = f"Run {side} holds this case and run {other} does not, so it has no verdict. Run it in both."
    return [
        Problem("not-compared", "warning", message, case.model, case.device, case=case.key)
        for case in run.cases
        if case.key not in keys and can_be_judged(case)
    ]


def _nothing_in_common(run_a: RunRecord, run_b: RunRecord, side: str) -> UsageError:
    held = " and ".join(
        ", ".join(case.key for case in run.cases if can_be_judged(case)) or "nothing"
        for run in (run_a, run_b)
    )
    return UsageError(
        "not-comparable",
        f"Runs A and {side} share no measured case and metric: they measured {held}. Give runs of one kind, "
        "with one case each or with the same cases.",
    )


def _doubts(a: CaseRecord, b: CaseRecord, side: str, force: bool) -> list[Problem]:
    """What the ratio includes besides the models. It raises where they are too unlike for one."""
    differences = [*_other_work(a, b), *_other_surroundings(a, b)]
    fact = f"Runs A and {side} differ in {', '.join(differences)}"
    try:
        found = comparison.check_alike(comparison.facts(a), comparison.facts(b), force, side)
    except UsageError as error:
        raise UsageError(error.id, f"{fact}. {error.message}") if differences else error from None
    if rounds.standing_conditions(a) != rounds.standing_conditions(b) and not force:
        message = f"{fact}, so a ratio would not be the model's. Run one again, or pass --force."
        raise UsageError("not-comparable", message)
    if differences:
        message = f"{fact}, which the ratios include. If that is not what you are comparing, run one again."
        found.append(Problem("settings-differ", "warning", message, b.model, b.device))
    for letter, case in (("A", a), (side, b)):
        if rounds.counted(case)[0].throttled:
            message = f"Run {letter} was throttled, so the ratio shows heat too. Measure it again when cool."
            found.append(Problem("thermal-throttled", "warning", message, case.model, case.device))
    return found


def _other_work(a: CaseRecord, b: CaseRecord) -> list[str]:
    """A ratio between a cold and a warm run may be what was wanted, but it must not pass for the model's."""
    names = [name for name, option in declared(Options).items() if option.opt.work]
    names.remove("launch_hold")  # `check_alike` compares the holds that were used, whether set or not.
    return [
        f"{flag(name)} ({a.options.get(name, 'unset')!s:.40} and {b.options.get(name, 'unset')!s:.40})"
        for name in (*names, "prompt_file")
        if a.options.get(name) != b.options.get(name)
    ]


def _other_surroundings(a: CaseRecord, b: CaseRecord) -> list[str]:
    """What changed although nobody asked for it."""
    first, second = _surroundings(a), _surroundings(b)
    if a.runner != b.runner:
        del first["the runtime's version"]
    return [
        f"{name} ({first[name]} and {second[name]})"
        for name in first
        if first[name] and second[name] and first[name] != second[name]
    ]


def _surroundings(case: CaseRecord) -> dict[str, object]:
    serial = case.provenance.get("serial")
    return {
        "the device behind their label": serial if "device_label" in case.options else None,
        "the default thread count": None
        if "threads" in case.options
        else rounds.settings(case).get("threads"),
        "their conditions": ", ".join(rounds.standing_conditions(case)) or "none",
        "the OS": case.provenance.get("os"),
        "the runtime's version": comparison.runtime_version(case),
    }
