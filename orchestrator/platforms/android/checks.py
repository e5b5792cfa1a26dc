"""What `doctor` says of adb, of a phone and of the app on it."""

from __future__ import annotations

import re
from dataclasses import replace

from rich.filesize import decimal

from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.devices import READY, Check
from orchestrator.platforms import cores
from orchestrator.platforms.android import abilities, adb, discovery, packages, store
from orchestrator.platforms.android.build import Build
from orchestrator.platforms.android.handset import Handset
from orchestrator.platforms.android.shell import quote

LOW_SPACE_BYTES = 1_000_000_000
LOW_BATTERY_PERCENT = 25


def tools(build: Build) -> list[Check]:
    return [_adb(), _app_build(build)]


def _app_build(build: Build) -> Check:
    """Whether this machine can get the app. It asks the repository for a checksum, and keeps nothing."""
    name = "Android app"
    try:
        if build.is_at_hand():
            return Check(name, "ok", "given with --apk" if build.options.apk else "built, and in the cache")
        build.probe()
    except UsageError:
        raise
    except PocketbenchError as error:
        return replace(_failed(name, error), status="warning" if _all_have_the_app(build) else "error")
    return Check(name, "ok", "not built yet; the first run builds it, with no SDK")


def _all_have_the_app(build: Build) -> bool:
    try:
        server = adb.Server.from_environment()
        phones = [Handset(server, each) for each in discovery.find(server) if each.info.state == READY]
        return bool(phones) and all(packages.is_installed(phone, build) for phone in phones)
    except PocketbenchError:
        return False


def _failed(name: str, error: PocketbenchError) -> Check:
    return Check(name, "error", error.cause.rstrip("."), error.remedy)


def _adb() -> Check:
    try:
        server = adb.Server.from_environment()
        server.listings()
        version = int(server.ask("host:version"), 16)
    except PocketbenchError as error:
        return _failed("adb", error)
    except adb.BROKEN as error:
        return Check("adb", "error", f"the server does not answer: {error}", "adb kill-server")
    origin = f", from {server.named_by}" if server.named_by else ""
    return Check("adb", "ok", f"server 1.0.{version} at {server}{origin}")


def phone(device: Handset, build: Build) -> list[Check]:
    return [
        _system(device, build),
        _storage(device),
        _app(device, build),
        _cores(device),
        *state(device.conditions()),
    ]


def _system(device: Handset, build: Build) -> Check:
    detail = f"{device.info.os}, {device.abis}, {device.page_bytes >> 10} KB pages, user {device.user()}"
    try:
        abilities.check_phone(device, build)
    except UsageError as error:
        return _failed("system", error)
    if device.info.emulated:
        return Check(
            "system", "warning", f"{detail}; emulated", "Its times are not a phone's. Use a real one."
        )
    return Check("system", "ok", detail)


def _storage(device: Handset) -> Check:
    done = device.shell.run(f"[ -w /data/local/tmp ] && {store.FREE_SPACE}")
    free = store.parse_free_bytes(done.stdout)
    if free is None:
        return Check("storage", "error", "adb cannot write to /data/local/tmp", "Restart the phone.")
    if free >= LOW_SPACE_BYTES:
        return Check("storage", "ok", f"{decimal(free)} free")
    remedy = f"Free some space, or run: pocketbench clean -d {quote(device.info.id)} --keep-cache"
    return Check("storage", "warning" if free > 1 << 20 else "error", f"only {decimal(free)} free", remedy)


def _app(device: Handset, build: Build) -> Check:
    if build.options.runner == "shell":
        return Check("app", "ok", "--runner shell installs none")
    wanted = build.expected
    installed = packages.version_name(device, wanted.application_id)
    if installed != wanted.build_id:
        fact = f"build {installed} is stale" if installed else "not installed"
        return Check(
            "app", "warning", fact, "`pocketbench run` installs it: from --apk, the cache or a build."
        )
    if re.search(
        r"flags=\[[^]]*DEBUGGABLE", device.shell.run(["dumpsys", "package", wanted.application_id]).stdout
    ):
        remedy = f"Debugging slows it. Run: adb -s {quote(device.info.id)} uninstall {wanted.application_id}"
        return Check("app", "warning", f"build {installed} is debuggable", remedy)
    return Check("app", "ok", f"build {installed}")


def _cores(device: Handset) -> Check:
    layout = cores.analyze(device.cpu_snapshot())
    detail = (
        f"{layout.performant_cores} of {layout.cores} performant; {layout.default_threads} threads by default"
    )
    if layout.certain:
        return Check("cores", "ok", detail)
    return Check(
        "cores", "warning", f"{detail}; a guess", "Find the best count with a sweep: --threads 1,2,4"
    )


def state(now: Conditions) -> list[Check]:
    checks = []
    heat = ", ".join(f"{name} {celsius:.1f} °C" for name, celsius in sorted(now.temperatures.items()))
    if now.thermal_status:
        detail = f"throttled (status {now.thermal_status}); {heat}"
        checks.append(Check("heat", "warning", detail, "Take it out of its case, and let it cool."))
    elif now.thermal_status is None and now.temperature is None:
        checks.append(
            Check("heat", "warning", "no sensor answers", "Runs cannot wait for it to cool. Rest it.")
        )
    else:
        checks.append(Check("heat", "ok", heat or "not throttled"))
    level = "no battery reading" if now.battery_percent is None else f"{now.battery_percent:.0f}%"
    if now.charging:
        level += ", charging"
    if now.power_saving:
        remedy = "Turn it off: adb shell settings put global low_power 0"
        checks.append(Check("battery", "warning", f"{level}; power saving is on", remedy))
    elif now.battery_percent is not None and now.battery_percent < LOW_BATTERY_PERCENT:
        checks.append(Check("battery", "warning", level, f"Charge it past {LOW_BATTERY_PERCENT}%."))
    else:
        checks.append(Check("battery", "ok", level))
    return checks
