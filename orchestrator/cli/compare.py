"""`pocketbench compare`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any

import typer

from orchestrator.cli import common
from orchestrator.cli.common import OutFlag, VerboseFlag
from orchestrator.options import Options, RoundOptions, compare_options, declared


class ComparisonFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


def register(app: typer.Typer) -> None:
    app.command()(compare)


# A further value may be meant for a side, so each is collected: it is used or refused, and never dropped.
@common.with_options(compare_options(), repeatable=declared(Options).keys() - declared(RoundOptions).keys())
def compare(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL|RUN", help="Models, saved runs, or one model with a flag given for each side."
        ),
    ],
    threshold: Annotated[
        float, typer.Option(metavar="PCT", help="The smallest difference that counts.")
    ] = 1.5,
    fail_on_regression: Annotated[
        bool,
        typer.Option("--fail-on-regression", help="Exit 3 if a side's headline metric is worse than A's."),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Accept unequal devices, shapes or token counts.")
    ] = False,
    format: Annotated[
        ComparisonFormat, typer.Option(help="How to print the result.", callback=common.by_suffix)
    ] = ComparisonFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Tell whether B, C and so on are really faster or slower than A. --rounds is for each side (30 or more).

    \b
      pocketbench compare old.pte new.pte --fail-on-regression
      pocketbench compare mv2 --threads 1,2,4
      pocketbench compare llm.pte llm.gguf --binary llama-bench
      pocketbench compare 20261201-020000 latest
    """
    keys = ["comparisons", *(["profile_changes"] if values["profile"] else [])]
    with common.command(format, keys, verbose, out) as progress:
        from orchestrator.commands import compare as compare_command
        from orchestrator.commands import outcome
        from orchestrator.report import compare as compare_report

        given = common.given(values)
        summary = compare_command.compare(
            subjects,
            given,
            progress,
            threshold=threshold,
            force=force,
            out=out,
            fallback=not fail_on_regression,
        )
        text = compare_report.render(summary, common.drawn_as(format, out), out is not None)
        common.print_report(text, summary, format, out)
        if summary.run.saved:
            progress.note(f"Saved as run {summary.run.run_id}.")
        raise typer.Exit(outcome.exit_code(summary, fail_on_regression))
