"""This machine's source of power readings. On Linux that is RAPL where a user may read it, or a battery."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from orchestrator import parse
from orchestrator.base.power import BATTERY, Meter, Rail, Reading, unavailable

CLASSES = Path("/sys/class")
EVERY_S = 0.1
MOST_W = 2000.0


def boot_clock_ns() -> int:
    if sys.platform == "linux":
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    return time.monotonic_ns()


def meter() -> Meter:
    if zones := _rapl_zones():
        recording = partial(_recording, lambda: {rail: _micro(file) for rail, file in zones.items()})
        return Meter(source="rapl", counts_energy=True, recording=recording, most_w=MOST_W)
    supplies = sorted(CLASSES.glob("power_supply/*"))
    # A mouse's battery has the scope `Device`.
    batteries = [s for s in supplies if _text(s / "type") == "Battery" and _text(s / "scope") != "Device"]
    if not batteries:
        raise unavailable(
            "this machine has no source that pocketbench can read without root",
            "The host needs Linux, with a battery or readable RAPL counters. Use an Android phone.",
        )
    try:
        _battery_watts(batteries)
    except (OSError, ValueError):
        cause = "this machine is plugged in, or its battery shows no power"
        raise unavailable(cause, "Unplug it, or use an Android phone.") from None
    full_wh = sum(parse.from_micro(float(_text(each / "energy_full") or 0)) for each in batteries)
    recording = partial(_recording, lambda: {BATTERY: _battery_watts(batteries)})
    return Meter(
        source="gauge", counts_energy=False, recording=recording, most_w=MOST_W, battery_wh=full_wh or None
    )


def _rapl_zones() -> dict[Rail, Path]:
    """The other zones are parts of a package, or hold the packages."""
    found = {}
    for zone in sorted(CLASSES.glob("powercap/intel-rapl:*")):
        name = _text(zone / "name")
        if (name.startswith("package") or name == "dram") and _text(zone / "energy_uj"):
            found["memory" if name == "dram" else "cpu", zone.name] = zone / "energy_uj"
    return found


def _battery_watts(batteries: list[Path]) -> float:
    """A second battery may rest while the first is drained."""
    states = {each: _text(each / "status") for each in batteries}
    drained = [each for each, state in states.items() if state == "Discharging"]
    chargers = (each.parent for each in CLASSES.glob("power_supply/*/online"))
    mains = (_text(each / "online") for each in chargers if _text(each / "type") != "Battery")
    if not drained or "Charging" in states.values() or "1" in mains:
        raise ValueError("plugged in")
    return sum(
        abs(_micro(each / "power_now"))
        if (each / "power_now").exists()
        else abs(_micro(each / "current_now")) * _micro(each / "voltage_now")
        for each in drained
    )


def _micro(file: Path) -> float:
    return parse.from_micro(int(file.read_text(encoding="ascii")))


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="ascii").strip()
    except (OSError, ValueError):
        return ""


@contextmanager
def _recording(read: Callable[[], dict[Rail, float]]) -> Iterator[list[Reading]]:
    readings: list[Reading] = []
    over = threading.Event()

    def record() -> None:
        while not over.wait(EVERY_S):
            with suppress(OSError, ValueError):  # A gap in the readings shows as a stall.
                values = read()
                readings.append(Reading(parse.seconds(boot_clock_ns()), values))

    recorder = threading.Thread(target=record, daemon=True)
    recorder.start()
    try:
        yield readings
    finally:
        over.set()
        recorder.join()
