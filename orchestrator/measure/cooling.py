"""Waiting for a phone to cool, and telling whether a round ran hot."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from statistics import median

from orchestrator.base import interrupts
from orchestrator.base.conditions import CAP_DROP, Conditions, is_capped, is_throttled
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Task
from orchestrator.devices import Device
from orchestrator.measure.resting import Excess, RestingLevel
from orchestrator.options import ConditionOptions
from orchestrator.results import rounds, sustained
from orchestrator.results.record import CaseRecord, RoundRecord

POLL_S = 2.0
FIRST_POLL_S = 0.5
"""Cores are often cool again within a second."""
LAUNCH_S = 10.0
"""A phone may raise its caps for a launch, so a reading this soon after one is not taken for the normal."""
LIFT_S = 10.0
"""A cap that a phone sets for any load lifts this soon after the load has gone."""
SETTLE_S = 60.0
"""The longest that a group waits for the caps that an earlier group's load lowered."""
CLEARLY_COOL_C = 4.0
"""This far below --cool-temperature, a cap that falls in a first round from rest is not put down to heat."""
SLOWER = 0.95
"""A round is slower than its case's first rounds if it has under this share of their speed."""
FIRST_ROUNDS = 12
READINGS = 120
"""The most that are taken during a sustained round."""
HEADROOM_C = 2.0
"""A round that started cool and ended throttled shows that the next must start this much cooler."""
STALLED_S = 20.0
"""That lower target may lie below the room's temperature, so it holds only while the phone keeps cooling."""
FALL_C = 0.3
"""On its way to its resting level, a phone that falls by less than this in that time has stopped cooling."""


class Clock:
    """The scheduler's only source of time, so that a simulation can supply its own."""

    def now(self) -> float:
        return time.monotonic()

    def pause(self, seconds: float) -> None:
        interrupts.pause(seconds)


class Thermostat:
    def __init__(
        self,
        device: Device,
        options: ConditionOptions,
        clock: Clock,
        resting: RestingLevel,
        highest_caps: dict[str, float],
        caps_under_load: dict[str, float],
    ) -> None:
        """The caps last the whole run: a cap that one model's heat caused is not the next one's normal."""
        self._device, self._options, self._clock = device, options, clock
        self._resting = resting
        self._highest_caps, self._caps_under_load = highest_caps, caps_under_load
        self._starts_from_rest = not highest_caps
        self._launched_at = clock.now()  # Another group's round may have just ended.
        self._target = options.cool_temperature
        self._gave_up = options.cool_timeout == 0
        self.problems: list[Problem] = []

    def read(self) -> Conditions:
        reading = self._device.conditions()
        self._resting.learn(reading, self._clock.now())
        at_rest = self._clock.now() - self._launched_at >= LAUNCH_S
        for cluster, cap in reading.clock_caps.items():
            if at_rest or cluster not in self._highest_caps:
                self._highest_caps[cluster] = max(cap, self._highest_caps.get(cluster, 0.0))
        return reading

    def read_at_rest(self, until: float) -> None:
        """Learn the caps before this group launches anything, since another model's load is no guide."""
        if self._starts_from_rest:
            self.read()
        elif self._caps_under_load:
            limit = min(self._clock.now() + min(SETTLE_S, self._options.cool_timeout), until)
            while (capped := is_capped(self.read(), self._highest_caps)) and self._clock.now() < limit:
                self._clock.pause(min(POLL_S, limit - self._clock.now()))
            if capped:  # The phone keeps these caps, so no later group waits for them.
                self._highest_caps.update(self.normal_caps())
            self._caps_under_load.clear()
            self._starts_from_rest = True

    def note_launch(self) -> None:
        self._launched_at = self._clock.now()

    def normal_caps(self) -> dict[str, float]:
        under_load = self._caps_under_load
        return {name: min(cap, under_load.get(name, cap)) for name, cap in self._highest_caps.items()}

    def wait(self, reading: Conditions, task: Task, until: float) -> tuple[Conditions, float]:
        """The first cool reading and the seconds it took. After one wait in vain, it waits no more."""
        resting, timeout_s = self._resting, self._options.cool_timeout
        limit = self._clock.now() + timeout_s
        reading, for_body_s = self._wait_for_body(reading, task, min(limit, until), until)
        reading, for_cores_s = self._wait_for_rest(resting.cores_above, reading, task, limit, until)
        limit = min(limit, self._clock.now() + timeout_s - resting.headroom_waited_s)
        reading, for_headroom_s = self._wait_for_rest(resting.headroom_above, reading, task, limit, until)
        resting.headroom_waited_s += for_headroom_s
        return reading, for_body_s + for_cores_s + for_headroom_s

    def wait_for_cores(self, reading: Conditions, task: Task, until: float) -> tuple[Conditions, float]:
        """Cores cool within seconds, so even the rounds of one turn can each begin with cool ones."""
        limit = self._clock.now() + self._options.cool_timeout
        return self._wait_for_rest(self._resting.cores_above, reading, task, limit, until)

    def _wait_for_rest(
        self,
        above: Callable[[Conditions], Excess],
        reading: Conditions,
        task: Task,
        limit: float,
        until: float,
    ) -> tuple[Conditions, float]:
        """Wait while a sensor is above its resting level and still cooling. A run gives each up only once."""
        if self._gave_up or self._options.cool_status:  # Whoever accepts throttling accepts hot cores.
            return reading, 0.0
        # A --cool-temperature above the default allows these sensors as many degrees more.
        allowed = max(0.0, self._options.cool_temperature - ConditionOptions.cool_temperature)
        started, waited_s, given_up = self._clock.now(), 0.0, self._resting.out_of_reach
        lowest: dict[str, float] = {}
        fell_at: dict[str, float] = {}
        while (now := self._clock.now()) < until:
            hot = {name: found for name, found in above(reading).items() if found[0] > allowed}
            for name, (degrees, state) in hot.items():
                if degrees <= lowest.get(name, math.inf) - FALL_C:
                    lowest[name], fell_at[name] = degrees, now
                if name in given_up or now >= min(limit, fell_at[name] + STALLED_S):
                    given_up.add(name)
                    self.problems = self.problems or [_above_resting_level(state)]
            if not (cooling := [hot[name] for name in hot.keys() - given_up]):
                break
            left_s = min(limit, until) - now
            task.describe(f"{self._device.info.id}: cooling ({max(cooling)[1]}), {left_s:.0f} s at most")
            self._clock.pause(min(max(FIRST_POLL_S, waited_s / 2), POLL_S, left_s))
            reading = self.read()
            waited_s = self._clock.now() - started
        return reading, waited_s

    def _wait_for_body(
        self, reading: Conditions, task: Task, limit: float, until: float
    ) -> tuple[Conditions, float]:
        if self._gave_up or self._cool(reading, self._target):
            return reading, 0.0
        started = fell_at = self._clock.now()
        lowest = reading.temperature or 0
        while not self._cool(reading, self._target):
            now = self._clock.now()
            if (reading.temperature or 0) < lowest:
                lowest, fell_at = reading.temperature or 0, now
            if now >= min(limit, fell_at + STALLED_S) and self._cool(reading, self._options.cool_temperature):
                self._target = self._options.cool_temperature
            elif now >= until:  # The deadline says nothing of how well the phone cools.
                break
            elif now >= limit:
                self._gave_up = True
                self.problems = [self._still_warm(reading, now - started)]
                break
            else:
                task.describe(
                    f"{self._device.info.id}: cooling ({_state(reading)}), {limit - now:.0f} s at most"
                )
                self._clock.pause(min(POLL_S, limit - now))
                reading = self.read()
        return reading, self._clock.now() - started

    def judge(self, entry: RoundRecord, case: CaseRecord, until: float) -> Conditions:
        """Mark the case's newest round if it ran hot, and return the newest reading."""
        inside = Conditions(thermal_status=entry.reply.environment.thermal_status if entry.reply else None)
        from_rest, self._starts_from_rest = self._starts_from_rest, False
        earlier = [
            other
            for other in case.rounds[:FIRST_ROUNDS]
            if other.role != "superseded" and other.default_threads == entry.default_threads
            if not other.throttled
        ]
        timed = [other for other in earlier if other.role != "pilot"]
        reading = entry.after
        if self.throttled(entry.before) or self.throttled(inside):
            entry.throttled = True
        elif self.throttled(entry.after):
            if self._no_sign_of_heat(entry.after) and not _slower(entry, timed or earlier):
                reading = self._look_for_cap_under_load(entry, from_rest, until)
            entry.throttled = self.throttled(entry.after)
        else:
            # The normal may be too low, as when the run began on a phone that was hot or asleep.
            usual = _highest(other.after for other in timed)
            entry.throttled = is_capped(entry.after, usual) and _slower(entry, timed)
        return reading

    def _no_sign_of_heat(self, reading: Conditions) -> bool:
        options = self._options
        warm = (reading.temperature or 0) > options.cool_temperature
        return not warm and (reading.thermal_status or 0) <= options.cool_status

    def _look_for_cap_under_load(self, entry: RoundRecord, from_rest: bool, until: float) -> Conditions:
        """Some phones lower their caps for any load. No wait avoids that, so such caps become the normal."""
        reading, started = entry.after, self._clock.now()
        temperature = math.inf if reading.temperature is None else reading.temperature
        is_usual = from_rest and temperature <= self._options.cool_temperature - CLEARLY_COOL_C
        limit = min(started + min(LIFT_S, self._options.cool_timeout), until)
        while not (is_usual or self._gave_up) and self._clock.now() < limit:
            self._clock.pause(min(POLL_S, limit - self._clock.now()))
            reading = self.read()
            is_usual = not self.throttled(reading)
        entry.waited_s += self._clock.now() - started
        if is_usual:
            for cluster, cap in entry.after.clock_caps.items():
                if cap < CAP_DROP * self.normal_caps()[cluster]:
                    self._caps_under_load[cluster] = cap
        return reading

    def start_cooler_than(self, reading: Conditions) -> None:
        """A turn that began at this reading ran hot."""
        if reading.temperature is not None:
            self._target = min(self._target, reading.temperature - HEADROOM_C)

    def throttled(self, reading: Conditions) -> bool:
        return is_throttled(reading, self._options.cool_status, self.normal_caps())

    def _cool(self, reading: Conditions, target: float) -> bool:
        return not self.throttled(reading) and (reading.temperature or 0) <= target

    def _still_warm(self, reading: Conditions, waited_s: float) -> Problem:
        return Problem(
            "still-warm",
            "warning",
            f"The phone was still warm ({_state(reading)}) after {waited_s:.0f} s, so measuring went on "
            "without waiting. A warm phone slows down sooner. Take it out of its case, or point a fan at it.",
        )


def _above_resting_level(state: str) -> Problem:
    return Problem(
        "still-warm",
        "warning",
        f"The phone did not get back to its resting level ({state}), so measuring went on without waiting "
        "for that. A warm phone slows down sooner. Close other apps, take it out of its case, or point a fan "
        "at it.",
    )


@contextmanager
def watching(device: Device, duration_s: float | None) -> Iterator[list[tuple[float, Conditions]]]:
    """Read the device's conditions beside the block; with no duration, do nothing."""
    readings: list[tuple[float, Conditions]] = []
    if duration_s is None:
        yield readings
        return
    started, over = time.monotonic(), threading.Event()

    def watch() -> None:
        while not over.wait(max(sustained.MIN_WINDOW_S, duration_s / READINGS)):
            with suppress(PocketbenchError, interrupts.Interrupted):  # The round itself meets these too.
                reading = device.conditions()
                readings.append((time.monotonic() - started, reading))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield readings
    finally:
        over.set()
        watcher.join()


def _highest(readings: Iterable[Conditions]) -> dict[str, float]:
    caps: dict[str, float] = {}
    for reading in readings:
        caps |= {name: cap for name, cap in reading.clock_caps.items() if cap > caps.get(name, 0)}
    return caps


def _slower(entry: RoundRecord, earlier: Sequence[RoundRecord]) -> bool:
    speeds = [speed for other in earlier if (speed := rounds.speed(other))]
    return bool(speeds) and (rounds.speed(entry) or 0) < SLOWER * median(speeds)


def _state(reading: Conditions) -> str:
    facts = [
        f"{reading.temperature:.1f} °C" if reading.temperature is not None else "",
        f"thermal status {reading.thermal_status}" if reading.thermal_status else "",
        f"clocks at {reading.clock_cap:.0%}" if (reading.clock_cap or 1) < CAP_DROP else "",
    ]
    return ", ".join(filter(None, facts))
