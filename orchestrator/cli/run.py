"""`pocketbench run`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import common, completion
from orchestrator.cli.common import OutFlag, RowFormat, RowFormatFlag, VerboseFlag
from orchestrator.options import Options, RunOptions, declared

if TYPE_CHECKING:
    from orchestrator.base.progress import Progress
    from orchestrator.report.run import RowTable
    from orchestrator.results.summary import Summary

MODEL_HELP = (
    "Give a .pte, a .pt2, FILE.py:FUNCTION, hf:OWNER/NAME, a model's folder, or the name of a built-in model."
)
OPTIONS = declared(Options) | declared(RunOptions)


def register(app: typer.Typer) -> None:
    app.command()(run)


@common.with_options(OPTIONS)
def run(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="MODEL", help=MODEL_HELP, autocompletion=completion.models)
    ] = None,
    suite: Annotated[Path | None, typer.Option(metavar="FILE", help="Run the cases of a TOML suite.")] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Show the plan, and run nothing. It refuses whatever the run would refuse before an export, "
            "and exports and pushes nothing. Of an hf: model, it fetches the configuration, the tokenizer "
            "and the chat template.",
        ),
    ] = False,
    format: RowFormatFlag = RowFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Measure how fast models run on a phone, or on this computer.

    Most runs need only a model, which is exported, pushed to the device and timed. Give --backend, --quant,
    --threads or a token count several values, as in 1,2,4, to measure a case for each.
    """
    with common.command(format, verbose=verbose, out=out) as progress:
        from orchestrator.cli import dry_run as dry_run_output
        from orchestrator.commands import outcome

        given = common.given(values | {"model": [*(models or []), *(values["model"] or [])]})
        if dry_run:
            raise typer.Exit(dry_run_output.show(given, suite, format, out))
        finish(outcome.run(given, suite, progress, out), format, out, progress)


def finish(
    summary: Summary, format: RowFormat, out: Path | None, progress: Progress, table: RowTable | None = None
) -> None:
    """Print a run, and exit with its code. `table` replaces the usual one."""
    from orchestrator.commands import outcome
    from orchestrator.report import run as run_report

    if format in run_report.FORMATS:
        text = run_report.render(summary, common.drawn_as(format, out), out is not None, table)
        common.print_report(text, summary, format, out)
    else:
        common.print_results(summary, format, out)
    if summary.rows and summary.run.saved:
        progress.note(f"Saved as run {summary.run.run_id}.")
    raise typer.Exit(outcome.exit_code(summary))
