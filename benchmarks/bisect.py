"""How often `bisect` names the right commit on a phone that warms up: the real scheduler, simulated.

One of 64 commits is 5% slower than its parent. Rounds vary by 3%, and the phone slows by 20% over as many
rounds as the method takes on average. The search's constants were chosen on seeds from 100 up.

    Method                              Runs   Right   Wrong commit   Rounds
    bisect                              500    99.2%    0.0%          298
    A full compare at each step         125    92.8%    5.6%          428
    Plain bisection, 15 rounds a step   250     1.6%   98.4%          128
    Plain bisection, one round a step   500     3.6%   96.4%           16

Without drift, the plain bisections are right in 82.4% and 15.6%. `bisect` needs 8.0 builds, and its interval
holds the true step in 97.0% of its answers. It names no culprit in any run where the ends are equal or the
change is spread evenly. Of two steps, it always names one, as a part of the change.
"""

import argparse
import math
import sys
from collections import Counter
from statistics import fmean

import numpy as np

from benchmarks.phone_noise import Noise, phone_series
from orchestrator.options import Options
from orchestrator.results import comparison, ratios, rounds
from tests import simulated
from tests.bisecting import simulation

COMMITS, STEP, NOISE, DRIFT = 64, 0.05, 0.03, 0.20
LEAST_FOUND, MOST_WRONG = 0.95, 0.02
LATENCY = "inference_latency(ms)"


class Phone:
    """`levels` has a factor for the good commit, and one for each commit after it."""

    def __init__(self, levels, series, random, drift_rounds):
        self.levels, self.series, self.random, self.drift_rounds = levels, series, random, drift_rounds
        self.clock, self.rounds = simulated.VirtualClock(), 0

    def runner(self, place):
        def scale():
            self.rounds += 1
            return self.levels[place] * (1 + DRIFT * min(1, self.rounds / self.drift_rounds))

        return simulated.SimulatedRunner(self.clock, Noise(self.series, NOISE, self.random, scale=scale))

    def measure(self, places, **options):
        cases = [simulated.case(str(place), Options(**options), self.runner(place)) for place in places]
        simulated.measure(cases, self.clock, paired=len(cases) == 2, seed=self.seed())
        return [case.record for case in cases]

    def seed(self):
        return int(self.random.integers(1 << 32))


def ours(phone):
    return simulation.search(len(phone.levels), phone.runner, phone.clock, seed=phone.seed())


def halving(is_bad):
    good, bad = 0, COMMITS
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if is_bad(middle) else (middle, bad)
    return bad


def compare_at_each_step(phone):
    """A default `compare` of the ends, and of each middle against the good end. `worse` means bad."""

    def is_bad(place):
        found = comparison.compare(*phone.measure([0, place]), ratios.DEFAULT_THRESHOLD, interleaved=True)
        return next(one.verdict for one in found if one.headline) == "worse"

    return halving(is_bad) if is_bad(COMMITS) else None


def single_runs(phone, count):
    """Each commit is run once, for `count` rounds, and is bad if it is nearer to the bad end's figure."""

    def latency(place):
        return np.median(rounds.counted_values(*phone.measure([place], rounds=count))[LATENCY])

    good, bad = latency(0), latency(COMMITS)
    return halving(lambda place: abs((value := latency(place)) - bad) < abs(value - good))


def step_at(place):
    return 1 + STEP * (np.arange(COMMITS + 1) >= place)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    random, names = np.random.default_rng(args.seed), list(phone_series())

    def phones(runs, levels_of, drift_rounds):
        for number in range(runs):
            places = random.choice(np.arange(1, COMMITS + 1), 2, replace=False).tolist()
            yield Phone(levels_of(*places), names[number % len(names)], random, drift_rounds), places

    def score(title, method, runs, drift_rounds):
        tried = phones(runs, lambda place, _: step_at(place), drift_rounds)
        answers = [(method(phone), places[0], phone.rounds) for phone, places in tried]
        right = fmean(named == true for named, true, _ in answers)
        wrong = fmean(named not in (true, None) for named, true, _ in answers)
        taken = fmean(count for *_, count in answers)
        print(f"{title}, {runs} runs: right {right:.1%}, wrong {wrong:.1%}, {taken:.0f} rounds", flush=True)
        return right >= LEAST_FOUND and wrong <= MOST_WRONG

    results = []

    def named_by_ours(phone):
        results.append(found := ours(phone))
        return int(found.culprit.first_bad) if found.culprit else None

    met = score("bisect", named_by_ours, args.runs, 300)
    culprits = [each.culprit for each in results if each.culprit]
    print(
        f"  the interval holds the true step in {fmean(c.low <= 1 + STEP <= c.high for c in culprits):.1%}; "
        f"a second step is claimed in {fmean(each.partial for each in results):.1%}; "
        f"{fmean(len({0, *(step.candidate for step in each.steps)}) for each in results):.1f} builds"
    )
    score("a full compare at each step", compare_at_each_step, args.runs // 4, 435)
    score("plain bisection, one round each", lambda phone: single_runs(phone, 1), args.runs, 16)
    score("the same with no drift", lambda phone: single_runs(phone, 1), args.runs, math.inf)
    score(
        "plain bisection, a run of 15 rounds each", lambda phone: single_runs(phone, 15), args.runs // 2, 128
    )
    score("the same with no drift", lambda phone: single_runs(phone, 15), args.runs // 2, math.inf)

    others = {
        "equal ends": (args.runs, 60, lambda *_: np.ones(COMMITS + 1)),
        "two steps of 5%": (args.runs // 5, 250, lambda one, other: step_at(one) * step_at(other)),
        "10% spread evenly": (args.runs // 10, 500, lambda *_: np.linspace(1, 1.1, COMMITS + 1)),
    }
    for title, (runs, drift_rounds, levels_of) in others.items():
        outcomes = Counter()
        for phone, places in phones(runs, levels_of, drift_rounds):
            found = ours(phone)
            label = found.outcome
            if found.culprit:
                real = title.startswith("two") and int(found.culprit.first_bad) in places
                label = ("names a step" if real else "names a wrong commit") + " as a part" * found.partial
            outcomes[label] += 1
        shares = ", ".join(f"{name} {count / runs:.1%}" for name, count in outcomes.most_common())
        print(f"{title}, {runs} runs: {shares}", flush=True)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
