"""How often `tune` picks well, at what cost, and how honest its intervals are: the real scheduler, simulated.

Of 24 candidates, three are 1%, 3% and 5% behind the best, and the others are spread evenly up to twice its
time. Rounds vary by 3%, and the phone slows by 20% over as many rounds as a search takes on average. So the
true value of a figure is the mean, without noise, of the rounds that it counts. Pilot rounds count as rounds.

The winner's interval holds in 95.2% of runs without drift, which is the only real test of it, since drift
widens an interval. Heat slows each candidate by its own factor, from 1.3 to 1.6, and the best is the fastest
when cool. So a phone that may not cool often picks another. Six equal candidates take 119% of an exhaustive
search's rounds, and one is wrongly said to have lost in 9% of those searches. A candidate that is 1% behind
but has the best quality wins in 76%.
"""

import argparse
import sys
from collections import Counter
from statistics import fmean

import numpy as np

from orchestrator.results import rounds
from tests.tuning import simulation
from tests.tuning.simulation import LATENCY

LEVELS = [1.0, 1.01, 1.03, 1.05, *np.linspace(1.05, 2, 21)[1:]]
EXHAUSTIVE = 30
DRIFT_ROUNDS = 200
LEAST_GOOD, MOST_ROUNDS, LEAST_COVERED = 0.95, 0.40, 0.93
PHONES = {
    "drifting": (300, {}, {}),
    "steady": (400, {"drift": 0}, {}),
    "throttling": (200, {"heat": 5}, {}),
    "throttling, with --cool-timeout 0": (100, {"heat": 0.4}, {"cool_timeout": 0}),
    "one round in 20 is 50% slower": (100, {"wild": 0.05}, {}),
    "six equal candidates": (200, {"levels": [1.0] * 6}, {}),
    "the one 3% behind has the best quality": (100, {"good_quality": 1.03}, {}),
    "the one 1% behind has the best quality": (100, {"good_quality": 1.01}, {}),
}
"""The runs, the settings of the phone and the field, and the search's options. The targets are for the first.

Drift widens an interval, which could hide a lucky figure. The steady phone would show one.
"""


def trial(seed, settings, options):
    settings = {"drift": 0.20, "drift_rounds": DRIFT_ROUNDS} | settings
    levels, good_quality = settings.pop("levels", LEVELS), settings.pop("good_quality", None)
    phone = simulation.Phone(seed, **settings)
    field = [
        simulation.Candidate(phone, level, kl=good_quality and (0.02 if level == good_quality else 0.05))
        for level in phone.random.permutation(levels).tolist()
    ]
    search = simulation.Search(phone, field, **options)
    best, *losers = search.run().decisions[0].choices
    winner, record = search.candidates[int(best.model)], search.cases[int(best.model)].record
    counted = set(map(id, rounds.counted(record)))
    truths = zip(winner.true_ms, record.rounds, strict=True)
    true_ms, figure = fmean(ms for ms, entry in truths if id(entry) in counted), best.figures[LATENCY]
    gaps = [(each.against_best, search.candidates[int(each.model)].level / winner.level) for each in losers]
    return Counter(
        good=winner.level <= 1.02,
        rounds=phone.rounds / (EXHAUSTIVE * len(levels)),
        by_quality=winner.level == good_quality,
        wronged=any(c.status == "slower" and field[int(c.model)].level <= winner.level for c in losers),
        covered=figure.low <= true_ms <= figure.high,
        bias=figure.value / true_ms - 1,
        gaps=fmean(gap.low <= true <= gap.high for gap, true in gaps if gap and gap.low),
        hot=fmean(entry.throttled for case in search.cases for entry in case.record.rounds),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, help="for each phone")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--phones", type=int, nargs="+", default=range(len(PHONES)), help="by their places")
    arguments, met = parser.parse_args(), True
    for number in arguments.phones:
        name, totals = list(PHONES)[number], Counter()
        runs = arguments.runs or PHONES[name][0]
        for run in range(runs):
            totals.update(trial([arguments.seed, number, run], *PHONES[name][1:]))
        mean = {key: total / runs for key, total in totals.items()}
        print(
            f"{name}: within 2% of the best in {mean['good']:.1%} of {runs} runs, with "
            f"{mean['rounds']:.1%} of the rounds ({mean['hot']:.0%} of them hot). The winner's interval "
            f"holds in {mean['covered']:.1%}, and its figure is off by {mean['bias']:+.2%} on average. "
            f"The losers' intervals hold in {mean['gaps']:.1%}. One that is no slower than the winner is "
            f"said to have lost in {mean['wronged']:.1%}."
            + (f" The best quality wins in {mean['by_quality']:.1%}." if mean["by_quality"] else "")
        )
        if not number:
            met = mean["good"] >= LEAST_GOOD and mean["covered"] >= LEAST_COVERED
            met &= mean["rounds"] <= MOST_ROUNDS
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
