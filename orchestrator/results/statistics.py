"""One estimate and its 95% interval from the rounds of a case. See docs/reference/methodology.md."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

TRIM = 0.2
MIN_TRIMMED = 5
"""With fewer rounds, trimming removes none, and the median takes its place."""
MIN_SERIAL = 8
"""Fewer rounds than this cannot show correlation or drift."""
MAX_CORRELATION = 0.9
TAIL_SAMPLES = 10
"""A percentile is reported only with this many samples beyond it."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    high: float | None
    statistic: str
    count: int
    spread: float = 0.0
    """The rounds' relative standard deviation, as the interval sees it."""
    correlation: float | None = None
    """The lag-1 correlation by which the interval was widened, if it was."""
    drift: float | None = None
    """The relative change from the first round to the last, where a trend is beyond chance."""

    @property
    def precision(self) -> float | None:
        """The interval's half-width, relative to the value."""
        if self.low is None or self.high is None or not self.value:
            return None
        return abs((self.high - self.low) / 2 / self.value)

    def inverse(self) -> Estimate:
        low, high = (bound and 1 / bound for bound in (self.high, self.low))
        return replace(self, value=1 / self.value, low=low, high=high)


@cache
def t_quantile(degrees: float, probability: float = 0.975) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, probability))


def estimate(values: Sequence[float], widen: bool = True, confidence: float = 0.95) -> Estimate:
    """The 20% trimmed mean of values in time order, with the Tukey-McLaughlin interval."""
    series = np.asarray(values, dtype=float)
    count = len(series)
    cut = int(TRIM * count)
    kept = np.sort(series)[cut : count - cut]
    statistic = "trimmed_mean" if count >= MIN_TRIMMED else "median"
    centre = float(np.clip(kept.mean() if count >= MIN_TRIMMED else np.median(kept), kept[0], kept[-1]))
    if count == 1:
        return Estimate(centre, None, None, statistic, count)

    winsorized = np.clip(series, kept[0], kept[-1])
    error = float(winsorized.std(ddof=1)) * math.sqrt((count - 1) / (len(kept) * (len(kept) - 1)))
    correlation, change = (_correlation(series), _trend(series)) if widen else (None, None)
    if change is not None and correlation is None:
        correlation = max(0.0, _corrected(_lag1(_ranks(series)), count))
    independent = (1 - (correlation or 0)) / (1 + (correlation or 0))
    degrees = len(kept) - 1 if correlation is None else max(3, round(len(kept) * independent))
    half = max(
        t_quantile(degrees, (1 + confidence) / 2) * error / math.sqrt(independent), abs(change or 0) / 2
    )

    scale = abs(centre) or math.inf
    spread, relative = error * math.sqrt(count) / scale, half / scale
    if count < MIN_TRIMMED and relative > 1:  # So few rounds, so far apart, bound nothing.
        return Estimate(centre, None, None, statistic, count, spread)
    low, high = centre - half, centre + half
    if series.min() > 0:  # Times and rates err by factors, and an interval must not reach below zero.
        # Past ±100% the factor follows its tangent, or a few wild rounds would give powers of ten.
        factor = math.exp(relative) if relative <= 1 else math.e * relative
        low, high = centre / factor, centre * factor
    drift = None if change is None else change / scale
    return Estimate(centre, low, high, statistic, count, spread, correlation, drift)


def percentile(rounds: Sequence[Sequence[float]], percent: int) -> Estimate | None:
    """A percentile of all rounds' samples, with Woodruff's interval; None if too few lie beyond it.

    Samples of one round are not independent. So the interval comes from how the share of samples above
    the estimate varies between rounds, mapped back to values through the pooled samples.
    """
    pooled = np.concatenate([np.asarray(samples, dtype=float) for samples in rounds])
    if len(pooled) * (100 - percent) < 100 * TAIL_SAMPLES:
        return None
    level, count = percent / 100, len(rounds)
    value = float(np.quantile(pooled, level))
    if count == 1:
        return Estimate(value, None, None, f"p{percent}", count)
    shares = np.array([np.mean(np.asarray(samples) > value) for samples in rounds])
    correlation = _correlation(shares) or 0.0
    inflation = math.sqrt((1 + correlation) / (1 - correlation))
    half = t_quantile(count - 1) * float(shares.std(ddof=1)) / math.sqrt(count) * inflation
    low, high = np.quantile(pooled, np.clip([level - half, level + half], 0, 1))
    return Estimate(value, float(low), float(high), f"p{percent}", count)


def rounds_needed(first: Estimate, precision: float) -> int:
    """How many rounds give this relative half-width, judged from the first few (Stein's two-stage rule).

    Their spread is itself uncertain, so this plans for its upper 80% bound.
    """
    from scipy.special import chdtri

    if first.precision is None:
        return first.count
    degrees = max(1, first.count - 2 * int(TRIM * first.count) - 1)
    spread = first.spread * math.sqrt(degrees / float(chdtri(degrees, 0.8)))
    inflation = (1 + (first.correlation or 0)) / (1 - (first.correlation or 0))
    return max(first.count, math.ceil((t_quantile(degrees) * spread / precision) ** 2 * inflation))


def persistence(values: Sequence[float]) -> float:
    """The lag-1 correlation of the rounds, whether or not it is beyond chance."""
    if len(values) < MIN_TRIMMED:
        return 0.0
    return _corrected(_lag1(_ranks(np.asarray(values, dtype=float))), len(values))


def _ranks(series: Array) -> Array:
    """Centred, with ties averaged. Tests on ranks keep their level when a round is wild."""
    _, inverse, counts = np.unique(series, return_inverse=True, return_counts=True)
    ranks: Array = (np.cumsum(counts) - (counts - 1) / 2)[inverse] - (len(series) + 1) / 2
    return ranks


def _lag1(centred: Array) -> float:
    total = float(centred @ centred)
    return float(centred[:-1] @ centred[1:]) / total if total else 0.0


def _corrected(correlation: float, count: int) -> float:
    """Undo the bias of a short series, which is about -(1 + 4r)/n (Marriott and Pope)."""
    return min(MAX_CORRELATION, correlation + (1 + 4 * correlation) / count)


def _correlation(series: Array) -> float | None:
    """The lag-1 correlation, if it is above zero at the 5% level (Bartels' rank von Neumann test)."""
    count, ranks = len(series), _ranks(series)
    total = float(ranks @ ranks)
    if count < MIN_SERIAL or not total:
        return None
    ratio = float(np.sum(np.diff(ranks) ** 2)) / total
    if (2 - ratio) / math.sqrt(20 / (5 * count + 7)) < 1.645:
        return None
    return max(0.0, _corrected(_lag1(ranks), count))


def _trend(series: Array) -> float | None:
    """The change from first to last, if Spearman's test finds a trend at the 1% level."""
    count, ranks = len(series), _ranks(series)
    total = float(ranks @ ranks)
    if count < MIN_SERIAL or not total:
        return None
    order = np.arange(count) - (count - 1) / 2
    rho = float(ranks @ order) / math.sqrt(total * float(order @ order))
    if abs(rho) * math.sqrt(count - 2) < t_quantile(count - 2, 0.995) * math.sqrt(max(0, 1 - rho**2)):
        return None
    half = count // 2
    return float(np.median(series[-half:] - series[:half])) / (count - half) * (count - 1)
