"""How a run ends, for the command line and the API alike: its summary, its JUnit file and its exit code."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError, UsageError, from_os_error
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import run as run_command
from orchestrator.measure import planning
from orchestrator.report import junit
from orchestrator.results.record import RunRecord
from orchestrator.results.summary import Summary, summarize

EXIT_REGRESSION = 3


def run(values: Mapping[str, Any], suite: Path | None, progress: Progress) -> Summary:
    """`values` are loose options, by declared name. Without a suite, no phone at all means the host."""
    with _refusal_in_junit(values.get("junit")):
        requests, options = run_command.requested(values, suite)
    return measured(lambda: run_command.run(requests, options, progress, fallback=not suite), options.junit)


def dry_run(values: Mapping[str, Any], suite: Path | None) -> tuple[planning.Plan, list[Problem], int]:
    """The plan of that run, what is wrong with it, and the exit code that the run would have for that."""
    with _refusal_in_junit(values.get("junit")):
        requests, options = run_command.requested(values, suite)
    plan = planning.plan(requests, options, fallback=not suite)
    problems = [*plan.problems, *(problem for case in plan.cases for problem in case.record.problems)]
    failed = any(problem.severity == "error" for problem in problems)
    # As in a real run, only a suite may have every case skipped.
    if not any(case.pending for case in plan.cases) and (failed or not suite):
        return plan, problems, UsageError.exit_code
    return plan, problems, PocketbenchError.exit_code if failed else 0


def measured(measure: Callable[[], RunRecord], junit_file: Path | None = None) -> Summary:
    """Call `measure`, and summarize the run as far as it got."""
    try:
        with _refusal_in_junit(junit_file):
            summary = summarize(measure())
    except run_command.Stopped as stopped:
        summary = summarize(stopped.run)
        summary.interrupted = stopped.exit_code
    if junit_file:
        try:
            storage.write_text(junit_file, junit.render(summary))
        except OSError as error:  # The figures must still be shown.
            summary.problems.append(from_os_error(error).problem())
    return summary


def exit_code(summary: Summary, fail_on_regression: bool = False) -> int:
    if summary.interrupted:
        return summary.interrupted
    if fail_on_regression and any(one.headline and one.verdict == "worse" for one in summary.comparisons):
        return EXIT_REGRESSION
    return PocketbenchError.exit_code if summary.failed else 0


@contextmanager
def _refusal_in_junit(name: object) -> Iterator[None]:
    """A run that never began must not leave yesterday's report standing. `name` may be unchecked input."""
    path = Path(name) if isinstance(name, str | os.PathLike) else None
    if path and path.is_dir():
        raise UsageError("bad-option", f"--junit needs a file's name, and {path} is a folder.")
    try:
        yield
    except PocketbenchError as error:
        if path:
            storage.write_text(path, junit.refusal(error))
        raise
