"""Apps on a phone: which build is there, installing one, and what to do when the phone refuses."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.base import interrupts
from orchestrator.base.errors import DeviceError, PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.platforms.android.handset import Handset
from orchestrator.platforms.android.shell import ShellTimeout, quote
from orchestrator.platforms.android.store import PhoneStore

if TYPE_CHECKING:
    from orchestrator.platforms.android.build import Build

INSTALL_TIMEOUT_S = 300.0

_VERIFICATION = (
    'Answer the prompt on the phone, or turn off "Verify apps over USB" in Developer options: '
    "{adb} shell settings put global verifier_verify_adb_installs 0\n"
    "Or pass --runner shell, which installs nothing."
)
# A pattern of pm's words, the problem's id, and the remedy. The first that matches applies.
_REMEDIES = (
    (
        "UPDATE_INCOMPATIBLE|INCONSISTENT_CERTIFICATES|VERSION_DOWNGRADE|ALREADY_EXISTS|UID_CHANGED",
        "install-conflict",
        "Another build of the app, with another signature or version, is in the way. Remove it and its data "
        "with: {adb} uninstall {package}",
    ),
    ("VERIFICATION_(FAILURE|TIMEOUT)", "install-unverified", _VERIFICATION),
    (
        "INSUFFICIENT_STORAGE|not enough space|No space left",
        "device-full",
        "Free some space on the phone, or remove the models of earlier runs with: pocketbench clean -d {id} "
        "--keep-cache",
    ),
    (
        "NO_MATCHING_ABIS|CPU_ABI_INCOMPATIBLE",
        "install-wrong-abi",
        "The app has no code for this phone's ABIs ({abis}). ExecuTorch is built for arm64-v8a and x86_64: "
        "use such a phone, or pass an --aar built for this one.",
    ),
    ("OLDER_SDK", "install-old-android", "Its Android is older than the app needs. Use a newer phone."),
    (
        r"USER_RESTRICTED|ABORTED|CANCELED_BY_USER|BLOCKED|SecurityException|\[-(99|200)\]",
        "install-blocked",
        'Unlock the phone and accept its prompt. On a Xiaomi phone, turn on "Install via USB" in Developer '
        'options; on a Samsung, turn off "Auto Blocker"; on a managed phone, ask its administrator. Or pass '
        "--runner shell, which installs nothing.",
    ),
    (
        "PARSE_FAILED|INVALID_APK|Failed to parse",
        "install-failed",
        "The APK is damaged or unsigned. Build it again with `pocketbench app build`, or pass another --apk.",
    ),
    ("", "install-failed", "Unlock the phone, and try the install by hand: {adb} install -r {apk}"),
)


def version_name(device: Handset, package: str) -> str | None:
    """None unless the app is installed for the user in front. Without --user, pm can throw on a Samsung."""
    name = quote(package)
    script = f"pm path --user {device.user()} {name} | grep -q ^package: && dumpsys package {name}"
    found = re.search(r"^\s*versionName=(.*)$", device.shell.run(script).stdout, re.MULTILINE)
    return found[1].strip() if found else None


def is_installed(device: Handset, build: Build) -> bool:
    """Whether a run will find this build on the phone. The shell runner never uses an installed one."""
    app = build.expected
    return build.options.runner != "shell" and version_name(device, app.application_id) == app.build_id


def install(device: Handset, apk: Path, progress: Progress, package: str = "APPLICATION_ID") -> None:
    """Install or update an app, from a verified copy of its APK. Never uninstalls."""
    remote = device.put(apk, progress)
    try:
        with progress.task(f"Installing the app on {device.info.name} (it may ask you to allow this)"):
            argv = ["pm", "install", "-r", "-d", "-t", "--user", str(device.user()), remote]
            done = device.shell.run(argv, INSTALL_TIMEOUT_S)
        output = done.stdout + done.stderr
    except ShellTimeout:
        device.shell.run("true")  # Raises if it is the phone, and not a prompt on it, that is silent.
        output = f"VERIFICATION_TIMEOUT: no answer in {INSTALL_TIMEOUT_S:.0f} s"
    finally:
        with interrupts.shielded(), suppress(PocketbenchError):
            PhoneStore(device.shell).remove(remote)
    if not re.search(r"^Success", output, re.MULTILINE):
        raise refusal(output, device.info.name, device.info.id, package, apk, device.abis)


def refusal(output: str, label: str, device_id: str, package: str, apk: Path, abis: str) -> DeviceError:
    found = re.search(r"Failure \[.*|.*(Error|Exception:).*", output)
    cause = (found[0] if found else output).strip()[:300] or "no reason given"
    name, remedy = next((name, text) for pattern, name, text in _REMEDIES if re.search(pattern, output))
    words = {"id": quote(device_id), "adb": f"adb -s {quote(device_id)}", "apk": quote(str(apk))}
    remedy = remedy.format(package=package, abis=abis, **words)
    return DeviceError(name, f"{label} refused to install the app: {cause}. {remedy}")
