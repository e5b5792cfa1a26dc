"""A device's source of power readings, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from orchestrator.base.errors import UnsupportedError

UNAVAILABLE = "energy-unavailable"

Rail = tuple[str, str]
"""Its group, which is `cpu`, `gpu`, `memory` or `other`, and its name."""
BATTERY: Rail = ("other", "battery")


@dataclass(frozen=True)
class Reading:
    time_s: float
    """On the device's boot clock."""
    values: Mapping[Rail, float]
    """Joules so far from a counter, and otherwise watts. No rail is taken to be part of another."""


@dataclass(frozen=True, kw_only=True)
class Meter:
    source: str
    """`rails`, `gauge` or `rapl`. It is part of the series."""
    counts_energy: bool
    recording: Callable[[], AbstractContextManager[list[Reading]]] | None = None
    """Reads beside its block, after which the list is whole. None if only the runner can read the source."""
    most_w: float = 30.0
    """A reading above this is a fault of the source. No phone draws as much."""
    battery_wh: float | None = None


def unavailable(cause: str, remedy: str = "Leave out --energy, or use another device.") -> UnsupportedError:
    return UnsupportedError(UNAVAILABLE, f"Energy cannot be measured: {cause}.", remedy)
