"""One run at a time on a device. The system frees the lock however its holder ends."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from filelock import FileLock, Timeout

from orchestrator.base import interrupts, storage
from orchestrator.base.errors import DeviceError
from orchestrator.base.progress import Progress
from orchestrator.devices import Device

T = TypeVar("T")

WAIT_S = 600.0
POLL_S = 0.5


@contextmanager
def hold(device: Device, progress: Progress, wait_s: float = WAIT_S) -> Iterator[None]:
    """Wait up to `wait_s` for the device's other user, if there is one."""
    folder = storage.home() / "locks"
    storage.make_folder(folder)
    name = hashlib.sha256(device.info.identity.encode(errors="replace")).hexdigest()[:32]
    lock = FileLock(folder / f"{name}.lock", thread_local=False)

    def acquire() -> None:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            message = f"{device.info.id} is in use by another pocketbench run. Let it finish, or stop it."
            raise DeviceError("device-busy", message) from None

    when_free(acquire, progress, wait_s)
    try:
        yield
    finally:
        lock.release()


def when_free(attempt: Callable[[], T], progress: Progress, wait_s: float) -> T:
    """Repeat `attempt` for as long as it fails with `device-busy`, up to `wait_s`."""
    limit, told = time.monotonic() + wait_s, False
    while True:
        try:
            return attempt()
        except DeviceError as error:
            if error.id != "device-busy" or time.monotonic() >= limit:
                raise
            if not told:
                progress.note(f"{error} Waiting up to {wait_s:.0f} s (--wait-for-lock).")
                told = True
        interrupts.pause(POLL_S)
