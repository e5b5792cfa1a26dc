"""`clean`: removes what we put on phones and in the cache. Never runs, the history or an installed app."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator import platforms, push
from orchestrator.base import interrupts, storage
from orchestrator.base.errors import PocketbenchError, from_os_error
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.platforms import locks, selection

_HEX = "[0-9a-f]"
_PART = rf"\.{_HEX}{{32}}\.part"
# POCKETBENCH_CACHE may be a folder that the user also uses. So in each of its folders, only the entries
# that have exactly our names go.
CACHED = {
    "digests": rf"{_HEX}{{64}}|{_PART}",
    "downloads": rf"{_HEX}{{64}}",
    "exports/eager": rf"{_HEX}{{32}}\.npz|{_PART}",
    "exports/known": rf"{_HEX}{{16,64}}\.(json|txt)|{_PART}",
    "exports": rf"{_HEX}{{32}}|{_PART}",
    "apps": rf"pocketbench-{_HEX}{{16}}(-{_HEX}{{8}})?\.(apk|lock|log)|(ios|libraries)-{_HEX}{{16}}"
    rf"|(classes2?|declarations|src|tools)-{_HEX}{{16}}\.jar|ios-signing\.json|{_PART}",
    "bisect": rf"{_HEX}{{32}}(\.worktree|\.log)?|{_PART}",
    "inputs": rf"{_HEX}{{32}}",
    "locks": rf"(bisect|export|in-use)-{_HEX}{{32}}\.lock|ios-build\.lock",
}
CACHE = "cache"


@dataclass
class Cleaned:
    removed: dict[str, list[str]] = field(default_factory=dict)
    """For `cache` and for each phone's id, what went."""
    problems: list[Problem] = field(default_factory=list)


def clean(named: Sequence[str], progress: Progress, keep_cache: bool = False) -> Cleaned:
    """Clean the phones that these `-d` values mean, then the cache. One failure does not stop the rest."""
    finder, result = selection.Finder(), Cleaned()
    names: Sequence[str | None] = named or [None]
    devices = dict.fromkeys(device for name in names for device in finder.choose(name))
    result.problems += [problem for problem in finder.problems if problem.id != "host-fallback"]
    for device in devices:
        if device.info.platform == platforms.HOST:
            continue
        try:
            with locks.hold(device, progress), progress.task(f"Cleaning {device.info.name}"):
                result.removed[device.info.id] = device.clean()
        except PocketbenchError as error:
            result.problems.append(Problem(error.id, "error", error.message, device=device.info.id))
    if not keep_cache:
        with progress.task("Emptying the cache"), storage.keeping_users_out() as is_free:
            if is_free:
                result.removed[CACHE] = empty_cache(result.problems)
            else:
                message = "Another pocketbench command is using the cache, so it was left. Let that finish."
                result.problems.append(Problem("cache-in-use", "warning", message))
    return result


def empty_cache(problems: list[Problem]) -> list[str]:
    removed, home = [], storage.home().resolve()
    for name, pattern in CACHED.items():
        folder, sizes = storage.cache() / name, []
        try:
            for entry in sorted(folder.iterdir()) if folder.is_dir() else ():
                interrupts.check()
                if re.fullmatch(pattern, entry.name) and not home.is_relative_to(entry.resolve()):
                    sizes += _remove(entry)
        except OSError as error:
            problems.append(from_os_error(error).problem())
        with suppress(OSError):
            folder.rmdir()
        if sizes and name != "locks":
            removed.append(f"{folder}: {push.amount(len(sizes), sum(sizes))}")
    return removed


def _remove(entry: Path) -> list[int]:
    """The sizes of the files that went. A link goes, and never what it points to."""
    if entry.is_symlink() or not entry.is_dir():
        size = entry.lstat().st_size
        entry.unlink()
        return [size]
    sizes = []
    for file in (Path(folder, name) for folder, _, names in os.walk(entry) for name in names):
        status = file.lstat()
        sizes.append(status.st_size)
        if stat.S_ISREG(status.st_mode) and not status.st_mode & stat.S_IWRITE:
            file.chmod(status.st_mode | stat.S_IWRITE)  # Windows will not delete a read-only file.
    shutil.rmtree(entry)
    return sizes
