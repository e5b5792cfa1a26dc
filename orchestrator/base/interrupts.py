"""Ctrl-C and SIGTERM for every thread.

A signal reaches only the main thread, while each device is driven from its own. So every wait or
long loop calls `pause` or `check`, and clean-up code runs under `shielded`.
"""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_stop = threading.Event()
_thread = threading.local()
_signal: int = signal.SIGINT


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int = signal.SIGINT) -> None:
        super().__init__()
        self.exit_code = 128 + signal_number


def check() -> None:
    """Raise `Interrupted` if the user has asked to stop."""
    if _stop.is_set() and not getattr(_thread, "shielded", False):
        raise Interrupted(_signal)


def pause(seconds: float) -> None:
    """Sleep, but raise `Interrupted` as soon as the user asks to stop."""
    (threading.Event() if getattr(_thread, "shielded", False) else _stop).wait(seconds)
    check()


@contextmanager
def shielded() -> Iterator[None]:
    """Let `pause` and `check` pass in this thread, so that clean-up can finish."""
    before = getattr(_thread, "shielded", False)
    _thread.shielded = True
    try:
        yield
    finally:
        _thread.shielded = before


@contextmanager
def handling() -> Iterator[None]:
    """Turn Ctrl-C, SIGTERM and the loss of the terminal into `Interrupted` for the length of the block."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def on_signal(number: int, _frame: FrameType | None) -> None:
        global _signal
        _signal = number
        _stop.set()
        check()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it.
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, on_signal) for number in numbers}
    try:
        yield
    finally:
        _stop.clear()
        for number, handler in previous.items():
            signal.signal(number, handler)
