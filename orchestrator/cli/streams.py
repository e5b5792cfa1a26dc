"""Standard output and standard error, made safe to write to."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO


class _Expendable:
    """A stream of progress. When its reader or its terminal is gone, the run must still end and be saved."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def prepare() -> None:
    sys.stdout = _usable(sys.stdout)
    sys.stderr = _Expendable(_usable(sys.stderr))


def _usable(stream: TextIO | None) -> TextIO:
    stream = stream or Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115  It was closed, as by >&-.
    if isinstance(stream, io.TextIOWrapper):
        # A pipe carries data, so it is UTF-8 on every host. A console keeps its own encoding.
        stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    return stream
