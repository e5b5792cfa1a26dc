"""The ratio of a side to A, its interval, and the verdict that follows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np

from orchestrator.base.metrics import Direction
from orchestrator.results import statistics
from orchestrator.results.statistics import Estimate

Verdict = Literal["better", "worse", "same", "inconclusive"]

DEFAULT_THRESHOLD = 1.5
MIN_PAIRS = 6
"""The fewest with which a rank test can reach 95%: five pairs all agree by chance once in 16."""
MAX_EXACT_PAIRS = 500
"""Walsh averages grow with the square of the pairs. Past this, the trimmed mean is as good."""


def confidence(sides: int) -> float:
    """The level of each side's interval against A, so that all hold together at 95% (Bonferroni's rule)."""
    return 1 - 0.05 / (sides - 1)


def fewest_pairs(sides: int) -> int:
    """`MIN_PAIRS`, at the level that this many sides need."""
    return math.ceil(math.log2(2 / (1 - confidence(sides))))


def paired(a: Sequence[float], b: Sequence[float], *, sides: int = 2) -> Estimate:
    """From positive values measured in turn: the Hodges-Lehmann estimate with Wilcoxon's interval."""
    logs = np.log(np.asarray(b, dtype=float) / np.asarray(a, dtype=float))
    count = len(logs)
    if count > MAX_EXACT_PAIRS:
        return statistics.estimate(np.exp(logs).tolist(), widen=False, confidence=confidence(sides))
    rows, columns = np.triu_indices(count)
    walsh = np.sort(logs[rows] + logs[columns]) / 2
    centre = math.exp(np.median(walsh))
    if count < fewest_pairs(sides):
        return Estimate(centre, None, None, "hodges_lehmann", count)
    cut = _signed_rank_cut(count, (1 - confidence(sides)) / 2)
    return Estimate(centre, math.exp(walsh[cut]), math.exp(walsh[-1 - cut]), "hodges_lehmann", count)


def unpaired(a: Sequence[float], b: Sequence[float], *, sides: int = 2) -> Estimate:
    """From two separate runs: each one's own interval, combined in quadrature."""
    first, second = (statistics.estimate(values, confidence=confidence(sides)) for values in (a, b))
    centre, count = second.value / first.value, min(len(a), len(b))
    if count < fewest_pairs(sides) or first.high is None or second.high is None:
        return Estimate(centre, None, None, first.statistic, count)
    factor = math.exp(math.hypot(math.log(first.high / first.value), math.log(second.high / second.value)))
    return Estimate(centre, centre / factor, centre * factor, first.statistic, count)


def verdict(ratio: Estimate, better: Direction, threshold_percent: float = DEFAULT_THRESHOLD) -> Verdict:
    """What the ratio says of B."""
    if ratio.low is None or ratio.high is None:
        return "inconclusive"
    threshold = threshold_percent / 100
    if (ratio.low > 1 or ratio.high < 1) and abs(ratio.value - 1) > threshold:
        return "better" if (ratio.value > 1) == (better == "higher") else "worse"
    if ratio.low >= 1 - 2 * threshold and ratio.high <= 1 + 2 * threshold:
        return "same"
    return "inconclusive"


def verdict_by_difference(difference: Estimate, better: Direction, least: float) -> Verdict:
    """The same rule for B less A, with a threshold in the metric's own unit."""
    if difference.low is None or difference.high is None:
        return "inconclusive"
    if (difference.low > 0 or difference.high < 0) and abs(difference.value) > least:
        return "better" if (difference.value > 0) == (better == "higher") else "worse"
    return "same" if difference.low >= -2 * least and difference.high <= 2 * least else "inconclusive"


@cache
def _signed_rank_cut(count: int, tail: float) -> int:
    """The largest k with P(W <= k) <= `tail` under the exact distribution of the signed-rank sum."""
    probabilities = np.zeros(count * (count + 1) // 2 + 1)
    probabilities[0] = 1
    for rank in range(1, count + 1):
        probabilities[rank:] += probabilities[:-rank].copy()
        probabilities /= 2
    return int(np.searchsorted(np.cumsum(probabilities), tail, side="right")) - 1
