"""What the history's page opens with: the events, the worst first, each with the command to run next."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.history import nights
from orchestrator.history.changes import Change, CheckResult, Event
from orchestrator.report import check, filtering
from orchestrator.report import series_wording as words
from orchestrator.report.account import Labels

SAME_STEP_S = 3 * nights.DAY_S
"""With fewer nights to go by, one step may be placed this far from where it was."""
MOST_ACCEPTED = 8
"""A command that names more series than this is too long to read."""


@dataclass(frozen=True)
class Item:
    """An event, or one change that belongs to none."""

    size: str
    extent: str
    """Which way it went, and for how many series."""
    title: str
    story: Sequence[str]
    changes: Sequence[Change]
    steps: Sequence[tuple[str, str]] = field(default_factory=list)
    """Each says what a command is for, and gives it."""

    @staticmethod
    def labels(change: Change) -> Labels:
        if change.metric is None:
            return filtering.of_failure(change.series.removesuffix("|"), change.model, change.device)
        return filtering.of_series(change.series, words.metric(change))


def lists(
    findings: CheckResult, hidden: Sequence[Event], stored: bool
) -> Iterator[tuple[str, str, list[Item]]]:
    """Each list's verdict, heading and items. Unless they are `stored`, no `history` command reaches them."""
    if hidden:
        items = [_of_event(event, findings, stored) for event in hidden]
        yield "hidden-regression", "Regressions that this page's filters hide", items
    for verdict, heading in check.HEADINGS.items():
        events = check.events(findings, verdict)
        told = {id(change) for event in findings.events for change in event.changes}
        items = [_of_event(event, findings, stored) for event in events]
        items += [_alone(change, stored) for change in findings.having(verdict) if id(change) not in told]
        if items:
            yield verdict, heading, items


def _of_event(event: Event, findings: CheckResult, stored: bool) -> Item:
    steps = list(_steps(event, findings, stored))
    first = event.changes[0]
    size = "" if event.percent is None else f"{event.percent:.1f}%"
    extent = "better" if event.verdict == "improvement" else "worse"
    extent += f" in {len(event.changes):,} series" if len(event.changes) > 1 else ""
    if not words.is_shared(event):
        return Item(size, extent, words.case(first), check.story(first), event.changes, steps)
    return Item(size, extent, words.event(event), words.event_story(event), event.changes, steps)


def _alone(change: Change, stored: bool) -> Item:
    steps = [_look(change)] if stored and change.verdict == "stale" and change.metric else []
    size = words.percent(change) or change.verdict
    return Item(size, "", words.case(change), check.story(change), [change], steps)


def _steps(event: Event, findings: CheckResult, stored: bool) -> Iterator[tuple[str, str]]:
    verdict = event.verdict
    if event.command:
        yield "To find the commit:", event.command
    elif verdict != "improvement" and event.cause in ("os", "phone") and event.devices:
        yield "To examine the phone:", _command("doctor", "-d", event.devices[0])
    elif verdict != "improvement" and stored:
        yield _look(event.changes[0])
    names = list(dict.fromkeys(change.series for change in event.changes))
    if verdict == "regression" and stored and len(names) <= MOST_ACCEPTED:
        branch = ["--branch", event.branch] if event.branch and event.branch != findings.trunk else []
        series = [word for name in names for word in ("--series", name)]
        yield "If it was meant, to accept it:", _command("history", "accept", *branch, *series)


def _look(change: Change) -> tuple[str, str]:
    return "To see each night:", _command("history", "show", "--series", change.series)


def _command(*arguments: str) -> str:
    return shlex.join(("pocketbench", *arguments))


def hidden(findings: CheckResult, whole: CheckResult | None) -> list[Event]:
    """The regressions that stand in the `whole` history of these series, and that `findings` lack."""
    shown: dict[str, list[float]] = {}
    for change in findings.having("regression"):
        shown.setdefault(change.series, []).append(nights.seconds(change.time))

    def is_shown(change: Change) -> bool:
        return any(
            abs(time - nights.seconds(change.time)) <= SAME_STEP_S for time in shown.get(change.series, ())
        )

    events = check.events(whole, "regression") if whole else []
    return [event for event in events if not any(map(is_shown, event.changes))]


def about_hidden(events: Sequence[Event]) -> str:
    number = sum(change.verdict == "regression" for event in events for change in event.changes)
    return (
        f"The filters leave out nights, and so hide {words.count(number, 'standing regression')}. "
        "`pocketbench check` judges the whole history."
    )


def scope(filters: Mapping[str, Any]) -> str:
    """What a page that was made with filters says of them. It is empty if there were none."""
    flags = [
        word
        for name, given in filters.items()
        for value in (given if isinstance(given, list | tuple) else [given])
        if value is not None
        for word in (f"--{name}", str(value))
    ]
    if not flags:
        return ""
    return (
        f"This page was made with {shlex.join(flags)}. Its verdicts say nothing of the rest of the history."
    )
