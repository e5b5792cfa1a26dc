"""From adb's list of connections to phones: each one once, with what to do about one that is not ready."""

from __future__ import annotations

import re
import sys
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from orchestrator.base.errors import DeviceError
from orchestrator.base.problems import Problem
from orchestrator.devices import READY, DeviceInfo
from orchestrator.platforms.android import adb
from orchestrator.platforms.android.shell import Shell, quote

OLDEST_SDK = 24
"""Android 7. Before it, adb reports no exit codes."""
PROBE_TIMEOUT_S = 15.0

_NO_SERIAL = re.compile(r"|unknown|null|0+|0?123456789[0A-F]*", re.IGNORECASE)
"""What makers leave in place of a serial."""


@dataclass(frozen=True)
class Phone:
    info: DeviceInfo
    transport: str
    """The request that makes the server pick this phone."""
    listings: tuple[adb.Listing, ...]
    props: Mapping[str, str] = field(default_factory=dict)

    @property
    def serial(self) -> str:
        """The hardware serial; empty if it has none."""
        serial = (self.props.get("ro.serialno") or self.props.get("ro.boot.serialno") or "").strip()
        return "" if _NO_SERIAL.fullmatch(serial) else serial

    def shell(self, server: adb.Server) -> Shell:
        return Shell(server, self.transport, self.info.id, self.info.name)


def find(server: adb.Server) -> list[Phone]:
    listings = server.listings()
    # USB first: where a phone has several connections, the first is the one used.
    listings.sort(key=lambda one: (one.state != "device", not one.usb, bool(one.address), one.serial))
    with ThreadPoolExecutor(16) as pool:
        connections = list(pool.map(lambda one: _probe(server, _addressed(one, listings)), listings))
    phones: list[Phone] = []
    for connection in connections:
        for index, phone in enumerate(phones):
            if _same_phone(server, phone, connection):
                info = replace(phone.info, aliases=(*phone.info.aliases, connection.info.id))
                phones[index] = replace(phone, info=info, listings=phone.listings + connection.listings)
                break
        else:
            phones.append(connection)
    serials = Counter(phone.serial for phone in phones)
    return [_identified(phone, serials[phone.serial] > 1) if phone.props else phone for phone in phones]


def parse_props(output: str) -> dict[str, str]:
    return dict(re.findall(r"^\[([^\]\n]+)\]: \[(.*)\]\r?$", output, re.MULTILINE))


def remedy(state: str, system: str = sys.platform) -> str:
    if state in ("unauthorized", "authorizing"):
        return (
            'Unlock the phone and accept "Allow USB debugging". If it does not ask, revoke the USB debugging '
            "authorizations in Developer options and plug it in again."
        )
    if state == "no-permissions":
        if system != "linux":
            return "Another program holds the phone's USB interface. Close it, and plug the phone in again."
        return (
            "This account may not open the USB device. Log in again and replug the phone after: "
            "sudo apt install android-sdk-platform-tools-common && sudo usermod -aG plugdev $USER"
        )
    if state in ("offline", "connecting", "unresponsive", "unknown"):
        return (
            "Plug it in again or wait for it to finish starting; over Wi-Fi, `adb connect` to its current "
            "port, or `adb disconnect` the old one. If it stays so, run: adb reconnect offline"
        )
    if state == "unsupported":
        return (
            "It runs an Android older than 7, which adb cannot drive well. Use one with Android 8 or later."
        )
    if state == "detached":
        return "Give it back to the adb server with: adb attach"
    return f"It is in {state} mode. Restart it into Android."


def _addressed(listing: adb.Listing, listings: Sequence[adb.Listing]) -> Phone:
    """Transport ids are the last resort, since a restarted server gives them to other phones."""
    if (
        sum(other.serial == listing.serial for other in listings) == 1
        and listing.serial != "(no serial number)"
    ):
        name = listing.serial
        transport = f"host:transport:{name}"
    elif listing.usb:
        name = f"usb:{listing.usb}"
        transport = f"host:transport:{name}"
    else:
        name, transport = f"transport:{listing.transport_id}", f"host:transport-id:{listing.transport_id}"
    model = (listing.model or "Android phone").replace("_", " ")
    return Phone(DeviceInfo(id=name, platform="android", name=model, identity=name), transport, (listing,))


def _probe(server: adb.Server, phone: Phone) -> Phone:
    state = phone.listings[0].state.replace(" ", "-")
    if state == "device":
        try:
            props = parse_props(phone.shell(server).run("getprop", PROBE_TIMEOUT_S).stdout)
        except DeviceError:
            props = {}
        sdk = props.get("ro.build.version.sdk", "")
        if sdk.isdecimal() and int(sdk) >= OLDEST_SDK:
            return replace(phone, info=_described(phone.info, props), props=props)
        state = "unsupported" if sdk.isdecimal() or _lacks_exit_codes(server, phone) else "unresponsive"
    return replace(phone, info=replace(phone.info, state=state, remedy=remedy(state)))


def _lacks_exit_codes(server: adb.Server, phone: Phone) -> bool:
    try:
        return "shell_v2" not in server.ask(f"host-serial:{phone.info.id}:features")
    except adb.BROKEN:
        return False


def _described(info: DeviceInfo, props: Mapping[str, str]) -> DeviceInfo:
    emulated = (
        "1" in (props.get("ro.kernel.qemu"), props.get("ro.boot.qemu"))
        or props.get("ro.hardware") in ("goldfish", "ranchu", "cutf_cvm", "vbox86")
        or "emulator" in props.get("ro.build.characteristics", "")
    )
    release = props.get("ro.build.version.release") or f"API {props['ro.build.version.sdk']}"
    build = f" ({props['ro.build.id']})" if props.get("ro.build.id") else ""
    name = props.get("ro.product.model", "").strip() or info.name
    chip = props.get("ro.soc.model", "").strip()
    info = replace(info, chip=chip if chip.lower() not in ("", "unknown") else None)
    return replace(info, name=name, os=f"Android {release}{build}", emulated=emulated)


def _same_phone(server: adb.Server, phone: Phone, other: Phone) -> bool:
    """Equal serials prove nothing, so one connection starts a process and the other looks for it."""
    if phone.info.state != READY:
        return False
    if other.info.state != READY:
        return (
            bool(phone.serial)
            and re.match(rf"(adb-)?{re.escape(phone.serial)}(-|$)", other.info.id) is not None
        )
    if (phone.serial, phone.info.name) != (other.serial, other.info.name):
        return False
    token = uuid.uuid4().hex
    try:
        with phone.shell(server).start(f"echo $$; read -r line; : {token}") as marker:
            pid = quote(marker.line(PROBE_TIMEOUT_S))
            return token in other.shell(server).run(f"cat /proc/{pid}/cmdline", PROBE_TIMEOUT_S).stdout
    except DeviceError:
        return bool(phone.serial)


def _identified(phone: Phone, shared: bool) -> Phone:
    info, serial = phone.info, phone.serial
    if serial and not shared and not serial.startswith("EMULATOR"):
        aliases = tuple(name for name in dict.fromkeys((*info.aliases, serial)) if name != info.id)
        return replace(phone, info=replace(info, identity=serial, aliases=aliases))
    usb = phone.listings[0].usb
    connection = f"usb:{usb}" if usb else info.id
    fact = f"shares the serial {serial} with another phone" if serial else "reports no serial of its own"
    warning = Problem(
        "serial-not-unique",
        "warning",
        f"{info.name} {fact}, so its series and its lock are named for its connection, {connection}. Keep it "
        "on that port or address, or its history will split.",
        device=info.id,
    )
    # Every emulator of one release has the same serial, and its port is its name.
    problems = () if serial.startswith("EMULATOR") else (warning,)
    return replace(
        phone, info=replace(info, identity=f"{serial or info.name}@{connection}", problems=problems)
    )
