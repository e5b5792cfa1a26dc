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

from orchestrator.base.errors import UsageError
from orchestrator.devices import DeviceInfo
from orchestrator.platforms.ios import layout

APP_NAME = "Pocketbench"
"""The app is found on a phone by this name, since its bundle id is the user's to choose."""
PLIST_BYTES = 4 << 20
LONGEST_RUN = timedelta(hours=12)
REBUILD = "Make one with: pocketbench app build --platform ios --team ID"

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
    layout: object
    """The `layout.VERSION` that it follows; None if it does not say."""

    def signed_for(self, udid: str | None) -> bool:
        """Whether the profile admits this phone, and will last through a run. A free team's lasts a week."""
        return not self._expires_within(LONGEST_RUN) and (udid is None or self._admits(udid))

    def check_installs_on(self, phone: DeviceInfo) -> None:
        """Raise if the phone is certain to refuse this build's signature."""
        if not self.profile:
            fault = "is not signed for any phone"
        elif self._expires_within(timedelta()):
            fault = "has a signature that has expired"
        elif not self._admits(phone.id):
            fault = f"is not signed for {phone.name} ({phone.id})"
        else:
            return
        raise UsageError(
            "signing-failed",
            f"{self.path} {fault}. Run with --team ID in place of --ipa, which signs a build for this phone.",
        )

    def _expires_within(self, time: timedelta) -> bool:
        expiry = self.profile.get("ExpirationDate")
        return isinstance(expiry, datetime) and expiry.replace(tzinfo=UTC) < datetime.now(UTC) + time

    def _admits(self, udid: str) -> bool:
        """A company's in-house profile lists no devices, and admits them all."""
        devices = self.profile.get("ProvisionedDevices")
        return not isinstance(devices, list) or udid.lower() in (str(device).lower() for device in devices)


def read_given(path: Path) -> Bundle:
    """The build that --ipa names. It may come from another release, if it keeps its files as ours does."""
    bundle = read(path)
    if bundle.layout != layout.VERSION:
        raise UsageError(
            "bad-ipa",
            f"{path} is the app of another release of pocketbench, and this one cannot use it. {REBUILD}",
        )
    return bundle


def read(path: Path) -> Bundle:
    try:
        info = plistlib.loads(_member(path, "Info.plist"))
        names = [info[key] for key in ("CFBundleIdentifier", "CFBundleVersion", "PocketbenchRuntimeVersion")]
        if not all(re.fullmatch(r"\w[\w.-]*", name) for name in names):
            raise ValueError(names)
        # The profile is a property list inside a signed envelope.
        signed = re.search(rb"<\?xml.*</plist>", _member(path, "embedded.mobileprovision"), re.DOTALL)
        profile = dict(plistlib.loads(signed[0])) if signed else {}
        return Bundle(path, names[0], names[1], names[2], profile, info.get("PocketbenchLayout"))
    except _UNREADABLE:
        fault = "is not a whole build of the pocketbench app" if path.exists() else "does not exist"
        raise UsageError("bad-ipa", f"{path} {fault}. {REBUILD}") from None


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
