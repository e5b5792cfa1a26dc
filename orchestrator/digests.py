"""File hashes, remembered so that an unchanged file is read once."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

from orchestrator import storage


def digest(path: Path, algorithm: str = "sha256") -> str:
    """The file's hex digest. The change time is in the key, so an edit that keeps mtime is seen."""
    stat = path.stat()
    key = repr(
        (str(path.resolve()), algorithm, stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns)
    )
    memo = storage.cache() / "digests" / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError):
        if known := memo.read_text("ascii"):
            return known
    with path.open("rb") as file:
        value = hashlib.file_digest(file, algorithm).hexdigest()
    with suppress(OSError):  # A full or read-only cache costs time, not the result.
        storage.write_text(memo, value)
    return value
