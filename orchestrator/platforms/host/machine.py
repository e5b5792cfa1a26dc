"""Facts about this machine, and its page cache. Nothing here needs torch."""

from __future__ import annotations

import ctypes
import mmap
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

MOST_DEFAULT_THREADS = 4
"""Phones have about this many fast cores, and small models slow down on more."""


def system() -> str:
    if sys.platform == "darwin":
        return f"macOS {platform.mac_ver()[0]}"
    return f"{platform.system()} {platform.release()}"


def usable_cpus(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """The logical CPUs that this process may use, within its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, quota_file.read_text(encoding="ascii").split())
        count = min(count, quota // period)
    return max(1, count)


def default_threads(cpus: int) -> int:
    """Half the CPUs. The pool's threads wait for each other, so one that shares its core slows them all."""
    return max(1, min(cpus // 2, MOST_DEFAULT_THREADS))


def evict(path: Path) -> bool:
    """Drop a file from the page cache, and say whether it went: a RAM disk ignores the request."""
    if sys.platform != "linux":
        return False
    try:
        with path.open("rb") as file:
            with suppress(OSError):
                os.fsync(file.fileno())  # Pages that are not yet written cannot be dropped.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return cached_share(path) < 0.1
    except OSError:
        return False


def cached_share(path: Path) -> float:
    """The share of a file that is in the page cache. Of another user's file, Linux always says all."""
    import numpy as np

    size = path.stat().st_size
    if not size:
        return 0.0
    mapped = np.memmap(path, mode="r")
    pages = np.zeros(-(-size // mmap.PAGESIZE), np.uint8)
    address, flags = ctypes.c_void_p(mapped.ctypes.data), ctypes.c_void_p(pages.ctypes.data)
    if ctypes.CDLL(None).mincore(address, ctypes.c_size_t(size), flags):
        return 1.0
    return float((pages & 1).mean())
