"""What `check` found, for a terminal, a pull request or a spreadsheet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, fields
from itertools import groupby

from rich.console import Group, RenderableType
from rich.padding import Padding

from orchestrator.history.changes import HARMLESS, VERDICTS, Change, CheckResult, Verdict
from orchestrator.report import markdown, terminal
from orchestrator.report import series_wording as words

HEADINGS: dict[Verdict, str] = {
    "regression": "Regressions",
    "suspected": "Suspected: too recent to confirm",
    "stale": "Stale",
    "method": "Changes of method: the launch hold, the thread count or a condition",
    "improvement": "Improvements",
}
STYLES = {
    "regression": "bold red",
    "suspected": "yellow",
    "stale": "yellow",
    "method": "cyan",
    "improvement": "green",
}
NEWEST_HARMLESS = 10
MARKDOWN_LINES = 40
"""For each verdict, so that the whole fits in a comment on a pull request."""
NEXT_STEP = (
    "A regression stands until it recovers, or until `pocketbench history accept` takes it as the new level."
)


def summary(findings: CheckResult) -> str:
    unjudged = f"; {words.count(findings.unjudged, 'series')} not judged" if findings.unjudged else ""
    found = [_counted(number, verdict) for verdict in VERDICTS if (number := len(findings.having(verdict)))]
    if not findings.judged:
        return f"Nothing could be judged{''.join(f'; {part}' for part in found)}."
    if not findings.having("regression"):
        found.insert(0, "no regression")
    return f"In {words.count(findings.judged, 'series')}: {', '.join(found)}{unjudged}."


def _counted(number: int, verdict: Verdict) -> str:
    if verdict == "method":
        return f"{words.count(number, 'change')} of method"
    return (
        words.count(number, verdict) if verdict in ("regression", "improvement") else f"{number:,} {verdict}"
    )


def render(findings: CheckResult, format: str, plain: bool = False) -> str:
    if format == "csv":
        from orchestrator.formats import own_csv

        lines = [[field.name for field in fields(Change)], *map(astuple, findings.changes)]
        return "".join(",".join(map(own_csv.cell, line)) + "\n" for line in lines)
    return _markdown(findings) if format == "markdown" else terminal.render(_terminal(findings), plain)


def accepted(taken: Sequence[Change]) -> str:
    lines = [f"Accepted {words.metric(c)} {words.levels(c)} for {words.case(c)}." for c in taken]
    said = lines or ["Nothing to accept: no regression stands in the series that match."]
    return terminal.render(Group(*map(terminal.text, said)))


def _shown(findings: CheckResult, verdict: Verdict, most: int | None) -> tuple[list[Change], str]:
    found = findings.having(verdict)
    shown = found[: NEWEST_HARMLESS if verdict in HARMLESS else most]
    left = len(found) - len(shown)
    return shown, f"And {left:,} more, which --format json lists." if left else ""


def _by_case(changes: Sequence[Change]) -> list[tuple[str, list[Change]]]:
    cases: dict[str, list[Change]] = {}
    for change in changes:
        cases.setdefault(words.case(change), []).append(change)
    return list(cases.items())


def _terminal(findings: CheckResult) -> RenderableType:
    parts: list[RenderableType] = []
    for verdict, heading in HEADINGS.items():
        shown, more = _shown(findings, verdict, None)
        if not shown:
            continue
        parts.append(terminal.text(heading, STYLES[verdict]))
        for case, changes in _by_case(shown):
            parts.append(Padding.indent(terminal.text(case, "bold"), 2))
            # The metrics of a case tend to move together, and then their story is told once.
            for story, same in groupby(changes, _story):
                if verdict == "stale":
                    lines = [", ".join(filter(None, map(words.metric, same)))]
                else:
                    lines = [f"{words.metric(change)}  {words.size(change)}" for change in same]
                parts += [Padding.indent(terminal.text(line), 4) for line in lines if line]
                parts += [Padding.indent(terminal.text(line, "dim"), 6) for line in story]
        parts += [Padding.indent(terminal.text(more), 2), ""] if more else [""]
    parts.append(terminal.text(summary(findings), "bold"))
    if findings.having("regression"):
        parts.append(terminal.text(NEXT_STEP))
    return Group(*parts)


def _story(change: Change) -> list[str]:
    if change.verdict == "stale":
        last = [] if change.before is None else [f"Last measured {words.moment(change.time)}."]
        return [*words.notes(change), *last]
    commits = f"; commits {found}" if (found := words.commits(change)) else ""
    first = "Since" if change.verdict in HARMLESS else "First bad night"
    return [f"{first} {words.moment(change.time)}{commits}.", *words.notes(change)]


def _markdown(findings: CheckResult) -> str:
    parts = [f"## {summary(findings).removesuffix('.')}\n"]
    for verdict, heading in HEADINGS.items():
        shown, more = _shown(findings, verdict, MARKDOWN_LINES)
        if not shown:
            continue
        headers = ["case", "metric", "level", "change", "since (UTC)", "commits", "notes"]
        lines = [
            [
                words.case(change),
                words.metric(change),
                words.levels(change),
                words.percent(change),
                words.moment(change.time),
                words.commits(change),
                " ".join(words.notes(change)),
            ]
            for change in shown
        ]
        if verdict == "stale":
            headers, *lines = ([line[column] for column in (0, 1, 4, 6)] for line in (headers, *lines))
        parts += [f"### {heading}\n", markdown.table(headers, lines, ["change"])]
        if more:
            parts.append(more + "\n")
    if findings.having("regression"):
        names = dict.fromkeys(change.series for change in _shown(findings, "regression", MARKDOWN_LINES)[0])
        parts += [NEXT_STEP + "\n", markdown.table(["series to accept"], [[name] for name in names], [])]
    problems = sorted(findings.problems, key=lambda problem: problem.severity != "error")
    return "\n".join(parts) + markdown.problems(problems[:MARKDOWN_LINES])
