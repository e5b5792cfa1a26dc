"""How far one candidate is behind another. Only rounds of one turn are compared, so drift cancels."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from statistics import fmean, median

import numpy as np

from orchestrator.base import metrics
from orchestrator.results import conditions, ratios, rounds, statistics, summary
from orchestrator.results.record import CaseRecord, RoundRecord
from orchestrator.results.statistics import Estimate
from orchestrator.results.tuning import Gap

RACE_LEVEL = 0.99
"""One-sided. It is stricter than the usual 0.975, because the race looks again after every second turn."""
ALWAYS_HOT = 4
"""Heat slows some candidates more than others, so hot pairs count only if most of this many were hot."""
ALWAYS_UNLIKE = 6
"""If few of this many pairs ran in one state, the state is a candidate's own doing, as heat can be."""
MEDIAN_OF_NORMAL = 0.6745
"""The median size of a normal value, in standard deviations."""


@dataclass(frozen=True)
class Reading:
    """What one round gave."""

    values: dict[str, float]
    hot: bool
    conditions: tuple[str, ...]


Readings = Mapping[int, Reading]
"""By turn."""


def read(case: CaseRecord, entry: RoundRecord, judged: Collection[str]) -> Reading:
    """A percentile belongs to a whole case. If it is `judged`, the round's own stands in for it."""
    samples = {name: taken for name, taken in rounds.samples(entry).items() if taken}
    values = {name: median(taken) for name, taken in samples.items()}
    if calls := samples.get(metrics.INFERENCE_LATENCY.name):
        tails = {name: level for name, level in summary.PERCENTILES.items() if name in judged}
        values |= {name: float(np.percentile(calls, level)) for name, level in tails.items()}
    if conditions.stopped_early(case, [entry]) is not None:  # Fewer tokens take less time.
        values.pop(metrics.GENERATE_TIME.name, None)
    return Reading(values, entry.throttled, conditions.of_round(case, entry))


@dataclass(frozen=True)
class Lag:
    """A candidate against the leader."""

    metric: str
    ratio: Estimate
    """Of the candidate to the leader. For a difference, this is exp(difference / `scale`)."""
    scale: float | None

    @property
    def verdict(self) -> ratios.Verdict:
        return ratios.verdict(self.ratio, metrics.direction(self.metric) or "lower")

    @property
    def behind(self) -> float:
        """Negative if the candidate is ahead."""
        return math.log(self.ratio.value) * (-1 if metrics.direction(self.metric) == "higher" else 1)

    def gap(self) -> Gap:
        def plain(ratio: float) -> float:
            return ratio if self.scale is None else math.log(ratio) * self.scale

        return Gap(
            metric=self.metric,
            compared_by="ratio" if self.scale is None else "difference",
            value=plain(self.ratio.value),
            low=self.ratio.low and plain(self.ratio.low),
            high=self.ratio.high and plain(self.ratio.high),
            pairs=self.ratio.count,
        )


@dataclass(frozen=True)
class Noise:
    """How much the ratio of two candidates varies between turns, over all the candidates."""

    spread: float = 0.0
    degrees: int = 0


def lag(metric: str, leader: Readings, other: Readings, noise: Noise | None = None) -> Lag | None:
    """None if the two share no turn. With the race's `noise`, the interval is at the race's level.

    Two or three pairs can agree by luck, so they are never taken to vary less than the whole field does.
    """
    if not (pairs := _comparable(metric, leader, other)):
        return None
    scale = _scale(metric, (value for pair in pairs for value in pair))
    found = _centre(tuple(_change(a, b, scale) for a, b in pairs))
    count, level, field = len(pairs), RACE_LEVEL if noise else 0.975, noise or Noise()
    if count == 1:
        return Lag(metric, found, scale)
    degrees = max(count - 2 * int(statistics.TRIM * count) - 1, field.degrees)
    half = statistics.t_quantile(degrees, level) * max(found.spread, field.spread) / math.sqrt(count)
    factor = math.exp(min(half, 10))
    return Lag(metric, Estimate(found.value, found.value / factor, found.value * factor, "lag", count), scale)


@lru_cache(4096)
def _centre(changes: tuple[float, ...]) -> Estimate:
    """The ratio, averaged as a logarithm so that it is fair to both. Most candidates' pairs come again."""
    shift = 1 - min(changes)  # `estimate` gives a spread relative to the centre, which must not be zero.
    found = statistics.estimate([change + shift for change in changes], widen=False)
    return Estimate(math.exp(found.value - shift), None, None, "lag", found.count, found.spread * found.value)


def noise(metric: str, field: Iterable[Readings]) -> Noise:
    """From how the ratio of two candidates changed from a turn to the next. A median ignores wild rounds."""
    changes: dict[tuple[int, bool], list[float]] = {}
    for readings in field:
        values = {turn: each.values[metric] for turn, each in readings.items() if metric in each.values}
        scale = _scale(metric, values.values())
        for turn in values:
            if turn + 1 in values and readings[turn].hot == readings[turn + 1].hot:
                change = _change(values[turn], values[turn + 1], scale)
                changes.setdefault((turn, readings[turn].hot), []).append(change)
    sizes = [abs(a - b) / math.sqrt(2) for each in changes.values() for a, b in pairwise(each)]
    # A median learns about half as much from them as a mean square would.
    return Noise(median(sizes) / MEDIAN_OF_NORMAL, len(sizes) // 2) if sizes else Noise()


def _comparable(metric: str, first: Readings, second: Readings) -> list[tuple[float, float]]:
    """The cool pairs if they are the most; or else those whose two rounds ran in one state."""
    shared = ((first[turn], second[turn]) for turn in first if turn in second)
    both = [(a, b) for a, b in shared if metric in a.values and metric in b.values]
    alike = [(a, b) for a, b in both if (a.hot, a.conditions) == (b.hot, b.conditions)]
    cool = [(a, b) for a, b in alike if not a.hot]
    if len(both) >= ALWAYS_UNLIKE and len(alike) < rounds.MIN_COOL_ROUNDS:
        chosen = both
    else:
        chosen = cool if len(both) < ALWAYS_HOT or 2 * len(cool) > len(alike) else alike
    return [(a.values[metric], b.values[metric]) for a, b in chosen]


def _scale(metric: str, values: Iterable[float]) -> float | None:
    """The usual size of values that are compared by difference; None for those that have a ratio."""
    taken = list(values)
    if not taken or (metrics.ALL[metric].compared_by == "ratio" and min(taken) > 0):
        return None
    return fmean(map(abs, taken)) or 1.0


def _change(old: float, new: float, scale: float | None) -> float:
    return math.log(new / old) if scale is None else (new - old) / scale
