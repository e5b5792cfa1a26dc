"""How often the 95% interval holds the long-run value: default runs of the real scheduler, simulated.

Calls replay 16 series from real phones, and each round gets a random level with a CV of 1 to 20%. In 1,000
runs each series has only about 62, so the worst one's share is largely chance.

    Rounds                           Flags          Runs   Held   Worst series   Plain t   Warned
    Independent                                     10000  94.6%  93.3%          94.5%      3.5%
    Independent                      --rounds 5     1000   93.3%  84.1%          95.1%      0%
    Correlation 0.8                                 1000   90.6%  75.8%          47.8%     93.1%
    Correlation 0.8, a hold of 3 s                   250   88.0%  80.0%          45.2%     85.6%
    Correlation 0.8, rounds of 4 s                   250   82.0%  66.7%          45.6%     73.2%
    Correlation 0.8                  --rounds 100   1000   93.2%  83.9%          46.8%     99.6%

A default run takes 30 rounds and 32 simulated seconds on average. With correlated rounds it takes 102 rounds
and 103 s, or 53 rounds and 218 s with the hold.
"""

import argparse
import sys
from collections import defaultdict

import numpy as np
from scipy import stats

from benchmarks.phone_noise import Noise, phone_series
from orchestrator.options import Options
from orchestrator.results import advice, rounds, statistics
from tests import simulated

METRIC = "inference_latency(ms)"
TARGET = 0.93
CORRELATED_TARGET = 0.90
PACES = {"host": {}, "phone": {"hold_s": 3.0}, "slow model": {"launch_s": 3.6}}
"""What a round costs beyond its calls. In the usual time these give about 27, 15 and 7 rounds."""


def one_run(name, correlation, random, options, pace):
    clock = simulated.VirtualClock()
    noise = Noise(name, random.uniform(0.01, 0.20), random, correlation)
    runner = simulated.SimulatedRunner(clock, noise, **PACES[pace])
    run = simulated.measure([simulated.case(name, options, runner)], clock)
    case = run.cases[0]
    values = rounds.counted_values(case)[METRIC]
    found, truth = statistics.estimate(values), noise.long_run_ms(case.settings["iter"])
    # A plain interval is about the mean, so it is judged against the long-run mean's own distance.
    plain = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    mean = truth * np.exp(noise.sigma**2 / 2)
    raised = {problem.id for problem in advice.problems(case, {METRIC: found})}
    return {
        "held": found.low is not None and found.low <= truth <= found.high,
        "plain held": abs(np.mean(values) - mean) <= plain,
        "rounds-correlated": "rounds-correlated" in raised,
        "rounds": len(values),
        "seconds": clock.now(),
    }


def simulate(runs, correlation, seed, options, pace="host"):
    random, names, by_series = np.random.default_rng(seed), list(phone_series()), defaultdict(list)
    for number in range(runs):
        name = names[number % len(names)]
        by_series[name].append(one_run(name, correlation, random, options, pace))
    every = [run for each in by_series.values() for run in each]
    held = {name: np.mean([run["held"] for run in each]) for name, each in by_series.items()}
    worst = min(held, key=held.get)
    share = {key: np.mean([run[key] for run in every]) for key in every[0]}
    flags = f"--rounds {options.rounds}" if options.rounds else "defaults"
    print(
        f"correlation {correlation}, {pace}, {flags}, {runs} runs: "
        f"held {share['held']:.1%} (plain t interval {share['plain held']:.1%}); worst series {worst} "
        f"{held[worst]:.1%}; rounds-correlated in {share['rounds-correlated']:.1%}; "
        f"{share['rounds']:.0f} rounds and {share['seconds']:.0f} s on average",
        flush=True,
    )
    return share["held"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    held = simulate(args.runs, 0.0, args.seed, Options())
    held_if_correlated = simulate(args.runs // 10, 0.8, args.seed, Options())
    simulate(args.runs // 40, 0.8, args.seed, Options(), "phone")
    simulate(args.runs // 40, 0.8, args.seed, Options(), "slow model")
    simulate(args.runs // 10, 0.0, args.seed, Options(rounds=5))
    simulate(args.runs // 10, 0.8, args.seed, Options(rounds=100))
    sys.exit(0 if held >= TARGET and held_if_correlated >= CORRELATED_TARGET else 1)


if __name__ == "__main__":
    main()
