"""File hashes, remembered so that an unchanged file is read once."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from orchestrator.base import interrupts, storage
from orchestrator.base.errors import PocketbenchError

BLOCK_BYTES = 1 << 20
# A second write within one tick of the file system's clock leaves the file's times as they were.
FINE_TICK_S = 0.02
COARSE_TICK_S = 2.0


def known(path: Path, algorithm: str = "sha256") -> str | None:
    """The file's hex digest, if it has been read since it last changed."""
    with suppress(OSError, UnicodeError):
        value = _memo(path, algorithm).read_text("ascii")
        if len(value) == 2 * hashlib.new(algorithm, usedforsecurity=False).digest_size:
            return value
    return None


def digest(path: Path, algorithm: str = "sha256", abandon: Event | None = None) -> str:
    """The file's hex digest. Setting `abandon` stops the reading as an interrupt would."""
    if value := known(path, algorithm):
        return value
    memo, settled = _memo(path, algorithm), _settle(path.stat())
    state = hashlib.new(algorithm, usedforsecurity=False)
    block = memoryview(bytearray(BLOCK_BYTES))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(block):
            interrupts.check()
            if abandon and abandon.is_set():
                raise interrupts.Interrupted
            state.update(block[:count])
    if _memo(path, algorithm) != memo:
        raise changed(path)
    if settled:
        with suppress(OSError):  # A full or read-only cache costs time, not the result.
            storage.write_text(memo, state.hexdigest())
    return state.hexdigest()


def remember(path: Path, sha256: str) -> None:
    """Spare a second reading of a file that was hashed under another name, and has only been moved."""
    with suppress(OSError):
        if _settle(path.stat()):
            storage.write_text(_memo(path, "sha256"), sha256)


def version(path: Path) -> tuple[int, ...]:
    """Changes when the file does. The change time is part of it, so an edit that keeps mtime is seen."""
    stat = path.stat()
    return stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns


def changed(path: Path) -> PocketbenchError:
    return PocketbenchError(
        "file-changed", f"{path} changed while it was in use. Let its writer finish, then run again."
    )


class Watch:
    """Files that must keep the bytes that they have now. A new time or mode alone is no change."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._seen = {path: (version(path), digest(path)) for path in paths}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise `file-changed` if one has changed when the block ends. That also explains its failure."""
        try:
            yield
        except PocketbenchError:
            self.check()
            raise
        self.check()

    def check(self) -> None:
        for path, (seen, first) in self._seen.items():
            try:
                if (now := version(path)) != seen and digest(path) != first:
                    raise changed(path)
            except OSError:
                raise changed(path) from None
            self._seen[path] = now, first


def _memo(path: Path, algorithm: str) -> Path:
    key = ascii((str(path.resolve()), algorithm, *version(path)))
    return storage.cache() / "digests" / hashlib.sha256(key.encode()).hexdigest()


def _settle(stat: os.stat_result) -> bool:
    """Whether any later write is sure to change the file's times. Waits out a short tick, not a long one."""
    last_ns = max(stat.st_mtime_ns, stat.st_ctime_ns)
    age_s = abs(time.time_ns() - last_ns) / 1e9
    if last_ns % 10_000_000 == 0:
        return age_s > COARSE_TICK_S
    if age_s < FINE_TICK_S:
        time.sleep(FINE_TICK_S - age_s)
    return True


def combined(paths: Sequence[Path]) -> str:
    """One SHA-256 for several files; for a single file, its own."""
    each = [digest(path) for path in paths]
    return hashlib.sha256("".join(each).encode()).hexdigest() if each[1:] else each[0]
