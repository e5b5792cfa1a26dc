"""One run at a time on a device. The system frees the lock however its holder ends."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from orchestrator import interrupts, storage
from orchestrator.devices import Device
from orchestrator.errors import DeviceError
from orchestrator.progress import Progress

WAIT_S = 600.0


@contextmanager
def hold(device: Device, progress: Progress, wait_s: float = WAIT_S) -> Iterator[None]:
    """Wait up to `wait_s` for the device's other user, if there is one."""
    folder = storage.home() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    name = hashlib.sha256(device.info.identity.encode(errors="replace")).hexdigest()[:32]
    lock = FileLock(folder / f"{name}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress.note(f"{device.info.id} is in use by another pocketbench run. Waiting up to {wait_s:g} s.")
        try:
            lock.acquire(timeout=wait_s, poll_interval=0.2, cancel_check=_interrupted)
        except Timeout:
            raise DeviceError(
                "device-busy",
                f"{device.info.id} is in use by another pocketbench run. Let it finish, or stop it; "
                "--wait-for-lock sets how long to wait.",
            ) from None
    try:
        yield
    finally:
        lock.release()


def _interrupted() -> bool:
    interrupts.check()
    return False
