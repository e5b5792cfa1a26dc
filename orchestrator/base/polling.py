"""Waiting for a child process without going deaf to Ctrl-C."""

import math
import queue
import subprocess
import time
from collections.abc import Callable
from typing import TypeVar

from orchestrator.base import interrupts

T = TypeVar("T")
POLL_S = 0.05


def wait(attempt: Callable[..., T], deadline: float = math.inf) -> T | None:
    """What `attempt(timeout=...)` returns once it does not time out; None at this `time.monotonic()`."""
    while True:
        interrupts.check()
        try:
            return attempt(timeout=POLL_S)
        except (queue.Empty, subprocess.TimeoutExpired):
            if time.monotonic() >= deadline:
                return None
