"""`pocketbench run`."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperOption

from orchestrator.cli import common
from orchestrator.cli.common import OutFlag, RowFormat, RowFormatFlag, VerboseFlag
from orchestrator.options import BuiltIn, Options, RunOptions, declared

if TYPE_CHECKING:
    from orchestrator.base.progress import Progress
    from orchestrator.report.run import RowTable
    from orchestrator.results.summary import Summary

MODEL_HELP = (
    f"A .pte, a .pt2, FILE.py:FUNCTION, hf:OWNER/NAME, a folder, or a built-in: {', '.join(BuiltIn)}."
)
OPTIONS = declared(Options) | declared(RunOptions)
MAIN_OPTIONS = (
    "name", "backend", "quant", "quality", "tokenizer", "prompt", "prompt_tokens", "max_new_tokens", "device",
    "device_label", "threads", "rounds", "max_time", "require", "junit", "db",
)  # fmt: skip
"""--help describes these, and only names the others."""


def register(app: typer.Typer) -> None:
    others = [option for name, option in OPTIONS.items() if name not in MAIN_OPTIONS]
    parameters = inspect.signature(run).parameters
    for option in others:
        parameters[option.name].default.hidden = True
    flags = " ".join(flag for option in others for flag in (option.flag, *option.opt.aliases))
    app.command(epilog=f"--help-all describes the other flags:\n\n{flags}")(run)


def _show_all_help(context: typer.Context, asked: bool) -> None:
    if asked:
        context.command.epilog = None
        for parameter in context.command.params:
            if isinstance(parameter, TyperOption):
                parameter.hidden = False
        typer.echo(context.get_help())
        raise typer.Exit


@common.with_options(OPTIONS)
def run(
    models: Annotated[list[str] | None, typer.Argument(metavar="MODEL", help=MODEL_HELP)] = None,
    suite: Annotated[Path | None, typer.Option(metavar="FILE", help="Run the cases of a TOML suite.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the cases, and run nothing.")] = False,
    format: RowFormatFlag = RowFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    help_all: Annotated[
        bool, typer.Option("--help-all", help="Describe every flag.", callback=_show_all_help, is_eager=True)
    ] = False,
    **values: Any,
) -> None:
    """Benchmark models on a phone, or on this computer.

    Most runs need only a model. For example:

    \b
      pocketbench run mv2
      pocketbench run model.pte -d host --threads 1,2,4
      pocketbench run tiny-llama --prompt-tokens 16,128 --max-new-tokens 32
      pocketbench run mv2 --require 'inference_latency<=20'
      pocketbench run --suite bench.toml -d all --junit junit.xml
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
