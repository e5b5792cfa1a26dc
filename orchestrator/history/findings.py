"""What one series shows, before all series are weighed together. It is small, so that all can be kept."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from orchestrator.history.changes import Change
from orchestrator.results.rows import SeriesKey

Key = TypeVar("Key")
Span = tuple[float, float, float]
"""The earliest, the likeliest and the latest place of a change."""


@dataclass(eq=False)
class Finding:
    change: Change
    """With the verdict that it gets if the other series do not speak against it."""
    kind: Literal["step", "faint", "newest", "settled"]
    """A step that passed its own tests, one that did not, the newest bad nights, or a final verdict."""
    size: float = 0.0
    """On the scale of the fit, so it is positive for the worse."""
    noise: float = 0.0
    evidence: float = math.inf
    points: int = 0
    """How many the whole series has."""
    nights: int = 0
    """Since the change."""
    when: Span = (0, 0, 0)
    """In seconds."""
    where: Span | None = None
    """In the order of the commits, if the commit changed."""
    accepted: bool = False
    """An accepted step is not reported, but still bears out the steps of other series."""

    @property
    def key(self) -> SeriesKey:
        return SeriesKey.parse(self.change.series)


@dataclass(frozen=True, slots=True)
class Judged:
    """A series that was judged, whether or not it changed."""

    key: SeriesKey
    points: int
    odd_nights: list[float]
    """How much worse each of its past bad nights was."""
    since: float
    until: float
    """Its first and its newest point, in seconds."""


def coinciding(findings: Sequence[Finding], span: Callable[[Finding], Span]) -> Iterator[list[Finding]]:
    """Groups of those that may have happened at the same place, the largest first."""
    if not findings:
        return
    lows, likeliest, highs = np.array([span(finding) for finding in findings]).T
    # One change in twenty lies outside its range, and seldom by more than half of the range's width.
    lows, highs = lows - (highs - lows) / 2, highs + (highs - lows) / 2
    left = np.arange(len(findings))
    while len(left):
        places = likeliest[left]
        begun, ended = np.sort(lows[left]), np.sort(highs[left])
        best = places[(begun.searchsorted(places, "right") - ended.searchsorted(places, "left")).argmax()]
        inside = (lows[left] <= best) & (best <= highs[left])
        yield [findings[index] for index in left[inside]]
        left = left[~inside]


def grouped(findings: Sequence[Finding], key: Callable[[Finding], Key]) -> dict[Key, list[Finding]]:
    found: dict[Key, list[Finding]] = {}
    for finding in findings:
        found.setdefault(key(finding), []).append(finding)
    return found
