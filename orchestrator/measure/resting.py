"""A phone's resting level of heat, and how far its cores and its thermal headroom are above it."""

from __future__ import annotations

from dataclasses import dataclass, field

from orchestrator.base.conditions import HEADROOM_SPAN_C, Conditions

CORE_RISE_C = 15.0
"""Cores fall from 90 °C to about this much above their rest within seconds. The remainder is the body's
heat, which takes minutes, and which the skin's sensor shows."""
COOL_CORE_C = 55.0
"""No core is waited for at or below this, however cold it once was."""
HOT_CORE_C = 65.0
"""Every core is waited for above this, so a run that begins on a hot phone does not take that for rest."""
HEADROOM_RISE = 0.1
COOL_HEADROOM = 0.8
"""Light throttling typically begins a little above this, so no lower headroom is waited for."""
STUCK_S = 5.0
"""A core's sensor that has only ever given one value, for this long, is no thermometer."""

Excess = dict[str, tuple[float, str]]
"""For each sensor, by how many degrees it is too hot, and its state in words."""


@dataclass
class _Core:
    first_read_at: float
    lowest: float
    highest: float
    stuck: bool = False


@dataclass
class RestingLevel:
    """The lowest that each sensor has read in the whole run, so one model's heat is no other's rest."""

    out_of_reach: set[str] = field(default_factory=set)
    """The sensors that were waited for in vain. The others are still waited for."""
    headroom_waited_s: float = 0.0
    """A healthy phone's skin can take minutes before every turn, so these waits share one timeout."""
    _cores: dict[str, _Core] = field(default_factory=dict)
    _headroom: float | None = None

    def learn(self, reading: Conditions, now: float) -> None:
        for name, celsius in reading.cores.items():
            core = self._cores.setdefault(name, _Core(now, celsius, celsius))
            core.lowest, core.highest = min(core.lowest, celsius), max(core.highest, celsius)
            core.stuck = core.lowest == core.highest and now - core.first_read_at >= STUCK_S
        if reading.headroom is not None and (self._headroom is None or reading.headroom < self._headroom):
            self._headroom = reading.headroom

    def cores_above(self, reading: Conditions) -> Excess:
        """`learn` comes first."""
        found = {}
        for name, celsius in reading.cores.items():
            if not (core := self._cores[name]).stuck:
                allowed = min(max(core.lowest + CORE_RISE_C, COOL_CORE_C), HOT_CORE_C)
                found[name] = celsius - allowed, f"cores at {celsius:.0f} °C"
        return found

    def headroom_above(self, reading: Conditions) -> Excess:
        """In degrees of the skin."""
        if reading.headroom is None or self._headroom is None:
            return {}
        degrees = (reading.headroom - max(self._headroom + HEADROOM_RISE, COOL_HEADROOM)) * HEADROOM_SPAN_C
        return {"thermal headroom": (degrees, f"thermal headroom {reading.headroom:.2f}")}
