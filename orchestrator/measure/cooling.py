"""Waiting for a phone to cool, and telling whether a round ran hot."""

from __future__ import annotations

import time
from collections.abc import Mapping

from orchestrator import interrupts
from orchestrator.devices import Conditions, Device
from orchestrator.options import Options
from orchestrator.problems import Problem
from orchestrator.progress import Task
from orchestrator.record import RoundRecord

POLL_S = 2.0
CAP_DROP = 0.9
"""Many phones cap their clocks a little at all times. Only a fall below this share of the highest cap seen
counts as throttling."""
HEADROOM_C = 2.0
"""A round that started cool and ended throttled shows that the next must start this much cooler."""
STALLED_S = 20.0
"""That lower target may lie below the room's temperature, so it holds only while the phone keeps cooling."""


class Clock:
    """The scheduler's only source of time, so that a simulation can supply its own."""

    def now(self) -> float:
        return time.monotonic()

    def pause(self, seconds: float) -> None:
        interrupts.pause(seconds)


class Thermostat:
    def __init__(
        self, device: Device, options: Options, clock: Clock, highest_caps: dict[str, float]
    ) -> None:
        """`highest_caps` lasts the whole run: a cap that one model caused is not the next one's normal."""
        self._device, self._options, self._clock = device, options, clock
        self._highest_caps = highest_caps
        self._target = options.cool_temperature
        self._gave_up = options.cool_timeout == 0
        self.problems: list[Problem] = []

    def read(self) -> Conditions:
        reading = self._device.conditions()
        for cluster, cap in reading.clock_caps.items():
            self._highest_caps[cluster] = max(cap, self._highest_caps.get(cluster, 0.0))
        return reading

    def wait(self, reading: Conditions, task: Task, until: float) -> tuple[Conditions, float]:
        """The first cool reading and the seconds it took. After one wait in vain, it waits no more."""
        if self._gave_up or self._cool(reading, self._target):
            return reading, 0.0
        started = fell_at = self._clock.now()
        limit, lowest = min(started + self._options.cool_timeout, until), reading.temperature or 0
        while not self._cool(reading, self._target):
            now = self._clock.now()
            if (reading.temperature or 0) < lowest:
                lowest, fell_at = reading.temperature or 0, now
            if now >= min(limit, fell_at + STALLED_S) and self._cool(reading, self._options.cool_temperature):
                self._target = self._options.cool_temperature
            elif now >= limit:
                self._gave_up = True
                self.problems.append(self._still_warm(reading, now - started))
                break
            else:
                task.describe(
                    f"{self._device.info.id}: cooling ({_state(reading)}), {limit - now:.0f} s at most"
                )
                self._clock.pause(min(POLL_S, limit - now))
                reading = self.read()
        return reading, self._clock.now() - started

    def ran_hot(self, entry: RoundRecord) -> bool:
        inside = Conditions(thermal_status=entry.reply.environment.thermal_status if entry.reply else None)
        return any(map(self.throttled, (entry.before, inside, entry.after)))

    def start_cooler_than(self, reading: Conditions) -> None:
        """A turn that began at this reading ran hot."""
        if reading.temperature is not None:
            self._target = min(self._target, reading.temperature - HEADROOM_C)

    def throttled(self, reading: Conditions) -> bool:
        return is_throttled(reading, self._options.cool_status, self._highest_caps)

    def _cool(self, reading: Conditions, target: float) -> bool:
        return not self.throttled(reading) and (reading.temperature or 0) <= target

    def _still_warm(self, reading: Conditions, waited_s: float) -> Problem:
        return Problem(
            "still-warm",
            "warning",
            f"The phone was still warm ({_state(reading)}) after {waited_s:.0f} s, so measuring went on "
            "without waiting. A warm phone slows down sooner. Take it out of its case, or point a fan at it.",
        )


def is_throttled(reading: Conditions, cool_status: int, highest_caps: Mapping[str, float]) -> bool:
    capped = any(cap < CAP_DROP * highest_caps.get(name, 0) for name, cap in reading.clock_caps.items())
    return capped or (reading.thermal_status or 0) > cool_status


def _state(reading: Conditions) -> str:
    facts = [
        f"{reading.temperature:.1f} °C" if reading.temperature is not None else "",
        f"thermal status {reading.thermal_status}" if reading.thermal_status else "",
        f"clocks at {reading.clock_cap:.0%}" if (reading.clock_cap or 1) < CAP_DROP else "",
    ]
    return ", ".join(filter(None, facts))
