"""One self-contained page, of the history or of a run. Its styles, data and chart library are all inline."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from orchestrator import history
from orchestrator.base import installation, storage
from orchestrator.base.errors import UsageError
from orchestrator.history.changes import CheckResult
from orchestrator.report import check, html_history, series_wording, wording
from orchestrator.results.rows import Results, timestamp

if TYPE_CHECKING:
    from orchestrator.results.record import RunRecord


def write_history(
    out: Path,
    db: str | None = None,
    results: Results | None = None,
    *,
    title: str | None = None,
    **options: Any,
) -> CheckResult:
    """Draw the store or, if they are given, `results`. Returns what `history.check` would."""
    _check_name(out)
    page = html_history.Page()
    findings = history.check(db, results=results, watcher=page.watch, **options)
    page.finish(findings)
    _write(
        out,
        "history.html.j2",
        title=title or "Benchmark history",
        page=page,
        findings=findings,
        summary=check.summary(findings),
        headings=check.HEADINGS,
    )
    return findings


def write_run(out: Path, run: RunRecord, title: str | None = None) -> None:
    from orchestrator.report import energy, html_run, profile, quality, requirements
    from orchestrator.report import run as run_report
    from orchestrator.results.summary import summarize

    _check_name(out)
    drawers = {"chart": html_run.chart, "profile": profile, "run_report": run_report, "limits": requirements}
    drawers["quality"], drawers["energy"] = quality, energy
    _write(out, "run.html.j2", title=title or f"Run {run.run_id}", summary=summarize(run), **drawers)


def named_run(reference: str) -> RunRecord | None:
    """The run that an argument names; None if it names other results."""
    from orchestrator.results import run_folder

    path = Path(reference)
    if path.is_file():
        with path.open("rb") as stream:
            return run_folder.load(path) if b'"format_version"' in stream.read(256) else None
    if reference == "-" or (path.exists() and not (path / run_folder.RESULT).is_file()):
        return None
    return run_folder.load(run_folder.find(reference)) if not path.suffix or path.is_dir() else None


def _check_name(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError("bad-option", f"--out names the page to write, and {out} does not end in .html.")


def _write(out: Path, template: str, **context: Any) -> None:
    from plotly.offline import get_plotlyjs

    environment = installation.templates(
        "templates/report",
        autoescape=True,
        lstrip_blocks=True,
        keep_trailing_newline=False,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    pieces = environment.get_template(template).generate(
        plotly=Markup(get_plotlyjs()),
        words=series_wording,
        wording=wording,
        made=timestamp(),
        version=installation.version(),
        **context,
    )
    with storage.replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as page:
        page.writelines(pieces)
