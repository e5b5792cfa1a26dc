"""Heat, battery, power saving, clock caps and free memory, read in one shell call."""

from __future__ import annotations

import re
from collections.abc import Mapping

from orchestrator.base.conditions import Conditions
from orchestrator.platforms.android.shell import in_sections, sections

SCRIPT = in_sections(
    thermal="dumpsys thermalservice",
    battery="dumpsys battery",
    saver="settings get global low_power",
    clocks="""for cpu in /sys/devices/system/cpu/cpu[0-9]*/cpufreq; do
        read -r cap <$cpu/scaling_max_freq && read -r top <$cpu/cpuinfo_max_freq && echo $cap $top; done""",
    memory="grep MemAvailable /proc/meminfo",
)

SENSOR_TYPES = {0: "cpu", 1: "gpu", 2: "battery", 3: "skin"}
"""By `mType`, since the names are each maker's own."""
HOTTEST_C = {"cpu": 130.0, "gpu": 130.0, "battery": 80.0, "skin": 80.0}
"""Above this, as at or below zero, a reading comes from a sensor that is not there."""


def parse(output: str) -> Conditions:
    parts = sections(output.replace("\r\n", "\n"))
    status, temperatures = parse_thermal(parts.get("thermal", ""))
    battery = parse_battery(parts.get("battery", ""))
    if _plausible("battery", celsius := (_number(battery, "temperature") or 0) / 10):
        temperatures.setdefault("battery", celsius)
    level, scale = _number(battery, "level"), _number(battery, "scale") or 100
    powered = [value == "true" for key, value in battery.items() if key.endswith(" powered")]
    clocks = re.findall(r"^([1-9]\d{0,11}) ([1-9]\d{0,11})$", parts.get("clocks", ""), re.MULTILINE)
    caps: dict[str, float] = {}
    for cap, top in clocks:
        caps[top] = min(int(cap) / int(top), caps.get(top, 1.0))
    memory = re.search(r"MemAvailable:\s*(\d{1,15}) kB", parts.get("memory", ""))
    return Conditions(
        thermal_status=status,
        temperatures=temperatures,
        battery_percent=100 * level / scale if level is not None and 0 <= level <= scale else None,
        charging=any(powered) if powered else None,
        # The setting is `null` on a phone where the saver has never been on.
        power_saving={"1": True, "0": False, "null": False}.get(parts.get("saver", "").strip()),
        clock_caps=caps,
        available_memory_bytes=int(memory[1]) * 1024 if memory else None,
    )


def parse_thermal(dump: str) -> tuple[int | None, dict[str, float]]:
    """The status, and the hottest sensor of each kind, from `dumpsys thermalservice`."""
    found = re.search(r"^\s*Thermal Status: ([0-6])\s*$", dump, re.MULTILINE)
    status = int(found[1]) if found else None
    if status == 0 and "HAL Ready: false" in dump:
        status = None
    # The cached readings date from the last thermal event, which may be hours old, so they are never used.
    current = dump.partition("Current temperatures from HAL:")[2]
    temperatures: dict[str, float] = {}
    for value, number in re.findall(r"Temperature\{mValue=(-?\d{1,9}(?:\.\d+)?), mType=(\d{1,3}),", current):
        kind = SENSOR_TYPES.get(int(number))
        if kind and _plausible(kind, float(value)):
            temperatures[kind] = max(float(value), temperatures.get(kind, 0.0))
    return status, temperatures


def parse_battery(dump: str) -> dict[str, str]:
    """The fields of `dumpsys battery`; none if there is no battery, or if a test tool has frozen them."""
    fields: dict[str, str] = {}
    for line in dump.splitlines():
        key, _, value = line.strip().partition(": ")
        fields.setdefault(key, value)  # Samsung appends a log that repeats the keys.
    return {} if fields.get("present") == "false" or "UPDATES STOPPED" in dump else fields


def _number(fields: Mapping[str, str], key: str) -> int | None:
    return int(fields[key]) if re.fullmatch(r"-?\d{1,9}", fields.get(key, "")) else None


def _plausible(kind: str, celsius: float) -> bool:
    return 0 < celsius <= HOTTEST_C[kind]
