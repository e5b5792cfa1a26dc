"""Unpacks a zip from the farm, which is not trusted to stay in its folder or to be small."""

from __future__ import annotations

import lzma
import re
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from orchestrator.base import interrupts
from orchestrator.base.errors import PocketbenchError

MAX_MEMBERS = 10_000
MAX_BYTES = 4 << 30
MAX_DEPTH = 16

_UNSAFE_IN_A_NAME = re.compile(r'[\x00-\x1f<>:"|?*]|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def unpack(archive: Path, folder: Path) -> list[str]:
    """Write the regular files below `folder`, and return the names of the members that were left out."""
    left_out = []
    try:
        with zipfile.ZipFile(archive) as source:
            members = [member for member in source.infolist() if not member.filename.endswith(("/", "\\"))]
            # zipfile reads no more of a member than its declared size, so the sum is a true bound.
            if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_BYTES:
                raise zipfile.BadZipFile(f"it holds over {MAX_MEMBERS} files or {MAX_BYTES >> 30} GB")
            for member in members:
                interrupts.check()
                if not _extract(source, member, folder):
                    left_out.append(member.filename)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError) as error:
        raise PocketbenchError(
            "farm-bad-archive", f"The job's archive cannot be unpacked: {error}. Fetch the run again."
        ) from None
    return left_out


def _extract(source: zipfile.ZipFile, member: zipfile.ZipInfo, folder: Path) -> bool:
    name = PureWindowsPath(member.filename)  # Which knows both separators, and drives.
    regular = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG)
    if not regular or name.anchor or ".." in name.parts or not 0 < len(name.parts) <= MAX_DEPTH:
        return False
    target = folder.joinpath(*map(_portable, name.parts))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open(member) as content, target.open("xb") as file:
            shutil.copyfileobj(content, file)
    except (FileExistsError, NotADirectoryError):
        return False
    return True


def _portable(part: str) -> str:
    part = _UNSAFE_IN_A_NAME.sub("_", part.encode()[-120:].decode(errors="ignore"))
    return "_" + part if _WINDOWS_DEVICE.match(part) else part
