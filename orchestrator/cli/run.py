"""`pocketbench run`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import common
from orchestrator.cli.common import OutFlag, RowFormat, RowFormatFlag, VerboseFlag
from orchestrator.options import Options, RunOptions, declared

if TYPE_CHECKING:
    from rich.console import RenderableType

    from orchestrator.base.progress import Progress
    from orchestrator.results.record import RunRecord
    from orchestrator.results.rows import Row

MODEL_HELP = "A built-in name, a .pte, a .pt2, FILE.py:FUNCTION, hf:OWNER/NAME or a folder."


def register(app: typer.Typer) -> None:
    app.command()(run)


@common.with_options([*declared(Options), *declared(RunOptions)])
def run(
    models: Annotated[list[str] | None, typer.Argument(metavar="MODEL", help=MODEL_HELP)] = None,
    suite: Annotated[Path | None, typer.Option(metavar="FILE", help="Run the cases of a TOML suite.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the cases, and run nothing.")] = False,
    format: RowFormatFlag = RowFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Benchmark models on a phone, or on this computer."""
    with common.command(format, verbose=verbose, out=out) as progress:
        from orchestrator.commands import run as run_command

        given = common.given(values | {"model": [*(models or []), *(values["model"] or [])]})
        with _refusal_in_junit(Path(given["junit"]) if "junit" in given else None):
            requests, whole = run_command.requested(given, suite)
        if dry_run:
            _show_plan(requests, whole, suite is None, format, out)
        else:
            report(
                lambda: run_command.run(requests, whole, progress, fallback=suite is None),
                whole,
                format,
                out,
                progress,
            )


def report(
    measure: Callable[[], RunRecord],
    whole: RunOptions,
    format: RowFormat,
    out: Path | None,
    progress: Progress,
    table: Callable[[Sequence[Row]], RenderableType] | None = None,
) -> None:
    """Measure, print the run as far as it got, and exit with its code. `table` replaces the usual one."""
    from orchestrator.base import storage
    from orchestrator.commands import run as run_command
    from orchestrator.results import summary

    code = 0
    try:
        with _refusal_in_junit(whole.junit):
            record = measure()
    except run_command.Stopped as stopped:
        record, code = stopped.run, stopped.exit_code
    results = summary.summarize(record)
    common.print_results(results, format, out, record, table)
    if whole.junit:
        from orchestrator.report import junit

        storage.write_text(whole.junit, junit.render(record, results))
    if results.rows:
        progress.note(f"Saved as run {record.run_id}.")
    raise typer.Exit(code or (common.EXIT_FAILED if results.failed else 0))


@contextmanager
def _refusal_in_junit(path: Path | None) -> Iterator[None]:
    """A run that never began must not leave yesterday's report standing."""
    from orchestrator.base import storage
    from orchestrator.base.errors import PocketbenchError, UsageError

    if path and path.is_dir():
        raise UsageError("bad-option", f"--junit needs a file's name, and {path} is a folder.")
    try:
        yield
    except PocketbenchError as error:
        if path:
            from orchestrator.report import junit

            storage.write_text(path, junit.refusal(error))
        raise


def _show_plan(
    requests: Sequence[Options], whole: RunOptions, fallback: bool, format: RowFormat, out: Path | None
) -> None:
    from orchestrator.base.errors import UsageError
    from orchestrator.cli import dry_run as dry_run_output
    from orchestrator.measure import planning
    from orchestrator.report import terminal

    if format not in (RowFormat.table, RowFormat.json):
        raise UsageError(
            "bad-option", f"--dry-run has no rows to write as {format}. Use --format table or json."
        )
    plan = planning.plan(requests, whole, fallback=fallback)
    problems = [*plan.problems, *(problem for case in plan.cases for problem in case.record.problems)]
    if format is RowFormat.json:
        common.print_json({"rows": [], "cases": dry_run_output.to_json(plan)}, problems, out)
    else:
        common.print_text(terminal.render(dry_run_output.renderable(plan), plain=out is not None), out)
        common.print_problems(problems)
    failed = any(problem.severity == "error" for problem in problems)
    # As in a real run, only a suite may have every case skipped.
    if not any(case.pending for case in plan.cases) and (failed or fallback):
        raise typer.Exit(common.EXIT_USAGE)
    if failed:
        raise typer.Exit(common.EXIT_FAILED)
