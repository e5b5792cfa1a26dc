"""The history's page: a card for each series, whose data is packed as text until it scrolls into view."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from orchestrator.base import metrics
from orchestrator.history import nights
from orchestrator.history.changes import HARMLESS, VERDICTS
from orchestrator.history.judging import MIN_POINTS, Judgement
from orchestrator.history.sources import Source
from orchestrator.report import series_wording as words
from orchestrator.report import wording
from orchestrator.results.rows import case_of

_METRIC_ORDER = {name: place for place, name in enumerate(dict.fromkeys((*metrics.HEADLINES, *metrics.ALL)))}


@dataclass(frozen=True, slots=True)
class Card:
    rank: tuple[Any, ...]
    anchor: str
    subject: str
    variant: str
    model: str
    device: str
    metric: str
    newest: str
    better: str | None
    badges: list[tuple[str, str]]
    """Each a style and a text."""
    data: Markup


class Page:
    def __init__(self, source: Source) -> None:
        self._now = source.now()
        self._devices: dict[str | None, str] = {}
        self._cards: list[Card] = []
        self._texts: dict[Hashable, int] = {None: 0}
        self._emulated = source.cases_with("emulator")
        self.failures = source.failures()[::-1]

    @property
    def cards(self) -> list[Card]:
        """Regressions first."""
        return sorted(self._cards, key=lambda card: card.rank)

    @property
    def texts(self) -> list[Hashable]:
        """Commits and messages, which many series share, so the data refers to them by number."""
        return list(self._texts)

    def choices(self, label: str) -> list[str]:
        names = {getattr(card, label) for card in self._cards}
        if label == "model":
            names |= {failure.model for failure in self.failures}
        if label == "device":
            names |= {self.device(failure.device) for failure in self.failures}
        return sorted(filter(None, names))

    def device(self, id: str | None) -> str:
        """A problem knows its device only by its id."""
        return self._devices.get(id, id or "")

    @staticmethod
    def anchor(series: str) -> str:
        """The same in every night's page, so that a link to a chart lasts."""
        return "s" + hashlib.sha256(series.encode("utf-8", "backslashreplace")).hexdigest()[:12]

    def add(self, judgement: Judgement) -> None:
        row = judgement.rows[-1]
        self._devices[row.device] = wording.device(row)
        grave = [VERDICTS.index(c.verdict) for c in judgement.changes if c.verdict not in HARMLESS]
        order = _METRIC_ORDER.get(row.metric, len(_METRIC_ORDER))
        self._cards.append(
            Card(
                rank=(min(grave, default=len(VERDICTS)), words.case(row), order, row.series),
                anchor=self.anchor(row.series),
                subject=words.subject(row),
                variant=words.variant(row),
                model=row.model or "",
                device=wording.device(row),
                metric=words.metric(row),
                newest=wording.number(row.value),
                better=judgement.direction,
                badges=self._badges(judgement),
                data=htmlsafe_json_dumps(self._data(judgement), separators=(",", ":"), allow_nan=False),
            )
        )

    def _badges(self, judgement: Judgement) -> list[tuple[str, str]]:
        newest = {change.verdict: change for change in judgement.changes}
        found: list[tuple[str, str]] = [
            (verdict, f"{verdict} {words.percent(newest[verdict])}".strip())
            for verdict in VERDICTS
            if verdict in newest
        ]
        if judgement.failures:
            found.append(("failed", f"{len(judgement.failures)} failed"))
        if judgement.fit is None:
            found.append(("plain", f"not judged: {len(judgement.points)} of {MIN_POINTS} points"))
        elif judgement.direction is None:
            found.append(("plain", "not judged: no direction"))
        if case_of(judgement.rows[-1].series) in self._emulated:
            found.append(("suspected", "emulated: not a phone's figures"))
        return found

    def _data(self, judgement: Judgement) -> dict[str, Any]:
        rows = judgement.rows
        times = [_seconds(row.time) for row in rows]
        bounded = any(row.low is not None for row in rows)
        return {
            # Each time is the difference from the one before, which is shorter to write.
            "time": [later - earlier for earlier, later in zip([0, *times], times, strict=False)],
            "value": [_rounded(row.value) for row in rows],
            "low": [_rounded(row.low) for row in rows] if bounded else [],
            "high": [_rounded(row.high) for row in rows] if bounded else [],
            "commit": [self._text(row.commit) for row in rows],
            "throttled": [index for index, row in enumerate(rows) if row.throttled],
            "failed": [
                [_seconds(failure.time), self._text(f"{failure.id}: {failure.message[:200]}")]
                for failure in judgement.failures
            ],
            # The chart of a stale series runs on to today, so that its silence shows.
            "stale_at": _seconds(self._now) if any(change.reason for change in judgement.changes) else None,
            **_steps(judgement),
        }

    def _text(self, text: str | None) -> int:
        return self._texts.setdefault(text, len(self._texts))


def _steps(judgement: Judgement) -> dict[str, Any]:
    """The fitted levels, and a mark at each step between them."""
    points, levels = judgement.points, judgement.fit.levels if judgement.fit else []
    marks = {}
    for index, level in enumerate(levels[1:], 1):
        if level.start in judgement.seams:
            continue  # If the figure moved there, a change of method marks it below.
        kind, text = "step", "step"
        if index in judgement.accepted:
            kind, text = "accepted", ": ".join(filter(None, ("accepted", judgement.accepted[index].note)))
        sizes = " to ".join(wording.number(judgement.value(side)) for side in (levels[index - 1], level))
        marks[points[level.start].time] = [kind, f"{text}, {sizes}"]
    for change in judgement.changes:
        if change.verdict != "stale":
            marks[change.time] = [change.verdict, f"{change.verdict}, {words.size(change)}"]
    return {
        "levels": [
            [
                _seconds(points[lv.start].time),
                _seconds(points[lv.end - 1].time),
                _rounded(judgement.value(lv)),
            ]
            for lv in levels
        ],
        "marks": [[_seconds(time), *mark] for time, mark in marks.items()],
    }


def _seconds(time: str | None) -> int:
    return int(nights.seconds(time))


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.5g}")
