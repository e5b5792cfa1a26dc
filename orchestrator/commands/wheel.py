"""This installation as a wheel, for a machine that must run the very same tool and has no index to ask."""

from __future__ import annotations

import base64
import hashlib
import os
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from orchestrator.base import installation, storage

RESOURCES = ("templates", "android_app", "ios_app")
LEFT_OUT = ("__pycache__", "_resources", "build", "DerivedData", "xcuserdata", "local.properties")
"""With hidden files: what working in a checkout leaves behind."""
_WHEEL = "Wheel-Version: 1.0\nGenerator: pocketbench\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def file_name() -> str:
    return f"{installation.DISTRIBUTION}-{installation.version()}-py3-none-any.whl"


def write(folder: Path) -> Path:
    """Needs no build backend and no network. The same installation always gives the same bytes."""
    installed = metadata.distribution(installation.DISTRIBUTION)
    info = f"{installation.DISTRIBUTION}-{installation.version()}.dist-info"
    files = dict(_files(installation.PACKAGE, "orchestrator"))
    for resource in RESOURCES:
        files |= _files(installation.resource(resource), f"orchestrator/_resources/{resource}")
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        if (text := installed.read_text(name)) is not None:
            files[f"{info}/{name}"] = text.encode()
    files[f"{info}/WHEEL"] = _WHEEL.encode()
    record = "".join(f'"{name}",sha256={_digest(data)},{len(data)}\n' for name, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    path = folder / file_name()
    with storage.replacing(path) as part, zipfile.ZipFile(part, "w") as wheel:
        for name, data in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)
    return path


def _files(root: Path, prefix: str) -> Iterator[tuple[str, bytes]]:
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(filter(_belongs, folders))
        for path in (Path(parent, name) for name in sorted(filter(_belongs, names))):
            yield f"{prefix}/{path.relative_to(root).as_posix()}", path.read_bytes()


def _belongs(name: str) -> bool:
    return not name.startswith(".") and name not in LEFT_OUT


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
