"""What `report` writes: the page of the history, or that of one or several saved runs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator import history
from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.history.changes import CheckResult
from orchestrator.history.filters import Filters
from orchestrator.report import check, history_events, html_history, overview, page, wording
from orchestrator.report.account import Account, Sentence
from orchestrator.results.rows import Results

if TYPE_CHECKING:
    from orchestrator.results.record import RunRecord
    from orchestrator.results.summary import Summary

MAX_RUNS = 200
SHORTENING = ("since", "until", "run", "commit", "tag")
"""The filters that can leave out the nights on one side of a drop, and so hide it."""
NO_CONCLUSION = (
    "These cases were measured for compare, tune or bisect, but the run holds no conclusion: it was cut "
    "short, or an earlier release made it. Run that command again for its verdict."
)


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
    cards = html_history.Page()
    findings = history.check(db, results=results, watcher=cards.watch, **options)
    cards.finish(findings)
    whole = None
    if any(options.get(name) for name in SHORTENING):
        whole = history.check(
            db, results=results, **{k: v for k, v in options.items() if k not in SHORTENING}
        )
    hidden = history_events.hidden(findings, whole)
    if hidden:
        findings.problems.append(Problem("regression-hidden", "warning", history_events.about_hidden(hidden)))
    pieces = page.fill(
        "history.html.j2",
        cards.devices,
        title=title or "Benchmark history",
        page=cards,
        findings=findings,
        summary=check.summary(findings),
        scope=history_events.scope({k: v for k, v in options.items() if hasattr(Filters, k)}),
        lists=history_events.lists(findings, hidden, history_events.Judging(results is None, options)),
        asides=list(check.asides(findings)),
        rankings=overview.blocks(cards.entries),
    )
    _write(out, pieces)
    return findings


def write_run(out: Path, run: RunRecord, title: str | None = None) -> None:
    write_runs(out, [run], title)


def write_runs(out: Path, runs: Sequence[RunRecord], title: str | None = None) -> None:
    """Several runs are first ranked together, and then each is drawn whole."""
    from orchestrator.report import run_pictures
    from orchestrator.results.summary import summarize

    _check_name(out)
    summaries = [summarize(run) for run in runs]
    accounts = [_account(summary, alone=len(runs) == 1) for summary in summaries]
    if len(runs) > 1:
        rankings = run_pictures.rankings(summaries).blocks()
        nothing = Sentence("No two of their cases did the same work with one model, so nothing is ranked.")
        accounts.insert(0, Account(f"{len(runs)} runs", [] if rankings else [nothing], rankings, []))
    devices = {c.device: wording.device(c) for run in runs for c in run.cases if c.device}
    _write(out, page.of_accounts(accounts, title, devices=devices))


def _account(summary: Summary, alone: bool) -> Account:
    """What the command that made this run said of it."""
    from orchestrator.report import bisect, compare, run, run_pictures, tune
    from orchestrator.results import conclusions
    from orchestrator.results.summary import has_speed
    from orchestrator.results.tuning import Tuning

    found = conclusions.of(summary.run)
    if found is None:
        account = run.account(summary, ranked=alone)
        if any(case.record.settings.get("paired") for case in summary.cases):
            account = replace(account, conclusion=[Sentence(NO_CONCLUSION, "doubt"), *account.conclusion])
        return account
    if found.pairs is not None:
        return compare.account(
            replace(
                summary,
                pairs=found.pairs,
                command=found.command,
                profile_changes=found.profile_changes,
                problems=found.problems,
            )
        )
    if found.bisection:
        account = bisect.account(found.bisection)
    else:
        account = tune.account(Tuning(decisions=found.decisions or [], problems=found.problems))
        finalists = [case for case in summary.cases if has_speed(case.record)]
        account = replace(account, details=[*account.details, run_pictures.of_cases(finalists)])
    return replace(account, origin=run_pictures.origin(summary.run))


def named_runs(references: Sequence[str]) -> list[RunRecord]:
    """The runs that the arguments name, each once. It is empty if any of them names other results.

    Several files or folders are a history, as they are for `check`. An id among them makes them runs.
    """
    from orchestrator.results import run_folder

    if references[1:] and all(Path(reference).exists() for reference in references):
        return []
    paths = [_path_of_run(reference) for reference in references]
    if not all(paths):
        return []
    if len(paths) > MAX_RUNS:
        message = (
            f"A page holds at most {MAX_RUNS} runs. Add them with `history import`, and draw the history."
        )
        raise UsageError("bad-option", message)
    return list({run.run_id: run for run in (run_folder.load(path) for path in paths if path)}.values())


def _path_of_run(reference: str) -> Path | None:
    from orchestrator.results import run_folder

    path = Path(reference)
    if path.is_file():
        with path.open("rb") as stream:
            return path if b'"format_version"' in stream.read(256) else None
    if reference == "-" or (path.exists() and not (path / run_folder.RESULT).is_file()):
        return None
    return run_folder.find(reference) if not path.suffix or path.is_dir() else None


def _check_name(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise UsageError("bad-option", f"--out names the page to write, and {out} does not end in .html.")


def _write(out: Path, pieces: Iterable[str]) -> None:
    with storage.replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(pieces)
