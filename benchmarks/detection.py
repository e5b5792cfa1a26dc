"""How well `check` finds regressions, beside a fixed 5% rule and Apache Otava. Seeded, and not timed.

    python -m benchmarks.detection [--series N] [--seed N] [--otava PYTHON] [--only PART]

Otava pins its own NumPy, so it runs in another environment: `--otava` names a Python that has
`apache-otava`. The detector's constants were chosen on other seeds than the one reported here.

A series has 60 nights, a CV of 1.5 to 8% and a correlation of 0.3. One night in twenty is throttled by 15 to
45% but not marked so. Half of the series drop by 2 to 4 CVs between nights 10 and 50, and an alarm is right
within 3 nights of the drop.

    One check at night 60       Precision   Recall   F1      Flat series alarmed
    check                       0.970       0.956    0.963     0.1%
    Apache Otava 0.8.0          0.717       0.815    0.763    14.4%
    5% below the night before   0.040       0.958    0.077   100%

The 95% range of nights holds the true one in 97.6% of regressions. Checked every night, 98.8% of the drops
are found, after a median of 4 bad nights, and 6.4% of the flat series are alarmed at least once.

Under other noise, F1 stays above 0.9, except with a correlation of 0.7 (0.849, with 7.0% of flat series
alarmed) and with one night in five throttled (0.856).

Two public sets have labels, though neither comes from a phone. In 7 series of Mozilla's Perfherder, labelled
by its own detector, `check` finds 12 of 12 steps and 17 others, and Otava 11 and 79. The rule for two speeds
was written after one of these showed the need. In 5 series of the Turing change point data set, with the
labels on which most of van den Burg and Williams's five annotators agree, `check` finds 3 of 4 and 3 others,
and Otava 4 and 29.
"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np

from orchestrator import history
from orchestrator.history import weighing
from orchestrator.history.judging import Judgement
from orchestrator.history.nights import MIN_NIGHTS
from orchestrator.history.series import Series
from orchestrator.results.rows import Results, Row, case_key, series_key, timestamp
from tests import captures

SEED = 20260
NIGHTS, WITHIN = 60, 3
F1_AT_LEAST, FLAT_AT_MOST, DELAY_AT_MOST = 0.95, 0.02, 5
PHONES = 4
DATA = captures.FOLDER

OTAVA = """
import json, sys
from otava.analysis import compute_change_points
from otava.series import AnalysisOptions
options = AnalysisOptions()
json.dump([
    [(int(c.index), float(c.stats.mean_2 - c.stats.mean_1)) for c in compute_change_points(
        values, options.window_len, options.max_pvalue, options.min_magnitude)[0]]
    for values in json.load(sys.stdin)
], sys.stdout)
"""


@dataclass(frozen=True)
class Shape:
    correlation: float = 0.3
    noise: str = "normal"
    throttled: float = 0.05
    spells: bool = False
    rounded: bool = False
    two_speeds: bool = False
    nights: int = NIGHTS
    largest_cv: float = 0.08
    drops: bool = True


OTHER_SHAPES = {
    "no correlation": Shape(correlation=0),
    "correlation 0.5": Shape(correlation=0.5),
    "correlation 0.7": Shape(correlation=0.7),
    "heavy tails (t, 4 degrees)": Shape(noise="t"),
    "skewed (gamma, shape 2)": Shape(noise="skewed"),
    "no throttled nights": Shape(throttled=0),
    "one night in five throttled": Shape(throttled=0.2),
    "throttling lasts two nights": Shape(spells=True),
    "values rounded to 2 CVs": Shape(rounded=True),
    "two speeds, 3 nights in 10 slow": Shape(two_speeds=True),
    "365 nights": Shape(nights=365),
}


def generate(count, shape, seed=SEED):
    """Tokens/s by night, each with the night of its drop. Every other series is flat, and has None."""
    random, n = np.random.default_rng(seed), shape.nights
    for index in range(count):
        cv = random.uniform(0.015, shape.largest_cv)
        if shape.noise == "t":
            noise = random.standard_t(4, n) / np.sqrt(2)
        elif shape.noise == "skewed":
            noise = (2 - random.gamma(2, size=n)) / np.sqrt(2)
        else:
            noise = random.normal(size=n)
        for night in range(1, n):
            noise[night] = (
                shape.correlation * noise[night - 1] + np.sqrt(1 - shape.correlation**2) * noise[night]
            )
        values, drop = np.maximum(1 + cv * noise, 0.05), None
        if shape.drops and index % 2:
            drop = int(random.integers(10, n - 10 + 1))
            values[drop:] *= 1 - cv * random.uniform(2, 4)
        hot = random.random(n) < shape.throttled
        if shape.spells:
            hot[1:] |= hot[:-1].copy()
        values[hot] *= 1 - random.uniform(0.15, 0.45, hot.sum())
        if shape.two_speeds:
            values[random.random(n) < 0.3] /= 2
        if shape.rounded:
            values = np.maximum(np.round(values / (2 * cv)), 1) * 2 * cv
        yield (values * random.uniform(5, 100)).tolist(), drop


@cache
def night_time(night):
    return timestamp(datetime(2026, 1, 1, 2, tzinfo=UTC) + timedelta(days=night))


def lab_rows(every):
    """Each series' rows, as models on four phones. The check has to see for itself which nights were hot."""
    found = []
    for index, values in enumerate(every):
        labels = {
            "model": f"model-{index // PHONES}",
            "device": f"phone-{index % PHONES}",
            "metric": "tokens/s",
        }
        name = series_key(case_key(labels["model"], None, None, labels["device"], None), "tokens/s")
        found.append([Row(time=night_time(n), series=name, value=v, **labels) for n, v in enumerate(values)])
    return found


def regressions(every):
    """For each series, from one check of them all."""
    rows = lab_rows(every)
    found = {own[0].series: [] for own in rows}
    for change in history.check(results=Results([row for own in rows for row in own])).having("regression"):
        found[change.series].append(change)
    return list(found.values())


def nights_of(changes):
    first = datetime.fromisoformat(night_time(0))
    return [(datetime.fromisoformat(change.time) - first).days for change in changes]


def ours(every):
    return [nights_of(changes) for changes in regressions(every)]


def judge(rows):
    """The first half of a check, which can be kept for many checks that share this series."""
    judgement = Judgement(Series(rows, "higher", 1, {}), None, {})
    return judgement.findings, judgement.judged


def weigh(judgements):
    """The second half of a check."""
    findings = [replace(finding) for own, _ in judgements for finding in own]
    return [finding.change for finding in weighing.weigh(findings, [judged for _, judged in judgements])]


def fixed_rule(values):
    """Every night that is 5% below the night before."""
    return [night for night in range(1, len(values)) if values[night] < 0.95 * values[night - 1]]


def otava(python, every):
    """Each series' change points, with Otava's default options, as (index, change in the mean)."""
    done = subprocess.run(
        [python, "-W", "ignore", "-c", OTAVA],
        input=json.dumps(every),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def hits(found, truths, within=WITHIN):
    """How many true changes have an alarm of their own."""
    left = list(found)
    for truth in truths:
        if near := [night for night in left if abs(night - truth) <= within]:
            left.remove(min(near, key=lambda night: abs(night - truth)))
    return len(found) - len(left)


def score(alarms, drops):
    """Precision, recall, F1, and the share of flat series with an alarm."""
    right = sum(hits(found, [drop]) for found, drop in zip(alarms, drops, strict=True) if drop is not None)
    raised, real = sum(map(len, alarms)), sum(drop is not None for drop in drops)
    flat = [bool(found) for found, drop in zip(alarms, drops, strict=True) if drop is None]
    return right / max(raised, 1), right / real, 2 * right / (raised + real), float(np.mean(flat))


def show(name, scores):
    print(
        "  {:<32} precision {:.3f}  recall {:.3f}  F1 {:.3f}  flat alarmed {:.1%}".format(name, *scores),
        flush=True,
    )


def once(options):
    every, drops = zip(*generate(options.series, Shape(), options.seed), strict=True)
    print(f"One check at night {NIGHTS}, {options.series} series:")
    changes = regressions(every)
    scores = score(list(map(nights_of, changes)), drops)
    show("pocketbench", scores)
    show("fixed 5% rule", score([fixed_rule(values) for values in every], drops))
    if options.otava:
        found = otava(options.otava, every)
        show("Apache Otava", score([[night for night, by in each if by < 0] for each in found], drops))
    else:
        print("  Apache Otava was not run: give --otava")
    covered = [
        change.earliest <= night_time(drop) <= change.latest
        for own, drop in zip(changes, drops, strict=True)
        for change in (own if drop else ())
    ]
    print(f"  the 95% range of nights holds the true one in {np.mean(covered):.1%} of regressions")
    met = scores[2] >= F1_AT_LEAST and scores[3] <= FLAT_AT_MOST
    print(f"  target, F1 {F1_AT_LEAST} and at most {FLAT_AT_MOST:.0%} of flat: {'met' if met else 'MISSED'}")
    return met


def nightly(options):
    every, drops = zip(*generate(options.series, Shape(), options.seed), strict=True)
    rows = lab_rows(every)
    dropped = {own[0].series: drop for own, drop in zip(rows, drops, strict=True) if drop is not None}
    delays, flat = {}, set()
    for night in range(MIN_NIGHTS, NIGHTS + 1):
        for change in weigh([judge(own[:night]) for own in rows]):
            drop = dropped.get(change.series)
            if change.verdict == "regression" and drop is None:
                flat.add(change.series)
            elif change.verdict == "regression" and drop < night and change.time >= night_time(drop - WITHIN):
                delays.setdefault(change.series, night - drop)
    waits = [delays.get(name, np.inf) for name in dropped]
    median, p90 = np.percentile(waits, (50, 90), method="higher")
    print(f"A check every night, {options.series} series:")
    print(
        f"  drops found {len(delays) / len(waits):.1%}; bad nights until then: median {median:g}, p90 {p90:g}"
    )
    print(f"  flat series ever alarmed {len(flat) / (len(rows) - len(dropped)):.1%}")
    print(f"  target, a median of {DELAY_AT_MOST} nights: {'met' if median <= DELAY_AT_MOST else 'MISSED'}")
    return median <= DELAY_AT_MOST


def shapes(options):
    print(f"Other noise, {options.series // 2} series each:")
    for name, shape in OTHER_SHAPES.items():
        every, drops = zip(*generate(options.series // 2, shape, options.seed), strict=True)
        show(name, score(ours(every), drops))
    return True


def labelled_series(folder):
    """Each history's name, values and change points. Of several annotators', those that most agree on."""
    for path in sorted(folder.glob("*.json")):
        data = json.loads(path.read_text(encoding="utf-8"))
        labels = data.get("change_points")
        if annotators := list(data.get("annotators", {}).values()):
            labels = []
            for mark in sorted(mark for marks in annotators for mark in marks):
                agreed = sum(hits(marks, [mark], 5) for marks in annotators) > len(annotators) / 2
                labels += [mark] if agreed and not hits(labels, [mark], 5) else []
        if data["kind"] == "history" and labels is not None:
            yield path.stem, data["values"], labels


def all_steps(values):
    """In either direction, as the labels are."""
    (rows,) = lab_rows([values])
    return [level.start for level in Series(rows, "lower", 1, {}).fit.levels[1:]]


def labelled(options):
    if not (every := list(labelled_series(DATA / "series"))):
        print(f"The labelled series are not at {DATA}; set POCKETBENCH_TEST_DATA.")
        return True
    found = {"pocketbench": [all_steps(values) for _, values, _ in every]}
    if options.otava:
        found["Otava"] = [[i for i, _ in each] for each in otava(options.otava, [v for _, v, _ in every])]
    print("Labelled series: labels found within 5 points, and other steps reported:")
    for index, (name, values, labels) in enumerate(every):
        cells = [
            f"{who} {(right := hits(each[index], labels, 5))}, +{len(each[index]) - right}"
            for who, each in found.items()
        ]
        print(f"  {name:<24} {len(values):>5} points, {len(labels)} labels: {'; '.join(cells)}")
    return True


def main():
    parts = {part.__name__: part for part in (once, labelled, shapes, nightly)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--otava", metavar="PYTHON", default=os.environ.get("OTAVA_PYTHON"))
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    met = [parts[name](options) for name in options.only or parts]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
