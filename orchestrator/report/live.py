"""Progress on standard error: live lines on a terminal, and plain lines in a log."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from orchestrator.base.progress import Progress, Task
from orchestrator.report import terminal

LOG_AFTER_S = 2.0
"""In a log, work that ends sooner than this leaves no line."""
LOG_EVERY_S = 15.0


class _Line(Task):
    def __init__(self, text: str, total: int | None) -> None:
        self.text, self.total, self.done = text, total, 0
        self.started = time.monotonic()
        self.log_at = self.started + LOG_AFTER_S

    def describe(self, text: str) -> None:
        self.text = text

    def advance(self, amount: int) -> None:
        self.done += amount

    def status(self) -> str:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        size = f"{decimal(self.done)} of {decimal(self.total)}, " if self.total else ""
        return f"{size}{minutes}:{seconds:02}"

    def __rich__(self) -> RenderableType:
        grid = Table.grid(padding=(0, 1))
        grid.add_column(no_wrap=True, overflow="ellipsis", max_width=48 if self.total else 72)
        bar = [ProgressBar(self.total, self.done, width=12)] if self.total else []
        grid.add_row(terminal.text(self.text), *bar, terminal.text(self.status(), "dim"))
        return grid


class LiveProgress(Progress):
    """Draws only while a task is open, so results never mix with live lines."""

    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self._console = terminal.console(stderr=True)
        self._lines: list[_Line] = []
        self._lock = threading.Lock()
        self._live: Live | None = None
        self._closed = threading.Event()

    def __enter__(self) -> LiveProgress:
        if not self._console.is_interactive:
            threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._stop()

    @contextmanager
    def task(self, text: str, total_bytes: int | None = None) -> Iterator[Task]:
        line = _Line(text, total_bytes)
        with self._lock:
            self._lines.append(line)
            if self._console.is_interactive and not self._live:
                # Slow redrawing: on the host, this process shares its cores with the one being timed.
                self._live = Live(
                    console=self._console,
                    get_renderable=lambda: Group(*self._lines),
                    refresh_per_second=2,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
        try:
            yield line
        finally:
            with self._lock:
                self._lines.remove(line)
                if not self._lines:
                    self._stop()

    def note(self, text: str) -> None:
        self._console.print(terminal.text(text), soft_wrap=True)

    def detail(self, text: str) -> None:
        if self.verbose:
            self._console.print(terminal.text(text, "dim", multiline=True), soft_wrap=True)

    def _stop(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _log(self) -> None:
        while not self._closed.wait(0.5):
            for line in list(self._lines):
                if time.monotonic() >= line.log_at:
                    line.log_at = time.monotonic() + LOG_EVERY_S
                    self.note(f"{line.text} ({line.status()})")
