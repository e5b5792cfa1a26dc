"""Side-by-side timing for the benchmarks: alternating pairs, and the ratio with its 95% interval."""

import math
import statistics
import time
from dataclasses import dataclass

from scipy import stats


@dataclass(frozen=True)
class Ratio:
    ours: float
    theirs: float
    ratio: float
    low: float
    high: float
    pairs: int


def timed(work):
    """Turn a function into one that returns the seconds it took."""

    def measure():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return measure


def ratio_of(ours, theirs):
    """The geometric mean of the pairs' ratios, with a t interval."""
    logs = [math.log(a / b) for a, b in zip(ours, theirs, strict=True)]
    count, centre = len(logs), statistics.fmean(logs)
    half = (
        stats.t.ppf(0.975, count - 1) * statistics.stdev(logs) / math.sqrt(count) if count > 1 else math.nan
    )
    bounds = (math.exp(centre + offset) for offset in (0, -half, half))
    return Ratio(statistics.median(ours), statistics.median(theirs), *bounds, count)


def alternate(ours, theirs, pairs):
    """Call two functions that each return a measurement, in the order AB, BA, AB, ..."""
    sides = ((ours, []), (theirs, []))
    for pair in range(pairs):
        for measure, values in sides[:: -1 if pair % 2 else 1]:
            values.append(measure())
    return ratio_of(sides[0][1], sides[1][1])


def report(work, result, at_most=None, unit="s"):
    """Print one row, and return whether it meets its target."""
    met = at_most is None or result.ratio <= at_most
    interval = f" ({result.low:.3g} to {result.high:.3g})" if result.pairs > 1 else ""
    target = "" if at_most is None else f"; target at most {at_most:g}x: {'met' if met else 'MISSED'}"
    print(
        f"{work}: {result.ratio:.3g}x{interval}; {result.ours:.4g} {unit} against "
        f"{result.theirs:.4g} {unit}, {result.pairs} pairs{target}",
        flush=True,
    )
    return met
