"""How a run ends, for the command line and the API alike: its summary, its JUnit file and its exit code."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.base.errors import PocketbenchError, UsageError, from_os_error
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import history_check, overwriting
from orchestrator.commands import run as run_command
from orchestrator.measure import foresight, planning
from orchestrator.options import RunOptions, validation
from orchestrator.options import suite as suites
from orchestrator.report import junit
from orchestrator.results import requirements
from orchestrator.results.record import RunRecord
from orchestrator.results.rows import Results
from orchestrator.results.summary import Summary, summarize

EXIT_REGRESSION = 3
UNFINISHED = PocketbenchError(
    "interrupted", "The run is still going, or was ended before it could report. See its output."
)


def run(
    values: Mapping[str, Any], suite: Path | None, progress: Progress, out: Path | None = None
) -> Summary:
    """`values` are loose options, by declared name. `out` is where the caller will write the result."""
    with reporting_failure(values, suite, out) as (report, suite_file):
        requests, options = run_command.requested(values, suite_file)
        _report_failure(report, UNFINISHED)  # A run that is killed gets no later chance.
        fallback = _may_fall_back(options, suite)
        return measured(
            lambda: run_command.run(requests, options, progress, fallback=fallback, may_skip_all=bool(suite)),
            options.junit,
        )


def dry_run(
    values: Mapping[str, Any], suite: Path | None, out: Path | None = None
) -> tuple[planning.Plan, list[Problem], int]:
    """The plan of that run, what is wrong with it, and the exit code that the run would have for that."""
    with reporting_failure(values, suite, out) as (_, suite_file):
        requests, options = run_command.requested(values, suite_file)
    plan = planning.plan(requests, options, fallback=_may_fall_back(options, suite))
    foresight.rehearse(plan.groups, plan.exports)
    problems = plan.problems + history_check.before_run(options)
    problems += [problem for case in plan.cases for problem in case.record.problems]
    if any(case.options.require for case in plan.cases):
        foreseen = summarize(
            RunRecord(run_id="", time="", cases=[case.record for case in plan.cases])
        ).problems
        problems += [replace(p, time=None, run_id=None) for p in foreseen if p.id == requirements.UNJUDGED]
    ending = [] if any(case.pending for case in plan.cases) else [run_command.NO_CASE_RAN]
    return plan, problems, failure_code(Results(problems=problems + ending))


def _may_fall_back(options: RunOptions, suite: Path | None) -> bool:
    """Where a program reads the outcome, nobody would see the notice that the host stood in for a phone."""
    return not (suite or options.junit)


def measured(measure: Callable[[], RunRecord], junit_file: Path | None = None) -> Summary:
    """Call `measure`, and summarize the run as far as it got."""
    try:
        summary = summarize(measure())
    except run_command.Stopped as stopped:
        summary = summarize(stopped.run)
        summary.interrupted = stopped.exit_code
    if junit_file:
        try:
            junit.write(junit_file, junit.render(summary))
        except OSError as error:  # The figures must still be shown.
            summary.problems.append(from_os_error(error).problem())
    return summary


def exit_code(summary: Summary, fail_on_regression: bool = False) -> int:
    if summary.interrupted:
        return summary.interrupted
    if fail_on_regression and any(one.is_regression for one in summary.comparisons):
        return EXIT_REGRESSION
    return failure_code(summary)


def failure_code(results: Results) -> int:
    ids = {problem.id for problem in results.problems}
    if run_command.NO_CASE_RAN.id in ids:
        return UsageError.exit_code
    if requirements.BROKEN in ids:
        return EXIT_REGRESSION
    return PocketbenchError.exit_code if results.failed else 0


@contextmanager
def reporting_failure(
    values: Mapping[str, Any], suite: Path | None, out: Path | None
) -> Iterator[tuple[Path | None, suites.SuiteFile | None]]:
    """Refuse outputs that would destroy something. Then let no failure leave yesterday's JUnit file standing.

    It yields that file's path, and the suite as it was read. The values and the suite may be faulty.
    """
    flags = validation.recognized(values)
    suite_file = suites.SuiteFile(suite) if suite else None
    defaults, *benchmarks = suites.peek(suite_file) if suite_file else [{}]
    tables = [defaults | flags, *benchmarks]
    names = validation.listed("junit", tables[0].get("junit"))
    report = Path(names[0]) if names and isinstance(names[0], str | os.PathLike) else None
    if report and report.is_dir():
        raise UsageError("bad-option", f"--junit needs a file's name, and {report} is a folder.")
    # The report is checked alone first, since the refusal of another output is written to it.
    overwriting.check([table | {"trace": None} for table in tables], inputs=[suite])
    try:
        overwriting.check(tables, out, [suite])
        yield report, suite_file
    except (PocketbenchError, OSError) as error:
        _report_failure(report, error if isinstance(error, PocketbenchError) else from_os_error(error))
        raise
    except KeyboardInterrupt:
        _report_failure(report, UNFINISHED)
        raise


def _report_failure(report: Path | None, error: PocketbenchError) -> None:
    if report:
        with suppress(OSError, ValueError):  # The failure itself matters more.
            junit.write(report, junit.refusal(error))
