"""`pocketbench bisect`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any

import typer

from orchestrator.cli import common, completion
from orchestrator.cli.common import OutFlag, VerboseFlag
from orchestrator.options import Options, RoundOptions, declared
from orchestrator.options.bisecting import bisect_options


class BisectionFormat(StrEnum):
    table = "table"
    json = "json"
    markdown = "markdown"


def register(app: typer.Typer) -> None:
    app.command()(bisect)


def _by_suffix(context: typer.Context, chosen: Any) -> Any:
    try:
        return common.by_suffix(context, chosen)
    except ValueError:
        raise typer.BadParameter("bisect writes no CSV. Give -o a .json, .md or .html file.") from None


# Every value is collected: it is then one candidate's or refused, and never dropped.
@common.with_options(
    bisect_options(),
    repeatable=declared(Options).keys() - declared(RoundOptions).keys(),
    rounds=("Measure at most this many rounds of each side in one step.", "60"),
    max_time=("Measure for at most this long in all.", ""),
)
def bisect(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL",
            help="Give one model, or several in order from the good one to the bad one.",
            autocompletion=completion.models,
        ),
    ],
    good: Annotated[
        str | None, typer.Option(metavar="REV", help="Name a commit from before the slowdown.")
    ] = None,
    bad: Annotated[
        str | None, typer.Option(metavar="REV", help="Name a later commit that has the slowdown.")
    ] = None,
    build: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="Run this shell command at each commit to write its model, --aar or --binary.",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="METRIC",
            help="Judge this metric.",
            show_default="the headline metric",
            autocompletion=completion.metric_names,
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="PCT",
            help="Search only if the two ends differ by at least this percentage.",
            show_default="1.5, or 0 for model_size",
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Search even if the ends have unequal shapes or token counts.")
    ] = False,
    format: Annotated[
        BisectionFormat, common.format_option(BisectionFormat, _by_suffix)
    ] = BisectionFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Find the model, build or commit that brought a slowdown."""
    with common.command(format, ["candidates", "steps"], verbose, out, nulls=["culprit"]) as progress:
        from orchestrator.commands import bisect as bisect_command
        from orchestrator.report import bisect as bisect_report
        from orchestrator.results.rows import Results

        question = bisect_command.Question(good, bad, build, metric, threshold, force)
        result = bisect_command.bisect(models, common.given(values), question, progress, out)
        text = bisect_report.render(result, common.drawn_as(format, out), out is not None)
        common.print_report(text, Results(problems=result.problems), format, out)
        if result.run_id:
            progress.note(f"Saved as run {result.run_id}.")
        raise typer.Exit(result.exit_code)
