"""`pocketbench bisect`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any

import typer

from orchestrator.cli import common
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
@common.with_options(bisect_options(), repeatable=declared(Options).keys() - declared(RoundOptions).keys())
def bisect(
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL", help="One model, or several from the good one to the bad one."),
    ],
    good: Annotated[
        str | None, typer.Option(metavar="REV", help="A commit from before the slowdown.")
    ] = None,
    bad: Annotated[str | None, typer.Option(metavar="REV", help="A later commit that has it.")] = None,
    build: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help="A shell command that writes a commit's model, --aar or --binary."
        ),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to judge (default: the headline metric).")
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="PCT", help="The smallest difference of the ends that counts (default 1.5)."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Accept ends with unequal shapes or token counts.")
    ] = False,
    format: Annotated[
        BisectionFormat, typer.Option(help="How to print the result.", callback=_by_suffix)
    ] = BisectionFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Find the model, build or commit that brought a slowdown. --rounds is the most for one step (60).

    \b
      pocketbench bisect v1.pte v2.pte v3.pte v4.pte
      pocketbench bisect mv2 --aar mon.aar --aar tue.aar --aar wed.aar
      pocketbench bisect net.py:build --good v1.2 --bad main
      pocketbench bisect out/net.pte --good v1.2 --bad main --build 'make pte'
    """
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
