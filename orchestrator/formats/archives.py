"""Zips that someone else made. Members are read as streams, so no name in one ever becomes a path."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from orchestrator.base.errors import UsageError
from orchestrator.formats import limits

MAGIC = (b"PK\x03\x04", b"PK\x05\x06")

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


@dataclass
class Budget:
    """What a zip, and the zips inside it, have unpacked to so far."""

    files: int = 0
    size: int = 0


@contextmanager
def guarded(name: str) -> Iterator[None]:
    """Word the many ways in which zipfile reports damage."""
    try:
        yield
    except _DAMAGE as error:
        raise UsageError("bad-file", f"{name}: the zip is damaged ({error}). Download it again.") from None


def members(archive: zipfile.ZipFile, name: str, budget: Budget) -> list[zipfile.ZipInfo]:
    """The files in order of name. zipfile reads no more than a member's stated size, so the sum binds."""
    found = [member for member in archive.infolist() if not member.filename.endswith("/")]
    budget.files += len(found)
    budget.size += sum(member.file_size for member in found)
    if budget.files > limits.FILES or budget.size > limits.ZIP_BYTES:
        raise limits.exceeded(
            f"{name} holds more than {limits.FILES:,} files or {limits.ZIP_BYTES >> 30} GB",
            "Unpack it, and name the result files.",
        )
    return sorted(found, key=lambda member: member.filename)


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> IO[bytes]:
    if member.flag_bits & 1:
        raise UsageError("bad-file", f"{name} needs a password. Unpack the zip, and name the folder.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile inflates the other methods without a bound on memory.
        raise UsageError(
            "bad-file", f"{name} is not packed with deflate. Unpack the zip, and name the folder."
        )
    if member.header_offset < 0:
        raise zipfile.BadZipFile("a member lies before its start")
    return archive.open(member)
