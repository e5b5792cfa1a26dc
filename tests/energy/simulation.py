"""A phone that draws a known power, behind a gauge or rails, for the real scheduler and estimator."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from orchestrator.base.power import Meter, Reading
from orchestrator.base.protocol import GaugeReading, Phase, Reply
from orchestrator.options import Options
from orchestrator.results import summary
from tests import simulated

VOLTS = 4.2


@dataclass(frozen=True)
class Gauge:
    per_ampere: float
    """What it shows for each ampere that is drawn."""
    period_s: float
    step: float
    idle_a: float
    noise_a: float
    averages: bool = False
    """Whether a value is the mean of its period, or of one instant."""
    lag_s: float = 0.0
    """The time constant of a filter on its values."""


# As in the idle logs that S2-group/battery-manager-ar-plugin-evaluation has of these phones.
GAUGES = {
    "Galaxy J7": Gauge(-1e3, 30.27, 1, 0.125, 0.022),
    "Nexus 5X": Gauge(-1e6, 32.0, 152.6, 0.121, 0.035),
    "first Nokia": Gauge(-1e6, 1.45, 488.3, 0.152, 0.029),
    "second Nokia": Gauge(-1e6, 1.46, 488.3, 0.175, 0.042),
    "Pixel 3": Gauge(1e6, 0.355, 312.5, 0.136, 0.042),
}


@dataclass(frozen=True)
class Load:
    """A tensor model or, with `prefill_s`, an LLM. Its powers are above idle."""

    watts: float = 3.0
    call_s: float = 0.03
    prefill_s: float = 0.0
    prefill_w: float = 6.0
    tokens: int = 64

    @property
    def millijoules(self):
        return 1000 * self.watts * self.call_s


class Phone(simulated.SimulatedDevice):
    """Without a `gauge` it has rails. `spoil` may change the readings of each process."""

    def __init__(self, gauge=None, seed=0, spoil=lambda readings: readings, **keywords):
        super().__init__(**keywords)
        self.gauge, self.spoil, self.chance = gauge, spoil, np.random.default_rng(seed)
        self.clock, self.processes = simulated.VirtualClock(), []
        self._rails = []

    def power_meter(self, options):
        if self.gauge:
            return Meter(source="gauge", counts_energy=False, battery_wh=15)
        return Meter(source="rails", counts_energy=True, recording=self._recording, battery_wh=15)

    @contextmanager
    def _recording(self):
        readings = []
        yield readings
        readings += self.spoil(self._rails)

    def show(self, phases, watts, every_s):
        """The gauge's readings of these phases. It also winds the rails on."""
        edges = np.array([phases[0].start_ns, *(phase.end_ns for phase in phases)]) / 1e9
        joules = np.concatenate([[0], np.cumsum(np.diff(edges) * watts)])

        def used(moments):
            return np.interp(moments, edges, joules)

        if self.gauge:
            return self.spoil(self._gauge(edges[0], edges[-1], used, every_s))
        moments = np.arange(edges[0] - self.chance.uniform(0, 0.3), edges[-1] + 0.3, 0.3)
        self._rails = [
            Reading(
                moment + self.chance.uniform(0, 0.02),
                {
                    ("cpu", "big"): 5000 + 0.1 * moment + 0.8 * model,
                    ("memory", "ddr"): 700 + 0.2 * model,
                    ("other", "display"): 9000 + 0.4 * moment,
                },
            )
            for moment, model in zip(moments.tolist(), used(moments).tolist(), strict=True)
        ]
        return []

    def _gauge(self, start, end, used, every_s):
        gauge, chance = self.gauge, self.chance
        ticks = np.arange(start - chance.uniform(0, gauge.period_s), end, gauge.period_s)
        span = gauge.period_s if gauge.averages else 1e-4
        amperes = (used(ticks) - used(ticks - span)) / span / VOLTS
        for index in range(1, len(ticks)) if gauge.lag_s else ():
            amperes[index] += (amperes[index - 1] - amperes[index]) * np.exp(-gauge.period_s / gauge.lag_s)
        # Idle power is a floor with bursts on it, and the floor wanders.
        amperes += gauge.idle_a + gauge.noise_a * (chance.exponential(size=len(ticks)) - 1)
        amperes += 0.1 * gauge.idle_a * np.sin(ticks / 20 + chance.uniform(0, 7))
        shown = np.round(np.round(amperes * gauge.per_ampere / gauge.step) * gauge.step).astype(int).tolist()
        seen = np.maximum(start, start + np.ceil((ticks - start) / every_s) * every_s).tolist()
        return [
            GaugeReading(time_ns=int(moment * 1e9), current=value, voltage=int(VOLTS * 1000))
            for index, (moment, value) in enumerate(zip(seen, shown, strict=True))
            if not index or value != shown[index - 1]
        ]


class Runner(simulated.SimulatedRunner):
    def __init__(self, phone, load):
        super().__init__(phone.clock, lambda count: [load.call_s] * count)
        self.phone, self.load, self.generates = phone, load, bool(load.prefill_s)

    def round(self, counts):
        self.phone.processes.append((self, "timed"))
        return super().round(counts)

    def run_windows(self, windows, gauge_every_ns, load=True):
        self.phone.processes.append((self, "energy" if load else "listening"))
        self.clock.pause(100)
        phases, watts, model = [], [], self.load
        own_w = model.watts * self.phone.chance.normal(1, 0.02)  # Processes differ.

        def spend(name, index, seconds, power_w, count=0):
            start = int(self.clock.now() * 1e9)
            self.clock.pause(seconds)
            end = int(self.clock.now() * 1e9)
            phases.append(Phase(name=name, window=index, start_ns=start, end_ns=end, count=count))
            watts.append(power_w)

        for index, window in enumerate(windows):
            seconds = window.duration_ns / 1e9
            if window.kind == "idle":
                spend("idle", index, seconds, 0)
            elif not self.generates:
                calls = max(window.at_least, int(seconds / model.call_s) + 1)
                spend("calls", index, calls * model.call_s, own_w, calls)
            else:
                decoded = (model.tokens - 1) * (window.kind == "work")
                each_s = model.prefill_s + decoded * model.call_s
                for _ in range(max(window.at_least, int(seconds / each_s) + 1)):
                    spend("prefill", index, model.prefill_s, model.prefill_w)
                    spend("decode", index, decoded * model.call_s, own_w, decoded)
        gauge = self.phone.show(phases, watts, gauge_every_ns / 1e9)
        return Reply(
            version=1, job_id="", build_id="", status="ok", honoured=["windows"], phases=phases, gauge=gauge
        )


def cases(phone, *loads, **settings):
    settings = {"energy": True, "rounds": 8, "iter": 1, "warmup": 0} | settings
    named = {f"model{index}": load for index, load in enumerate(loads)}
    return [
        simulated.case(name, Options(model=name, **settings), Runner(phone, load))
        for name, load in named.items()
    ]


def measure(phone, *loads, paired=False, **settings):
    """The summary of each load's case."""
    run = simulated.measure(cases(phone, *loads, **settings), phone.clock, phone, paired=paired)
    return summary.summarize(run).cases
