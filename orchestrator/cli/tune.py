"""`pocketbench tune`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any

import typer

from orchestrator.cli import common, completion
from orchestrator.cli.common import OutFlag, VerboseFlag
from orchestrator.options.tuning import tune_options


class TuningFormat(StrEnum):
    table = "table"
    json = "json"
    markdown = "markdown"


def register(app: typer.Typer) -> None:
    app.command()(tune)


def _by_suffix(context: typer.Context, chosen: Any) -> Any:
    try:
        return common.by_suffix(context, chosen)
    except ValueError:
        raise typer.BadParameter("tune writes no CSV. Give -o a .json, .md or .html file.") from None


@common.with_options(
    tune_options(),
    rounds=("Confirm the winner with this many fresh rounds.", "20"),
    max_time=("Let the rounds take this long, times the number of candidates that race.", ""),
    require=(
        "Choose only a candidate within this limit, as in 'tokens/s>=20'. Repeat the flag for more.",
        "",
    ),
    backend=("Try only these backends, as in xnnpack,vulkan.", ""),
    quant=("Try only these quantizations, as in none,int8.", ""),
    threads=("Try only these thread counts, as in 2,4.", ""),
)
def tune(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL",
            help="Give models to export, or ready files to choose among.",
            autocompletion=completion.models,
        ),
    ],
    optimize: Annotated[
        str | None,
        typer.Option(
            metavar="METRIC",
            help="Choose the winner by this metric, such as model_size.",
            show_default="the headline metric",
            autocompletion=completion.metric_names,
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and run nothing.")] = False,
    format: Annotated[TuningFormat, common.format_option(TuningFormat, _by_suffix)] = TuningFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Find the best backend, quantization and threads within your limits.

    It tries every combination that the device can take, unless --backend, --quant or --threads lists fewer.
    """
    with common.command(format, ["rows", "choices"], verbose, out) as progress:
        from orchestrator.commands import outcome
        from orchestrator.commands import tune as tune_command
        from orchestrator.report import tune as tune_report
        from orchestrator.results.rows import Results

        if dry_run:
            plan, code = tune_command.dry_run(models, common.given(values), optimize, out)
            text = tune_report.render_plan(plan, common.drawn_as(format, out), out is not None)
            common.print_report(text, Results(problems=plan.problems), format, out)
            raise typer.Exit(code)
        result = tune_command.tune(models, common.given(values), optimize, progress, out)
        text = tune_report.render(result, common.drawn_as(format, out), out is not None)
        common.print_report(text, result, format, out)
        if result.rows and result.run_id:
            progress.note(f"Saved as run {result.run_id}.")
        raise typer.Exit(result.interrupted or outcome.failure_code(result))
