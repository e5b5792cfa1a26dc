"""`bisect`: which one of a list of models or builds, or of a range of commits, made a metric worse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.base import storage
from orchestrator.base.errors import DeviceError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import overwriting
from orchestrator.commands import run as run_command
from orchestrator.commands.bisect import candidates as kinds
from orchestrator.commands.bisect import conclusion, metric
from orchestrator.commands.bisect.inquiry import Inquiry
from orchestrator.commands.bisect.policy import BisectPolicy
from orchestrator.commands.bisect.roster import Roster
from orchestrator.commands.bisect.search import MOST_TURNS
from orchestrator.measure import case_options, planning
from orchestrator.measure.cases import Group
from orchestrator.options import OUR_RUNNERS, RunOptions, flag, validation
from orchestrator.options.bisecting import bisect_options
from orchestrator.platforms.selection import Finder
from orchestrator.results import comparison, conclusions, ratios, run_folder
from orchestrator.results.bisection import Bisection

MAX_TEXT = 32_000
"""Of a revision, a metric or the build command, each of which may travel as one argument."""


@dataclass(frozen=True)
class Question:
    """The flags that only `bisect` has."""

    good: str | None = None
    bad: str | None = None
    build: str | None = None
    metric: str | None = None
    threshold: float | None = None
    force: bool = False


@storage.using_cache()
def bisect(
    models: Sequence[str],
    values: Mapping[str, Any],
    question: Question,
    progress: Progress,
    out: Path | None = None,
) -> Bisection:
    """`values` are loose options. `out` is where the caller will write the result."""
    settings, run_values = validation.split(values)
    if refused := [name for name in settings | run_values if name not in bisect_options()]:
        raise UsageError("bad-option", f"{flag(refused[0])} is not an option of `bisect`. Leave it out.")
    _check(question)
    overwriting.check([settings | run_values], out, models)
    run_options = replace(validation.run_options(run_values), no_history=True)
    candidates = _candidates(models, settings, question, progress)
    asked = candidates.asked[0]
    if (asked.rounds or MOST_TURNS) < ratios.MIN_PAIRS:
        raise UsageError(
            "bad-option", f"A step needs {ratios.MIN_PAIRS} rounds for a verdict. Raise --rounds."
        )
    judged = question.metric and metric.named(question.metric, asked.runner not in OUR_RUNNERS)
    if judged != metric.EXACT:
        _refuse_before_the_wait(candidates, run_options)

    roster = Roster(candidates, progress)
    inquiry = Inquiry(roster, progress, judged, question.threshold, asked.rounds or MOST_TURNS)
    with candidates.in_use():
        for place in inquiry.search.whole:
            if roster.obtain(place) is None:
                raise kinds.end_failure(candidates, place, roster.failures[place])
        if next(inquiry.search.run(), None) is not None:
            return _measured(inquiry, question, run_options, progress)
        return conclusion.conclude(inquiry, None)  # The files alone gave the answer.


def _check(question: Question) -> None:
    for name in ("good", "bad", "build", "metric"):
        text = getattr(question, name)
        if text is not None and not (
            isinstance(text, str) and 0 < len(text) <= MAX_TEXT and "\0" not in text
        ):
            raise UsageError("bad-option", f"{flag(name)} takes a text of 1 to {MAX_TEXT:,} characters.")
    threshold = question.threshold
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold < 100):
        raise UsageError(
            "bad-option", f"--threshold cannot be {threshold!r}. Give a percentage from 0 to 100."
        )


def _candidates(
    models: Sequence[str], settings: dict[str, Any], question: Question, progress: Progress
) -> kinds.Candidates:
    if not (question.good or question.bad or question.build):
        return kinds.Listed(models, settings)
    if not (question.good and question.bad and len(models) == 1):
        raise UsageError("bad-option", "To search commits, give one model, and both --good and --bad.")
    if "runtime_commit" in settings:
        raise UsageError("bad-option", "--runtime-commit would label every commit's AAR alike. Leave it out.")
    options = kinds.single(settings | {"model": models[0]})
    return kinds.Commits(options, question.good, question.bad, question.build, progress)


def _refuse_before_the_wait(candidates: kinds.Candidates, run_options: RunOptions) -> None:
    """Commits have no files before they are built, so for them only the device is checked."""
    good, bad = candidates.asked[0], candidates.asked[-1]
    if len(Finder().choose(good.device, not good.strict)) > 1:
        raise UsageError("bad-option", "A search runs on one device. Name one with -d.")
    if not candidates.subjects:
        ends = planning.plan([good, bad], run_options, fallback=True, paired=True).cases
        for place, case in zip((0, len(candidates.names) - 1), ends, strict=True):
            if case.error:
                raise kinds.end_failure(candidates, place, case.error)


def _measured(inquiry: Inquiry, question: Question, run_options: RunOptions, progress: Progress) -> Bisection:
    roster, ends = inquiry.roster, inquiry.search.whole
    candidates, sides = roster.candidates, [roster.options[end] for end in ends]
    planned = planning.plan(sides, run_options, fallback=not sides[0].strict, paired=True, progress=progress)
    (group,) = planned.groups
    for end, case in zip(ends, group.cases, strict=True):
        roster.enrol(end, case)
    warnings: list[Problem] = []
    group.policy = partial(BisectPolicy, inquiry)
    group.check = partial(_check_ends, force=question.force, warnings=warnings)
    planned.rejoin = roster.rejoin(group)
    for device in group.devices:
        device.removes_new_apps = True
    if candidates.subjects:  # The user may commit, or change branches, before the search goes on.
        run_options = replace(run_options, commit=candidates.names[-1])
    asked = [case_options.stored(replace(each, rounds=None, max_time=None)) for each in candidates.asked]
    request = case_options.fingerprint(
        "bisect", candidates.names, asked, question.build, inquiry.metric, group.cases[0].record.device
    )
    interrupted = None
    try:
        run = run_command.execute(planned, run_options, progress, request=request, always_resume=True)
    except run_command.Stopped as stopped:
        run, interrupted = stopped.run, stopped.exit_code
    if run.finished and any(isinstance(roster.error(end), DeviceError) for end in ends):
        run.finished = False  # When the phone is back, the same command goes on.
        run_folder.Folder(run, run_options.run_dir).save()
    result = conclusion.conclude(inquiry, run)
    result.problems += warnings
    result.interrupted = interrupted
    conclusions.keep(conclusions.Conclusion(bisection=result), run, run_options.run_dir)
    return result


def _check_ends(group: Group, force: bool, warnings: list[Problem]) -> None:
    good, bad = (comparison.facts(case.record) for case in group.cases[:2])
    warnings[:] = comparison.check_alike(good, bad, force)
