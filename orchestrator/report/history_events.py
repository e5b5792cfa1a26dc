"""What the history's page opens with: the events, the worst first, each with the command to run next."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.history import nights
from orchestrator.history.changes import Change, CheckResult, Event
from orchestrator.options import declared, flag
from orchestrator.options.reading import RuleOptions
from orchestrator.report import check, filtering
from orchestrator.report import series_wording as words
from orchestrator.report.account import Labels
from orchestrator.results.rows import SeriesKey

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

    def more_about(self, change: Change) -> list[str]:
        """What the story leaves out. The metrics of one case may have changed on different nights."""
        own = check.story(change) if self.title == words.case(change) else words.notes(change)
        return [sentence for sentence in own if sentence not in self.story]

    @staticmethod
    def labels(change: Change) -> Labels:
        if change.metric is None:
            return filtering.of_failure(change.series.removesuffix("|"), change.model, change.device)
        return filtering.of_series(change.series, words.metric(change))


@dataclass(frozen=True)
class Judging:
    """How the page's series were judged, which a `history` command must repeat to find the same changes."""

    stored: bool
    """Whether the series are in the store. No `history` command reaches those of files."""
    options: Mapping[str, Any]

    @property
    def flags(self) -> list[str]:
        names = (*declared(RuleOptions), "device_label")
        return _flags({name: self.options.get(name) for name in names})

    def series(self, name: str) -> list[str]:
        """The store knows a series by its devices' own ids, and not by a --device-label."""
        labelled = self.options.get("device_label") is not None
        return ["--series", str(replace(SeriesKey.parse(name), device="*")) if labelled else name]


def lists(
    findings: CheckResult, hidden: Sequence[Event], judging: Judging
) -> Iterator[tuple[str, str, list[Item]]]:
    """Each list's verdict, heading and items."""
    if hidden:
        items = [_of_event(event, findings, judging) for event in hidden]
        yield "hidden-regression", "Regressions that this page's filters hide", items
    for verdict, heading in check.HEADINGS.items():
        events = check.events(findings, verdict)
        told = {id(change) for event in findings.events for change in event.changes}
        items = [_of_event(event, findings, judging) for event in events]
        items += [_alone(change, judging) for change in findings.having(verdict) if id(change) not in told]
        if items:
            yield verdict, heading, items


def _of_event(event: Event, findings: CheckResult, judging: Judging) -> Item:
    steps = list(_steps(event, findings, judging))
    first = event.changes[0]
    shared = words.is_shared(event)
    percent = event.percent if shared else first.percent
    size = "" if percent is None else f"{abs(percent):.1f}%"
    extent = "better" if event.verdict == "improvement" else "worse"
    extent += f" in {len(event.changes):,} series" if len(event.changes) > 1 else ""
    if not shared:
        return Item(size, extent, words.case(first), check.story(first), event.changes, steps)
    return Item(size, extent, words.event(event), words.event_story(event), event.changes, steps)


def _alone(change: Change, judging: Judging) -> Item:
    steps = [_look(change, judging)] if judging.stored and change.verdict == "stale" and change.metric else []
    size = words.percent(change) or change.verdict
    return Item(size, "", words.case(change), check.story(change), [change], steps)


def _steps(event: Event, findings: CheckResult, judging: Judging) -> Iterator[tuple[str, str]]:
    verdict = event.verdict
    if event.command:
        yield "To find the commit:", event.command
    elif verdict != "improvement" and event.cause in ("os", "phone") and event.devices:
        yield "To examine the phone:", _command("doctor", "-d", event.devices[0])
    elif verdict != "improvement" and judging.stored:
        yield _look(event.changes[0], judging)
    names = list(dict.fromkeys(change.series for change in event.changes))
    if verdict == "regression" and judging.stored and len(names) <= MOST_ACCEPTED:
        branch = ["--branch", event.branch] if event.branch and event.branch != findings.trunk else []
        series = [word for name in names for word in judging.series(name)]
        own = {(change.series, change.time) for change in event.changes}
        others = [
            c for c in findings.having("regression") if c.series in names and (c.series, c.time) not in own
        ]
        too = "".join(f", and with it {words.percent(other)} of {other.time[:10]}" for other in others)
        command = _command("history", "accept", *branch, *series, *judging.flags)
        yield f"If it was meant, to accept it{too}:", command


def _look(change: Change, judging: Judging) -> tuple[str, str]:
    return "To see each night:", _command("history", "show", *judging.series(change.series))


def _command(*arguments: str) -> str:
    return shlex.join(("pocketbench", *arguments))


def _flags(options: Mapping[str, Any]) -> list[str]:
    return [
        word
        for name, given in options.items()
        for value in (given if isinstance(given, list | tuple) else [given])
        if value is not None
        for word in (flag(name), str(value))
    ]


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
    if not (flags := _flags(filters)):
        return ""
    return (
        f"This page was made with {shlex.join(flags)}. Its verdicts say nothing of the rest of the history."
    )
