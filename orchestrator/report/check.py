"""What `check` found, for a terminal, a pull request or a spreadsheet."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, fields
from itertools import groupby

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.segment import Segment

from orchestrator.history.changes import HARMLESS, VERDICTS, Change, CheckResult, Event, Verdict
from orchestrator.report import markdown, terminal, wording
from orchestrator.report import series_wording as words

Name = Callable[[Change], str]

HEADINGS: dict[Verdict, str] = {
    "regression": "Regressions",
    "suspected": "Suspected: not yet sure",
    "stale": "Stale",
    "method": "Changes of method: launch hold, thread count, export, counting of memory or a condition",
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
BRIEFLY = 5
"""How many are named of the series of a phone that moved, of single bad nights, and of other branches."""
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
    named = ", ".join(filter(None, findings.branches[:BRIEFLY]))
    on = f" on {named}" if named else ""
    return f"In {words.count(findings.judged, 'series')}{on}: {', '.join(found)}{unjudged}."


def _counted(number: int, verdict: Verdict) -> str:
    if verdict == "method":
        return f"{words.count(number, 'change')} of method"
    return (
        words.count(number, verdict) if verdict in ("regression", "improvement") else f"{number:,} {verdict}"
    )


def render(findings: CheckResult, format: str, plain: bool = False) -> str:
    if format == "csv":
        from orchestrator.formats import csv_writer

        lines = [[field.name for field in fields(Change)], *map(astuple, findings.changes)]
        return "".join(",".join(map(csv_writer.cell, line)) + "\n" for line in lines)
    return _markdown(findings) if format == "markdown" else terminal.render(_terminal(findings), plain)


def accepted(taken: Sequence[Change]) -> str:
    name = words.cases(taken)
    lines = [f"Accepted {words.metric(c)} {words.levels(c)} for {name(c)}." for c in taken]
    said = lines or ["Nothing to accept: no regression stands in the series that match."]
    return terminal.render(Group(*map(terminal.text, said)))


def _shown(findings: CheckResult, verdict: Verdict, most: int | None) -> tuple[list[Change], str]:
    found = findings.having(verdict)
    shown = found[: NEWEST_HARMLESS if verdict in HARMLESS else most]
    return shown, _more(len(found) - len(shown))


def _more(left: int) -> str:
    return f"And {left:,} more, which --format json lists." if left else ""


def _names(findings: CheckResult) -> Name:
    return words.cases([*findings.changes, *findings.elsewhere])


def _by_case(changes: Sequence[Change], name: Name) -> list[tuple[str, list[Change]]]:
    cases: dict[str, list[Change]] = {}
    for change in changes:
        cases.setdefault(name(change), []).append(change)
    return list(cases.items())


def _terminal(findings: CheckResult) -> RenderableType:
    parts: list[RenderableType] = []
    name = _names(findings)
    for verdict, heading in HEADINGS.items():
        if lines := list(_section(findings, verdict, name)):
            parts += [terminal.text(heading, STYLES[verdict]), *lines, ""]
    for line in asides(findings):
        parts += [terminal.text(line, "dim"), ""]
    parts.append(terminal.text(summary(findings), "bold"))
    if findings.having("regression"):
        parts.append(terminal.text(NEXT_STEP))
    return Group(*parts)


def _line(text: str, indent: int, style: str = "") -> RenderableType:
    return Padding.indent(terminal.text(text, style), indent)


def events(findings: CheckResult, verdict: Verdict) -> list[Event]:
    return [e for e in findings.events if e.verdict == verdict and e.branch in findings.branches]


def _section(findings: CheckResult, verdict: Verdict, name: Name) -> Iterator[RenderableType]:
    """Regressions and suspicions go by event, the worst first. The rest go by case, the newest first."""
    if verdict not in ("regression", "suspected"):
        shown, more = _shown(findings, verdict, None)
        yield from _cases(shown, name)
        yield from [_line(more, 2)] if more else []
        return
    for event in events(findings, verdict):
        if words.is_shared(event):
            yield _line(words.event(event), 2, "bold")
            yield from (_line(line, 4, "dim") for line in words.event_story(event))
            shown = event.changes[: BRIEFLY if event.cause in ("os", "phone") else MARKDOWN_LINES]
            for change in shown:
                yield _line(f"{name(change)}  {_measure(change, verdict)}", 4)
            yield from [_line(more, 4)] if (more := _more(len(event.changes) - len(shown))) else []
        else:
            yield from _cases(event.changes, name, verdict)
        if event.command:
            yield _line("To find the commit:", 4, "dim")
            yield _Unbroken(" " * 6 + wording.printable(event.command))


class _Unbroken:
    """A line that is not wrapped, so that it can be pasted."""

    def __init__(self, line: str) -> None:
        self._line = line

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Segment(self._line + "\n")


def _measure(change: Change, section: Verdict | None) -> str:
    """The changes of one event may be unequally sure."""
    lesser = f", {change.verdict.replace('-', ' ')}" if section not in (None, change.verdict) else ""
    return f"{words.metric(change)}  {words.size(change)}{lesser}"


def _cases(changes: Sequence[Change], name: Name, section: Verdict | None = None) -> Iterator[RenderableType]:
    for case, own in _by_case(changes, name):
        yield _line(case, 2, "bold")
        # The metrics of a case tend to move together, and then their story is told once.
        for told, same in groupby(own, story):
            if own[0].verdict == "stale":
                lines = [", ".join(filter(None, map(words.metric, same)))]
            else:
                lines = [_measure(change, section) for change in same]
            yield from (_line(line, 4) for line in lines if line)
            yield from (_line(line, 6, "dim") for line in told)


def asides(findings: CheckResult) -> Iterator[str]:
    """What does not count towards the verdict, in a line each."""
    name = _names(findings)
    for event in events(findings, "bad-night"):
        yield f"{words.event(event)} {words.event_story(event)[0]}"
    told = {id(change) for event in findings.events for change in event.changes}
    if alone := [change for change in findings.having("bad-night") if id(change) not in told]:
        yield f"One bad night, which is most often a hot phone: {_briefly(alone, name)}."
    if findings.elsewhere:
        named = _briefly(findings.elsewhere, lambda change: f"{name(change)} in {change.branch}")
        yield f"Regressions on other branches, which `check --branch NAME` shows: {named}."


def _briefly(changes: Sequence[Change], name: Name) -> str:
    worst: dict[str, Change] = {}
    for change in changes:
        worst.setdefault(name(change), change)
    named = [
        f"{text}, {words.metric(change)} {words.percent(change)}".strip() for text, change in worst.items()
    ]
    more = [f"and {len(named) - BRIEFLY:,} more"] if len(named) > BRIEFLY else []
    return "; ".join(named[:BRIEFLY] + more)


def story(change: Change) -> list[str]:
    if change.verdict == "stale":
        last = [] if change.before is None else [f"Last measured {words.moment(change.time)}."]
        return [*words.notes(change), *last]
    commits = f"; commits {found}" if (found := words.commits(change)) else ""
    first = "Since" if change.verdict in HARMLESS else "First bad night"
    return [f"{first} {words.moment(change.time)}{commits}.", *words.notes(change)]


def _markdown(findings: CheckResult) -> str:
    parts = [f"## {summary(findings).removesuffix('.')}\n"]
    name = _names(findings)
    for verdict, heading in HEADINGS.items():
        shown, more = _shown(findings, verdict, MARKDOWN_LINES)
        if not shown:
            continue
        headers = ["case", "metric", "level", "change", "since (UTC)", "commits", "notes"]
        lines = [
            [
                name(change),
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
        parts.append(f"### {heading}\n")
        for event in filter(words.is_shared, events(findings, verdict)[:BRIEFLY]):
            story = " ".join(words.event_story(event))
            parts.append(f"**{markdown.escape(words.event(event))}** {markdown.escape(story)}\n")
        parts.append(markdown.table(headers, lines, ["change"]))
        if more:
            parts.append(more + "\n")
    parts += [markdown.escape(line) + "\n" for line in asides(findings)]
    if commands := [event.command for event in events(findings, "regression") if event.command]:
        # Indented code has no fence that a name could close.
        block = "".join(f"    {wording.printable(command)}\n" for command in commands[:MARKDOWN_LINES])
        parts += ["To find the commits:\n", block]
    if findings.having("regression"):
        names = dict.fromkeys(change.series for change in _shown(findings, "regression", MARKDOWN_LINES)[0])
        parts += [NEXT_STEP + "\n", markdown.table(["series to accept"], [[series] for series in names], [])]
    problems = sorted(findings.problems, key=lambda problem: problem.severity != "error")
    return "\n".join(parts) + markdown.problems(problems[:MARKDOWN_LINES])
