"""Progress on standard error: live lines on a terminal, and plain lines in a log."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as rich_progress
from rich.console import RenderableType
from rich.filesize import decimal
from rich.progress_bar import ProgressBar
from rich.table import Table

from orchestrator.base.progress import Progress, Task
from orchestrator.report import terminal

LOG_AFTER_S = 2.0
"""In a log, work that ends sooner than this leaves no line."""
LOG_EVERY_S = 15.0


class _Line(Task):
    """It sets the fields itself, since rich's `update` raises if a late thread calls it after the task."""

    def __init__(self, task: rich_progress.Task) -> None:
        self._task = task

    def describe(self, text: str) -> None:
        self._task.description = text

    def advance(self, amount: int) -> None:
        self._task.completed += amount

    def expect(self, seconds: float) -> None:
        self._task.fields["ends_at"] = (self._task.elapsed or 0) + seconds


class _WholeLine(rich_progress.ProgressColumn):
    """One column, because rich's own would draw a bar and a size for work that has no total."""

    def render(self, task: rich_progress.Task) -> RenderableType:
        grid = Table.grid(padding=(0, 1))
        grid.add_column(no_wrap=True, overflow="ellipsis", max_width=48 if task.total else 72)
        bar = [ProgressBar(task.total, task.completed, width=12)] if task.total else []
        grid.add_row(terminal.text(task.description), *bar, terminal.text(_status(task), "dim"))
        return grid


def _status(task: rich_progress.Task) -> str:
    minutes, seconds = divmod(int(task.elapsed or 0), 60)
    size = f"{decimal(int(task.completed))} of {decimal(int(task.total))}, " if task.total else ""
    return f"{size}{minutes}:{seconds:02}{_left(task.fields['ends_at'] - (task.elapsed or 0))}"


def _left(seconds: float) -> str:
    """Rounded as coarsely as an estimate deserves. One that has run out is not shown."""
    if seconds < 1:
        return ""
    amount = f"{math.ceil(seconds / 5) * 5} s" if seconds <= 90 else f"{round(seconds / 60)} min"
    return f", about {amount} left"


class LiveProgress(Progress):
    """Draws only while a task is open, so results never mix with live lines."""

    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self._console = terminal.console(stderr=True)
        self._display = rich_progress.Progress(
            _WholeLine(),
            console=self._console,
            refresh_per_second=2,  # On the host, this process shares its cores with the one being timed.
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> LiveProgress:
        if not self._console.is_interactive:
            threading.Thread(target=self._log, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._display.live.stop()

    @contextmanager
    def task(self, text: str, total_bytes: int | None = None) -> Iterator[Task]:
        with self._lock:
            task_id = self._display.add_task(text, total=total_bytes, log_at=LOG_AFTER_S, ends_at=0)
            line = _Line(self._display.tasks[-1])
            if self._console.is_interactive:
                self._display.start()
        try:
            yield line
        finally:
            with self._lock:
                self._display.remove_task(task_id)
                if not self._display.tasks:
                    self._display.live.stop()

    def note(self, text: str) -> None:
        self._console.print(terminal.text(text), soft_wrap=True)

    def detail(self, text: str) -> None:
        if self.verbose:
            self._console.print(terminal.text(text, "dim", multiline=True), soft_wrap=True)

    def _log(self) -> None:
        while not self._closed.wait(0.5):
            for task in self._display.tasks:
                if (elapsed := task.elapsed or 0) >= task.fields["log_at"]:
                    task.fields["log_at"] = elapsed + LOG_EVERY_S
                    self.note(f"{task.description} ({_status(task)})")
