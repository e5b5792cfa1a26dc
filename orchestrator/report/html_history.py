"""The history's page: a card for each series, whose data is packed as text until it scrolls into view."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from orchestrator.base import metrics
from orchestrator.history import nights
from orchestrator.history.changes import HARMLESS, VERDICTS, Change, CheckResult
from orchestrator.history.judging import Judgement
from orchestrator.history.series import Series
from orchestrator.history.sources import Source
from orchestrator.report import filtering, history_levels, wording
from orchestrator.report import series_wording as words
from orchestrator.report.account import Labels
from orchestrator.results import rounds
from orchestrator.results.ranking import Entry
from orchestrator.results.rows import UNCOMMITTED, Row, SeriesKey, case_of

_METRIC_ORDER = {name: place for place, name in enumerate(dict.fromkeys((*metrics.HEADLINES, *metrics.ALL)))}


@dataclass(slots=True)
class Card:
    series: str
    branch: str | None
    order: tuple[Any, ...]
    subject: str
    variant: str
    labels: Labels
    metric: str
    present: history_levels.Present
    newest: str
    accepted: list[str]
    """A sentence for each step that was accepted."""
    better: str | None
    judged: bool
    badges: list[tuple[str, str]]
    """Each a style and a text."""
    marks: dict[str, tuple[str, str]]
    """By time, each a style and a text."""
    packed: str
    """The chart's data as a JSON object, without what only the verdicts of all series can tell."""
    rank: int = len(VERDICTS)
    worst: float = 0.0
    """Its largest standing regression, in percent."""
    stale_at: int | None = None
    suspected: str = ""
    unsteady: bool = False
    failed_last: bool = False

    @property
    def data(self) -> Markup:
        marks = [[_seconds(time), *mark] for time, mark in self.marks.items()]
        return Markup(self.packed[:-1] + "," + _packed({"marks": marks, "stale_at": self.stale_at})[1:])


class Page:
    def __init__(self) -> None:
        self.devices: dict[str, str] = {}
        """The name of each device, by its id."""
        self._texts: dict[Hashable, int] = {None: 0}
        self._commits: dict[str | None, int] = {}
        self.cards: list[Card] = []

    def watch(self, source: Source) -> Callable[[Judgement], None]:
        self._now = source.now()
        self._emulated = source.cases_with("emulator")
        # A run that broke a limit was measured.
        self.failures = [p for p, _ in reversed(source.failures()) if p.id != "requirement-failed"]
        return self._add

    def finish(self, findings: CheckResult) -> None:
        """Give the cards their verdicts, and put regressions first."""
        self._trunk = findings.trunk
        self._ranked_branch = (
            self._trunk if self._trunk in findings.branches else next(iter(findings.branches), None)
        )
        changes: dict[tuple[str, str | None], list[Change]] = {}
        for change in sorted(findings.changes + findings.bad_nights, key=lambda change: change.time):
            changes.setdefault((change.series, change.branch), []).append(change)
        # A short branch gets no card of its own, unless nothing else shows its series.
        shown = {card.series for card in self.cards if card.branch in findings.branches}
        self.cards = [
            c for c in self.cards if c.judged or c.branch in findings.branches or c.series not in shown
        ]
        for card in self.cards:
            self._give_verdicts(card, changes.get((card.series, card.branch), []))
            if card.branch != findings.trunk:
                card.badges.append(("plain", f"branch {card.branch}"))
        self.cards.sort(
            key=lambda card: (card.branch not in findings.branches, card.rank, -card.worst, card.order)
        )

    @property
    def texts(self) -> list[Hashable]:
        """Commits and messages, which many series share, so the data refers to them by number."""
        return list(self._texts)

    @property
    def entries(self) -> list[Entry]:
        """For the overview: each case of one branch, with the present figure of each of its metrics."""
        cases: dict[str, dict[str, Card]] = {}
        for card in sorted(self.cards, key=lambda card: card.present.row.time or ""):
            if (
                card.branch == self._ranked_branch
                and SeriesKey.parse(card.series).metric == card.present.row.metric
            ):
                cases.setdefault(case_of(card.series), {})[card.metric] = card
        return [self._entry(case, cards) for case, cards in cases.items()]

    def _entry(self, case: str, cards: dict[str, Card]) -> Entry:
        speed = cards[rounds.headline(cards) or ""]
        # A figure that is no longer measured may be that of an older model.
        figures = {name: c.present.row for name, c in cards.items() if speed.stale_at or not c.stale_at}
        figures = {name: row for name, row in figures.items() if not _of_older_file(row, speed.present.row)}
        day = (speed.present.row.time or "")[:10]
        flaw = f"stale since {day}" if speed.stale_at else "it has two speeds" if speed.unsteady else ""
        if not flaw and speed.present.row.provenance.get(UNCOMMITTED):
            flaw = "uncommitted changes"
        remarks = (
            "" if speed.present.nights else f"one run, on {day}",
            speed.suspected and f"now {speed.suspected}",
            "last run failed" if speed.failed_last else "",
        )
        remark = ", ".join(filter(None, remarks))
        return Entry(figures, case in self._emulated, speed.present.nights, flaw, remark)

    def anchor(self, of: Card | Change) -> str:
        """The same in every night's page, so that a link to a chart lasts."""
        name = of.series if of.branch == self._trunk else f"{of.series} {of.branch}"
        return "s" + hashlib.sha256(name.encode("utf-8", "backslashreplace")).hexdigest()[:12]

    def _add(self, judgement: Judgement) -> None:
        row = judgement.series.rows[-1]
        self.devices[row.device or ""] = wording.device(row)
        present = history_levels.present(judgement.series)
        self.cards.append(
            Card(
                series=row.series,
                branch=judgement.branch,
                order=(words.case(row), _METRIC_ORDER.get(row.metric, len(_METRIC_ORDER)), row.series),
                subject=words.subject(row),
                variant=words.variant(row),
                labels=filtering.of_series(row.series, words.metric(row)),
                metric=words.metric(row),
                present=present,
                newest=history_levels.newest(judgement.series, present),
                accepted=[text for kind, text in _steps(judgement).values() if kind == "accepted"],
                better=judgement.series.direction,
                judged=judgement.judged is not None,
                badges=self._badges(judgement),
                unsteady=judgement.series.two_speeds is not None,
                failed_last=any((each.time or "") > (row.time or "") for each in judgement.failures[-1:]),
                marks=_steps(judgement),
                packed=_packed(self._data(judgement)),
            )
        )

    def _give_verdicts(self, card: Card, changes: Sequence[Change]) -> None:
        verdicts = [verdict for verdict in VERDICTS if any(change.verdict == verdict for change in changes)]
        badges = {verdict: _badge([c for c in changes if c.verdict == verdict]) for verdict in verdicts}
        card.badges[:0] = badges.items()
        card.worst = max((abs(c.percent or 0) for c in changes if c.verdict == "regression"), default=0)
        card.suspected = badges.get("suspected", "")
        if card.accepted:
            card.badges.append(("plain", "accepted"))
        card.rank = min((VERDICTS.index(v) for v in verdicts if v not in HARMLESS), default=card.rank)
        for change in changes:
            if change.verdict == "stale":  # Its chart runs on to today, so that its silence shows.
                card.stale_at = _seconds(self._now)
            else:
                card.marks[change.time] = (
                    change.verdict,
                    f"{change.verdict.replace('-', ' ')}, {words.size(change)}",
                )

    def _badges(self, judgement: Judgement) -> list[tuple[str, str]]:
        series, found = judgement.series, []
        if judgement.failures:
            found.append(("failed", f"{len(judgement.failures)} failed"))
        if series.fit is None:
            found.append(("plain", f"not judged: {len(series.points)} of {nights.MIN_NIGHTS} points"))
        elif series.direction is None:
            found.append(("plain", "not judged: no direction"))
        if series.two_speeds:
            found.append(("suspected", "unsteady: two speeds"))
        if case_of(series.rows[-1].series) in self._emulated:
            found.append(("suspected", "emulated: not a phone's figures"))
        return found

    def _data(self, judgement: Judgement) -> dict[str, Any]:
        rows = judgement.series.rows
        times = [_seconds(row.time) for row in rows]
        bounded = any(row.low is not None for row in rows)
        return {
            # Each time is the difference from the one before, which is shorter to write.
            "time": [later - earlier for earlier, later in zip([0, *times], times, strict=False)],
            "value": [_rounded(row.value) for row in rows],
            "low": [_rounded(row.low) for row in rows] if bounded else [],
            "high": [_rounded(row.high) for row in rows] if bounded else [],
            "commit": [self._commit(row.commit) for row in rows],
            "conditions": [
                [index, self._text(", ".join(r.conditions))] for index, r in enumerate(rows) if r.conditions
            ],
            "throttled": [index for index, row in enumerate(rows) if row.throttled],
            "failed": [
                [_seconds(failure.time), self._text(f"{failure.id}: {failure.message[:200]}")]
                for failure in judgement.failures
            ],
            "levels": list(_levels(judgement.series)),
        }

    def _commit(self, commit: str | None) -> int:
        if commit not in self._commits:
            self._commits[commit] = self._text(commit and words.short(commit))
        return self._commits[commit]

    def _text(self, text: str | None) -> int:
        return self._texts.setdefault(text, len(self._texts))


def _of_older_file(row: Row, speed: Row) -> bool:
    hashes = [each.provenance.get("model_hash") for each in (row, speed)]
    return all(hashes) and hashes[0] != hashes[1] and (row.time or "") < (speed.time or "")


def _badge(changes: Sequence[Change]) -> str:
    """For the changes of one verdict, oldest first. Several regressions count from end to end."""
    first, newest = changes[0], changes[-1]
    if newest.verdict != "regression" or first is newest or not first.before or newest.after is None:
        return f"{newest.verdict} {words.percent(newest)}".strip()
    return f"regression {newest.after / first.before - 1:+.1%} in {len(changes)} steps"


def _steps(judgement: Judgement) -> dict[str, tuple[str, str]]:
    """A mark at each step between two levels. One that has a verdict gets that instead."""
    series, marks = judgement.series, {}
    for before, level in pairwise(series.fit.levels if series.fit else []):
        if level.start in series.seams:
            continue  # If the figure moved there, a change of method marks it.
        time = series.points[level.start].time
        sizes = " to ".join(wording.number(series.value(side.value)) for side in (before, level))
        marks[time] = "step", f"{'drift' if level.reached else 'step'}, {sizes}"
        if accepted := judgement.accepted.get(level.start):
            said = f"The step of {time[:10]}, from {sizes}, was accepted"
            marks[time] = "accepted", f"{said}: {accepted.note}" if accepted.note else f"{said}."
    return marks


def _levels(series: Series) -> Iterator[list[float | None]]:
    """Straight lines, each as its two times and its two values."""

    def line(first: int, last: int, *values: float) -> list[float | None]:
        times = (_seconds(series.points[index].row.time) for index in (first, last))
        return [*times, *(_rounded(series.value(value)) for value in values)]

    before = 0.0
    for level in series.fit.levels if series.fit else []:
        if level.reached:
            yield line(level.start - 1, level.reached, before, level.value)
        yield line(max(level.start, level.reached), level.end - 1, level.value, level.value)
        before = level.value


def _packed(data: dict[str, Any]) -> str:
    return str(htmlsafe_json_dumps(data, separators=(",", ":"), allow_nan=False))


def _seconds(time: str | None) -> int:
    return int(nights.seconds(time))


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.5g}")
