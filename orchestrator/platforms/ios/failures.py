"""What devicectl's and simctl's failures mean, and what to do about each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from orchestrator import push
from orchestrator.base.errors import DeviceError, DeviceLostError, TransientError
from orchestrator.devices import DeviceInfo
from orchestrator.platforms.ios.xcrun import Done, member, text

OLDEST_IOS = 17
"""What both ExecuTorch's frameworks and devicectl need."""
UNRECOGNIZED = "ios-command-failed"

UNLOCK = (
    "Unlock it, and set Settings > Display & Brightness > Auto-Lock to Never so that it stays unlocked "
    "between rounds."
)
PAIR = "Connect it by cable, unlock it, tap Trust, and pair it in Xcode > Window > Devices and Simulators."
DEVELOPER_MODE = "Turn on Settings > Privacy & Security > Developer Mode, and restart the phone when it asks."
UPDATE = f"The app needs iOS {OLDEST_IOS} or newer. Update it, or use another."
CONNECT = "Connect it by cable and unlock it."
TRUST = (
    "Trust the developer in Settings > General > VPN & Device Management, with the phone online. If it is "
    "trusted already, the signature may have expired: run again with --team ID."
)
SIGN = (
    "Run with --team ID, which signs a build for this phone. If another team signed the copy that is "
    "installed, delete that app first. A free team may have only three apps on a phone."
)

# In order: a locked phone also fails to mount its disk image, and an untrusted app's error also names its
# signature. Apple's codes are too coarse to use; 10002 is any failure to launch.
_CAUSES: tuple[tuple[str, type[DeviceError], str, str, str], ...] = (
    (r"developer mode (is )?(disabled|not enabled|off)|enable developer mode",
     DeviceError, "developer-mode-off", "has Developer Mode off", DEVELOPER_MODE),
    (r"reason: Locked|could not be, unlocked|is (still |currently )?locked|DeviceLocked|passcode protected",
     DeviceError, "device-locked", "is locked", UNLOCK),
    (r"must be paired|not paired|unpaired|pairing (is required|failed|was rejected)",
     DeviceError, "device-unpaired", "is not paired with this Mac", PAIR),
    (r"not been explicitly trusted|untrusted developer|certificate is not trusted",
     DeviceError, "developer-untrusted", "does not trust the app's developer", TRUST),
    (r"OSVersionTooLow|requires a newer version of iOS|have [\d.]+; need [\d.]+",
     DeviceError, "ios-too-old", "has too old an iOS", UPDATE),
    (r"provisioning profile|code signature|ApplicationVerificationFailed|application-identifier|free develop",
     DeviceError, "signing-failed", "refused the app's signature", SIGN),
    (r"developer disk image",
     DeviceError, "xcode-too-old", "could not mount Xcode's developer image",
     "Use an Xcode at least as new as its iOS, and check that Developer Mode is on."),
    (r"unable to locate a device|device was not found|connection (was )?(invalidated|interrupted|reset)"
     r"|(was|is) disconnected|no longer connected|transport error|tunnel",
     DeviceLostError, "device-lost", "is no longer reachable", CONNECT),
)  # fmt: skip
_FULL = (
    r"no space left|not enough (free )?(space|storage)|insufficient (space|storage)|POSIXErrorDomain.*\b28\b"
)
# devicectl prints these when all is well. They speak of a tunnel and a disk image, as two of the causes do.
_PROGRESS = re.compile(
    r"^(?:\d\d:\d\d:\d\d  |Acquired |Enabling developer disk image"
    r"|Launched application with |Waiting for the app).*\n?",
    re.MULTILINE,
)


def without_progress(output: str) -> str:
    return _PROGRESS.sub("", output)


def failed(done: Done) -> bool:
    return done.exit_code != 0 or text(done.document, "info.outcome") not in ("", "success")


def descriptions(done: Done) -> list[str]:
    """What the tool said, from the outermost error to its root cause."""
    chain = list(_chain(member(done.document, "error")))
    return chain or without_progress(done.output).strip().splitlines()[-12:]


def no_such_file(done: Done) -> bool:
    """Whether `copy from` failed because its source does not exist."""
    return failed(done) and any("Failed to retrieve the file node" in line for line in descriptions(done))


def explain(done: Done, device: DeviceInfo, doing: str) -> DeviceError:
    if done.exit_code is None:
        return DeviceLostError("device-lost", f"{device.name} stopped answering while {doing}. {CONNECT}")
    said = " ".join(line.strip() for line in descriptions(done))
    # A file's name may say anything, and devicectl quotes paths back.
    words = re.sub(r"\S*/\S*", "", said)
    if re.search(_FULL, words, re.IGNORECASE):
        return push.device_full(device.name, device.id, f"it ran out while {doing}")
    for pattern, kind, problem, fact, remedy in _CAUSES:
        if re.search(pattern, words, re.IGNORECASE):
            return kind(problem, f"{device.name} {fact}. {remedy}")
    return TransientError(
        UNRECOGNIZED,
        f"Xcode failed while {doing} on {device.name}: {said[:600] or 'it gave no reason'}\n"
        "Check the device in Xcode > Window > Devices and Simulators, then run again.",
    )


def _chain(error: Any) -> Iterator[str]:
    while isinstance(details := member(error, "userInfo"), dict):
        for key in ("NSLocalizedDescription", "NSLocalizedFailureReason", "NSLocalizedRecoverySuggestion",
                    "NSDescription", "NSDebugDescription", "LegacyErrorString"):  # fmt: skip
            if found := text(details, key, f"{key}.string"):
                yield found
        error = member(details, "NSUnderlyingError.error")
