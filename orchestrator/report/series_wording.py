"""How series and their changes are written, in every kind of report."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from orchestrator.history.changes import Change, Event
from orchestrator.report import wording
from orchestrator.results import labels
from orchestrator.results.rows import Row, SeriesKey


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 or noun.endswith('s') else 's'}"


subject = wording.subject


def variant(of: Row | Change) -> str:
    return ", ".join(SeriesKey.parse(of.series).variant)


def case(of: Row | Change) -> str:
    return "; ".join(filter(None, (subject(of), variant(of))))


def cases(among: Iterable[Row | Change]) -> Callable[[Row | Change], str]:
    """`case`, with more words wherever two of these series would otherwise read the same."""
    further = labels.further_words({SeriesKey.parse(of.series).case: case(of) for of in among})

    def name(of: Row | Change) -> str:
        return "; ".join((case(of), *further.get(SeriesKey.parse(of.series).case, ())))

    return name


def metric(of: Row | Change) -> str:
    """With the statistic, where that makes a series of its own."""
    name = SeriesKey.parse(of.series).metric
    return name if of.metric and name.startswith(f"{of.metric}:") else of.metric or ""


def short(value: Any) -> str:
    """Hashes as git abbreviates them."""
    text = "none" if value is None else value if isinstance(value, str) else json.dumps(value)
    text = re.sub(r"\b[0-9a-f]{20,}\b", lambda found: found[0][:10], text)
    return text if len(text) <= 80 else text[:77] + "..."


def moment(time: str | None) -> str:
    return (time or "")[:16].replace("T", " ")


def percent(change: Change) -> str:
    return "" if change.percent is None else f"{change.percent:+.1f}%"


def levels(change: Change) -> str:
    return " to ".join(wording.figure(change.metric, value) for value in (change.before, change.after))


def size(change: Change) -> str:
    noise = "" if not change.noise_percent else f"noise {change.noise_percent:.1f}%"
    details = ", ".join(filter(None, (percent(change), noise)))
    return levels(change) + (f" ({details})" if details else "")


def commits(change: Change) -> str:
    before, after = change.commit_before, change.commit_after
    if before and after:
        return f"{short(after)} (unchanged)" if before == after else f"{short(before)}..{short(after)}"
    return f"up to {short(after)}" if after else ""


def is_shared(event: Event) -> bool:
    """Whether it says more than the changes of one case do."""
    return len({case(change) for change in event.changes}) > 1


def event(event: Event) -> str:
    """What moved, and the likely cause."""
    phones = sorted({wording.device(change) for change in event.changes})
    where = phones[0] if len(phones) == 1 else count(len(phones), "phone")
    cause = {
        "commit": "A change in the code",
        "runtime": "A new runtime",
        "os": f"A new OS on {where}",
        "phone": f"Something on {where} itself",
        "unknown": "An unknown cause",
    }[event.cause]
    moved = f"{count(len(event.changes), 'series')} of {count(len(event.models), 'model')}"
    if event.cause not in ("os", "phone"):
        moved += f" on {where}"
    by = "" if event.percent is None else f", by about {event.percent:.1f}%"
    return f"{cause} {'improved' if event.verdict == 'improvement' else 'worsened'} {moved}{by}."


def event_story(event: Event) -> list[str]:
    first = {"improvement": "Since", "bad-night": "One bad night,"}.get(event.verdict, "First bad night")
    blamed = event.commit_range and event.cause in ("commit", "runtime")
    commits = f"; commits {short(event.commit_range)}" if blamed else ""
    return [
        f"{first} {moment(event.time)}{commits}.",
        *([_also_changed(event)] if event.also_changed else []),
    ]


def _also_changed(of: Change | Event) -> str:
    each = (f"{key} {short(old)} to {short(new)}" for key, (old, new) in of.also_changed.items())
    return f"Also changed: {'; '.join(each)}."


def notes(change: Change) -> list[str]:
    """Sentences that qualify a change."""
    found = []
    if change.reason:
        found.append(change.reason)
    if change.shape == "drift":
        found.append(f"It came gradually, until {moment(change.latest)}.")
    elif change.earliest != change.latest:
        span = f"It may have begun from {moment(change.earliest)} to {moment(change.latest)}"
        found.append(f"{span}{f' ({short(change.commit_range)})' if change.commit_range else ''}.")
    if change.also_changed:
        found.append(_also_changed(change))
    if change.verdict == "method":
        found.append("The two sides were measured differently, so the step says nothing of the code.")
    elif change.conditions:
        found.append(f"It was judged among the nights with {', '.join(change.conditions)}.")
    if change.recovery:
        found.append("It undid a regression.")
    before, now, newest = change.before, change.current, change.newest
    if change.verdict == "regression" and before is not None and now is not None and newest is not None:
        if now != change.after:
            found.append(f"The level is now {wording.number(now)}.")
        if (newest - before) * (now - before) <= 0 or abs(newest - before) < abs(now - before) / 5:
            found.append(f"The newest point, {wording.number(newest)}, is back; three such would clear it.")
    return found
