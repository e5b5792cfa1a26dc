"""Verified, content-addressed transfer: a file lands at `<hash>/<its own name>`, whole or not at all.

The checksum guards against accidents, and not against someone who already has access to the phone.
"""

from __future__ import annotations

import shlex
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

from rich.filesize import decimal

from orchestrator.base import digests, interrupts
from orchestrator.base.errors import (
    DeviceError,
    DeviceLostError,
    PocketbenchError,
    TransientError,
    UsageError,
)
from orchestrator.base.progress import Progress

HEADROOM_BYTES = 1 << 20
"""Left free after a push, for jobs and replies."""
NAME_BYTES = 255
HEAD_START_S = 2.0


class Store(ABC):
    """A device's folder of pushed files. `key` is a hex digest, and `temporary` a name that `push` picks."""

    label: str
    device_id: str
    algorithm = "md5"
    """It guards against accidents, not attackers, and a phone computes it three times as fast as SHA-256."""
    hashes_on_arrival = False
    """Its first `checksum` may be of the file as it arrived. After a mismatch, it is asked for once more,
    and must then be of the file at rest."""

    @abstractmethod
    def holds(self, key: str, name: str, size: int, executable: bool) -> bool:
        """Whether a verified copy is at `<key>/<name>` and has not been damaged since."""

    def may_hold(self, name: str, size: int) -> bool:
        """False if no stored file has this name and size, so that sending need not wait for the hash."""
        return True

    @abstractmethod
    def make_room(self) -> int | None:
        """Remove what killed pushes left, and return the free bytes if they can be known."""

    @abstractmethod
    def send(self, path: Path, temporary: str, advance: Callable[[int], None]) -> None: ...

    @abstractmethod
    def checksum(self, temporary: str, size: int) -> str:
        """The hex digest of the device's copy."""

    @abstractmethod
    def commit(self, temporary: str, key: str, name: str, executable: bool) -> None:
        """Rename the verified copy to `<key>/<name>`, readable by the app."""

    @abstractmethod
    def discard(self, temporary: str) -> None: ...

    @abstractmethod
    def locate(self, key: str, name: str) -> str:
        """The path by which a job names the file."""


def push(store: Store, path: Path, progress: Progress, executable: bool = False) -> str:
    """Make sure that the device holds this file, and return its path there."""
    if not path.is_file():
        raise UsageError("file-missing", f"{path} is not a file, so it cannot be pushed. Check the path.")
    name, size = stored_name(path.name), path.stat().st_size
    key = digests.known(path, store.algorithm)
    with progress.task(f"Checking {name} on {store.label}"):
        if key is None and store.may_hold(name, size):
            key = digests.digest(path, store.algorithm)
        if key and store.holds(key, name, size, executable):
            progress.detail(f"{name} is already on {store.label}.")
            return store.locate(key, name)
    free = store.make_room()
    if free is not None and free < size + HEADROOM_BYTES:
        needs = f"{name} needs {decimal(size + HEADROOM_BYTES)} and {decimal(free)} is free"
        raise device_full(store.label, store.device_id, needs)

    temporary = f"{uuid.uuid4().hex}.part"
    try:
        key = _send_verified(store, path, temporary, progress)
        store.commit(temporary, key, name, executable)
    except DeviceLostError:
        raise  # The next push removes the leftover.
    except BaseException:
        with interrupts.shielded(), suppress(PocketbenchError):
            store.discard(temporary)
        raise
    progress.detail(f"Pushed {name} ({decimal(size)}) to {store.label}.")
    return store.locate(key, name)


def _send_verified(store: Store, path: Path, temporary: str, progress: Progress) -> str:
    before, size = digests.version(path), path.stat().st_size
    sent, abandon = Event(), Event()

    def hash_here() -> str:
        # A fast link needs the host's cores for itself, and a slow one hides the hashing.
        sent.wait(HEAD_START_S)
        return digests.digest(path, store.algorithm, abandon)

    with ThreadPoolExecutor(1) as pool:
        try:
            hashing = pool.submit(hash_here)
            with progress.task(f"Pushing {path.name} to {store.label}", size) as task:
                store.send(path, temporary, task.advance)
            sent.set()
            with progress.task(f"Verifying {path.name} on {store.label}"):
                theirs, ours = store.checksum(temporary, size), hashing.result()
                if theirs != ours and store.hashes_on_arrival:
                    theirs = store.checksum(temporary, size)
        finally:
            abandon.set()
            sent.set()
    if digests.version(path) != before:
        raise digests.changed(path)
    if theirs != ours:
        raise TransientError(
            "push-corrupt",
            f"{path.name} arrived damaged on {store.label}, and was removed. Run again; if it recurs, try "
            "another cable or port.",
        )
    return ours


def stored_name(name: str) -> str:
    """The name itself, unless it is not Unicode or is longer than a phone allows. The suffix is kept."""
    return name.encode("utf-8", "replace")[-NAME_BYTES:].decode("utf-8", "ignore")


def device_full(label: str, device_id: str, detail: str) -> DeviceError:
    return DeviceError(
        "device-full",
        f"{label} has no space left: {detail}. Free some on the phone, or remove the models of earlier runs "
        f"with: pocketbench clean -d {shlex.quote(device_id)} --keep-cache",
    )


def amount(files: int, size: int) -> str:
    return f"{files} file{'s' * (files != 1)}, {decimal(size)}"
