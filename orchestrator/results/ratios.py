"""The ratio of B to A, its 95% interval, and the verdict that follows."""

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


def paired(a: Sequence[float], b: Sequence[float]) -> Estimate:
    """From positive values measured in turn: the Hodges-Lehmann estimate with Wilcoxon's interval."""
    logs = np.log(np.asarray(b, dtype=float) / np.asarray(a, dtype=float))
    count = len(logs)
    if count > MAX_EXACT_PAIRS:
        return statistics.estimate(np.exp(logs).tolist(), widen=False)
    rows, columns = np.triu_indices(count)
    walsh = np.sort(logs[rows] + logs[columns]) / 2
    centre = math.exp(np.median(walsh))
    if count < MIN_PAIRS:
        return Estimate(centre, None, None, "hodges_lehmann", count)
    cut = _signed_rank_cut(count)
    return Estimate(centre, math.exp(walsh[cut]), math.exp(walsh[-1 - cut]), "hodges_lehmann", count)


def unpaired(a: Sequence[float], b: Sequence[float]) -> Estimate:
    """From two separate runs: each one's own interval, combined in quadrature."""
    first, second = statistics.estimate(a), statistics.estimate(b)
    centre, count = second.value / first.value, min(len(a), len(b))
    if count < MIN_PAIRS or first.high is None or second.high is None:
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


@cache
def _signed_rank_cut(count: int) -> int:
    """The largest k with P(W <= k) <= 2.5% under the exact distribution of the signed-rank sum."""
    probabilities = np.zeros(count * (count + 1) // 2 + 1)
    probabilities[0] = 1
    for rank in range(1, count + 1):
        probabilities[rank:] += probabilities[:-rank].copy()
        probabilities /= 2
    return int(np.searchsorted(np.cumsum(probabilities), 0.025, side="right")) - 1
