"""Starting what `boot.py` confines, and waiting for it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).parent
PATIENCE_S = 180


def wait_for(condition, what, log=None):
    """Return the first true value of `condition()`."""
    deadline, pause = time.monotonic() + PATIENCE_S, 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            said = log.read_text(encoding="utf-8", errors="replace")[-2000:] if log else ""
            raise TimeoutError(f"gave up waiting for {what}\n{said}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.05)
    return value


class Confined:
    def __init__(self, network, argv, variables, log):
        self.log = log
        with log.open("ab") as errors:
            self._process = network.inside(
                subprocess.Popen,
                [sys.executable, "-SE", HERE / "boot.py", *argv],
                cwd=HERE.parents[1],
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                start_new_session=True,  # Ctrl-C is for the command, and must leave it its phones.
            )
        self.pid = self._number()

    def _number(self):
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(self.log.read_text(encoding="utf-8", errors="replace")[-2000:])
        return int(line)

    def send(self, line):
        """Have a phone's first process run one line of shell, and return its exit code."""
        self._process.stdin.write(line.encode() + b"\n")
        return self._number()

    def stop(self):
        if self._process.poll() is None:  # Otherwise the pid may be another's by now.
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self._process.communicate()
