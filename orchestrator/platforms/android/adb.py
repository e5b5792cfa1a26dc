"""The adb server: where it is, connections to it that have deadlines, and its list of devices."""

from __future__ import annotations

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import adbutils

from orchestrator.base import interrupts
from orchestrator.base.errors import UsageError
from orchestrator.platforms.android import adb_program

DEFAULT_PORT = 5037
CONNECT_TIMEOUT_S = 5.0
REQUEST_TIMEOUT_S = 20.0
WAKE_S = 0.1
"""How often a wait looks for an interrupt."""

BROKEN = (adbutils.AdbError, EOFError, OSError, ValueError)
"""All that a broken connection raises. A peer that is not adb gives the ValueError."""

_STATES = (
    "device", "offline", "unauthorized", "authorizing", "connecting", "no permissions", "bootloader",
    "recovery", "rescue", "sideload", "host", "detached", "unknown",
)  # fmt: skip
# `R5CR10  device usb:1-1 product:a model:b device:c transport_id:2`. A serial may hold spaces.
_LINE = re.compile(rf"(?P<serial>.*?\S)\s+(?P<state>{'|'.join(_STATES)})(?P<rest>\s.*)?")


class Connection(adbutils.AdbConnection):  # type: ignore[misc]
    """adbutils' framing on a socket of our own.

    Its own socket starts a local server whenever it fails to connect, knows only idle timeouts, cannot be
    interrupted from another thread, may send part of a buffer, and sleeps on closing.
    """

    def __init__(self, connected: socket.socket, timeout_s: float) -> None:
        self._socket = connected
        self._socket.settimeout(WAKE_S)
        self.allow(timeout_s)

    @property
    def conn(self) -> socket.socket:
        return self._socket

    def allow(self, seconds: float) -> None:
        """Set the deadline, past which sending and reading raise `TimeoutError`."""
        self._deadline = time.monotonic() + seconds

    def request(self, service: str) -> None:
        encoded = service.encode("utf-8", "surrogateescape")
        self.send(b"%04x%s" % (len(encoded), encoded))
        self.check_okay()

    def send(self, data: bytes | memoryview) -> int:
        rest = memoryview(data)
        while rest:
            self._heed()
            with suppress(TimeoutError):
                rest = rest[self._socket.send(rest) :]
        return len(data)

    def read(self, n: int) -> bytes:
        """Exactly `n` bytes, or `EOFError`."""
        data = bytearray()
        while len(data) < n:
            self._heed()
            with suppress(TimeoutError):
                if not (chunk := self._socket.recv(min(n - len(data), 1 << 20))):
                    raise EOFError("the connection closed")
                data += chunk
        return bytes(data)

    def close(self) -> None:
        self._socket.close()

    def _heed(self) -> None:
        interrupts.check()
        if time.monotonic() > self._deadline:
            raise TimeoutError("no answer in time")


@dataclass(frozen=True)
class Listing:
    """One line of `adb devices -l`: a connection, of which one phone may have several."""

    serial: str
    state: str
    model: str | None = None
    usb: str | None = None
    transport_id: str | None = None

    @property
    def address(self) -> str | None:
        """What `adb connect` was given, for a phone that was connected that way."""
        return self.serial if not self.usb and re.fullmatch(r"\S+:\d+", self.serial) else None


def parse_listings(text: str) -> list[Listing]:
    """adbutils splits these lines at spaces, which cuts both an mDNS serial and `no permissions` in two."""
    listings = []
    for line in text.splitlines():
        if found := _LINE.fullmatch(line.strip()):
            tags = dict(re.findall(r"\s(model|usb|transport_id):(\S+)", found["rest"] or ""))
            listings.append(Listing(found["serial"], found["state"], **tags))
    return listings


@dataclass(frozen=True)
class Server:
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    unix_path: str | None = None
    named_by: str | None = None
    """The variable that names it. Such a server, even at a tunnel's local end, is never ours to start."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Server:
        if spec := environment.get(name := "ADB_SERVER_SOCKET"):
            kind, _, place = spec.partition(":")
            if kind in ("localfilesystem", "localabstract") and place and hasattr(socket, "AF_UNIX"):
                return cls(unix_path=f"\0{place}" if kind == "localabstract" else place, named_by=name)
            host, _, port = place.rpartition(":")
            return cls(
                host.strip("[]") or cls.host, _port(port if kind == "tcp" else "", name, spec), None, name
            )
        port = environment.get(name := "ANDROID_ADB_SERVER_PORT") or str(DEFAULT_PORT)
        number = _port(port, name, port)
        for name in ("ANDROID_ADB_SERVER_ADDRESS", "ANDROID_ADB_SERVER_HOST"):
            if environment.get(name):
                return cls(environment[name].strip("[]"), number, None, name)
        return cls(port=number)

    def __str__(self) -> str:
        return self.unix_path.replace("\0", "@") if self.unix_path else f"{self.host}:{self.port}"

    def connect(self, timeout_s: float = REQUEST_TIMEOUT_S) -> Connection:
        if self.unix_path and sys.platform != "win32":
            connected = socket.socket(socket.AF_UNIX)
            try:
                connected.settimeout(CONNECT_TIMEOUT_S)
                connected.connect(self.unix_path)
            except OSError:
                connected.close()
                raise
        else:
            connected = socket.create_connection((self.host, self.port), CONNECT_TIMEOUT_S)
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Connection(connected, timeout_s)

    def ask(self, service: str) -> str:
        with self.connect(REQUEST_TIMEOUT_S) as connection:
            connection.request(service)
            return str(connection.read_string_block())

    def listings(self) -> list[Listing]:
        """Every connection, ready or not. Starts this machine's server if need be."""
        try:
            try:
                return parse_listings(self.ask("host:devices-l"))
            except (ConnectionError, EOFError):
                if self.named_by:
                    raise
                self._start()
                return parse_listings(self.ask("host:devices-l"))
        except (*BROKEN, subprocess.SubprocessError) as error:
            remedy = (
                f"Start it there with `adb -a start-server`, or unset {self.named_by}."
                if self.named_by
                else "Restart it with: adb kill-server && adb start-server"
            )
            raise UsageError(
                "adb-unreachable", f"The adb server at {self} does not answer ({error}).", remedy
            ) from None

    def _start(self) -> None:
        # No pipes: the server outlives this call, and on Windows would inherit them.
        subprocess.run(
            [adb_program.find(), "-P", str(self.port), "start-server"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=REQUEST_TIMEOUT_S,
            check=False,  # Another program may have started one first. The next request tells.
        )


def _port(text: str, variable: str, value: str) -> int:
    if re.fullmatch(r"[0-9]{1,5}", text) and 0 < int(text) < 65536:
        return int(text)
    example = "tcp:HOST:5037" if variable == "ADB_SERVER_SOCKET" else "5037"
    raise UsageError("adb-unreachable", f"{variable} is '{value}'.", f"Set it like {example}, or unset it.")
