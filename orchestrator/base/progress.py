"""How the library reports on long work. This base shows nothing; `report.live` draws it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class Task:
    """One live line, shown with its elapsed time."""

    def describe(self, text: str) -> None:
        """Replace the line's text."""

    def advance(self, amount: int) -> None:
        """Count `amount` more bytes towards the task's total."""

    def expect(self, seconds: float) -> None:
        """Say that the task should end in about this time. The line counts it down."""


class Progress:
    """Safe to use from several threads. All text is plain, never markup."""

    verbose = False

    @contextmanager
    def task(self, text: str, total_bytes: int | None = None) -> Iterator[Task]:
        """A live line for the length of the block, with a bar if `total_bytes` is given."""
        yield Task()

    def note(self, text: str) -> None:
        """A line that stays."""

    def detail(self, text: str) -> None:
        """A line that shows only with --verbose."""
