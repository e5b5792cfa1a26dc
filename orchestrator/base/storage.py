"""Where state and caches live, and how a file is replaced without a reader seeing half of it."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from orchestrator.base import interrupts

CLEAN_LOCK = "pocketbench-clean.lock"
PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600
"""The modes that let only the owner in."""


def home() -> Path:
    """Runs, history and the signing key: what `clean` must never remove."""
    return Path(os.environ.get("POCKETBENCH_HOME") or platformdirs.user_data_dir("pocketbench")).absolute()


def cache() -> Path:
    """Exports, app builds, downloads and digests: all can be made again."""
    return Path(os.environ.get("POCKETBENCH_CACHE") or platformdirs.user_cache_dir("pocketbench")).absolute()


def make_folder(path: Path) -> None:
    """Make a folder and its parents. A home that has to be made is the user's alone: runs hold prompts."""
    if path.absolute().is_relative_to(home()):
        home().mkdir(mode=PRIVATE_FOLDER, parents=True, exist_ok=True)
    path.mkdir(parents=True, exist_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which replaces it if the block succeeds."""
    make_folder(path.parent)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode("utf-8", "backslashreplace"))


@contextmanager
def locked(path: Path, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold a lock that all processes share. `while_waiting` is called now and then, and may raise."""
    from filelock import FileLock, Timeout

    make_folder(path.parent)
    lock = FileLock(path)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.1)
        except Timeout:
            interrupts.check()
            while_waiting()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def using_cache() -> Iterator[None]:
    """Keep `clean` away from the cache for the length of the block. Any number of users may do so at once."""
    from filelock import FileLock

    mark = FileLock(cache() / "locks" / f"in-use-{uuid.uuid4().hex}.lock", thread_local=False)
    # A full or read-only cache cannot be marked, and whatever writes to it will say so.
    with suppress(OSError), locked(cache() / "locks" / CLEAN_LOCK):
        mark.acquire()
    try:
        yield
    finally:
        mark.release()
        with suppress(OSError):
            Path(mark.lock_file).unlink()


@contextmanager
def keeping_users_out() -> Iterator[bool]:
    """Let nobody start to use the cache during the block. Yields False if somebody uses it already."""
    from filelock import FileLock, Timeout

    with locked(cache() / "locks" / CLEAN_LOCK):
        try:
            for mark in (cache() / "locks").glob("in-use-*.lock"):
                with FileLock(mark, timeout=0):
                    pass  # Its holder has ended.
        except Timeout:
            yield False
        else:
            yield True
