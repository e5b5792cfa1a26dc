"""Call times for the simulations: stretches of real phones' series, times a level for each round."""

import json
import math
import sys
from functools import cache

import numpy as np
from scipy import stats

from tests import captures

CALL_S = 0.01
"""Every series is scaled to this, so that each is judged with rounds of the same length."""
LONGEST_ROUND = 150
"""Calls that a round may use. A pilot asks for thousands, and its time budget ends it sooner."""


@cache
def phone_series():
    """By name: the first call, and the calls after it, relative to their median."""
    folder = captures.FOLDER / "series"
    files = sorted(folder.glob("mlperf*.json"))
    if not files:
        sys.exit(f"The phones' series are not in {folder}; set POCKETBENCH_TEST_DATA.")
    found = {}
    for file in files:
        values = np.array(json.loads(file.read_bytes())["values"], dtype=float)
        values /= np.median(values)
        found[file.stem] = (values[0], values[1:])
    return found


class Noise:
    """Each round replays the series from a random place, at a lognormal level that follows AR(1)."""

    def __init__(self, name, cv, random, correlation=0.0, scale=lambda: 1.0):
        self.name, self.random, self.correlation, self.scale = name, random, correlation, scale
        self.sigma = math.sqrt(math.log(1 + cv**2))
        self.state = random.normal()

    def __call__(self, count):
        first, rest = phone_series()[self.name]
        self.state = self.correlation * self.state + math.sqrt(1 - self.correlation**2) * self.random.normal()
        places = self.random.integers(len(rest)) + np.arange(min(count - 1, LONGEST_ROUND + 100))
        level = CALL_S * self.scale() * math.exp(self.sigma * self.state)
        return (level * np.append(first, rest[places % len(rest)])).tolist()

    def long_run_ms(self, iterations):
        """The trimmed mean that endless rounds of this length would give."""
        levels = np.exp(self.sigma * _normal_grid())
        return (
            1000
            * CALL_S
            * stats.trim_mean(np.outer(levels, _round_medians(self.name, iterations)), 0.2, None)
        )


@cache
def _normal_grid(size=200):
    return stats.norm.ppf((np.arange(size) + 0.5) / size)


@cache
def _round_medians(name, iterations, size=100):
    rest = phone_series()[name][1]
    windows = (np.arange(len(rest))[:, None] + np.arange(iterations)) % len(rest)
    return np.quantile(np.median(rest[windows], axis=1), (np.arange(size) + 0.5) / size)
