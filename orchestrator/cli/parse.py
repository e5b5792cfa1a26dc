"""`pocketbench parse`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import common
from orchestrator.cli.hints import hints_from, with_hints

if TYPE_CHECKING:
    from orchestrator.rows import Results


def register(app: typer.Typer) -> None:
    app.command()(parse)


@with_hints()
def parse(
    sources: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, folders, zips, or - for standard input.")
    ],
    format: common.RowFormatFlag = common.RowFormat.table,
    out: common.OutFlag = None,
    **values: Any,
) -> None:
    """Read anyone's results, and print them in our names and units."""
    with common.command(format) as progress:
        from orchestrator.formats import files

        hints = hints_from(values)
        each = files.read_each(sources, hints, progress)
        results = files.merge(each, hints)
        code = files.exit_code(results)
        measured = [(name, found) for name, found in each if found.rows]
        if code == common.EXIT_USAGE and (out or format is not common.RowFormat.json):
            common.print_problems(results.problems)  # And what `out` held before is kept.
        elif format is common.RowFormat.table and len(measured) > 1:
            _print_by_file(measured, out)
            common.print_problems(results.problems)
        else:
            common.print_results(results, format, out)
    raise typer.Exit(code)


def _print_by_file(files: list[tuple[str, Results]], out: Path | None) -> None:
    """Many logs name neither a model nor a time, so only the file tells their tables apart."""
    from orchestrator.report import terminal

    parts = [
        terminal.render(part, plain=out is not None)
        for index, (name, results) in enumerate(files)
        for part in (*([""] if index else []), terminal.text(name, "underline"), terminal.rows(results.rows))
    ]
    common.print_text("".join(parts), out)
