"""The memory of a worker process, less that of the idle interpreter and PyTorch."""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress
from pathlib import Path

CAP_IPC_LOCK = 14
CAPABILITY_VERSION_3 = 0x20080522


def proc_field(file: str, name: str) -> str | None:
    """The value of a `name: value` line in a file of Linux's /proc."""
    with suppress(OSError):
        for line in Path(file).read_text(encoding="utf-8", errors="replace").splitlines():
            key, _, value = line.partition(":")
            if key.strip() == name:
                return value.strip()
    return None


def proc_bytes(file: str, name: str) -> int | None:
    value = proc_field(file, name)
    return int(value.split()[0]) << 10 if value else None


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
        resident = proc_bytes("/proc/self/status", "VmRSS") or 0
        return resident, proc_bytes("/proc/self/status", "VmHWM") or resident
    import psutil

    info = psutil.Process().memory_info()
    if sys.platform == "win32":
        return info.rss, info.peak_wset
    import resource

    return info.rss, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts it in bytes.


def major_faults() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


def forbid_locking() -> None:
    """Make `mlock` fail in this process. The binding locks every file that it maps, and ignores a failure."""
    if sys.platform == "win32":
        return
    import resource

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
    import resource

    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (hard, hard))
    return hard == resource.RLIM_INFINITY or size_bytes <= hard or _ignores_lock_limit()


def _ignores_lock_limit() -> bool:
    return bool(int(proc_field("/proc/self/status", "CapEff") or "0", 16) >> CAP_IPC_LOCK & 1)


def available() -> int | None:
    """The memory that this machine could give to a new process."""
    if sys.platform == "linux":
        return proc_bytes("/proc/meminfo", "MemAvailable")
    try:
        import psutil
    except ImportError:  # It comes with the export extra.
        return None
    return int(psutil.virtual_memory().available)
