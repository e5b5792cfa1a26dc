"""Gets to know a device's source of power readings, and reads it beside a runner's windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from statistics import median

from orchestrator import parse
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.power import Meter, Reading, unavailable
from orchestrator.base.protocol import Reply, Window
from orchestrator.results import power
from orchestrator.results.record import EnergyRecord

Execute = Callable[[Sequence[Window], int], Reply]
"""Runs a job with these `windows` and this `gauge_every_ns`."""

LISTENING_S = (2.0, 8.0)
"""These show the period of most sources. Only a slower one is listened to for longer."""
SLOWEST_S = 65.0
"""No source that is slower than this is used, whatever time is allowed."""
GAUGE_EVERY_S = (0.05, 1.0)
LATE_S = 10.0
"""A recording spans its windows, but on a busy device it may start or stop this far off."""
PLUGGED_IN = "the phone was plugged in, so its gauge showed the charger's current"


@dataclass(frozen=True)
class Source:
    """A meter whose ways have been measured."""

    meter: Meter
    period_s: float
    idle_w: float
    groups: frozenset[str]
    gauge_scale: float

    def record(self, fault: str | None = None) -> EnergyRecord:
        meter = self.meter
        return EnergyRecord(
            source=meter.source, period_s=self.period_s, battery_wh=meter.battery_wh, fault=fault
        )

    def round(self, execute: Execute, windows: Sequence[Window]) -> tuple[Reply, EnergyRecord]:
        every_s = min(max(self.period_s / 5, GAUGE_EVERY_S[0]), GAUGE_EVERY_S[1])
        reply, readings = _read(self.meter, execute, windows, every_s)
        record = self.record()
        try:
            if any(each.plugged for each in reply.gauge):
                raise power.unclear(PLUGGED_IN)
            readings = readings or power.from_gauge(reply.gauge, self.gauge_scale)
            measured = power.measure(self.meter, readings, self.period_s, windows, reply.phases)
            record.values, record.idle_w = measured.values, measured.idle_w
            record.token_doubt_mj, record.seconds_each = measured.token_doubt_mj, measured.seconds_each
        except UnsupportedError as error:
            record.fault = error.message
        return reply.model_copy(update={"phases": [], "gauge": []}), record


def examine(meter: Meter, execute: Execute, slowest_s: float) -> Source | None:
    """Listen to the source on an idle device. None if it changes less often than each `slowest_s`."""
    longest_s = 3.2 * min(slowest_s, SLOWEST_S)
    for length_s in (*LISTENING_S, longest_s) if longest_s > LISTENING_S[-1] else LISTENING_S:
        idle = [Window(kind="idle", duration_ns=parse.ns(length_s))]
        reply, readings = _read(meter, execute, idle, GAUGE_EVERY_S[0])
        scale = 1.0 if meter.recording else _gauge_scale(reply)
        start_s, end_s = parse.seconds(reply.phases[0].start_ns), parse.seconds(reply.phases[-1].end_ns)
        if readings and not readings[0].time_s - LATE_S <= start_s <= readings[-1].time_s + LATE_S:
            raise _unclear("the runner's boot clock is not the one that the source is read by")
        readings = [each for each in readings if start_s <= each.time_s <= end_s]
        readings = readings or power.from_gauge(reply.gauge, scale)
        if period_s := power.refresh_period_s(readings):
            groups = frozenset(group for group, _ in readings[-1].values)
            return Source(meter, period_s, _usual_w(meter, power.changes(readings)), groups, scale)
    return None


def _read(
    meter: Meter, execute: Execute, windows: Sequence[Window], gauge_every_s: float
) -> tuple[Reply, list[Reading]]:
    with meter.recording() if meter.recording else nullcontext(list[Reading]()) as readings:
        reply = execute(windows, 0 if meter.recording else parse.ns(gauge_every_s))
    if "windows" not in reply.honoured or not reply.phases:
        raise unavailable("this build of the app is too old", "Use an app that this release built.")
    return reply, readings


def _gauge_scale(reply: Reply) -> float:
    if any(each.plugged for each in reply.gauge):
        raise unavailable(PLUGGED_IN, "Unplug it, and connect over Wi-Fi.")
    if not any(each.current for each in reply.gauge):
        raise unavailable("the phone has no power rails, and its battery's gauge shows no current")
    try:
        return power.gauge_scale(reply.gauge)
    except UnsupportedError as error:
        raise _unclear(error.message) from None


def _usual_w(meter: Meter, fresh: Sequence[Reading]) -> float:
    totals = [sum(each.values.values()) for each in fresh]
    if not meter.counts_energy:
        return median(totals)
    spans = range(len(fresh) - 1)
    return median((totals[i + 1] - totals[i]) / (fresh[i + 1].time_s - fresh[i].time_s) for i in spans)


def _unclear(cause: str) -> UnsupportedError:
    return UnsupportedError(
        power.UNCLEAR, f"There is no energy figure: {cause}.", "Leave out --energy, or use another device."
    )
