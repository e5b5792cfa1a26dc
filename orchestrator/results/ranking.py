"""The phones and versions of each model in order of speed, and the choices that nothing beats.

Only like work is ranked together, and a lead counts only where the figures can show it.
"""

from __future__ import annotations

import json
import math
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

from orchestrator.base import chips, metrics
from orchestrator.base.provenance import MEMORY_COUNTED, MEMORY_LACKS, QUALITY_INPUTS_HASH, RESIDENT
from orchestrator.options import PER_SIDE
from orchestrator.results import ratios, rounds
from orchestrator.results.ratios import Verdict
from orchestrator.results.record import CaseRecord
from orchestrator.results.rows import LAUNCH_HOLD, Row, SeriesKey, case_of
from orchestrator.results.statistics import Estimate

BETWEEN_RUNS = 0.05
"""How far a figure may lie from its usual level, beyond its own run's interval. It is an assumption."""
EQUAL_SHARE = 0.03
"""Figures of memory or energy that are this close count as equal, as speeds do."""
COUNTS = (*metrics.QUALITY_HEADLINES, metrics.PEAK_MEMORY.name, *metrics.ENERGY_HEADLINES)
"""What speed is set against."""
CHOICES = frozenset(PER_SIDE) - {"method", "weights"} | set(chips.SERIES)
"""The parts of a series that say how the work is done, an NPU's among them. Any other changes the work."""
MEASURED_WORK = {
    "prompt_tokens": ("prompt", "prompt_tokens", "chat", "num_bos"),
    "generated_tokens": ("max_new_tokens",),
    "depth": (),
    "input_dims": ("input_dims",),
}
"""The settings that say what work was really done, each with the options that it makes needless."""

Hardware = Literal["phone", "emulated", "host"]
Tradeoff = Literal["unbeaten", "beaten", "unknown"]


@dataclass(frozen=True, eq=False)
class Entry:
    """One case's present figures."""

    figures: Mapping[str, Row]
    """By metric."""
    emulated: bool = False
    nights: int = 0
    """How many nights the speed rests on. If any, its interval covers the variation between runs."""
    flaw: str = ""
    """Why its speed does not stand for the case today, such as `stale`."""
    remark: str = ""
    record: CaseRecord | None = None
    """With its rounds, for a figure from a run."""

    @cached_property
    def speed(self) -> Row:
        return self.figures[rounds.headline(self.figures) or ""]

    @property
    def hardware(self) -> Hardware:
        is_host = "host" in (self.speed.device, self.speed.device_name)
        return "emulated" if self.emulated else "host" if is_host else "phone"


@dataclass
class Standing:
    entry: Entry
    place: int | None = None
    """Those that cannot be told from one another share a place. None if it is not ranked."""
    reason: str = ""
    """Why it is not ranked."""
    leader: Entry | None = None
    """The first of its place, if that is another."""
    against_leader: Verdict | Literal["too-few-rounds"] | None = None
    against_fastest: float | None = None
    """The ratio of their figures."""
    may_be_fastest: bool = False
    """The figures do not show it to be slower than the fastest. With a wide interval, any place may be so."""
    tradeoff: Tradeoff | None = None
    """Among the choices on its own device. None if it has no rival there, or speed is the only count."""
    beaten_by: Entry | None = None


@dataclass
class Ranking:
    model: str | None
    metric: str
    work: dict[str, Any]
    hardware: Hardware
    standings: list[Standing]
    """The ranked ones first, each part from the fastest to the slowest."""
    counts: list[str] = field(default_factory=list)
    """The metrics of `COUNTS` that at least two of the ranked ones have."""

    @property
    def ranked(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.place]


def rank(entries: Iterable[Entry]) -> list[Ranking]:
    """A ranking for each model and kind of work, even where only one entry did that work."""
    timed = [entry for entry in entries if rounds.headline(entry.figures) in rounds.MAY_HEAD]
    # Nothing says that two results with no model's name are of one model.
    works = {entry: _work(entry.speed) for entry in timed if entry.speed.model}
    _assume_shapes(works)
    groups: dict[Hashable, list[Entry]] = {}
    for entry, work in works.items():
        named = json.dumps(work, sort_keys=True, default=str)
        groups.setdefault((entry.speed.model, entry.speed.metric, entry.hardware, named), []).append(entry)
    found = [_ranking(group, works[group[0]]) for group in groups.values()]
    _ratio.cache_clear()
    return sorted(found, key=lambda ranking: (ranking.model or "", -len(ranking.standings)))


def _work(row: Row) -> dict[str, Any]:
    work = {name: row.settings[name] for name in MEASURED_WORK if row.settings.get(name) is not None}
    if "generated_tokens" not in work and row.settings.get("max_new_tokens"):
        work["generated_tokens"] = row.settings["max_new_tokens"]
    if work.get("depth") == work.get("prompt_tokens"):  # Our runners decode there, and do not say so.
        work.pop("depth", None)
    needless = {option for name in work for option in MEASURED_WORK[name]} | CHOICES
    options = (part.partition("=") for part in SeriesKey.parse(row.series).workload)
    return work | {name: value for name, _, value in options if name not in needless and name not in work}


def _assume_shapes(works: Mapping[Entry, dict[str, Any]]) -> None:
    """Other runtimes do not report shapes. Where a model has run with only one, they are taken to have it."""
    shapes: dict[Hashable, set[str]] = {}
    for entry, work in works.items():
        if "input_dims" in work:
            shapes.setdefault((entry.speed.model, work.get("method")), set()).add(str(work["input_dims"]))
    for entry, work in works.items():
        if len(known := shapes.get((entry.speed.model, work.get("method")), set())) == 1:
            [work["input_dims"]] = known


def _ranking(entries: Sequence[Entry], work: dict[str, Any]) -> Ranking:
    first = entries[0].speed
    higher = metrics.direction(first.metric) == "higher"
    # A condition that stood for all the cases of one phone spoils no comparison among them.
    shared = len({(entry.speed.device, entry.speed.conditions) for entry in entries}) == 1
    held = {(e.speed.device, e.speed.runner) for e in entries if LAUNCH_HOLD in e.speed.provenance}
    standings = [Standing(entry, reason=_why_not_ranked(entry, shared, held)) for entry in entries]
    standings.sort(key=lambda each: (bool(each.reason), each.entry.speed.value * (-1 if higher else 1)))
    _give_places([standing for standing in standings if not standing.reason])
    ranking = Ranking(first.model, first.metric, work, entries[0].hardware, standings)
    ranking.counts = [name for name in COUNTS if any(name in s.entry.figures for s in ranking.ranked)]
    by_device: dict[str | None, list[Standing]] = {}
    for standing in ranking.ranked:
        by_device.setdefault(standing.entry.speed.device, []).append(standing)
    for rivals in by_device.values():
        _weigh_tradeoffs(rivals, ranking.counts)
    return ranking


def _why_not_ranked(entry: Entry, shares_conditions: bool, held: Container[Hashable]) -> str:
    """`held` has each device and runner on which some entry waited out the boost that follows a launch."""
    row = entry.speed
    if entry.flaw or row.throttled:
        return entry.flaw or "throttled"
    if (row.device, row.runner) in held and LAUNCH_HOLD not in row.provenance:
        return "no launch hold"
    if row.conditions and not shares_conditions:
        return ", ".join(row.conditions)
    return "" if row.low and row.high and 0 < row.low <= row.value <= row.high else "no interval"


def _give_places(standings: Sequence[Standing]) -> None:
    """Each shares the place before it, unless it is slower than the first of that place."""
    leader = None
    for place, standing in enumerate(standings, 1):
        if leader:
            standing.against_fastest = _ratio(standings[0].entry, standing.entry).value
        standing.may_be_fastest = not leader or _speed_verdict(standings[0].entry, standing.entry) != "worse"
        verdict = _speed_verdict(leader.entry, standing.entry) if leader else "worse"
        if leader is None or verdict == "worse":
            leader, standing.place = standing, place
        else:
            too_few = _ratio(leader.entry, standing.entry).low is None
            standing.place, standing.leader = leader.place, leader.entry
            standing.against_leader = "too-few-rounds" if too_few else verdict


def took_turns(a: Entry, b: Entry) -> bool:
    if a.record is None or b.record is None:
        return False
    return (a.speed.run_id, a.speed.device, a.record.group) == (
        b.speed.run_id,
        b.speed.device,
        b.record.group,
    )


@lru_cache(4096)
def _ratio(a: Entry, b: Entry) -> Estimate:
    """Of B's speed metric to A's: from their pairs of rounds if they took turns, as `compare` would."""
    records = a.record and b.record and took_turns(a, b) and (a.record, b.record)
    if records and (pairs := rounds.pairs(*records).get(a.speed.metric)):
        return ratios.paired(*pairs)
    doubts = []
    for entry in (a, b):
        assert entry.speed.low and entry.speed.high
        doubts += [math.log(entry.speed.high / entry.speed.low) / 2, 0 if entry.nights else BETWEEN_RUNS]
    ratio, factor = b.speed.value / a.speed.value, math.exp(min(math.hypot(*doubts), 700))
    return Estimate(ratio, ratio / factor, ratio * factor, "ratio", 0)


def _speed_verdict(a: Entry, b: Entry) -> Verdict:
    return ratios.verdict(_ratio(a, b), metrics.ALL[a.speed.metric].better or "lower")


def basis(row: Row) -> Hashable:
    """Two figures of a count can be compared only if this is equal. With None, a figure never can."""
    if row.metric in metrics.MEMORY:
        return None if MEMORY_LACKS in row.provenance else row.provenance.get(MEMORY_COUNTED, RESIDENT)
    measured_on = row.series.removeprefix(case_of(row.series))  # Quality's inputs, or energy's source.
    if row.metric in metrics.ENERGY:
        return None if row.throttled else (measured_on, row.device, row.conditions)
    return measured_on, row.provenance.get("quality_reference"), row.provenance.get(QUALITY_INPUTS_HASH)


def _count_verdict(a: Row, b: Row) -> Verdict:
    """What B is. On the same inputs a model's quality does not vary, so its intervals do not matter here."""
    least = metrics.ALL[a.metric].least_change or EQUAL_SHARE * abs(a.value)
    if abs(b.value - a.value) <= least or metrics.is_small_memory_step(a.metric, a.value, b.value):
        return "same"
    lower, upper = sorted((a, b), key=lambda row: row.value)
    overlap = lower.high is not None and upper.low is not None and lower.high >= upper.low
    if overlap and a.metric not in metrics.QUALITY:
        return "inconclusive"
    return "better" if _is_ahead(a, b) else "worse"


def _is_ahead(a: Row, b: Row) -> bool:
    return (b.value > a.value) == (metrics.direction(a.metric) == "higher")


def _weigh_tradeoffs(rivals: Sequence[Standing], counts: Sequence[str]) -> None:
    """Nobody chooses their users' phones, so a choice competes only with those on its own."""
    counts = [name for name in counts if any(name in each.entry.figures for each in rivals)]
    for standing in rivals if counts and len(rivals) > 1 else ():
        standing.tradeoff = "unbeaten"
        for rival in (each.entry for each in rivals if each is not standing):
            if (found := _against(standing.entry, rival, counts)) != "unbeaten":
                standing.tradeoff = found
            if found == "beaten":
                standing.beaten_by = rival
                break


def _against(own: Entry, rival: Entry, counts: Sequence[str]) -> Tradeoff:
    """It is beaten if the rival is clearly better on one count, and behind on none.

    It is unbeaten if the rival is clearly worse on one, or if all are known and it is clearly better on none.
    """
    both = [(own.figures[n], rival.figures[n]) for n in counts if n in own.figures and n in rival.figures]
    both = [(a, b) for a, b in both if basis(a) == basis(b) is not None]
    verdicts = [(_count_verdict(a, b), _is_ahead(a, b)) for a, b in both]
    verdicts.append((_speed_verdict(own, rival), _is_ahead(own.speed, rival.speed)))
    found = {verdict for verdict, _ in verdicts}
    if "worse" in found:
        return "unbeaten"
    if len(both) < len(counts):
        return "unknown"
    if "better" not in found:
        return "unbeaten"
    may_be_behind = ("inconclusive", False) in verdicts
    return "unknown" if may_be_behind or lacks_quality(own, rival) else "beaten"


def lacks_quality(a: Entry, b: Entry) -> bool:
    """Whether their quantizations differ, at a cost that was not measured for both."""
    scored = any(name in a.figures and name in b.figures for name in metrics.QUALITY_HEADLINES)
    return a.speed.quantization != b.speed.quantization and not scored
