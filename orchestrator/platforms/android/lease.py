"""The phone's own lock, which also keeps out other machines and accounts, and puts back what a run changed.

It is a shell on the phone that holds `flock` for as long as the host keeps writing to it. When the host
closes the connection, dies or falls silent, that shell runs the undo scripts and ends, and the kernel frees
the lock. If the shell itself is killed, the next holder runs them first.
"""

from __future__ import annotations

import getpass
import os
import platform
import threading
import time
from contextlib import suppress
from itertools import count

from orchestrator.base import interrupts
from orchestrator.base.errors import DeviceError, PocketbenchError, TransientError
from orchestrator.platforms.android.shell import Process, Shell, quote
from orchestrator.platforms.android.store import INCOMING, JOBS, ROOT, UNDO, make_folders

BEAT_S = 3.0
EXPIRY_S = 30
RELEASE_TIMEOUT_S = 10.0
NOTE = f"{ROOT}/lease"
"""`OWNER PID BEAT WHO`, rewritten at each beat, by which a waiter tells a live holder from a dying one."""

# The lock is on a folder that is always there, so it can be taken on a full phone and outlasts `clean`.
_SCRIPT = f"""
trap '' HUP PIPE
undo() {{
    for step in {UNDO}/*; do [ -f "$step" ] && sh "$step" && rm -f "$step"; done
    rm -rf {JOBS} {INCOMING}
}} </dev/null >/dev/null 2>&1
exec 9</data/local/tmp 2>/dev/null
if command -v flock >/dev/null && ! flock -n 0 <&9; then echo "busy $(cat {NOTE})"; exit; fi
{make_folders(UNDO)}
echo "$owner $$ 0 $who" >{NOTE}
undo
echo "held $$"
while read -r -t {EXPIRY_S} beat; do echo "$owner $$ $beat $who" >{NOTE}; done
undo
rm -f {NOTE}
rmdir {UNDO} {ROOT}
"""


class Lease:
    """`owner` is the same for every lease of one run on one phone, so a run can replace its own."""

    def __init__(self, shell: Shell, owner: str) -> None:
        self._process, self.pid = _acquire(shell, owner)
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="lease", daemon=True)
        self._heart.start()

    def release(self) -> None:
        """Waits briefly for the phone to be put back. Never raises: a phone that is gone does it alone."""
        if self._released.is_set():
            return
        self._released.set()
        with interrupts.shielded(), self._process, suppress(PocketbenchError):
            self._heart.join()
            self._process.close_stdin(RELEASE_TIMEOUT_S)
            self._process.wait(RELEASE_TIMEOUT_S)

    def _beat(self) -> None:
        with interrupts.shielded(), suppress(PocketbenchError):
            for beat in count(1):
                if self._released.wait(BEAT_S):
                    return
                self._process.write(b"%d\n" % beat, BEAT_S)


def _acquire(shell: Shell, owner: str) -> tuple[Process, int]:
    script = f"owner={owner} who={quote(_who())}{_SCRIPT}"
    deadline = time.monotonic() + EXPIRY_S + RELEASE_TIMEOUT_S
    notes: set[str] = set()
    while True:
        process = shell.start(script)
        try:
            state, _, note = process.line().partition(" ")
            if state == "held":
                return process, int(note)
        except BaseException:
            process.close()
            raise
        process.close()
        if state != "busy":
            raise shell.failure("lock /data/local/tmp", "its shell ended early")
        holder, pid, _, who = (*note.split(" ", 3), "", "", "")[:4]
        if holder == owner and pid.isdecimal():
            # Ours, from before the connection broke. The phone has yet to notice.
            shell.run(f"case $(cat /proc/{pid}/cmdline) in *owner={owner}*) kill -9 {pid};; esac")
        elif note:
            notes.add(note)
        if len(notes) > 1 or time.monotonic() > deadline:
            raise _busy(shell, who or "another program")
        interrupts.pause(0.5)


def _busy(shell: Shell, who: str) -> DeviceError:
    return TransientError(
        "device-busy",
        f"{shell.label} ({shell.device_id}) is in use by {who}. Run again when that has ended; the phone "
        f"frees itself within {EXPIRY_S} s of losing it.",
    )


def _who() -> str:
    try:
        user = getpass.getuser()
    except (OSError, KeyError, ImportError):
        user = "someone"
    return " ".join(f"{user} on {platform.node()}, process {os.getpid()}".split())
