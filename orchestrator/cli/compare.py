"""`pocketbench compare`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any

import typer

from orchestrator.cli import common, completion
from orchestrator.cli.common import OutFlag, VerboseFlag
from orchestrator.options import PER_SIDE, Options, RoundOptions, compare_options, declared, flag

SIDES = f"""You can give these flags once, or once for each side: {", ".join(map(flag, PER_SIDE))}.
A second value of any other flag of a case is refused.

A flag that you give once applies to the sides whose runner takes it, and is refused if none does. If it sets
the work, as --threads, --prompt-tokens, --max-new-tokens, --calling-threads, --cold, --wipe-cache and the
pauses do, it applies to every side, and a side that cannot honour it is refused.

A flag that you give once for each side, or once for each side whose runner takes it, applies to those sides
in order. The value - leaves a side without it, as in `--aar - --aar mine.aar`. Put commas between one side's
--weights, --library or --env, as in `--env A=1,B=2`."""


class ComparisonFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


def register(app: typer.Typer) -> None:
    app.command(epilog=SIDES)(compare)


# A further value may be meant for a side, so each is collected: it is used or refused, and never dropped.
@common.with_options(
    compare_options(),
    repeatable=declared(Options).keys() - declared(RoundOptions).keys(),
    rounds=("Measure this many rounds of each side.", "30 or more"),
    max_time=("Spend at most this long on each side after A.", "600"),
)
def compare(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL|RUN",
            help="Give models, saved runs, or one model with a flag given for each side. A saved run is "
            "an id or its start, a folder, or `latest`.",
            autocompletion=completion.models_or_runs,
        ),
    ],
    threshold: Annotated[
        float, typer.Option(metavar="PCT", help="Count only a difference of at least this percentage.")
    ] = 1.5,
    fail_on_regression: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression", help="Exit with 3 if a side's headline metric is worse than A's."
        ),
    ] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Compare sides even if their devices, shapes or token counts differ."),
    ] = False,
    format: Annotated[
        ComparisonFormat, common.format_option(ComparisonFormat, common.by_suffix)
    ] = ComparisonFormat.table,
    out: OutFlag = None,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Tell whether one model, build or setting is really faster than another.

    Up to 26 sides, lettered in the order given, take turns on one device. Each is judged against side A.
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
