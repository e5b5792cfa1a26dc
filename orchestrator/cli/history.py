"""`pocketbench history ...`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import check, common
from orchestrator.cli.common import Format, FormatFlag, OutFlag, RowFormat, RowFormatFlag
from orchestrator.cli.filters import DbFlag, DeviceLabelFlag, chosen
from orchestrator.options.reading import FilterOptions, LabelOptions, RuleOptions, SpellingOptions

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path

    from orchestrator.base.problems import Problem
    from orchestrator.results.rows import Results

AllFlag = Annotated[bool, typer.Option("--all", help="Apply to the whole history, with no filter.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List, import, export and edit the stored results.", no_args_is_help=True)
    group.command("import")(import_)
    group.command("list")(list_)
    for command in (show, export, remove, accept):
        group.command()(command)
    app.add_typer(group, name="history")
    check.register(app)


@common.with_groups(LabelOptions, SpellingOptions)
def import_(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Give the folders of runs, or anything that `parse` reads."),
    ],
    db: DbFlag = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Correct the stored rows that differ only in their value."),
    ] = False,
    device_label: DeviceLabelFlag = None,
    format: FormatFlag = Format.table,
    **values: Any,
) -> None:
    """Add results from files. Importing them again adds nothing."""
    with common.command(format) as progress:
        from dataclasses import asdict

        from orchestrator import history
        from orchestrator.base.revision import Revision
        from orchestrator.formats import files
        from orchestrator.formats.hints import Hints
        from orchestrator.history.sources import conflicting, dated, on_one_device, unnamed
        from orchestrator.report import history as history_report

        hints = Hints(**chosen(values, LabelOptions, SpellingOptions))
        results = files.read(sources, hints, progress)
        check.stop_if_unreadable(results, format, "rows")
        results = dated(results if device_label is None else on_one_device(results, device_label))
        with progress.task("Writing the history"):
            written = history.add(results, db, Revision(hints.commit, hints.branch, hints.tag), replace)
        # A night that failed is history, and importing it is a success.
        ours = [problem for problem in results.problems if not problem.time or problem.file]
        ours += unnamed(results.rows)
        if written.conflicting and not replace:
            ours.append(conflicting(written.conflicting))
        said = history_report.imported(written, results, replace)
        _finish(format, results.to_json() | asdict(written), said, ours)
    raise typer.Exit(int(any(problem.severity == "error" and not problem.time for problem in ours)))


@common.with_groups(FilterOptions)
def list_(
    db: DbFlag = None, format: RowFormatFlag = RowFormat.table, out: OutFlag = None, **values: Any
) -> None:
    """List the series, each with its newest row."""
    with common.command(format):
        from orchestrator import history
        from orchestrator.report import history as history_report
        from orchestrator.report import terminal
        from orchestrator.results.rows import Results

        found = history.listing(db, **chosen(values, FilterOptions))
        newest = Results([series.newest for series in found])
        if found and format is RowFormat.table:
            common.print_text(terminal.render(history_report.series(found), plain=out is not None), out)
        else:
            _print_rows(newest, values, format, out)


@common.with_groups(FilterOptions)
def show(
    db: DbFlag = None,
    last: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show only the newest N rows of each series.")
    ] = None,
    format: RowFormatFlag = RowFormat.table,
    out: OutFlag = None,
    **values: Any,
) -> None:
    """Show each series night by night, with the nights that failed."""
    with common.command(format):
        from orchestrator import history

        _print_rows(history.read(db, last=last, **chosen(values, FilterOptions)), values, format, out)


@common.with_groups(FilterOptions)
def export(
    db: DbFlag = None, format: RowFormatFlag = RowFormat.csv, out: OutFlag = None, **values: Any
) -> None:
    """Write rows out, for a spreadsheet, a dashboard or another history."""
    with common.command(format):
        from orchestrator import history

        _print_rows(history.read(db, **chosen(values, FilterOptions)), values, format, out)


@common.with_groups(FilterOptions)
def remove(
    db: DbFlag = None,
    all: AllFlag = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count what would be removed, and remove nothing.")
    ] = False,
    format: FormatFlag = Format.table,
    **values: Any,
) -> None:
    """Delete what the filters match. The runs' folders stay."""
    with common.command(format):
        from orchestrator import history
        from orchestrator.report.series_wording import count

        rows, problems = history.remove(db, dry_run=dry_run, **_deliberate(values, all))
        verb = "Would remove" if dry_run else "Removed"
        said = f"{verb} {count(rows, 'row')} and {count(problems, 'problem')}."
        _finish(format, {"rows": [], "removed": rows, "removed_problems": problems}, said + "\n", [])


@common.with_groups(FilterOptions, RuleOptions)
def accept(
    db: DbFlag = None,
    all: AllFlag = False,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Say why you accept it. The report shows the note.")
    ] = None,
    device_label: DeviceLabelFlag = None,
    format: FormatFlag = Format.table,
    **values: Any,
) -> None:
    """Take a regression as the new level, so that `check` passes again."""
    with common.command(format):
        from dataclasses import asdict

        from orchestrator import history
        from orchestrator.report import check as check_report

        choices = chosen(values, RuleOptions) | _deliberate(values, all)
        taken = history.accept(db, note=note, device_label=device_label, **choices)
        _finish(format, {"rows": [], "accepted": list(map(asdict, taken))}, check_report.accepted(taken), [])


def _deliberate(values: Mapping[str, Any], all: bool) -> dict[str, Any]:
    from orchestrator.base.errors import UsageError

    if not (filters := chosen(values, FilterOptions)) and not all:
        raise UsageError("bad-option", "Give a filter such as --model, or --all for the whole history.")
    return filters


def _finish(format: Format, content: Mapping[str, Any], said: str, problems: Sequence[Problem]) -> None:
    if format is Format.json:
        common.print_json(content, problems)
    else:
        common.print_text(said)
        common.print_problems(problems)


def _print_rows(results: Results, values: Mapping[str, Any], format: RowFormat, out: Path | None) -> None:
    from orchestrator.formats import json_stream
    from orchestrator.history.sources import nothing_matched
    from orchestrator.report import history as history_report
    from orchestrator.report import terminal
    from orchestrator.results.rows import Results

    if format is RowFormat.table:
        if results.rows or results.problems:
            common.print_text(terminal.render(history_report.nights(results), plain=out is not None), out)
    elif format is RowFormat.markdown:
        common.print_text(history_report.as_markdown(results), out)
    elif format is RowFormat.json:
        common.print_text(json_stream.write(results), out)
    else:
        # With no place in these formats, past problems would flood the terminal as if they were today's.
        common.print_results(Results(results.rows), format, out)
    if not results.rows:
        common.print_problems([nothing_matched(filtered=bool(chosen(values, FilterOptions)))])
