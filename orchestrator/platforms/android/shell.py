"""Commands and files on one phone, over adb's shell (v2) and sync services.

adbutils' own calls take a cut connection for the end of the output, lose exit codes, hide why a push
failed and send 4 KiB at a time, so the two small protocols are spoken here.
"""

from __future__ import annotations

import re
import select
import shlex
import stat
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from orchestrator import push
from orchestrator.base import storage
from orchestrator.base.errors import DeviceError, DeviceLostError, UsageError
from orchestrator.devices import Completed
from orchestrator.platforms.android import adb

quote = shlex.quote

TIMEOUT_S = 60.0
"""For a command that should take a moment."""
SLOWEST_BYTES_PER_S = 100_000
MAX_COMMAND_BYTES = 60_000
MAX_OUTPUT_BYTES = 256 << 20

_STDIN, _STDOUT, _STDERR, _EXIT, _CLOSE_STDIN = range(5)
_SHELL_HEADER = struct.Struct("<BI")
_STDIN_BYTES = 4000
"""The oldest adbd that has this service reads packets into a buffer of 4 KiB."""
_SYNC_HEADER = struct.Struct("<4sI")
_SYNC_BYTES = 64 << 10
_PACKETS_PER_SEND = 16


class ShellTimeout(DeviceLostError):
    """A deadline passed. Unless the caller knows why a command may be slow, the phone counts as lost."""


class Process:
    """A running command. Closing it makes adbd send the command SIGHUP and end its input."""

    def __init__(self, shell: Shell, connection: adb.Connection) -> None:
        self._shell, self._connection = shell, connection

    def write(self, data: bytes, timeout_s: float = TIMEOUT_S) -> None:
        self._connection.allow(timeout_s)
        with self._shell.guarded():
            for start in range(0, len(data), _STDIN_BYTES):
                part = data[start : start + _STDIN_BYTES]
                self._connection.send(_SHELL_HEADER.pack(_STDIN, len(part)) + part)

    def close_stdin(self, timeout_s: float = TIMEOUT_S) -> None:
        self._connection.allow(timeout_s)
        with self._shell.guarded():
            self._connection.send(_SHELL_HEADER.pack(_CLOSE_STDIN, 0))

    def line(self, timeout_s: float = TIMEOUT_S) -> str:
        """The next line of a command that then waits; empty if it ended first."""
        deadline, data = time.monotonic() + timeout_s, b""
        while not data.endswith(b"\n"):
            kind, payload = self._packet(deadline - time.monotonic())
            if kind == _EXIT:
                return ""
            data += payload if kind == _STDOUT else b""
        return data.decode("utf-8", "replace").strip()

    def wait(
        self, timeout_s: float, silence_s: float | None = None, into: BinaryIO | None = None
    ) -> Completed:
        """Read up to the exit code. `silence_s` also bounds each gap, and `into` takes standard output."""
        deadline = time.monotonic() + timeout_s
        streams = {_STDOUT: bytearray(), _STDERR: bytearray()}
        while True:
            kind, payload = self._packet(min(deadline - time.monotonic(), silence_s or timeout_s))
            if kind == _EXIT:
                stdout, stderr = (data.decode("utf-8", "replace") for data in streams.values())
                return Completed(int.from_bytes(payload, "little"), stdout, stderr)
            if into and kind == _STDOUT:
                into.write(payload)
            elif kind in streams:
                streams[kind] += payload
                if len(streams[kind]) > MAX_OUTPUT_BYTES:
                    raise DeviceError(
                        "output-too-large",
                        f"A command on {self._shell.label} printed over {MAX_OUTPUT_BYTES >> 20} MiB. "
                        "Make it print less, or take fewer samples in a round.",
                    )

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _packet(self, timeout_s: float) -> tuple[int, bytes]:
        self._connection.allow(timeout_s)
        with self._shell.guarded():
            kind, length = _SHELL_HEADER.unpack(self._connection.read(_SHELL_HEADER.size))
            if length > MAX_OUTPUT_BYTES:
                raise ValueError("a malformed packet")
            return kind, self._connection.read(length)


class Shell:
    """Each call has its own connection, so several threads may share one of these."""

    def __init__(self, server: adb.Server, transport: str, device_id: str, label: str) -> None:
        self.server, self.transport, self.device_id, self.label = server, transport, device_id, label

    def start(self, script: str | Sequence[str]) -> Process:
        """A string is a script for the phone's shell; a sequence is one command, whose words stay text."""
        text = script if isinstance(script, str) else shlex.join(script)
        if "\0" in text or len(text.encode("utf-8", "replace")) > MAX_COMMAND_BYTES:
            raise UsageError(
                "command-invalid",
                f"A command for a phone may hold at most {MAX_COMMAND_BYTES} bytes, and no NUL. Shorten it.",
            )
        # adbd's own umask is 0, which would let any app write to what we make.
        return Process(self, self._open(f"shell,v2,raw:umask 022; {text}"))

    def run(self, script: str | Sequence[str], timeout_s: float = TIMEOUT_S, stdin: bytes = b"") -> Completed:
        with self.start(script) as process:
            if stdin:
                process.write(stdin, timeout_s)
            process.close_stdin()
            return process.wait(timeout_s)

    def must(self, script: str | Sequence[str], doing: str, timeout_s: float = TIMEOUT_S) -> str:
        """The output of a command that has to succeed. `doing` completes "Cannot ..."."""
        done = self.run(script, timeout_s)
        if done.exit_code:
            raise self.failure(doing, done.stderr or done.stdout or f"exit code {done.exit_code}")
        return done.stdout

    def failure(self, doing: str, output: str) -> DeviceError:
        if re.search("No space left|quota exceeded", output, re.IGNORECASE):
            return push.device_full(self.label, self.device_id, f"cannot {doing}")
        return DeviceError(
            "device-io",
            f"Cannot {doing} on {self.label}: {output.strip()[-400:].rstrip('.')}. Check the phone with: "
            f"pocketbench doctor -d {quote(self.device_id)}",
        )

    def pull(self, remote: str, local: Path) -> None:
        """Copy a file to this machine. A failure leaves nothing at `local`."""
        self.save(f"cat {quote(remote)}", local, f"read {remote}")

    def save(self, script: str, local: Path, doing: str, timeout_s: float = 3600.0) -> None:
        """Keep a script's standard output as a file, if the script succeeds."""
        with storage.replacing(local) as part, part.open("wb") as file, self.start(script) as process:
            done = process.wait(timeout_s, TIMEOUT_S, into=file)
            if done.exit_code or re.search("Error|Exception", done.stderr):
                raise self.failure(doing, done.stderr or "the file is missing")

    def send(self, path: Path, remote: str, advance: Callable[[int], None]) -> None:
        """Write a file in place, unverified. Memory stays flat, whatever its size."""
        stride = _SYNC_HEADER.size + _SYNC_BYTES
        batch = memoryview(bytearray(stride * _PACKETS_PER_SEND))
        target = f"{remote},{stat.S_IFREG | 0o644}".encode()
        with path.open("rb", buffering=0) as file, self._open("sync:") as connection:
            with self.guarded():
                connection.send(_SYNC_HEADER.pack(b"SEND", len(target)) + target)
            # Before the end, the phone speaks only to report a failure.
            while not select.select([connection.conn], [], [], 0)[0]:
                used, sent = _fill(batch, file)
                connection.allow(TIMEOUT_S + sent / SLOWEST_BYTES_PER_S)
                with self.guarded():
                    connection.send(batch[:used] if used else _SYNC_HEADER.pack(b"DONE", int(time.time())))
                if not used:
                    break
                advance(sent)
            with self.guarded():
                status, length = _SYNC_HEADER.unpack(connection.read(_SYNC_HEADER.size))
                reason = connection.read_string(min(length, _SYNC_BYTES))
        if status != b"OKAY":
            raise self.failure(f"write {path.name}", reason)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Word the failures of a connection. Never put this machine's own file operations inside it."""
        try:
            yield
        except TimeoutError:
            raise ShellTimeout(
                "device-unresponsive",
                f"{self.label} ({self.device_id}) stopped answering. Check its cable or Wi-Fi, or restart "
                "it, then run again.",
            ) from None
        except adb.BROKEN as error:
            raise self.lost(str(error).partition("\n")[0]) from None

    def lost(self, cause: str) -> DeviceLostError:
        return DeviceLostError(
            "device-lost",
            f"Lost the connection to {self.label} ({self.device_id}): {cause}. Check its cable or Wi-Fi and "
            "the adb server, then run again.",
        )

    def _open(self, service: str) -> adb.Connection:
        with self.guarded():
            connection = self.server.connect()
            try:
                connection.request(self.transport)
                connection.request(service)
            except BaseException:
                connection.close()
                raise
        return connection


def _fill(batch: memoryview, file: BinaryIO) -> tuple[int, int]:
    """Read the file straight into DATA packets. Returns the bytes of the batch used, and of the file."""
    used = read = 0
    for _ in range(_PACKETS_PER_SEND):
        start = used + _SYNC_HEADER.size
        count = file.readinto(batch[start : start + _SYNC_BYTES])  # type: ignore[attr-defined]
        if not count:
            break
        _SYNC_HEADER.pack_into(batch, used, b"DATA", count)
        used, read = start + count, read + count
    return used, read


def sections(output: str) -> dict[str, str]:
    """The parts of the output of a script made by `in_sections`."""
    parts = re.split(r"(?:^|\n)@@pocketbench (\w+)\n", output)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def in_sections(**commands: str) -> str:
    """One script for several commands, any of which may fail or be missing."""
    return "\n".join(
        f"echo; echo @@pocketbench {name}; {{ {command}\n}} 2>/dev/null" for name, command in commands.items()
    )
