"""Running another program on this machine, under a deadline and heeding Ctrl-C."""

from __future__ import annotations

import math
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base import interrupts

GRACE_S = 10.0
"""How long a program that is asked to stop has before it is killed."""
LINES_KEPT = 20_000
LINE_CHARACTERS = 10_000


@dataclass(frozen=True)
class Ended:
    exit_code: int | None
    """None if the program was stopped at its deadline."""
    output: str
    """The end of what it printed, on both streams."""


def run(
    argv: Sequence[str],
    timeout_s: float = math.inf,
    *,
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] = lambda line: None,
) -> Ended:
    deadline, kept = time.monotonic() + timeout_s, deque[str](maxlen=LINES_KEPT)
    with (
        tempfile.TemporaryDirectory(prefix="pocketbench-", ignore_cleanup_errors=True) as scratch,
        Path(scratch, "log").open("wb") as log,
        Path(scratch, "log").open(encoding="utf-8", errors="replace") as printed,
        # In a session of its own, or Ctrl-C would reach the program first and look like its failure.
        subprocess.Popen(
            argv,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        try:
            while True:
                exit_code = process.poll()
                interrupts.check()
                while line := printed.readline(LINE_CHARACTERS):
                    kept.append(line)
                    on_line(line.rstrip())
                if exit_code is not None or time.monotonic() >= deadline:
                    return Ended(exit_code, "".join(kept))
                interrupts.pause(0.01)
        finally:
            process.terminate()
            try:
                process.wait(GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()
