"""Reading a built app: an .ipa, or an .app folder."""

from __future__ import annotations

import plistlib
import re
import zipfile
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from orchestrator.errors import UsageError

APP_NAME = "Pocketbench"
"""The app is found on a phone by this name, since its bundle id is the user's to choose."""
PLIST_BYTES = 4 << 20
LONGEST_RUN = timedelta(hours=12)

_UNREADABLE = (
    OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, ExpatError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


@dataclass(frozen=True)
class Bundle:
    path: Path
    bundle_id: str
    build_id: str
    runtime_version: str
    profile: dict[str, Any]
    """Its provisioning profile; empty if it has none."""

    def signed_for(self, udid: str | None) -> bool:
        """Whether the profile admits this phone, and will last through a run. A free team's lasts a week."""
        expiry, devices = self.profile.get("ExpirationDate"), self.profile.get("ProvisionedDevices")
        if isinstance(expiry, datetime) and expiry.replace(tzinfo=UTC) < datetime.now(UTC) + LONGEST_RUN:
            return False
        return udid is None or not isinstance(devices, list) or udid in devices


def read(path: Path) -> Bundle:
    try:
        info = plistlib.loads(_member(path, "Info.plist"))
        names = [info[key] for key in ("CFBundleIdentifier", "CFBundleVersion", "PocketbenchRuntimeVersion")]
        if not all(re.fullmatch(r"\w[\w.-]*", name) for name in names):
            raise ValueError(names)
        # The profile is a property list inside a signed envelope.
        signed = re.search(rb"<\?xml.*</plist>", _member(path, "embedded.mobileprovision"), re.DOTALL)
        return Bundle(path, names[0], names[1], names[2], dict(plistlib.loads(signed[0])) if signed else {})
    except _UNREADABLE:
        fault = "is not a whole build of the pocketbench app" if path.exists() else "does not exist"
        raise UsageError(
            "bad-ipa", f"{path} {fault}. Make one with: pocketbench app build --platform ios --team ID"
        ) from None


def _member(path: Path, name: str) -> bytes:
    """The start of one of the app's files; empty if it has none."""
    if path.is_dir():
        return _start(path / name)
    with zipfile.ZipFile(path) as archive:
        return _start(zipfile.Path(archive, f"Payload/{APP_NAME}.app/{name}"))


def _start(source: Path | zipfile.Path) -> bytes:
    if not source.exists():
        return b""
    with source.open("rb") as file:
        return file.read(PLIST_BYTES)
