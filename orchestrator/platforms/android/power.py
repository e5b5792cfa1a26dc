"""A phone's source of power readings: its rails, which the shell reads, or else its battery's gauge."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from statistics import median

from orchestrator import parse
from orchestrator.base.errors import DeviceError
from orchestrator.base.power import Meter, Rail, Reading, unavailable
from orchestrator.platforms.android import conditions
from orchestrator.platforms.android.shell import TIMEOUT_S, Shell, in_sections, sections

# Its `delta` form keeps one state for all callers, so any other reader would falsify it.
RAILS = "dumpsys android.hardware.power.stats.IPowerStats/default | grep -A 200 'HAL 2.0 energy meter'"
NAP_S = 0.25
LONGEST_S = 86_400.0
# `read -t` is the shell's own sleep. It gives 1 only at the end of the input, by which the host ends this.
_RECORD = f"""
while :; do
    read -r before rest </proc/uptime
    dump=$({RAILS})
    read -r after rest </proc/uptime
    print -r -- "$dump"; echo "@@ $before $after"
    read -r -t {NAP_S} line; [ $? = 1 ] && exit
done
"""
_RAIL = re.compile(r"^\s*(?:\[([^\]]+)\]:)?(\S.*?)?\s+(\d{1,20}\.\d\d) mWs\s*$", re.MULTILINE)
_GROUPS = {"cpu": "CPU", "gpu": "GPU|G3D", "memory": r"DDR|MIF|Memory|VDDQ_MEM|VDD2[HL]"}
"""Looked for in a rail's subsystem, or in its name where an early HAL gives no subsystem."""
CELL_V = 3.85
"""A lithium cell's mean voltage from full to empty."""
BATTERY_MAH = (1000, 20_000)
WIRELESS = (
    "Connect over Wi-Fi: turn on Wireless debugging in the developer options, and run `adb pair` and `adb "
    "connect` with what it shows. Before Android 11, run `adb tcpip 5555` and `adb connect PHONE_IP`. Then "
    "unplug the phone."
)


def meter(shell: Shell, name: str, has_app: bool) -> Meter:
    parts = sections(shell.run(in_sections(rails=RAILS, battery="dumpsys battery")).stdout)
    battery = conditions.parse_battery(parts.get("battery", ""))
    capacity = battery_wh(battery)
    if any(parse_rails(parts.get("rails", "")).values()):
        return Meter(
            source="rails", counts_energy=True, recording=partial(_recording, shell), battery_wh=capacity
        )
    if not battery:
        raise unavailable(
            f"{name} has no power rails, and shows no battery",
            "If a tool has frozen its readings, run `adb shell dumpsys battery reset`.",
        )
    if any(value == "true" for key, value in battery.items() if key.endswith(" powered")):
        cause = f"{name} has no power rails, and its battery's gauge is useless while it is plugged in"
        raise unavailable(cause, WIRELESS)
    if not has_app:
        raise unavailable(
            f"{name} has no power rails, and only an app can read its gauge", "Use --runner app."
        )
    return Meter(source="gauge", counts_energy=False, battery_wh=capacity)


def parse_rails(dump: str) -> dict[Rail, float]:
    """The joules of each rail, from the energy meter's part of the HAL's dump. Empty unless that is whole."""
    parts = dump.split("PowerStats HAL 2.0 energy meter")
    found = {}
    for name, subsystem, milliwatt_seconds in _RAIL.findall(parts[1] if len(parts) == 3 else ""):
        if subsystem == "Battery" or "VBATT" in (name or subsystem):  # It feeds all the others.
            continue
        group = next((group for group, words in _GROUPS.items() if re.search(words, subsystem)), "other")
        found[group, name or subsystem] = parse.from_milli(float(milliwatt_seconds))
    return found


def parse_recording(output: str) -> list[Reading]:
    """The HAL reads the rails last, so a reading is timed by its dump's end. A slow dump has no sure time."""
    parts = re.split(r"^@@ (\d+\.\d+) (\d+\.\d+)$", output, flags=re.MULTILINE)
    taken = [
        (float(after) - float(before), Reading(float(after), rails))
        for dump, before, after in zip(parts[::3], parts[1::3], parts[2::3], strict=False)
        if (rails := parse_rails(dump))
    ]
    longest_s = 2 * median(took_s for took_s, _ in taken) + 0.03 if taken else 0
    return [reading for took_s, reading in taken if took_s <= longest_s]


def battery_wh(fields: Mapping[str, str]) -> float | None:
    """What the battery holds when it is full, from the fields of `dumpsys battery`."""
    numbers = {key: int(value) for key, value in fields.items() if re.fullmatch(r"\d{1,9}", value)}
    share = numbers.get("level", 0) / (numbers.get("scale") or 100)
    from_charge = numbers.get("Charge counter", 0) / share if share >= 0.1 else 0
    cells = 2 if 5 < parse.from_milli(numbers.get("voltage", 0)) < 10 else 1
    for full in (numbers.get("Maximum capacity", 0), from_charge):
        for mah in (parse.from_milli(full), full):  # Android asks for µAh, and some makers give mAh.
            if BATTERY_MAH[0] <= mah <= BATTERY_MAH[1]:
                return parse.from_milli(mah) * cells * CELL_V
    return None


@contextmanager
def _recording(shell: Shell) -> Iterator[list[Reading]]:
    readings: list[Reading] = []
    with ThreadPoolExecutor(1) as pool, shell.start(_RECORD) as process:
        output = pool.submit(process.wait, LONGEST_S, TIMEOUT_S)
        try:
            yield readings
        finally:
            with suppress(DeviceError):  # The reader meets a lost connection too, and reports it.
                process.close_stdin()
        readings += parse_recording(output.result().stdout)
