"""Whether `check` is right about the untidy histories that teams make. Seeded, and not timed.

    python -m benchmarks.shapes [--seed N] [--series N] [--only SHAPE]

Each history is checked alone, with a noise and a size of its own. The constants were chosen on other seeds
than the default. Each shape below returns its rows, and a test of the check's result.
"""

import argparse
import sys
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np

from benchmarks.detection import SEED
from orchestrator import history
from orchestrator.results.rows import COMMIT_TIME, Results, Row, case_key, series_key, timestamp

START = datetime(2026, 1, 5, 2, 17, tzinfo=UTC)
LATENCY, SIZE = "inference_latency(ms)", "model_size(mb)"


def at(night, hours=0):
    return timestamp(START + timedelta(days=night, hours=hours))


def row(night, value, hours=0, commit=None, model="m", device="phone", metric=LATENCY, **more):
    name = series_key(case_key(model, None, None, device, None), metric)
    labels = {"model": model, "device": device, "metric": metric, "branch": "main"} | more
    commit = f"c{night if commit is None else commit}"
    return Row(time=at(night, hours), series=name, value=float(value), commit=commit, **labels)


def nightly(values, **labels):
    return [row(night, value, **labels) for night, value in enumerate(values)]


def noise(random, largest=0.04):
    """A function that scatters levels by this history's own noise."""
    cv = random.uniform(0.01, largest)
    return lambda levels: np.asarray(levels) * (1 + cv * random.normal(size=np.shape(levels)))


def stepped(random, since):
    """The levels of a series that got 15 to 40% slower `since` nights ago, and its first bad night."""
    step = int(random.integers(15, 50))
    return np.array([100.0] * step + [100 * random.uniform(1.15, 1.4)] * since), step


def none(result):
    return not result.having("regression")


def one_at(commit, result):
    """Exactly one regression, whose range of commits holds this one."""
    found = result.having("regression")
    ends = [float(end[1:]) for change in found for end in change.commit_range.split("..")]
    return len(found) == 1 and found[0].shape == "step" and ends[0] < commit <= ends[1]


def good_reruns(random, later=0):
    scatter, (levels, step) = noise(random), stepped(random, 6 + later)
    reruns = [row(step + 5, scatter(100), 8 + n / 4, step - 3 + n) for n in range(3)]
    return nightly(scatter(levels)) + reruns, partial(one_at, step)


def reruns_a_week_ago(random):
    return good_reruns(random, later=7)


def backfill(random):
    """The newest commit is measured first, and each row has its commit's time."""
    levels, step = stepped(random, int(random.integers(6, 20)))
    rows = [
        row(100, value, (len(levels) - n) / 12, n, provenance={COMMIT_TIME: at(n)})
        for n, value in enumerate(noise(random)(levels))
    ]
    return rows, partial(one_at, step)


def pull_requests_on_an_old_base(random):
    scatter, (levels, step) = noise(random), stepped(random, 10)
    others = [row(len(levels) - 1 + n, scatter(100), 8, 1000 + n, branch="pr") for n in range(4)]
    return nightly(scatter(levels)) + others, partial(one_at, step)


def six_commits_a_night(random, size=1):
    between, within = random.uniform(0.01, 0.04), random.uniform(0.002, 0.01)
    nights, step = int(random.integers(25, 60)), int(random.integers(60, 120))
    rows = [
        row(night, shared * (size if n >= step else 1) * (1 + within * random.normal()), n % 6, n)
        for night, shared in enumerate(100 * (1 + between * random.normal(size=nights)))
        for n in range(6 * night, 6 * night + 6)
    ]
    return rows, none if size == 1 else partial(one_at, step)


def six_commits_with_a_drop(random):
    return six_commits_a_night(random, random.uniform(1.15, 1.4))


def two_speeds(random):
    """Spells of a week on average."""
    slow = (np.cumsum(random.random(60) < 1 / 7) + random.integers(2)) % 2
    values = noise(random)(100 * random.uniform(1.2, 1.5) ** slow)
    return nightly(
        values
    ), lambda result: none(result) and "series-unsteady" in {p.id for p in result.problems}


def rising_noise(random):
    cv = np.linspace(random.uniform(0.005, 0.015), random.uniform(0.04, 0.08), random.integers(40, 90))
    return nightly(100 * (1 + cv * random.normal(size=len(cv)))), none


def weekly(random, size=1):
    """The history ends on the third slow day, where it looks most like a regression."""
    nights = np.arange(random.integers(28, 90))
    step = len(nights) - 10
    levels = 100 * random.uniform(1.05, 1.3) ** ((nights[-1] - nights) % 7 < 3) * size ** (nights >= step)
    return nightly(noise(random)(levels)), none if size == 1 else partial(one_at, step)


def weekly_with_a_drop(random):
    return weekly(random, random.uniform(1.15, 1.4))


def size_lands_again(random):
    """Twice reverted, and now one to seven nights old."""
    small = random.uniform(5, 500)
    large = small * random.uniform(1.02, 1.8)
    values = ([small] * int(random.integers(5, 20)) + [large] * 2) * 2 + [small] * 10
    return nightly(values + [large] * int(random.integers(1, 8)), metric=SIZE), partial(one_at, len(values))


def free_fall(random):
    nights = int(random.integers(8, 25))
    levels = [100] * int(random.integers(15, 50)) + list(
        100 * random.uniform(1.04, 1.2) ** np.arange(1, nights)
    )
    return nightly(noise(random)(levels)), lambda result: result.exit_code() == 3


def is_drift_of(percent, tolerance, result):
    found = result.having("regression")
    return [c.shape for c in found] == ["drift"] and abs(found[0].percent / percent - 1) < tolerance


def creeping_size(random):
    values = np.round(100 * random.uniform(1.001, 1.005) ** np.arange(random.integers(30, 120)), 3)
    return nightly(values, metric=SIZE), partial(is_drift_of, values[-1] - 100, 0.01)


def slow_drift(random):
    """A time that grows by 20 to 40% over 40 to 80 nights."""
    percent = random.uniform(20, 40)
    levels = [100] * int(random.integers(10, 30)) + list(
        np.linspace(100, 100 + percent, random.integers(40, 80))
    )
    return nightly(noise(random, 0.03)(levels)), partial(is_drift_of, percent, 0.25)


def os_update(random):
    """All 20 series of one phone move by 5 to 15%, and those of another stay."""
    size, rows = random.uniform(1.05, 1.15), []
    for number in range(40):
        updated = (np.arange(40) >= 30) & bool(number % 2)
        labels = {"model": f"m{number // 2}", "device": f"phone {number % 2}"}
        rows += [
            row(night, value, provenance={"os": f"Android {14 + updated[night]}"}, **labels)
            for night, value in enumerate(noise(random)(100 * size**updated))
        ]

    def right(result):
        events = [(e.cause, e.devices, e.time) for e in result.events if e.verdict == "regression"]
        return events == [("os", ["phone 1"], at(30))]

    return rows, right


def changing_host_names(random):
    values = noise(random)([10] * int(random.integers(8, 60)))
    rows = [
        row(night, value, device=f"runner-{random.integers(1 << 24):x}") for night, value in enumerate(values)
    ]
    return rows, lambda result: ["--device-label" in problem.message for problem in result.problems] == [True]


TARGETS = dict.fromkeys(
    (
        good_reruns, reruns_a_week_ago, backfill, pull_requests_on_an_old_base, six_commits_a_night,
        six_commits_with_a_drop, size_lands_again, free_fall, creeping_size, slow_drift, os_update,
        changing_host_names,
    ),
    0.96,
) | {rising_noise: 0.85, weekly: 0.85, weekly_with_a_drop: 0.85, two_speeds: 0.8}  # fmt: skip


def right_answers(shape, count, seed):
    made = (shape(np.random.default_rng([seed, number])) for number in range(count))
    return [is_right(history.check(results=Results(rows))) for rows, is_right in made]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--series", type=int, default=60)
    parser.add_argument("--only", choices=[shape.__name__ for shape in TARGETS], action="append")
    options = parser.parse_args()
    met = []
    for shape, target in TARGETS.items():
        if shape.__name__ in (options.only or [shape.__name__]):
            right = sum(right_answers(shape, options.series, options.seed))
            met.append(right >= target * options.series)
            verdict = "met" if met[-1] else "MISSED"
            print(
                f"{shape.__name__:<30} {right} of {options.series} right; target {target:.0%}: {verdict}",
                flush=True,
            )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
