"""How often `check` turns a nightly job red for nothing, and how soon for a real drop. Seeded, and not timed.

    python -m benchmarks.false_alarms [--seed N] [--labs N]

The series are those of `benchmarks.detection`. The constants were chosen on other seeds than the default.

Each of 10 labs checks 200 flat series on 30 nights. The worst lab has 4 red nights. About one series a night
is `suspected`, and about nine have a single bad night. A lone drop of 10%, in a series with a CV of up to
3.7%, is a regression within 5 nights in 59.0% of 400 runs.
"""

import argparse
import sys

import numpy as np

from benchmarks.detection import NIGHTS, SEED, WITHIN, Shape, generate, judge, lab_rows, night_time, weigh

SERIES, CHECKS = 200, 30
RED_AT_MOST = SUSPECTED_AT_MOST = 2
FOUND_AT_LEAST, FOUND_WITHIN = 0.9, 5
QUIET = Shape(largest_cv=0.037, drops=False)


def flat_lab(seed):
    """For each night from the eighth on, what each of 200 flat series shows by itself."""
    rows = lab_rows([values for values, _ in generate(SERIES, Shape(drops=False), seed)])
    return {night: [judge(own[:night]) for own in rows] for night in range(8, NIGHTS + 1)}


def count(judgements, verdict):
    return sum(change.verdict == verdict for change in weigh(judgements))


def nights_to_find(lab, values, drop):
    """With this series in the place of the lab's first. None if five bad nights are not enough."""
    (rows,) = lab_rows([values])
    for night in range(drop + 1, drop + FOUND_WITHIN + 1):
        for change in weigh([judge(rows[:night]), *lab[night][1:]]):
            found = change.verdict == "regression" and change.series == rows[0].series
            if found and change.time >= night_time(drop - WITHIN):
                return night - drop
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--labs", type=int, default=10)
    options = parser.parse_args()
    periods = {"8 to 37": range(8, 8 + CHECKS), "31 to 60": range(NIGHTS - CHECKS + 1, NIGHTS + 1)}
    red, suspected, listed = ({name: [] for name in periods} for _ in range(3))
    delays = {size: [] for size in (0.05, 0.1, 0.2)}
    for seed in range(options.seed, options.seed + options.labs):
        lab, random = flat_lab(seed), np.random.default_rng([seed, 1])
        for name, nights in periods.items():
            red[name].append(sum(count(lab[night], "regression") > 0 for night in nights))
            suspected[name] += [count(lab[night], "suspected") for night in nights]
            listed[name] += [count(lab[night], "bad-night") for night in nights]
        for values, _ in generate(40, QUIET, [seed, 2]):
            drop = int(random.integers(10, NIGHTS - 10 + 1))
            for size, found in delays.items():
                dropped = [*values[:drop], *(value * (1 - size) for value in values[drop:])]
                found.append(nights_to_find(lab, dropped, drop))
    met = []
    print(f"{SERIES} flat series, checked on each of {CHECKS} nights, in {options.labs} labs:")
    for name in periods:
        met += [np.mean(red[name]) <= RED_AT_MOST, np.mean(suspected[name]) <= SUSPECTED_AT_MOST]
        print(
            f"  nights {name}: {np.mean(red[name]):.2f} red nights (at most {max(red[name])}); each night "
            f"{np.mean(suspected[name]):.2f} suspected and {np.mean(listed[name]):.1f} single bad nights"
        )
    print(f"One of the {SERIES}, with noise of up to {QUIET.largest_cv:.1%}, drops:")
    for size, found in delays.items():
        share = np.mean([delay is not None for delay in found])
        print(
            f"  by {size:.0%}: a regression within {FOUND_WITHIN} nights in {share:.1%} of {len(found)} runs"
        )
    met.append(share >= FOUND_AT_LEAST)
    print(
        f"Targets, {RED_AT_MOST} red nights, {SUSPECTED_AT_MOST} suspected and {FOUND_AT_LEAST:.0%} of the "
        f"largest drops: {'met' if all(met) else 'MISSED'}"
    )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
