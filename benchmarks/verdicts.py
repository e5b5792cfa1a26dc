"""How often `compare` is right on a phone that warms up: the real scheduler, simulated.

Rounds vary by 3%, and the phone slows by 20% from the first round to the last.
"""

import argparse
import sys
from collections import Counter

import numpy as np

from benchmarks.phone_noise import Noise, phone_series
from orchestrator.measure.policies import DEFAULT_PAIRS
from orchestrator.options import Options
from orchestrator.results import comparison, ratios
from tests import simulated

NOISE, DRIFT = 0.03, 0.20
TARGETS = {0.0: (("better", "worse"), 0, 0.05), 0.03: (("worse",), 0.85, 1), 0.05: (("worse",), 0.95, 1)}


def verdict(name, slowdown, random, interleaved):
    clock, rounds = simulated.VirtualClock(), []

    def side(label, factor):
        def scale():
            rounds.append(label)
            return factor * (1 + DRIFT * len(rounds) / (2 * DEFAULT_PAIRS + 2))

        runner = simulated.SimulatedRunner(clock, Noise(name, NOISE, random, scale=scale))
        return simulated.case(label, Options(rounds=None if interleaved else DEFAULT_PAIRS), runner)

    cases = [side("a", 1), side("b", 1 + slowdown)]
    for group in [cases] if interleaved else [cases[:1], cases[1:]]:
        simulated.measure(group, clock, paired=interleaved, seed=int(random.integers(1 << 32)))
    found = comparison.compare(
        cases[0].record, cases[1].record, ratios.DEFAULT_THRESHOLD, interleaved=interleaved
    )
    return next(one.verdict for one in found if one.headline)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    random, names, met = np.random.default_rng(args.seed), list(phone_series()), True
    for interleaved, runs in ((True, args.runs), (False, args.runs // 4)):
        for slowdown, (counted, least, most) in TARGETS.items():
            found = Counter(
                verdict(names[n % len(names)], slowdown, random, interleaved) for n in range(runs)
            )
            shares = ", ".join(f"{name} {count / runs:.1%}" for name, count in found.most_common())
            order = "in turn" if interleaved else "all of A, then all of B"
            print(f"{order}, B {slowdown:.0%} slower, {runs} comparisons: {shares}", flush=True)
            met &= not interleaved or least <= sum(found[name] for name in counted) / runs <= most
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
