"""`compare`: two models or two runtime builds measured in turn, or two saved runs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import outcome, overwriting, saved_runs
from orchestrator.commands import run as run_command
from orchestrator.measure import planning
from orchestrator.measure.cases import Group
from orchestrator.options import PER_SIDE, Options, compare_options, declared, flag, validation
from orchestrator.results import comparison, ratios, run_folder
from orchestrator.results.comparison import Comparison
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
    if len(paths) != 2 or len(subjects) != 2:
        raise UsageError("bad-option", "Compare a saved run with one other saved run, or give two models.")
    if values:
        raise UsageError(
            "bad-option", f"{flag(next(iter(values)))} has no effect on saved runs. Leave it out."
        )
    result = saved_runs.compare(run_folder.load(paths[0]), run_folder.load(paths[1]), threshold, force)
    result.problems += _too_few(result.comparisons)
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
    run_options, sides = validation.run_options(run_values), _sides(subjects, settings)
    fallback = fallback and not sides[0].strict
    planned = planning.plan(sides, run_options, fallback=fallback, paired=True, progress=progress)
    warnings: list[Problem] = []
    for group in planned.groups:
        group.check = lambda pair: _check(pair, force, warnings, one_model=len(subjects) == 1)
    result = outcome.measured(lambda: run_command.execute(planned, run_options, progress))
    # What drift and correlation do to one side's own interval, pairing undoes.
    result.problems = warnings + [p for p in result.problems if p.id != "rounds-correlated"]
    for group in planned.groups:
        a, b = (case.record for case in group.cases)
        if not (saved_runs.can_be_judged(a) and saved_runs.can_be_judged(b)):
            continue
        try:
            # Without a pilot round, the token counts are known only now.
            _check(group, force, result.problems)
        except UsageError as error:
            result.problems.append(error.problem(device=a.device))
        else:
            if pair := comparison.compare(a, b, threshold, interleaved=True):
                result.pairs.append(pair)
    result.problems += _too_few(result.comparisons)
    return result


def _check(group: Group, force: bool, problems: list[Problem], one_model: bool = False) -> None:
    if one_model and _work(group.cases[0].record) == _work(group.cases[1].record):
        raise UsageError(
            "not-comparable",
            "The flag that was given twice changes nothing for this model on this device, so A and B are the "
            "same. Check the flag and -d.",
        )
    a, b = (comparison.facts(case.record) for case in group.cases)
    problems += [p for p in comparison.check_alike(a, b, force) if p not in problems]


def _work(case: CaseRecord) -> object:
    """What a prepared case really runs."""
    tokenizer = case.options.get("tokenizer") if "max_new_tokens" in case.settings else None
    chosen = [case.settings.get(name) for name in PER_SIDE]
    return case.provenance, chosen, tokenizer


def _sides(subjects: Sequence[str], settings: dict[str, Any]) -> list[Options]:
    """A's and B's options, for each device named."""
    for name, value in settings.items():
        shared = name not in (*PER_SIDE, "device") and declared(Options)[name].default != ()
        if shared and len(validation.listed(name, value)) > 1:
            raise UsageError(
                "bad-option",
                f"{flag(name)} applies to both sides, so it takes one value. To compare two, `run` with each "
                "and compare the saved runs.",
            )
    listed = {name: validation.listed(name, settings[name]) for name in PER_SIDE if name in settings}
    twice = {name: found for name, found in listed.items() if len(found) > 1}
    if long := [name for name, found in twice.items() if len(found) > 2]:
        raise UsageError("bad-option", f"{flag(long[0])} takes one value, or one for A and one for B.")
    if len(subjects) not in (1, 2) or (len(subjects) == 1 and not set(twice) - {"name"}):
        raise UsageError(
            "bad-option", "Give two models, two saved runs, or one model with a flag twice: --aar A --aar B."
        )
    sides = []
    for device in validation.listed("device", settings.get("device")) or [None]:
        for side, model in enumerate((subjects[0], subjects[-1])):
            own = {name: found[side] for name, found in twice.items()} | {"model": model, "device": device}
            own |= {} if side else {"require": None}  # B may be the very change that mends a broken limit.
            given = {name: value for name, value in (settings | own).items() if value is not None}
            sides.append(validation.single(given))
    return sides


def _too_few(comparisons: Sequence[Comparison]) -> list[Problem]:
    return [
        Problem(
            "too-few-pairs",
            "warning",
            f"A verdict needs {ratios.MIN_PAIRS} rounds of each side, and there are {one.pairs}. Allow more.",
            device=one.device,
        )
        for one in comparisons
        if one.headline and one.pairs < ratios.MIN_PAIRS
    ]
