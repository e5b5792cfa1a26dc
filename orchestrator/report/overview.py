"""The overview: for each model, its phones and versions on one axis, and speed against the other counts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import combinations, groupby

from orchestrator.base import metrics
from orchestrator.base.provenance import MEMORY_LACKS
from orchestrator.report import filtering, wording
from orchestrator.report import series_wording as words
from orchestrator.report.account import Axis, Block, Cell, Chart, Line, Section, Sentence, Span, Table
from orchestrator.results import ranking as rules
from orchestrator.results.ranking import Entry, Ranking, Standing
from orchestrator.results.rows import Row, SeriesKey

NAMED, MOST_CHARTS = 3, 6
HARDWARE = {"emulated": "emulated: not a phone's figures", "host": "on a computer, not a phone"}
CLOSE = {"same": "ties with ({})", "too-few-rounds": "too few rounds to tell from ({})"}
TOO_CLOSE = "not told apart from ({})"


def blocks(entries: Iterable[Entry]) -> list[Block]:
    """A section for each piece of work that at least two cases did."""
    found: list[Block] = []
    for _, own in groupby(rules.rank(entries), lambda ranking: ranking.model):
        rankings = list(own)
        alone = [each for each in rankings if len(each.standings) == 1]
        for ranking in (each for each in rankings if len(each.standings) > 1):
            found.append(_View(ranking).section(alone))
            alone = []
    return found


class _View:
    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        entries = [standing.entry for standing in ranking.standings]
        self._keys = {entry: _key(place) for place, entry in enumerate(entries)}
        self._versions = {entry: _version(entry) for entry in entries}
        devices = {wording.device(entry.speed) for entry in entries}
        self._only_device = devices.pop() if len(devices) == 1 else ""
        uses = Counter(map(self._name, entries))
        for entry in [entry for entry in entries if uses[self._name(entry)] > 1]:
            self._versions[entry] += f", run {entry.speed.run_id}"

    def section(self, alone: Sequence[Ranking]) -> Section:
        ranking = self._ranking
        work = wording.settings(ranking.work, ranking.work)
        model = " on ".join(filter(None, (ranking.model, self._only_device)))
        marks = [Cell(HARDWARE[ranking.hardware], "doubt")] if ranking.hardware in HARDWARE else []
        notes = Sentence(" ".join([*self._notes(), *_left_out(alone)]), "quiet")
        parts: list[Block] = [Sentence(self._conclusion(), "strong"), self._table(), *self._charts(), notes]
        return Section(f"{model}, ranked by {ranking.metric}" + (f" ({work})" if work else ""), parts, marks)

    def _name(self, entry: Entry) -> str:
        device = "" if self._only_device else wording.device(entry.speed)
        return " on ".join(filter(None, (self._versions[entry], device)))

    def _conclusion(self) -> str:
        ranked = self._ranking.ranked
        if len(ranked) < 2:
            return "Fewer than two of these have a figure that can be ranked."
        first = [standing for standing in ranked if standing.place == 1 or standing.may_be_fastest]
        names = _some([self._name(standing.entry) for standing in first])
        if len(first) == 1:
            opening = "The" if ranked == self._ranking.standings else "Of those that can be ranked, the"
            return f"{opening} fastest is {names}."
        if all((standing.place, standing.against_leader) == (1, "same") for standing in first[1:]):
            return f"These tie for the fastest: {names}."
        return f"The figures cannot tell which of these is the fastest: {names}."

    def _table(self) -> Table:
        ranking = self._ranking
        weighed = any(standing.tradeoff for standing in ranking.standings)
        sharing = Counter(standing.place for standing in ranking.standings)
        headers = ["choice", "place", ranking.metric, "95% interval", "against the fastest", *ranking.counts]
        lines = []
        for standing in ranking.standings:
            entry, row, place = standing.entry, standing.entry.speed, standing.place
            others = [entry.figures.get(name) for name in ranking.counts]
            cells: list[str | Cell] = [
                f"({self._keys[entry]}) {self._name(entry)}",
                f"{'=' * (sharing[place] > 1)}{place}" if place else "",
                Cell(wording.figure(row.metric, row.value), "strong" if place else "quiet"),
                wording.interval(row),
                self._verdict(standing),
                *(map(_count, others)),
                *([self._tradeoff(standing)] if weighed else []),
            ]
            span = Span(row.value, row.low, row.high, hollow=not place)
            lines.append(Line(cells, "plain" if place else "quiet", span, filtering.of_series(row.series)))
        headers += ["on its device"] if weighed else []
        return Table(headers, lines, [*headers[1:4], *ranking.counts], axis=Axis(after=3))

    def _verdict(self, standing: Standing) -> Cell:
        if standing.reason:
            return Cell(f"not ranked: {standing.reason}", "doubt")
        parts = ["" if standing.against_fastest is None else f"{standing.against_fastest - 1:+.1%}"]
        if standing.leader:
            parts.append(
                CLOSE.get(standing.against_leader or "", TOO_CLOSE).format(self._keys[standing.leader])
            )
        if standing.may_be_fastest and standing.place != 1:
            parts.append(TOO_CLOSE.format(_key(0)))
        return Cell(", ".join(filter(None, (*parts, standing.entry.remark))))

    def _tradeoff(self, standing: Standing) -> Cell:
        if standing.beaten_by:
            return Cell(f"beaten by ({self._keys[standing.beaten_by]})", "quiet")
        if standing.tradeoff == "unbeaten":
            return Cell("★ unbeaten", "good")
        return Cell("unknown" if standing.tradeoff else "", "quiet")

    def _charts(self) -> list[Block]:
        """Speed against each count. Figures that cannot be compared get charts of their own."""
        groups: dict[tuple[str, Hashable], list[Standing]] = {}
        for name in self._ranking.counts:
            for standing in self._ranking.ranked:
                if (row := standing.entry.figures.get(name)) and (basis := rules.basis(row)):
                    groups.setdefault((name, basis), []).append(standing)
        charts = [
            self._chart(name, each)
            for (name, _), each in groups.items()
            if len({standing.entry.figures[name].value for standing in each}) > 1
        ]
        return [Section("", charts[:MOST_CHARTS])] if charts else []

    def _chart(self, name: str, standings: Sequence[Standing]) -> Chart:
        speed, points = self._ranking.metric, []
        for standing in standings:
            entry = standing.entry
            rows = (entry.speed, entry.figures[name])
            figures = (f"{row.metric} {wording.figure(row.metric, row.value)}" for row in rows)
            points.append(
                {
                    "key": self._keys[entry],
                    "text": "\n".join((self._name(entry), *figures)),
                    "x": [entry.speed.value, entry.speed.low, entry.speed.high],
                    "y": rows[1].value,
                    "star": standing.tradeoff == "unbeaten",
                    "labels": filtering.of_series(entry.speed.series),
                }
            )
        devices = {wording.device(standing.entry.speed) for standing in standings}
        where = f" on {devices.pop()}" if len(devices) == 1 and not self._only_device else ""
        data = {"points": points, "x": f"{speed}, {metrics.direction(speed)} is better"}
        return Chart("tradeoff", f"{name}{where}, {metrics.direction(name)} is better", data)

    def _notes(self) -> Iterator[str]:
        ranking = self._ranking
        entries = [standing.entry for standing in ranking.ranked]
        if any(entry.nights for entry in entries):
            yield "A speed is its series' present level, with an interval from the noise between nights."
        single = [entry for entry in entries if not entry.nights]
        if single and not all(rules.took_turns(single[0], entry) for entry in entries):
            yield (
                "The interval of a single run leaves out the variation between runs, so "
                f"{rules.BETWEEN_RUNS:.0%} more is allowed for each. "
                "`pocketbench compare` can settle a close one."
            )
        elif len(entries) > 1 and single:
            yield "These took turns in one run, and are judged by their pairs of rounds."
        if entries and (conditions := entries[0].speed.conditions):
            yield f"All were measured under {', '.join(conditions)}."
        unreported = [
            self._keys[e] for e in entries if not e.speed.settings.keys() & rules.MEASURED_WORK.keys()
        ]
        if unreported:
            which = f"({', '.join(unreported)})" if len(unreported) < len(entries) else "these"
            yield f"The work is taken to be the same, but no shapes or token counts are known for {which}."
        if any(standing.tradeoff for standing in ranking.standings):
            yield "★ means that no choice on its device is better on one count and as good on all the others."
        if any(standing.tradeoff == "unknown" for standing in ranking.standings):
            yield "Where it is unknown, a figure is missing, measured in another way, or too close to call."
        if any(rules.lacks_quality(a, b) for a, b in combinations(entries, 2)):
            yield "The quantizations differ, and their cost in quality is not counted: run with --quality."


def _count(row: Row | None) -> str:
    if row is None:
        return "not measured"
    lacks = row.provenance.get(MEMORY_LACKS)
    return wording.marked_value(row) + (f" (without {lacks})" if lacks else "")


def _left_out(alone: Sequence[Ranking]) -> list[str]:
    names = []
    for ranking in alone:
        why = (wording.settings(ranking.work, ranking.work), HARDWARE.get(ranking.hardware, ""))
        work = "; ".join(filter(None, why)) or ranking.metric
        names.append(f"{wording.subject(ranking.standings[0].entry.speed)} [{work}]")
    return [f"Left out, since no other case did the same work: {_some(names)}."] if names else []


def _version(entry: Entry) -> str:
    """How the model ran, without its name, which the heading gives."""
    row = entry.speed
    whole = wording.model(row, map(words.short, SeriesKey.parse(row.series).variant))
    start = f"{row.model} ("
    return whole.removeprefix(start).removesuffix(")") if whole.startswith(start) else whole


def _key(place: int) -> str:
    """a to z, then aa and so on."""
    return (_key(place // 26 - 1) if place >= 26 else "") + chr(ord("a") + place % 26)


def _some(names: Sequence[str]) -> str:
    return "; ".join(names[:NAMED]) + (f"; and {len(names) - NAMED} more" if names[NAMED:] else "")
