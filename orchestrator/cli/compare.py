"""`pocketbench compare`."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any

import typer

from orchestrator.cli import common
from orchestrator.cli.common import OutFlag, VerboseFlag
from orchestrator.options import HISTORY, PER_SIDE, Options, RunOptions, declared

LEFT_OUT = (
    "model", "baseline", "baseline_name",
    "sustained", "precision", "run_individual", "trace", "output",
    "output_folder", "text_output", "measure_memory", "sleep_between_net_and_operator",
)  # fmt: skip
FLAGS = [
    *(name for name in declared(Options) if name not in LEFT_OUT),
    *(name for name, option in declared(RunOptions).items() if option.opt.group == HISTORY),
    "wait_for_lock",
    "wait_for_device",
    "run_dir",
]


class ComparisonFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


def register(app: typer.Typer) -> None:
    app.command()(compare)


@common.with_options(FLAGS, repeatable=PER_SIDE)
def compare(
    subjects: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL|RUN", help="Two models, two saved runs, or one model with a flag given twice."
        ),
    ],
    threshold: Annotated[
        float, typer.Option(metavar="PCT", help="The smallest difference that counts.")
    ] = 1.5,
    fail_on_regression: Annotated[
        bool, typer.Option("--fail-on-regression", help="Exit 3 if B's headline metric is worse.")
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
    """Tell whether B is really faster or slower than A. --rounds is the number of pairs (30)."""
    with common.command(format, ["comparisons"], verbose, out) as progress:
        from orchestrator.commands import compare as compare_command
        from orchestrator.report import compare as compare_report
        from orchestrator.report import markdown, terminal

        result = compare_command.compare(
            subjects, common.given(values), progress, threshold=threshold, force=force
        )
        found = [one.to_json() for one in result.comparisons]
        if format is ComparisonFormat.json:
            rows = [row.to_json() for row in result.rows]
            common.print_json({"comparisons": found, "rows": rows}, result.problems, out)
        elif format is ComparisonFormat.markdown:
            common.print_text(
                compare_report.as_markdown(result.comparisons) + markdown.problems(result.problems), out
            )
        elif format is ComparisonFormat.csv:
            common.print_text(compare_report.as_csv(result.comparisons), out)
        else:
            common.print_text(
                terminal.render(compare_report.renderable(result.comparisons), out is not None), out
            )
        if out or format in (ComparisonFormat.table, ComparisonFormat.csv):
            common.print_problems(result.problems)
        regression = common.EXIT_REGRESSION if fail_on_regression and result.regressed else 0
        failed = any(problem.severity == "error" for problem in result.problems)
        raise typer.Exit(result.interrupted or regression or (common.EXIT_FAILED if failed else 0))
