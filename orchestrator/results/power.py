"""From a source's readings and a reply's phases to one round's energy.

A round keeps an idle, a working and an idle window. The start of each is left out, since its readings may
tell of the window before. The power above the mean of the idle windows, times the time of a call, is that
call's energy. An LLM has a further window of prefills alone, and the two give the power of decoding.

A gauge's sign is that of an unplugged phone's current, and its unit is the one that makes the idle power
plausible. A step in which a counter wraps, leaps or stalls is left out, as is a round with too few others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

import numpy as np

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.power import BATTERY, Meter, Rail, Reading
from orchestrator.base.protocol import GaugeReading, Phase, Window

UNCLEAR = "energy-unclear"
GROUPS = {"cpu": metrics.CPU_POWER, "gpu": metrics.GPU_POWER, "memory": metrics.MEMORY_POWER}
IDLE_W = (0.1, 4.0)
"""What an idle phone with its screen on draws. The units of gauges lie a thousandfold apart, so one fits."""
BATTERY_V = (2.5, 10.0)
CYCLES = 2
"""The fewest calls or generations of a window, so that a whole one follows the settling."""
LEAST_DECODING = 0.05
"""With a smaller share of a working window, the power of decoding cannot be told from that of prefill."""
PIECE_S, MOST_PIECES = 30.0, 20
"""An LLM's sustained work is cut into pieces, since the power of its prefill changes as the phone heats."""
PREFILL_DRIFT = 0.1
"""The most by which the energy of a token may differ between the prefills before the work and those after."""
LONGEST_REST_S = 60.0


def unclear(cause: str) -> UnsupportedError:
    return UnsupportedError(UNCLEAR, cause)


def changes(readings: Sequence[Reading]) -> list[Reading]:
    """The readings that are fresh. The age of the first is unknown."""
    return [now for before, now in pairwise(readings) if now.values != before.values]


def refresh_period_s(readings: Sequence[Reading]) -> float | None:
    """None unless three fresh readings show it."""
    gaps = [now.time_s - before.time_s for before, now in pairwise(changes(readings))]
    return median(gaps) if len(gaps) > 1 else None


def settling_s(period_s: float) -> float:
    """The start of a window, in which a reading may still tell of the window before."""
    return 1.1 * period_s + min(max(period_s, 0.3), 2.0)


def window_s(period_s: float) -> float:
    """After the settling come four readings, or two of a slow source, and never under two seconds."""
    return settling_s(period_s) + max(2.0, min(4.2 * period_s, 8.0), 2.1 * period_s)


def windows(period_s: float, generates: bool, sustained_s: float | None) -> list[Window]:
    """Idle on both sides of the work cancels a steady drift. A window of prefills alone shows their power."""
    length_ns = parse.ns(window_s(period_s))
    idle = Window(kind="idle", duration_ns=length_ns)
    prefills = [Window(kind="prefill", duration_ns=length_ns, at_least=CYCLES)] if generates else []
    if not sustained_s:
        return [idle, *prefills, Window(kind="work", duration_ns=length_ns, at_least=CYCLES), idle]
    fitting = int(sustained_s / max(PIECE_S, window_s(period_s)))
    pieces = min(max(1, fitting), MOST_PIECES) if generates else 1
    work = Window(kind="work", duration_ns=max(length_ns, parse.ns(sustained_s / pieces)), at_least=CYCLES)
    rest = Window(kind="idle", duration_ns=max(length_ns, parse.ns(min(sustained_s / 4, LONGEST_REST_S))))
    return [idle, *prefills, *[work, *prefills] * pieces, rest]


def gauge_scale(idle: Sequence[GaugeReading]) -> float:
    """The amperes drawn for each unit that a gauge shows, from readings of an idle, unplugged phone."""
    currents = [each.current for each in idle if each.current]
    if min(currents) < 0 < max(currents):
        raise unclear("the gauge's current changed its sign, though the phone was unplugged")
    volts = parse.from_milli(median(each.voltage for each in idle))
    if not BATTERY_V[0] <= volts <= BATTERY_V[1]:
        raise unclear(f"the battery's voltage reads {volts:g} V, which no phone's is")
    usual = median(currents)
    for amperes in (parse.from_milli(1), parse.from_micro(1)):
        if IDLE_W[0] <= abs(usual) * amperes * volts <= IDLE_W[1]:
            return amperes if usual > 0 else -amperes
    raise unclear(f"the gauge shows {usual:g} on an idle phone, which fits neither mA nor µA")


def from_gauge(readings: Sequence[GaugeReading], scale: float) -> list[Reading]:
    return [
        Reading(parse.seconds(each.time_ns), {BATTERY: each.current * scale * parse.from_milli(each.voltage)})
        for each in readings
    ]


@dataclass(frozen=True)
class Step:
    """The mean power between two moments."""

    start_s: float
    end_s: float
    watts: dict[Rail, float]

    @property
    def total_w(self) -> float:
        return sum(self.watts.values())


@dataclass(frozen=True)
class Level:
    """What a source saw of one window."""

    phases: list[Phase]
    steps: list[Step]

    def watts(self, group: str | None = None) -> float:
        powers = [sum(w for rail, w in step.watts.items() if group in (None, rail[0])) for step in self.steps]
        return fmean(powers, [step.end_s - step.start_s for step in self.steps])

    def prefill_share(self) -> float:
        """Of the time that the steps cover."""
        moments = [parse.seconds(ns) for phase in self.phases for ns in (phase.start_ns, phase.end_ns)]
        spent = np.diff(moments, prepend=moments[0])
        spent[::2] = 0
        spent[1::2] *= [phase.name == "prefill" for phase in self.phases]
        edges = np.array([(step.start_s, step.end_s) for step in self.steps])
        return float(np.diff(np.interp(edges, moments, np.cumsum(spent))).sum() / np.diff(edges).sum())

    def prefill_share_doubt(self, period_s: float) -> float:
        """How much the share of these readings that fall in a prefill would vary, if each were an instant."""
        weights = np.array([step.end_s - step.start_s for step in self.steps])
        places = np.arange(len(weights)) * period_s / _cycle_s(self.phases)
        hits = (places + np.linspace(0, 1, 100, endpoint=False)[:, None]) % 1 < self.prefill_share()
        return float(np.std(hits @ weights / weights.sum()))

    def seconds_each(self, name: str) -> float | None:
        """For a call or a decoded token."""
        own = [phase for phase in self.phases if phase.name == name]
        count = sum(phase.count for phase in own)
        return parse.seconds(sum(phase.end_ns - phase.start_ns for phase in own)) / count if count else None


@dataclass(frozen=True)
class Measured:
    values: dict[str, float]
    """By metric."""
    idle_w: tuple[float, float]
    """Before the work, and after it."""
    token_doubt_mj: float
    seconds_each: float | None


def measure(
    meter: Meter,
    readings: Sequence[Reading],
    period_s: float,
    asked: Sequence[Window],
    phases: Sequence[Phase],
) -> Measured:
    """`asked` comes from `windows`. Raises `energy-unclear` if the readings do not bear a figure."""
    fresh, period_s = changes(readings), max(period_s, refresh_period_s(readings) or 0)
    stalled = _stalled_for_a_while(fresh, meter.most_w) if meter.counts_energy else set()
    levels = [
        _level(meter, fresh, period_s, [phase for phase in phases if phase.window == index], stalled)
        for index in range(len(asked))
    ]
    pieces, prefills = (
        [level for level, window in zip(levels, asked, strict=True) if window.kind == kind]
        for kind in ("work", "prefill")
    )
    before, after = levels[0], levels[-1]
    work = Level([p for each in pieces for p in each.phases], [s for each in pieces for s in each.steps])
    idle_w = (before.watts() + after.watts()) / 2
    groups = GROUPS.keys() & {group for group, _ in work.steps[0].watts}
    if "cpu" in groups and not work.watts("cpu"):
        raise unclear("the CPU's counters stood still while the model worked")
    for (group, name), joules in fresh[0].values.items():
        # Launching a process and loading a model wake even a cluster that the model then leaves asleep.
        if group == "cpu" and joules and all(each.values.get((group, name)) == joules for each in readings):
            raise unclear(f"the counter of the CPU's rail {name} stood still")
    values = {metrics.POWER.name: work.watts()} | {GROUPS[name].name: work.watts(name) for name in groups}
    if call_s := work.seconds_each("calls"):
        values[metrics.ENERGY_PER_INFERENCE.name] = parse.to_milli((work.watts() - idle_w) * call_s)
    doubt_mj, token_s = 0.0, work.seconds_each("decode")
    if prefills and token_s:
        gauge_period_s = None if meter.counts_energy else period_s
        # Only sustained work has prefills after it too.
        early_w, doubt_w = _mean_decoding(pieces, prefills[: len(pieces)], gauge_period_s)
        late_w, _ = _mean_decoding(pieces, prefills[-len(pieces) :], gauge_period_s)
        above_w = (early_w + late_w) / 2 - idle_w
        if abs(early_w - late_w) > PREFILL_DRIFT * abs(above_w):
            raise unclear(
                "the power of prefill changed too much to be told from that of decoding, so a longer "
                "--sustained or a shorter prompt is needed"
            )
        values[metrics.ENERGY_PER_TOKEN.name] = parse.to_milli(above_w * token_s)
        doubt_mj = parse.to_milli(doubt_w * token_s)
    return Measured(values, (before.watts(), after.watts()), doubt_mj, call_s or token_s)


def _mean_decoding(
    pieces: Sequence[Level], prefills: Sequence[Level], gauge_period_s: float | None
) -> tuple[float, float]:
    """`_decoding` for each piece of work with its own prefills, weighted by the time that it decoded."""
    watts, doubts = zip(
        *(_decoding(*pair, gauge_period_s) for pair in zip(pieces, prefills, strict=True)), strict=True
    )
    spent = [sum(p.end_ns - p.start_ns for p in each.phases if p.name == "decode") for each in pieces]
    return fmean(watts, spent), fmean(doubts, spent)


def _decoding(work: Level, prefills: Level, gauge_period_s: float | None) -> tuple[float, float]:
    """The power of decoding, and the doubt that a gauge's few instants leave in it.

    Each window mixes the two powers in a known way, so even a source slower than a prefill parts them.
    """
    low, high = work.prefill_share(), prefills.prefill_share()
    if high - low < LEAST_DECODING:
        raise unclear("nearly all of a generation is its prefill, so more new tokens are needed")
    decoding_w = (work.watts() * high - prefills.watts() * low) / (high - low)
    doubt = work.prefill_share_doubt(gauge_period_s) if gauge_period_s else 0.0
    return decoding_w, doubt * abs(prefills.watts() - decoding_w) / (high - low)


def _level(
    meter: Meter, fresh: Sequence[Reading], period_s: float, phases: list[Phase], stalled: set[float]
) -> Level:
    if not phases or phases[-1].end_ns <= phases[0].start_ns:
        raise unclear("the runner left out a window")
    start_s = parse.seconds(phases[0].start_ns) + settling_s(period_s)
    end_s = parse.seconds(phases[-1].end_ns)
    inside = [reading for reading in fresh if start_s <= reading.time_s <= end_s]
    steps = every = _of_counters(inside) if meter.counts_energy else _of_levels(inside, period_s, end_s)
    steps = [
        step
        for step in steps
        if step.end_s - step.start_s <= 3 * period_s + 0.5  # A longer one holds a stall.
        if min(step.watts.values()) >= 0 and 0 < step.total_w <= meter.most_w
    ]
    if steps and meter.counts_energy:  # A jump may be too small to be absurd in itself.
        most_w = 4 * median(step.total_w for step in steps) + meter.most_w / 5
        stalled = stalled | _stalled(every, lambda rail, step: step.total_w > most_w)
        steps = [step for step in steps if step.total_w <= most_w and step.start_s not in stalled]
    if not steps or sum(step.end_s - step.start_s for step in steps) < (end_s - start_s) / 3:
        raise unclear("the source stalled, jumped or ran backwards for most of a window")
    # Over whole calls or generations it does not matter how late a reading comes, nor if it is an instant's.
    first_s, last_s = (
        (steps[0].start_s, steps[-1].end_s) if meter.counts_energy else (start_s, end_s - period_s)
    )
    first_s += max(0, last_s - first_s) % _cycle_s(phases)
    kept = [step for step in steps if first_s < min(step.end_s, last_s) > step.start_s]
    if not meter.counts_energy:  # A counter's step is exact only as a whole.
        kept = [Step(max(step.start_s, first_s), min(step.end_s, last_s), step.watts) for step in kept]
    return Level(phases, kept if sum(step.end_s - step.start_s for step in kept) > period_s / 2 else steps)


def _stalled(steps: Sequence[Step], is_jump: Callable[[Rail, Step], bool]) -> set[float]:
    """The starts of the steps in which one rail stood still before it jumped, and of those jumps."""
    found = set()
    for index, step in enumerate(steps):
        rail = max(step.watts, key=lambda rail: abs(step.watts[rail]))
        if is_jump(rail, step):
            while index > 0 and steps[index - 1].watts.get(rail) == 0:
                index -= 1
                found |= {steps[index].start_s, step.start_s}
    return found


def _stalled_for_a_while(fresh: Sequence[Reading], most_w: float) -> set[float]:
    """Over a whole round, since a rail may catch up in a later window. It then exceeds its own peak."""
    steps, peaks = _of_counters(fresh), dict[Rail, float]()
    for before, step in pairwise(steps):
        for rail, watts in step.watts.items():
            if before.watts.get(rail) and watts <= most_w:
                peaks[rail] = max(watts, peaks.get(rail, 0))
    return _stalled(steps, lambda rail, step: not 0 <= step.watts[rail] <= 1.5 * peaks.get(rail, 0) + 0.5)


def _cycle_s(phases: Sequence[Phase]) -> float:
    """The mean time of a call or a generation. An idle window is all one cycle."""
    repeats = sum(phase.count if phase.name == "calls" else phase.name == "prefill" for phase in phases)
    return parse.seconds(phases[-1].end_ns - phases[0].start_ns) / max(1, repeats)


def _of_counters(readings: Sequence[Reading]) -> list[Step]:
    """A counter that wraps or starts again gives one step below zero, whatever its width."""
    return [
        Step(a.time_s, b.time_s, {rail: (b.values[rail] - a.values[rail]) / span_s for rail in a.values})
        for a, b in pairwise(readings)
        if (span_s := b.time_s - a.time_s) > 0 and a.values.keys() == b.values.keys()
    ]


def _of_levels(readings: Sequence[Reading], period_s: float, end_s: float) -> list[Step]:
    """A value tells of the period before it came. One that stays for two periods came twice."""
    ends = [reading.time_s for reading in readings[1:]]
    ends += [max(end_s, reading.time_s + period_s) for reading in readings[-1:]]
    return [
        Step(reading.time_s - period_s, until_s - period_s, dict(reading.values))
        for reading, until_s in zip(readings, ends, strict=True)
    ]
