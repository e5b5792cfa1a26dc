"""`pocketbench export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli import common, completion
from orchestrator.options import ExportOptions, declared

OPTIONS = [name for name in declared(ExportOptions) if name not in ("model", "name", "weights")]
"""The model is an argument here. Only results have a name, and only a ready .pte has weights to give."""


def register(app: typer.Typer) -> None:
    app.command()(export)


@common.with_options(OPTIONS, method=("Export this method of the model.", "forward"))
def export(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="Give a .pt2, FILE.py:FUNCTION, hf:OWNER/NAME, a model's folder or a built-in name.",
            autocompletion=completion.models,
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE.pte",
            help="Copy the export from the cache to this path, with its other files.",
        ),
    ] = None,
    format: common.FormatFlag = common.Format.table,
    verbose: common.VerboseFlag = False,
    **values: Any,
) -> None:
    """Export a model to a .pte, without measuring it."""
    with common.command(format, ("exports",), verbose) as progress:
        from orchestrator.export import to_files
        from orchestrator.options import validation
        from orchestrator.report import export as export_report
        from orchestrator.report.wording import printable

        exported = to_files(validation.single(common.given(values) | {"model": model}), out, progress)
        problems = [problem for each in exported for problem in each.problems]
        if format is common.Format.json:
            common.print_json({"exports": [export_report.to_json(each) for each in exported]}, problems)
        else:
            lines = (line for each in exported for line in export_report.to_lines(each))
            common.print_text("".join(f"{printable(line)}\n" for line in lines))
            common.print_problems(problems)
