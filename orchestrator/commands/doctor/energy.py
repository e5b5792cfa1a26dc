"""For the self-test: read the device's source of energy as --energy does, on an idle device."""

from __future__ import annotations

from collections.abc import Sequence

from orchestrator import parse
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.power import UNAVAILABLE
from orchestrator.base.protocol import Job, Reply, Window
from orchestrator.devices import Check
from orchestrator.results import power
from orchestrator.runners import conformance, energy, launch_hold

NAME = "energy"
SLOWEST_S = 35.0
TIMEOUT_S = 120.0


def check(bench: conformance.Bench) -> Check:
    hold_ns = parse.ns(launch_hold.seconds(bench.options, bench.device.info))

    def listen(windows: Sequence[Window], gauge_every_ns: int) -> Reply:
        job = Job(kind="probe", windows=list(windows), gauge_every_ns=gauge_every_ns, launch_hold_ns=hold_ns)
        return bench.app.execute(job, TIMEOUT_S + parse.seconds(windows[0].duration_ns), bench.folder)

    try:
        meter = bench.device.power_meter(bench.options)
        source = energy.examine(meter, listen, SLOWEST_S)
    except UnsupportedError as error:
        return Check(NAME, "skipped" if error.id == UNAVAILABLE else "warning", error.cause, error.remedy)
    if source is None:
        return Check(NAME, "warning", f"the readings of the {meter.source} do not change, so --energy fails")
    facts = [f"{meter.source}: a reading every {source.period_s:.2g} s", f"{source.idle_w:.2f} W when idle"]
    if meter.recording is None:
        unit = "mA" if abs(source.gauge_scale) == parse.from_milli(1) else "µA"
        facts.append(f"in {unit}, {'positive' if source.gauge_scale > 0 else 'negative'} on discharge")
    if groups := [group for group in power.GROUPS if group in source.groups]:
        facts.append(f"with shares for {', '.join(groups)}")
    facts.append(f"a battery of {meter.battery_wh:.0f} Wh" if meter.battery_wh else "no battery's size")
    return Check(NAME, "ok" if 0 < source.idle_w <= meter.most_w else "warning", "; ".join(facts))
