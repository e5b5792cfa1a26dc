"""The device lists of devicectl and simctl."""

from __future__ import annotations

import json
import re
from typing import Any

from orchestrator.base.errors import DeviceError
from orchestrator.devices import READY, DeviceInfo
from orchestrator.platforms.ios import failures, xcrun
from orchestrator.platforms.ios.xcrun import items, member, text

ABSENT = "absent"
_IOS = re.compile(r"iOS|iPadOS|iPhone|iPad")


def phones() -> list[DeviceInfo]:
    done = xcrun.devicectl("list devices", "--timeout", "10", timeout_s=60)
    if re.search(r"unable to find utility|invalid active developer path|Xcode license", done.output):
        raise xcrun.missing(done.output)
    if failures.failed(done) or done.document is None:
        said = " ".join(failures.descriptions(done)) or "no answer"
        raise DeviceError(
            "ios-list-failed",
            f"Xcode could not list iPhones: {said[:600]}\nCheck `xcrun devicectl list devices`, or name "
            "another device with -d.",
        )
    return read_phones(done.document)


def simulators() -> list[DeviceInfo]:
    """Empty if simctl fails: simulators are optional, and must not keep a phone from being used."""
    output = xcrun.run(["simctl", "list", "devices", "--json"], 60).output
    try:
        # Its warnings share the stream.
        return read_simulators(json.JSONDecoder().raw_decode(output, output.index("{"))[0])
    except (ValueError, RecursionError):
        return []


def read_phones(document: Any) -> list[DeviceInfo]:
    found = filter(None, map(_phone, items(document, "result.devices")))
    return list({info.id: info for info in found}.values())


def read_simulators(document: Any) -> list[DeviceInfo]:
    runtimes = member(document, "devices")
    found = []
    for runtime, entries in runtimes.items() if isinstance(runtimes, dict) else ():
        if named := re.search(r"\biOS[- ](\d+)[-.](\d+)", runtime):
            listed = entries if isinstance(entries, list) else []
            found += [_simulator(entry, ".".join(named.groups())) for entry in listed if text(entry, "udid")]
    return found


def _phone(entry: Any) -> DeviceInfo | None:
    """JSON version 5 moves the three `...Properties` objects under `properties`, and renames some members."""

    def hardware(key: str) -> str:
        return text(entry, f"properties.hardware.{key}", f"hardwareProperties.{key}")

    identifier = text(entry, "identifier")
    udid = hardware("udid") or identifier
    kind = hardware("platform") or hardware("deviceType") or hardware("productType")
    # Xcode 27 lists simulators here too. An entry of no kind is kept: an unpaired or old phone looks so.
    if not udid or (kind and not _IOS.match(kind)) or hardware("reality") == "simulated":
        return None
    version = text(
        entry,
        "properties.software.osVersionNumber.stringValue",
        "properties.state.osVersionNumber",
        "deviceProperties.osVersionNumber",
    )
    state, remedy = _state(entry, version)
    return DeviceInfo(
        id=udid,
        platform="ios",
        # Not its own name, which is often its owner's.
        name=hardware("marketingName") or hardware("productType") or hardware("deviceType") or "iPhone",
        # The UDID is derived from the chip, and is there even when the serial number is not.
        identity=udid,
        state=state,
        remedy=remedy,
        os=f"iOS {version}" if version else None,
        emulated=hardware("reality") not in ("", "physical"),
        only_when_named=state == ABSENT or not kind,
        aliases=tuple(alias for alias in (identifier, hardware("serialNumber")) if alias and alias != udid),
    )


def _state(entry: Any, version: str) -> tuple[str, str | None]:
    pairing = text(
        entry,
        "properties.connection.pairingState",
        "properties.state.pairingState",
        "connectionProperties.pairingState",
    )
    # In version 5 the status is the only key of an object.
    mode = member(entry, "properties.state.developerModeStatus")
    mode = mode or member(entry, "deviceProperties.developerModeStatus")
    if pairing == "unsupported":
        return "too-old", failures.UPDATE
    # A usable phone is `disconnected` until the first command opens its tunnel.
    if text(entry, "properties.connection.state", "connectionProperties.tunnelState") == "unavailable":
        return ABSENT, failures.PAIR if pairing == "unpaired" else failures.CONNECT
    if _too_old(version):
        return "too-old", failures.UPDATE
    if not pairing and not version:
        # An entry may hold nothing but an identifier. A usable phone says more.
        return "unknown", failures.PAIR
    if pairing not in ("", "paired"):
        return "unpaired", failures.PAIR
    if mode == "disabled" or (isinstance(mode, dict) and "disabled" in mode):
        return "developer-mode-off", failures.DEVELOPER_MODE
    return READY, None


def _simulator(entry: Any, version: str) -> DeviceInfo:
    state, remedy = READY, None
    if member(entry, "isAvailable") is False:
        state, remedy = "unavailable", "Install its runtime in Xcode > Settings > Components."
    elif _too_old(version):
        state, remedy = "too-old", failures.UPDATE
    return DeviceInfo(
        id=text(entry, "udid"),
        platform="ios",
        name=f"{text(entry, 'name') or 'iOS'} (simulator)",
        identity=text(entry, "udid"),
        state=state,
        remedy=remedy,
        os=f"iOS {version}",
        emulated=True,
        only_when_named=True,
    )


def _too_old(version: str) -> bool:
    major = re.match(r"\d{1,4}", version)
    return major is not None and int(major[0]) < failures.OLDEST_IOS
