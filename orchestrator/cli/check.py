"""`pocketbench check` and `pocketbench report`, which judge the store or files alike."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orchestrator.cli import common, completion
from orchestrator.cli.filters import DbFlag, DeviceLabelFlag, chosen
from orchestrator.options.reading import FilterOptions, RuleOptions, SpellingOptions

if TYPE_CHECKING:
    from collections.abc import Mapping

    from orchestrator.base.progress import Progress
    from orchestrator.results.rows import Results


class CheckFormat(StrEnum):
    table = "table"
    json = "json"
    markdown = "markdown"
    csv = "csv"


def register(app: typer.Typer) -> None:
    app.command()(check)
    app.command()(report)


@common.with_groups(FilterOptions, RuleOptions, SpellingOptions)
def check(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="FILE", help="Judge these result files in place of the history."),
    ] = None,
    db: DbFlag = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 for a suspected drop, a stale series, or no data.")
    ] = False,
    format: Annotated[CheckFormat, common.format_option(CheckFormat, common.by_suffix)] = CheckFormat.table,
    out: common.OutFlag = None,
    device_label: DeviceLabelFlag = None,
    **values: Any,
) -> None:
    """Say whether anything got slower, and since which commit. It exits with 3 while a regression stands."""
    with common.command(format, ("changes", "events")) as progress:
        from orchestrator import history
        from orchestrator.report import check as check_report

        common.spare_inputs(out, sources or ())
        results = _read(sources, db, values, format, progress)
        with progress.task("Checking"):
            choices = chosen(values, FilterOptions, RuleOptions)
            findings = history.check(db, results=results, device_label=device_label, **choices)
        if format is CheckFormat.json:
            common.print_json(findings.to_json(), findings.problems, out)
        else:
            common.print_text(check_report.render(findings, format, plain=out is not None), out)
        if out or format in (CheckFormat.table, CheckFormat.csv):
            common.print_problems(findings.problems)
    raise typer.Exit(findings.exit_code(strict))


@common.with_groups(FilterOptions, RuleOptions, SpellingOptions)
def report(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RUN|FILE",
            help="Draw runs (each an id, a folder or `latest`) or result files in place of the history.",
            autocompletion=completion.runs,
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE.html", help="Write the page to this file.")
    ] = Path("report.html"),
    db: DbFlag = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="Give the page this heading.")] = None,
    device_label: DeviceLabelFlag = None,
    format: common.FormatFlag = common.Format.table,
    **values: Any,
) -> None:
    """Draw the history, or saved runs, as a page that works offline."""
    with common.command(format, ("changes",)) as progress:
        from orchestrator.base.errors import UsageError
        from orchestrator.history.changes import CheckResult
        from orchestrator.report import check as check_report
        from orchestrator.report import html, wording

        choices = chosen(values, FilterOptions, RuleOptions) | common.given({"device_label": device_label})
        findings, said = CheckResult(), ""
        if runs := html.named_runs(sources or ()):
            if choices or db:
                raise UsageError("bad-option", "A run is drawn whole. Leave out --db and the filters.")
            html.write_runs(out, runs, title)
        else:
            results = _read(sources, db, values, format, progress)
            with progress.task("Drawing"):
                findings = html.write_history(out, db, results, title=title, **choices)
            said = " " + check_report.summary(findings)
        if format is common.Format.json:
            common.print_json({"file": str(out), **findings.to_json()}, findings.problems)
        else:
            common.print_text(f"Wrote {wording.printable(str(out))}.{said}\n")
            common.print_problems(p for p in findings.problems if p.id != "too-few-points")
    raise typer.Exit(int(any(problem.severity == "error" for problem in findings.problems)))


def stop_if_unreadable(results: Results, format: str, key: str) -> None:
    from orchestrator.formats import files

    if files.exit_code(results) == common.EXIT_USAGE:
        if format == "json":
            common.print_json({key: []}, results.problems)
        common.print_problems(results.problems)
        raise typer.Exit(common.EXIT_USAGE)


def _read(
    sources: list[str] | None, db: str | None, values: Mapping[str, Any], format: str, progress: Progress
) -> Results | None:
    if not sources:
        return None
    from orchestrator.base.errors import UsageError
    from orchestrator.formats import files
    from orchestrator.formats.hints import Hints

    if db:
        raise UsageError(
            "bad-option", "Files are judged in place of the history. Leave out --db or the files."
        )
    results = files.read(sources, Hints(**chosen(values, SpellingOptions)), progress)
    stop_if_unreadable(results, format, "changes")
    return results
