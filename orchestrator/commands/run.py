"""One run from end to end: plan, export, measure, save, and record in the history."""

from __future__ import annotations

import math
import platform
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from orchestrator import export
from orchestrator.base import installation, revision, storage
from orchestrator.base.errors import PocketbenchError, UsageError, from_os_error
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import history_check
from orchestrator.export.sources import BUILT_IN
from orchestrator.measure import case_options, planning, rack
from orchestrator.measure.cases import Group
from orchestrator.measure.cooling import Clock
from orchestrator.measure.executor import Context
from orchestrator.measure.planning import Plan
from orchestrator.options import OUR_RUNNERS, Options, RunOptions, suite, validation
from orchestrator.results import comparison, rounds, run_folder, summary
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.results.rows import timestamp

RESUME_LOOKS_BACK = 200
"""Runs."""
NO_PHONE = "No phone was found, so this computer was chosen. If one is attached, run `pocketbench doctor`."
NOTHING_MEASURED = Problem(
    "nothing-measured", "error", "The deadline came before anything was measured. Allow the run more time."
)
NO_CASE_RAN = Problem(
    "no-case-ran", "error", "No case can run on any device of this run. Change the cases, or the devices."
)


class Stopped(KeyboardInterrupt):
    """An interrupt, with the run as far as it got."""

    def __init__(self, run: RunRecord, exit_code: int) -> None:
        super().__init__()
        self.run, self.exit_code = run, exit_code


def requested(
    values: Mapping[str, Any], suite_file: suite.Source | None = None
) -> tuple[list[Options], RunOptions]:
    """The cases that loose values ask for, alone or laid over a suite."""
    settings, run_values = validation.split(values)
    if suite_file:
        loaded = suite.load(suite_file, settings | run_values, BUILT_IN)
        return loaded.requests, loaded.whole
    if not settings.get("model"):
        raise UsageError("bad-option", "No model was given. Try `pocketbench run mv2`, or pass --suite FILE.")
    return validation.expand(settings), validation.run_options(run_values)


def run(
    requests: Sequence[Options],
    run_options: RunOptions,
    progress: Progress,
    *,
    fallback: bool = False,
    may_skip_all: bool = True,
) -> RunRecord:
    """Measure these cases. With `fallback`, no phone at all means the host. For the rest, see `execute`."""
    started = Clock().now()
    planned = planning.plan(requests, run_options, fallback=fallback, progress=progress)
    request = case_options.fingerprint(
        [case_options.stored(options) for options in requests], run_options.shard
    )
    return execute(
        planned, run_options, progress, request=request, started=started, may_skip_all=may_skip_all
    )


@storage.using_cache()
def execute(
    planned: Plan,
    run_options: RunOptions,
    progress: Progress,
    *,
    request: str = "",
    started: float | None = None,
    may_skip_all: bool = False,
    always_resume: bool = False,
    may_time_nothing: bool = False,
    export_models: Callable[[Context], None] | None = None,
) -> RunRecord:
    """Carry a plan out. If its input is so bad that nothing can run, raise `UsageError` and keep nothing.

    With `may_skip_all`, a run whose every case is skipped is kept, as a farm needs it of each phone.
    With `always_resume`, an interrupted run of the same request goes on without --resume.
    With `may_time_nothing`, the caller judges a run in which no case got a round.
    `export_models` takes the place of `planning.export_models`.
    """
    _raise_if_no_case_can_run(planned, may_skip_all)
    resume = run_options.resume or always_resume
    resumed = _resumed(planned, run_options, request, progress) if resume else None
    folder = resumed or _new(planned, replace(run_options, resume=resume), request)
    context = Context(folder, progress)
    context.deadline = (started or context.clock.now()) + (run_options.deadline or math.inf)
    for problem in planned.problems:
        if problem.id == "host-fallback":  # Said now too, so that nobody waits for the wrong figures.
            progress.note(problem.message)
    for doubt in history_check.before_run(run_options):
        progress.note(doubt.message)
    record = folder.run
    try:
        planning.obtain_apps(planned, progress)
        with export.one_process():
            if export_models:
                export_models(context)
            else:
                planning.export_models(planned, progress, lambda: not context.past_deadline())
        _raise_if_no_case_can_run(planned, may_skip_all)
        folder.save()
        rack.measure(planned.groups, context, run_options)
        record.finished = True
    except KeyboardInterrupt as interrupt:
        again = "the same command" if always_resume else "the same command with --resume"
        message = f"Interrupted. The finished rounds are kept; {again} goes on."
        record.problems.append(Problem("interrupted", "error", message))
        _keep(folder, run_options)
        raise Stopped(record, getattr(interrupt, "exit_code", 130)) from None
    except OSError as error:
        record.problems.append(from_os_error(error).problem())
    try:
        _raise_if_no_case_can_run(planned, may_skip_all)  # Some input shows itself bad only on the device.
    except UsageError:
        folder.discard()
        raise
    if not may_time_nothing and all(c.state == "skipped" and not rounds.timed(c) for c in record.cases):
        late = any(problem.id == "deadline" for case in record.cases for problem in case.problems)
        record.problems.append(NOTHING_MEASURED if late else NO_CASE_RAN)
    _keep(folder, run_options)
    return record


def _raise_if_no_case_can_run(planned: Plan, may_skip_all: bool) -> None:
    cases = planned.cases
    errors = [case.error for case in cases if case.error and case.error.id != "partner-failed"]
    if any(case.pending or rounds.in_turns(case.record) for case in cases):
        return
    refusals = [error for error in errors if isinstance(error, UsageError) and error.id != "deadline"]
    if len(refusals) < len(errors) or (may_skip_all and all(e.severity == "skipped" for e in refusals)):
        return
    if refusals:
        fell_back = any(problem.id == "host-fallback" for problem in planned.problems)
        about_host = refusals[0].id.startswith("extra-") or refusals[0].severity == "skipped"
        lines = [error.message for error in refusals]
        if fell_back and about_host:
            lines.append(NO_PHONE)
        raise UsageError(refusals[0].id, "\n".join(dict.fromkeys(lines)))


def _new(planned: Plan, run_options: RunOptions, request: str) -> run_folder.Folder:
    if run_options.run_dir and (run_options.run_dir / run_folder.RESULT).exists():
        raise UsageError(
            "run-exists",
            f"{run_options.run_dir} already holds a run. Name another folder"
            + ("." if run_options.resume else ", or pass --resume."),
        )
    record = RunRecord(
        run_id=run_folder.new_id(),
        time=timestamp(),
        request=request,
        versions={
            "pocketbench": installation.version(),
            "python": platform.python_version(),
        },
        cases=[case.record for case in planned.cases],
        problems=list(planned.problems),
    )
    checkout = _revision(planned, run_options)
    record.file_under(checkout)
    record.problems += () if run_options.no_history else checkout.problems
    record.problems += run_folder.misdated_runs()
    return run_folder.Folder(record, run_options.run_dir)


def _revision(planned: Plan, run_options: RunOptions) -> revision.Revision:
    models = {case.options.model for case in planned.cases}
    return revision.detect(run_options.commit, run_options.branch, run_options.tag, models)


def _resumed(
    planned: Plan, run_options: RunOptions, request: str, progress: Progress
) -> run_folder.Folder | None:
    """The newest run of the same request, if it was cut short, with its rounds handed to the plan."""
    path, record = _newest(request, run_options.run_dir)
    if record is None or (
        record.finished and all(p.id != "deadline" for c in record.cases for p in c.problems)
    ):
        if run_options.resume:
            progress.note("No interrupted run of these cases was found, so this is a new one.")
        return None
    if record.commit != (checkout := _revision(planned, run_options)).commit:
        progress.note(f"Run {record.run_id} measured another commit, so it is not resumed.")
        return None
    progress.note(f"Resuming run {record.run_id}.")
    record.uncommitted_changes |= checkout.uncommitted
    earlier = {case.request: case for case in record.cases}
    for group in planned.groups:
        _reopen_if_changed(group, earlier)
    for case in planned.cases:
        if (old := earlier.pop(case.record.request, None)) is None:
            continue
        case.resume(old)
    for old in list(earlier.values()):
        if added := planned.rejoin(old):
            added.record.group = old.group
            planned.groups[old.group].cases.append(added)
            added.resume(earlier.pop(old.request))
    # What is left ran on a phone that has gone since. Its rounds stay.
    for old in earlier.values():
        old.group, old.baseline = len(planned.groups), None
        if old.state == "pending":
            old.state = "failed"
            old.problems.append(
                Problem("device-not-found", "error", "Its phone is gone. Attach it and run again.")
            )
    record.cases = [*(case.record for case in planned.cases), *earlier.values()]
    record.finished, record.problems, record.conclusion = False, list(planned.problems), None
    return run_folder.Folder(record, path)


def _reopen_if_changed(group: Group, earlier: Mapping[str, CaseRecord]) -> None:
    """A finished case whose files have changed is measured again, with those that it took turns with."""
    known = [(case, old) for case in group.pending if (old := earlier.get(case.record.request))]
    if any(old.files_hash not in (None, case_options.files_hash(case.options)) for case, old in known):
        for _, old in known:
            old.state = "pending"


def _newest(request: str, run_dir: Path | None) -> tuple[Path | None, RunRecord | None]:
    for path in [run_dir] if run_dir else islice(run_folder.newest_first(), RESUME_LOOKS_BACK):
        with suppress(UsageError):
            if (record := run_folder.load(path)).request == request:
                return path, record
    return None, None


def _name_the_runtime(record: RunRecord) -> None:
    """Name each ExecuTorch that ran, or none if one is unknown, as that of an --aar is."""
    ours = [case for case in record.cases if case.runner in OUR_RUNNERS and rounds.timed(case)]
    versions = {comparison.runtime_version(case) or "" for case in ours}
    record.versions.pop("executorch", None)
    if versions and all(versions):
        record.versions["executorch"] = ", ".join(sorted(versions))


def _keep(folder: run_folder.Folder, run_options: RunOptions) -> None:
    """Save and record. A failure here becomes one of the run's problems, so the figures still print."""
    record = folder.run
    if not any(case.rounds or case.state != "pending" for case in record.cases) and not folder.path.exists():
        return
    _name_the_runtime(record)
    later = f"The run is kept: `pocketbench history import {folder.path}` records it later."
    try:
        folder.save()
        record.saved = True
    except OSError as error:
        later = "The run's folder could not be saved either, so keep any figures that are shown here."
        if (problem := from_os_error(error).problem()).id not in [known.id for known in record.problems]:
            record.problems.append(problem)
    if run_options.no_history:
        return
    from orchestrator import history

    try:
        made_at = revision.Revision(record.commit, record.branch, tuple(record.tags))
        history.record(summary.summarize(record), run_options.db, revision=made_at)
    except PocketbenchError as error:
        record.problems.append(Problem(error.id, "error", f"{error} {later}"))
