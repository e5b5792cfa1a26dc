"""A reading of a device's heat, battery and clocks, and whether it shows throttling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

CAP_DROP = 0.9
"""Many phones cap their clocks a little at all times. Only a fall below this share of the normal cap
counts as throttling."""
HEADROOM_SPAN_C = 30.0
"""Android's thermal headroom goes from 0 to 1 over this many degrees of the skin."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """One reading. A sensor that is absent, or reports nonsense, is None or left out."""

    thermal_status: int | None = None
    """0 is none, 1 light, 2 moderate, 3 severe, up to 6."""
    temperatures: dict[str, float] = field(default_factory=dict)
    """Degrees Celsius, under `skin`, `battery`, `cpu` and `gpu`."""
    cores: dict[str, float] = field(default_factory=dict)
    """Degrees Celsius of each of the CPU's sensors, by its name."""
    headroom: float | None = None
    """Android's thermal headroom. Despite its name it rises with heat, and severe throttling begins at 1."""
    battery_percent: float | None = None
    charging: bool | None = None
    power_saving: bool | None = None
    clock_caps: dict[str, float] = field(default_factory=dict)
    """The allowed frequency over the highest, for each cluster, under its highest in kHz."""
    available_memory_bytes: int | None = None
    memory_limit_bytes: int | None = None
    """What the system lets the app in front hold before it slows that app down."""

    @property
    def clock_cap(self) -> float | None:
        return min(self.clock_caps.values(), default=None)

    @property
    def temperature(self) -> float | None:
        """The body's temperature. The CPU's swings by tens of degrees in a second, so it never stands in."""
        return self.temperatures.get("skin", self.temperatures.get("battery"))


def is_throttled(reading: Conditions, cool_status: int, normal_caps: Mapping[str, float]) -> bool:
    return is_capped(reading, normal_caps) or (reading.thermal_status or 0) > cool_status


def is_capped(reading: Conditions, normal_caps: Mapping[str, float]) -> bool:
    return any(cap < CAP_DROP * normal_caps.get(name, 0) for name, cap in reading.clock_caps.items())
