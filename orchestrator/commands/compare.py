"""`compare`: models or runtimes measured in turn, or saved runs. Each further side is judged against A."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator import export, runners
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import compare_sides, definitions, outcome, overwriting, saved_runs
from orchestrator.commands import run as run_command
from orchestrator.measure import planning, policies
from orchestrator.measure.cases import Case, Group
from orchestrator.options import PER_SIDE, compare_options, flag, validation
from orchestrator.results import (
    comparison,
    conclusions,
    energy,
    profile_changes,
    quality,
    ratios,
    repeating,
    run_folder,
)
from orchestrator.results.comparison import SIDES, Comparison
from orchestrator.results.record import CaseRecord
from orchestrator.results.summary import Summary


def compare(
    subjects: Sequence[str],
    values: Mapping[str, Any],
    progress: Progress,
    *,
    threshold: float = ratios.DEFAULT_THRESHOLD,
    force: bool = False,
    out: Path | None = None,
    fallback: bool = True,
) -> Summary:
    """`values` are loose options. `out` is where the caller will write the result.

    With `fallback`, and without --strict, no phone at all means the host.
    """
    if not (isinstance(threshold, int | float) and 0 <= threshold < 100):
        raise UsageError(
            "bad-option", f"--threshold cannot be {threshold!r}. Give a percentage from 0 to 100."
        )
    compare_sides.check_count(len(subjects))
    settings, run_values = validation.split(values)
    values = settings | run_values
    if refused := [name for name in values if name not in compare_options()]:
        raise UsageError("bad-option", f"{flag(refused[0])} is an option of `run` only. Leave it out.")
    saved = [run_folder.lookup(subject) for subject in subjects]
    overwriting.check([values], out, [*subjects, *saved])
    if not any(saved):
        return _measured(subjects, values, progress, threshold, force, fallback)
    paths = [path for path in saved if path]
    for subject, path in zip(subjects, saved, strict=True):
        if not path and re.fullmatch(r"\d{8}-[\w-]*", subject):
            run_folder.find(subject)  # It raises: this is a run's id, and no model.
    if len(paths) < max(2, len(subjects)):
        raise UsageError("bad-option", "Compare a saved run with other saved runs, or give only models.")
    if values:
        raise UsageError(
            "bad-option", f"{flag(next(iter(values)))} has no effect on saved runs. Leave it out."
        )
    result = saved_runs.compare([run_folder.load(path) for path in paths], threshold, force)
    # By their folders, since `latest` will soon be another run.
    runs = (str(path.absolute()) for path in paths)
    result.command = repeating.line(
        ["pocketbench", "compare", *runs, *repeating.flags(_judging(threshold, force))]
    )
    result.problems += _too_few(result.comparisons, len(paths))
    return result


def _measured(
    subjects: Sequence[str],
    values: Mapping[str, Any],
    progress: Progress,
    threshold: float,
    force: bool,
    fallback: bool,
) -> Summary:
    settings, run_values = validation.split(values)
    run_options = validation.run_options(run_values)
    # It is no side's own option, since a side that cannot be profiled is still compared.
    profiled = validation.single({"profile": settings.pop("profile", False)}).profile
    by_device = compare_sides.options_of_sides(subjects, settings)
    requests, count = [options for sides in by_device for options in sides], len(by_device[0])
    fallback = fallback and not requests[0].strict
    planned = planning.plan(
        requests, run_options, fallback=fallback, paired=True, sides=count, progress=progress
    )
    planned.exporter = partial(export.obtain, named=profiled)
    warnings: list[Problem] = []
    for group in planned.groups:
        group.profiled = profiled
        if not force:
            _end_other_kinds(group, planned)
        policies.end_if_nothing_to_compare(group)  # Nobody should wait for the export of a lone side.
        group.check = partial(_end_unlike, force=force, warnings=warnings, one_model=len(subjects) == 1)
    result = outcome.measured(lambda: run_command.execute(planned, run_options, progress))
    # What drift and correlation do to one side's own interval, pairing undoes.
    result.problems = warnings + [p for p in result.problems if p.id != "rounds-correlated"]
    for group in planned.groups:
        _judge(group, threshold, force, result)
    groups = [[case.record for case in group.cases] for group in planned.groups]
    extra = {"profile": profiled, **_judging(threshold, force)}
    result.command = repeating.of_comparison(groups, len(subjects), extra)
    if profiled:
        result.profile_changes = [one for each in groups for one in profile_changes.against_first(each)]
    result.problems += _too_few(result.comparisons, count)
    found = conclusions.Conclusion(
        pairs=result.pairs,
        profile_changes=result.profile_changes,
        problems=result.problems,
        command=result.command,
    )
    conclusions.keep(found, result.run, run_options.run_dir)
    return result


def _judging(threshold: float, force: bool) -> dict[str, Any]:
    return {"threshold": None if threshold == ratios.DEFAULT_THRESHOLD else float(threshold), "force": force}


def _further(group: Group) -> Iterator[tuple[str, Case]]:
    """Each side after A, with its letter."""
    return zip(SIDES[1:], group.cases[1:], strict=False)


def _judge(group: Group, threshold: float, force: bool, result: Summary) -> None:
    """Add to the result a verdict on each further side, or the reason why it has none."""
    a, count = group.cases[0].record, len(group.cases)
    if not saved_runs.can_be_judged(a):
        return
    for side, case in _further(group):
        b = case.record
        if not saved_runs.can_be_judged(b):
            if count > 2:  # The other sides' verdicts must not pass for the whole answer.
                result.problems.append(_no_verdict(side, b, "it was not measured to the end"))
            continue
        try:
            # Without a pilot round, the token counts are known only now.
            _check(a, b, side, force, result.problems)
        except UsageError as error:
            result.problems.append(error.problem(device=a.device))
            continue
        if pair := comparison.compare(a, b, threshold, interleaved=True, side=side, sides=count):
            result.pairs.append(definitions.noted(pair, a, b))
            result.problems += quality.not_compared(a, b, side) + energy.not_compared(a, b, side)
        elif not result.interrupted:
            result.problems.append(_no_verdict(side, b, "no turn gave one metric for both it and A"))


def _no_verdict(side: str, case: CaseRecord, reason: str) -> Problem:
    message = f"Side {side} has no verdict, since {reason}. Mend that side, or leave it out."
    return Problem("not-compared", "error", message, case.model, case.device, case=case.key)


def _end_other_kinds(group: Group, planned: planning.Plan) -> None:
    """An LLM against a tensor model shows before any export."""

    def facts(case: Case) -> dict[str, str]:
        if source := planned.exports.get(case):
            known, is_llm = source.action != "download", source.llm
        else:
            known = case.options.runner != "binary"
            is_llm = "max_new_tokens" in runners.kind(case.options.runner).takes
        return {"kind": "an LLM" if is_llm else "a tensor model"} if known and case.pending else {}

    for side, case in _further(group):
        try:
            comparison.check_alike(facts(group.cases[0]), facts(case), force=False, side=side)
        except UsageError as error:
            case.end(error)


def _end_unlike(group: Group, force: bool, warnings: list[Problem], one_model: bool) -> None:
    """End each side that cannot be set against A. The others go on."""
    a = group.cases[0].record
    for side, case in ((side, case) for side, case in _further(group) if case.pending):
        try:
            if one_model and _work(a) == _work(case.record):
                raise UsageError(
                    "not-comparable",
                    "The flag that was given for each side changes nothing for this model on this device, "
                    f"so A and {side} are the same. Check the flag and -d.",
                )
            _check(a, case.record, side, force, warnings)
        except UsageError as error:
            case.end(error)


def _check(a: CaseRecord, b: CaseRecord, side: str, force: bool, problems: list[Problem]) -> None:
    found = comparison.check_alike(comparison.facts(a), comparison.facts(b), force, side)
    problems += [problem for problem in found if problem not in problems]


def _work(case: CaseRecord) -> object:
    """What a prepared case really runs."""
    tokenizer = case.options.get("tokenizer") if "max_new_tokens" in case.settings else None
    chosen = [case.settings.get(name) for name in PER_SIDE]
    return case.runner, case.provenance, chosen, tokenizer


def _too_few(comparisons: Sequence[Comparison], sides: int) -> list[Problem]:
    fewest = ratios.fewest_pairs(sides)
    problems = (
        Problem(
            "too-few-pairs",
            "warning",
            f"A verdict needs {fewest} rounds of each side, and there are {one.pairs}. Allow more.",
            device=one.device,
        )
        for one in comparisons
        if one.headline and one.pairs < fewest
    )
    return list(dict.fromkeys(problems))
