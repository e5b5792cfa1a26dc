"""How often `compare` is right on a phone that warms up: the real scheduler, simulated.

Rounds vary by 3%. A `warming` phone slows by 20% from the first round to the last. A `throttling` one does
too, and besides takes 40% longer for about 8 s in every 38, which it reports. A `silent` one throttles
in the same way, for stretches of about 30 s, and reports nothing.

In turn, equal sides are called `same` in 81.8% of comparisons, and a side that is 3% slower is found in
89.3%. With five sides, the targets are a false verdict in at most 5% of runs, and a 5% slowdown found in 90%.
"""

import argparse
import sys
from collections import Counter

import numpy as np

from benchmarks.phone_noise import Noise, phone_series
from orchestrator.base.conditions import Conditions
from orchestrator.measure.policies import DEFAULT_PAIRS, default_turns
from orchestrator.options import Options
from orchestrator.results import comparison, ratios
from tests import simulated

NOISE, DRIFT, THROTTLED, STRETCH_S, COOLING_S = 0.03, 0.20, 1.4, 30.0, 8.0
DIFFERENT = ("better", "worse")
TARGETS = {0.0: (DIFFERENT, 0, 0.05), 0.03: (("worse",), 0.85, 1), 0.05: (("worse",), 0.95, 1)}
SIDES, MOST_FALSE, LEAST_FOUND = 5, 0.05, 0.90


class Phone:
    def __init__(self, kind, planned_rounds, random):
        self.kind, self.planned_rounds, self.random = kind, planned_rounds, random
        self.clock, self.rounds, self.hot = simulated.VirtualClock(), 0, False
        self.changes_at = self._stretch() if kind != "warming" else np.inf

    def _stretch(self):
        mean_s = COOLING_S if self.hot and self.kind == "throttling" else STRETCH_S
        return mean_s * self.random.uniform(0.5, 1.5)

    def _is_hot(self):
        while self.clock.now() >= self.changes_at:
            self.hot = not self.hot
            self.changes_at += self._stretch()
        return self.hot

    def slowness(self):
        """For the round that begins now."""
        self.rounds += 1
        return (1 + DRIFT * self.rounds / self.planned_rounds) * (THROTTLED if self._is_hot() else 1)

    def read(self):
        return Conditions(thermal_status=2 * self._is_hot()) if self.kind == "throttling" else Conditions()


def verdicts(name, slowdowns, random, interleaved=True, kind="warming"):
    """The verdict on each side after A, which is slower than A by its share in `slowdowns`."""
    count = 1 + len(slowdowns)
    phone = Phone(kind, count * (default_turns(count) + 1), random)

    def side(label, slowdown):
        noise = Noise(name, NOISE, random, scale=lambda: (1 + slowdown) * phone.slowness())
        options = Options(rounds=None if interleaved else DEFAULT_PAIRS)
        return simulated.case(label, options, simulated.SimulatedRunner(phone.clock, noise))

    cases = list(map(side, comparison.SIDES, (0, *slowdowns)))
    for group in [cases] if interleaved else [[case] for case in cases]:
        device, seed = simulated.SimulatedDevice(read=phone.read), int(random.integers(1 << 32))
        simulated.measure(group, phone.clock, device, paired=interleaved, seed=seed)
    a, *others = (case.record for case in cases)
    found = (
        comparison.compare(a, b, ratios.DEFAULT_THRESHOLD, interleaved=interleaved, sides=count)
        for b in others
    )
    return [one.verdict for pair in found for one in pair if one.headline]


def two_sides(most_runs, random, names):
    met = True
    for interleaved, runs in ((True, most_runs), (False, most_runs // 4)):
        for slowdown, (counted, least, most) in TARGETS.items():
            found = Counter(
                verdicts(names[n % len(names)], [slowdown], random, interleaved)[0] for n in range(runs)
            )
            shares = ", ".join(f"{name} {count / runs:.1%}" for name, count in found.most_common())
            order = "in turn" if interleaved else "all of A, then all of B"
            print(f"{order}, B {slowdown:.0%} slower, {runs} comparisons: {shares}", flush=True)
            met &= not interleaved or least <= sum(found[name] for name in counted) / runs <= most
    return met


def five_sides(most_runs, random, names):
    def repeated(slowdowns, kind, count):
        return [verdicts(names[n % len(names)], slowdowns, random, kind=kind) for n in range(count)]

    met, runs = True, most_runs * 2 // 5  # Each has four times the rounds of two sides.
    for kind in ("warming", "throttling", "silent"):
        equal = repeated([0] * (SIDES - 1), kind, runs)
        false = np.mean([any(verdict in DIFFERENT for verdict in run) for run in equal])
        one_slower = repeated([0] * (SIDES - 2) + [0.05], kind, runs // 2)
        found = np.mean([run[-1] == "worse" for run in one_slower])
        print(
            f"{SIDES} sides, {kind} phone: any equal side called different in {false:.1%} of {runs} runs; "
            f"one that is 5% slower found in {found:.1%} of {runs // 2}",
            flush=True,
        )
        met &= false <= MOST_FALSE and found >= LEAST_FOUND
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--sides", type=int, choices=(2, SIDES), help="Only this part.")
    args = parser.parse_args()
    names, parts = list(phone_series()), {2: two_sides, SIDES: five_sides}
    met = [
        part(args.runs, np.random.default_rng(args.seed), names)
        for sides, part in parts.items()
        if args.sides in (None, sides)
    ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
