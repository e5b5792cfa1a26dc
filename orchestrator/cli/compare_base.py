"""`pocketbench compare-base`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli import common, completion
from orchestrator.cli.common import OutFlag, VerboseFlag
from orchestrator.options import Options, compare_options, declared


class SummaryFormat(StrEnum):
    table = "table"
    json = "json"
    markdown = "markdown"


def by_suffix(context: typer.Context, chosen: SummaryFormat) -> Any:
    """There is no CSV for `-o FILE.csv` to imply."""
    return (
        chosen
        if str(context.params.get("out")).lower().endswith(".csv")
        else common.by_suffix(context, chosen)
    )


def register(app: typer.Typer) -> None:
    app.command("compare-base")(compare_base)


@common.with_options(
    [name for name in compare_options() if name in declared(Options)],
    rounds=("Measure this many rounds of each side.", "30 or more"),
    max_time=("Spend at most this long on each comparison.", "600"),
)
def compare_base(
    base: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER", help="Give a checkout of the base, as `git worktree add ../base main` makes."
        ),
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="Compare this model, in place of a suite.",
            autocompletion=completion.models,
        ),
    ] = None,
    suite: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare the cases of this suite.")
    ] = None,
    threshold: Annotated[
        float,
        typer.Option(
            metavar="PCT", min=0, max=100, help="Count only a difference of at least this percentage."
        ),
    ] = 1.5,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit with 3 if the change makes a case slower.")
    ] = False,
    format: Annotated[SummaryFormat, common.format_option(SummaryFormat, by_suffix)] = SummaryFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Compare this checkout's models with those of its base, on one phone. Run it in the checkout's root."""
    with common.command(format, ["cases"], verbose, out) as progress:
        from orchestrator.commands import compare_base as command
        from orchestrator.report import compare_base as report
        from orchestrator.results.rows import Results

        given = common.given({"model": model, **values})
        outcomes = command.compare_base(base, suite, given, progress, threshold=threshold, out=out)
        results = Results(problems=[problem for one in outcomes for problem in one.problems])
        common.print_report(report.render(outcomes, format, out is not None), results, format, out)
        raise typer.Exit(command.exit_code(outcomes, fail_on_regression))
