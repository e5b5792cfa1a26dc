"""The memory of a worker process, less that of the idle interpreter and PyTorch."""

from __future__ import annotations

import ctypes
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from orchestrator.base.protocol import Reply

if sys.platform != "win32":
    import resource

CAP_IPC_LOCK = 14
CAPABILITY_VERSION_3 = 0x20080522
TASK_VM_INFO = 22


def status_field(name: str) -> str | None:
    """A line of Linux's /proc/self/status, for what psutil does not give."""
    with suppress(OSError):
        found = re.search(rf"^{name}:\s*(\S+)", Path("/proc/self/status").read_text("utf-8", "replace"), re.M)
        return found[1] if found else None
    return None


class Meter:
    """Memory, counted from the moment that the meter is made.

    The system remembers only the peak of resident memory. The other peaks are the most that a reading saw,
    and no thread can sample them, since the runtime holds the interpreter's lock.
    """

    def __init__(self) -> None:
        with suppress(OSError):  # On Linux, forget the peak that importing left.
            Path("/proc/self/clear_refs").write_bytes(b"5")
        self._idle = _read()
        self._peak, self._unreclaimable, self._swapped = 0, 0, 0

    def resident(self) -> int:
        """Take a reading, which the peaks then include."""
        now, idle = _read(), self._idle
        self._unreclaimable = max(self._unreclaimable, now.unreclaimable - idle.unreclaimable)
        self._swapped = max(self._swapped, now.swapped - idle.swapped)
        grown = (now.peak_resident - idle.resident, now.total - idle.total, self._unreclaimable)
        self._peak = max(self._peak, *grown)
        return now.resident - idle.resident

    def peak(self) -> int:
        self.resident()
        return self._peak

    def report(self, reply: Reply) -> None:
        reply.peak_memory_bytes, reply.memory_counted = self.peak(), list(self._idle.counted)
        if "swapped" in self._idle.counted:
            reply.unreclaimable_memory_bytes, reply.swapped_memory_bytes = self._unreclaimable, self._swapped


class _Reading(NamedTuple):
    """In bytes. `total` adds up the kinds that are `counted`."""

    counted: tuple[str, ...]
    resident: int
    peak_resident: int
    total: int
    swapped: int = 0
    unreclaimable: int = 0


def _read() -> _Reading:
    if sys.platform == "linux":
        # psutil has no peak here. It also reads /proc/PID, which in a PID namespace can be another process's.
        return _from_status(Path("/proc/self/status").read_text("utf-8", "replace"))
    if sys.platform == "darwin":
        return _from_task_info()
    info = psutil.Process().memory_info()
    return _Reading(("resident",), info.rss, info.peak_wset, info.rss)


def _from_status(status: str) -> _Reading:
    size = {name: int(kb) << 10 for name, kb in re.findall(r"^(\w+):\s*(\d+) kB$", status, re.MULTILINE)}
    resident = size.get("VmRSS", 0)
    peak = size.get("VmHWM", resident)
    if "RssFile" not in size:  # A sandbox's kernel, such as gVisor, does not split it.
        return _Reading(("resident",), resident, peak, resident)
    swapped = size["VmSwap"]
    droppable = max(0, size["RssFile"] - size["VmLck"])  # Only the model's files are ever locked.
    total = resident + swapped
    return _Reading(("resident", "swapped"), resident, peak, total, swapped, total - droppable)


def _from_task_info() -> _Reading:
    """macOS's footprint holds dirty, compressed and GPU memory, and none of the `external` pages of files."""
    system, words = ctypes.CDLL(None), (ctypes.c_uint64 * 19)()  # task_vm_info, as far as phys_footprint.
    count = ctypes.c_uint32(2 * len(words))
    system.task_info(system.mach_task_self(), TASK_VM_INFO, words, ctypes.byref(count))
    resident, peak, external, compressed, footprint = (words[place] for place in (2, 3, 8, 15, 18))
    counted = ("resident", "swapped", "gpu")
    return _Reading(counted, resident, peak, footprint + external, compressed, footprint)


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
