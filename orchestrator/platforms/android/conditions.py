"""Heat, battery, power saving, clock caps, free memory and an app's limit, read in one shell call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from orchestrator.base.conditions import HEADROOM_SPAN_C, Conditions
from orchestrator.platforms.android.shell import in_sections, sections

SCRIPT = in_sections(
    thermal="dumpsys thermalservice",
    battery="dumpsys battery",
    saver="settings get global low_power",
    clocks="""for cpu in /sys/devices/system/cpu/cpu[0-9]*/cpufreq; do
        read -r cap <$cpu/scaling_max_freq && read -r top <$cpu/cpuinfo_max_freq && echo $cap $top; done""",
    memory="grep MemAvailable /proc/meminfo",
    # Some phones tell the thermal service only of a sensor beside the chip. Pixels name zones by cluster,
    # and a Snapdragon's `trip` zones hold thresholds.
    zones="""for zone in /sys/class/thermal/thermal_zone*; do
        read -r name <$zone/type && case $name in *trip*) ;; *cpu*|*CPU*|BIG*|MID*|LITTLE*)
            read -r milli <$zone/temp && echo $name $milli ;; esac; done""",
)
LIMITER_SDK = 37
LIMITER = in_sections(limiter="am memory-limiter status")

SENSOR_TYPES = {0: "cpu", 1: "gpu", 2: "battery", 3: "skin"}
"""By `mType`, since the names are each maker's own."""
HOTTEST_C = {"cpu": 130.0, "gpu": 130.0, "battery": 80.0, "skin": 80.0}
"""Above this, as at or below zero, a reading comes from a sensor that is not there."""
SEVERE_C = (30.0, 80.0)
"""A skin's threshold outside this range is a placeholder."""

_TEMPERATURE = re.compile(r"Temperature\{mValue=(-?\d{1,9}(?:\.\d+)?), mType=(\d{1,3}), mName=(.*?), mStatus")
# Android 14 prints a threshold's fields as mType and so on, and older releases as .type. Severe is fourth.
_SEVERE = re.compile(
    r"\{(?:mType=3, mName=|\.type = SKIN, \.name = )(.*?), (?:mH|\.h)otThrottlingThresholds ?= ?"
    r"\[(?:[^,\]]*, ){3}(\d{1,9}\.\d+)[,\]]"
)


def script(sdk: int) -> str:
    return f"{SCRIPT}\n{LIMITER}" if sdk >= LIMITER_SDK else SCRIPT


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
        cores=parse_cores(parts.get("thermal", ""), parts.get("zones", "")),
        headroom=parse_headroom(parts.get("thermal", "")),
        battery_percent=100 * level / scale if level is not None and 0 <= level <= scale else None,
        charging=any(powered) if powered else None,
        # The setting is `null` on a phone where the saver has never been on.
        power_saving={"1": True, "0": False, "null": False}.get(parts.get("saver", "").strip()),
        clock_caps=caps,
        available_memory_bytes=int(memory[1]) * 1024 if memory else None,
        memory_limit_bytes=parse_limiter(parts.get("limiter", "")),
    )


def parse_thermal(dump: str) -> tuple[int | None, dict[str, float]]:
    """The status, and the hottest sensor of each kind, from `dumpsys thermalservice`."""
    found = re.search(r"^\s*Thermal Status: ([0-6])\s*$", dump, re.MULTILINE)
    status = int(found[1]) if found else None
    if status == 0 and "HAL Ready: false" in dump:
        status = None
    temperatures: dict[str, float] = {}
    for kind, _, celsius in _sensors(dump):
        temperatures[kind] = max(celsius, temperatures.get(kind, 0.0))
    return status, temperatures


def parse_cores(dump: str, zones: str) -> dict[str, float]:
    """The CPU's sensors in the thermal service's dump, and in the kernel's zones, which give millidegrees."""
    cores = {name: celsius for kind, name, celsius in _sensors(dump) if kind == "cpu"}
    for name, milli in re.findall(r"^(\S+) ([0-9]{4,6})$", zones, re.MULTILINE):
        if _plausible("cpu", celsius := int(milli) / 1000):
            cores[name] = celsius
    return cores


def parse_headroom(dump: str) -> float | None:
    """What `getThermalHeadroom(0)` would give. That call would have the system poll its sensors for 10 s."""
    severe = {name: float(celsius) for name, celsius in _SEVERE.findall(dump)}
    found = [
        max(0.0, 1 + (celsius - severe[name]) / HEADROOM_SPAN_C)
        for kind, name, celsius in _sensors(dump)
        if kind == "skin" and SEVERE_C[0] <= severe.get(name, 0) <= SEVERE_C[1]
    ]
    return round(max(found), 4) if found else None


def _sensors(dump: str) -> Iterator[tuple[str, str, float]]:
    """The kind, the name and the degrees of each sensor that gives a plausible reading."""
    # The cached readings date from the last thermal event, which may be hours old, so they are never used.
    for value, number, name in _TEMPERATURE.findall(dump.partition("Current temperatures from HAL:")[2]):
        kind = SENSOR_TYPES.get(int(number))
        if kind and _plausible(kind, float(value)):
            yield kind, name, float(value)


def parse_limiter(status: str) -> int | None:
    """The limit for a visible app, in bytes, from `am memory-limiter status`; None if none applies."""
    found = re.search(r"\bvisibleMem=([1-9][0-9]{0,8})MB", status)
    return int(found[1]) << 20 if found and not re.search(r"limits=false|ignored=all", status) else None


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
