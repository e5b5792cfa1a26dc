"""`pocketbench parse`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import common
from orchestrator.cli.filters import chosen
from orchestrator.options.reading import LabelOptions, SpellingOptions

if TYPE_CHECKING:
    from orchestrator.results.rows import Results

TABLE_ROWS = 1000
"""A year of nights would take minutes to draw, and nobody would read it."""


def register(app: typer.Typer) -> None:
    app.command()(parse)


@common.with_groups(LabelOptions, SpellingOptions)
def parse(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Give files, folders, zip archives, or - for standard input."),
    ],
    format: common.RowFormatFlag = common.RowFormat.table,
    out: common.OutFlag = None,
    **values: Any,
) -> None:
    """Read other tools' results, and print them in pocketbench's names and units."""
    with common.command(format) as progress:
        from orchestrator.formats import files
        from orchestrator.formats.hints import Hints

        common.spare_inputs(out, sources)
        hints = Hints(**chosen(values, LabelOptions, SpellingOptions))
        each = files.read_each(sources, hints, progress)
        results = files.merge(each, hints)
        code = files.exit_code(results)
        measured = [(name, found) for name, found in each if found.rows]
        if code == common.EXIT_USAGE and (out or format is not common.RowFormat.json):
            common.print_problems(results.problems)  # And what `out` held before is kept.
        elif format is common.RowFormat.table:
            _print_tables(measured, out)
            common.print_problems(results.problems)
        else:
            common.print_results(results, format, out)
    raise typer.Exit(code)


def _print_tables(files: list[tuple[str, Results]], out: Path | None) -> None:
    from orchestrator.report import terminal

    parts, room = [], TABLE_ROWS
    for name, results in files:
        if room > 0:
            # Many logs name neither a model nor a time, so only the file tells their tables apart.
            title = [terminal.text(name, "underline")] if len(files) > 1 else []
            shown = [*title, terminal.rows(results.rows[:room])]
            parts.append("".join(terminal.render(part, plain=out is not None) for part in shown))
        room -= len(results.rows)
    if room < 0:
        parts.append(f"{-room:,} more rows are not shown. --format csv and --format json print them all.\n")
    common.print_text("\n".join(parts), out)
