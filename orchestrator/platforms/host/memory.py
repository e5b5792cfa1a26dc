"""The memory of a worker process, less that of the idle interpreter and PyTorch."""

from __future__ import annotations

import ctypes
import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil

if sys.platform != "win32":
    import resource

CAP_IPC_LOCK = 14
CAPABILITY_VERSION_3 = 0x20080522


def status_field(name: str) -> str | None:
    """A line of Linux's /proc/self/status, for what psutil does not give."""
    with suppress(OSError):
        found = re.search(rf"^{name}:\s*(\S+)", Path("/proc/self/status").read_text("utf-8", "replace"), re.M)
        return found[1] if found else None
    return None


class Meter:
    """Resident memory, counted from the moment it is made."""

    def __init__(self) -> None:
        with suppress(OSError):  # On Linux, forget the peak that importing left.
            Path("/proc/self/clear_refs").write_bytes(b"5")
        self._idle = _resident_and_peak()[0]

    def resident(self) -> int:
        return _resident_and_peak()[0] - self._idle

    def peak(self) -> int:
        return max(0, _resident_and_peak()[1] - self._idle)


def _resident_and_peak() -> tuple[int, int]:
    if sys.platform == "linux":
        # psutil has no peak here. It also reads /proc/PID, which in a PID namespace can be another process's.
        resident = int(status_field("VmRSS") or 0) << 10
        return resident, int(status_field("VmHWM") or 0) << 10 or resident
    info = psutil.Process().memory_info()
    if sys.platform == "win32":
        return info.rss, info.peak_wset
    return info.rss, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts it in bytes.


def major_faults() -> int | None:
    if sys.platform == "win32":
        return None
    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


def forbid_locking() -> None:
    """Make `mlock` fail in this process. The binding locks every file that it maps, and ignores a failure."""
    if sys.platform == "win32":
        return
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]))
    if _ignores_lock_limit():
        libc = ctypes.CDLL(None)
        header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
        if libc.capget(header, sets) == 0:
            sets[0] &= ~(1 << CAP_IPC_LOCK)
            libc.capset(header, sets)


def allow_locking(size_bytes: int) -> bool:
    """Raise this process's limit on locked memory as far as it may go; True if `size_bytes` then fit."""
    if sys.platform == "win32":
        return False
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (hard, hard))
    return hard == resource.RLIM_INFINITY or size_bytes <= hard or _ignores_lock_limit()


def _ignores_lock_limit() -> bool:
    return bool(int(status_field("CapEff") or "0", 16) >> CAP_IPC_LOCK & 1)


def available() -> int:
    """The memory that this machine could give to a new process."""
    return int(psutil.virtual_memory().available)
