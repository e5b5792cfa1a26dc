"""The lab's private network. A network namespace belongs to a thread, so one process can be on both sides."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from tests.lab import LabUnavailable, kernel

_CURRENT = "/proc/thread-self/ns/net"
_PROBE = "import kernel; kernel.become_admin(); kernel.call('unshare', kernel.NEW_NETWORK)"


def gain_rights():
    """Unless the process is root, move it into a user namespace. Call this before any thread starts."""
    if os.uname().machine not in kernel.MACHINES:
        raise LabUnavailable(f"the lab does not know the machine {os.uname().machine}")
    if kernel.is_admin():
        return
    # Tried in a child first, since a process cannot leave a namespace that turns out to be useless.
    probe = subprocess.run([sys.executable, "-Sc", _PROBE], cwd=Path(__file__).parent, capture_output=True)
    if probe.returncode:
        raise LabUnavailable("this kernel refuses user namespaces to this user; allow them, or run as root")
    try:
        kernel.become_admin()
    except OSError as error:
        raise LabUnavailable(f"cannot enter a user namespace once threads have started: {error}") from None


@cache
def _outside_thread():
    thread = ThreadPoolExecutor(1, "outside-lab")
    thread.submit(int).result()
    return thread


def outside(function, *arguments, **keywords):
    """Call `function` with the machine's own network, from inside the lab or not."""
    if not _outside_thread.cache_info().currsize or not is_private():
        return function(*arguments, **keywords)
    return _outside_thread().submit(function, *arguments, **keywords).result()


def is_private():
    return Path(_CURRENT).stat().st_ino in Network.known


class Network:
    known = frozenset()

    def __init__(self):
        _outside_thread()
        self._thread = ThreadPoolExecutor(1, "inside-lab")
        self._handle = self.inside(self._create)
        self._inode = os.fstat(self._handle).st_ino
        Network.known |= {self._inode}

    @staticmethod
    def _create():
        kernel.call("unshare", kernel.NEW_NETWORK)
        with socket.socket() as control:
            set_flags, up = 0x8914, 1
            fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
        return os.open(_CURRENT, os.O_RDONLY)

    def inside(self, function, *arguments, **keywords):
        """Call `function` in the private network. The sockets, threads and processes it makes stay there."""
        return self._thread.submit(function, *arguments, **keywords).result()

    @contextmanager
    def entered(self):
        """Move this thread inside. Only root may move back, so the tests that use the lab run last."""
        home = os.open(_CURRENT, os.O_RDONLY)
        kernel.call("setns", self._handle, kernel.NEW_NETWORK)
        try:
            yield
        finally:
            with suppress(PermissionError):
                kernel.call("setns", home, kernel.NEW_NETWORK)
            os.close(home)

    def close(self):
        self._thread.shutdown()
        os.close(self._handle)
