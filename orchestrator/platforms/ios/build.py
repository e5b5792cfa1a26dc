"""Building and signing the app with xcodebuild, once for each set of sources and settings."""

from __future__ import annotations

import hashlib
import re
import shutil
from contextlib import suppress
from pathlib import Path

from orchestrator.base import installation, storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.platforms.ios import bundles, failures, project, signing, xcrun
from orchestrator.platforms.ios.bundles import APP_NAME, Bundle
from orchestrator.platforms.ios.signing import Settings

BUILD_TIMEOUT_S = 3600.0
"""The first build clones ExecuTorch and downloads its frameworks."""

# In order: Xcode follows each of the particular signing errors with a general one.
_CAUSES = (
    (r"increased.memory", "signing-failed",
     "This team cannot have that entitlement. Run with --team and without --increased-memory."),
    (r"No Accounts?\b|log in with account|session has expired", "signing-failed",
     "Sign in to this team in Xcode > Settings > Accounts, and check --team."),
    (r"cannot be registered|Register\w* Bundle Identifier", "signing-failed",
     "Another team has this bundle id. Choose one of your own with --bundle-id."),
    (r"has no devices|isn.t registered|doesn.t include the currently selected device", "signing-failed",
     "Connect the iPhone, unlock it and name it with -d, so that Xcode can register it."),
    (r"errSecInternalComponent|interaction is not allowed", "signing-failed",
     "Unlock the keychain that holds the signing key: security unlock-keychain"),
    (r"No profiles? for|signing certificate|provisioning profile|CodeSign failed", "signing-failed",
     "Check the team and its certificates in Xcode > Settings > Accounts."),
    (r"Developer Mode", "developer-mode-off", failures.DEVELOPER_MODE),
    (r"is locked|to be unlocked", "device-locked", failures.UNLOCK),
    (r"resolve package dependencies", "ios-build-failed",
     "Check that this Mac can reach ExecuTorch's repository and its downloads."),
    (r"is not installed", "ios-build-failed", "Add iOS to Xcode with: xcodebuild -downloadPlatform iOS"),
)  # fmt: skip


def obtain(settings: Settings, udid: str | None, progress: Progress) -> Bundle:
    """The cached build, unless its signature is about to expire or leaves out the phone `udid`."""
    folder = _cached((project.build_id(settings.increased_memory), settings))
    product = folder / f"{APP_NAME}.{'ipa' if settings.team else 'app'}"
    # One build runs at a time, because all of them share the downloaded frameworks.
    with progress.task("Building the iOS app"), storage.locked(storage.cache() / "locks/ios-build.lock"):
        bundle = _usable(product, udid) or _build(settings, udid, product, progress)
    signing.remember(settings)
    return bundle


def receipt(bundle: Bundle, udid: str) -> Path:
    """Exists once this very build is on that device. A build that was only signed again has the same id."""
    return bundle.path.with_name(f"installed-{hashlib.sha256(udid.encode()).hexdigest()[:16]}")


def runtime_version() -> str:
    """The pinned release; or, since a patch release may get no Swift package, the last one before it."""
    pin = installation.executorch_version()
    series, _, patch = pin.rpartition(".")
    done = xcrun.run(
        ["git", "ls-remote", "--heads", project.REPOSITORY, f"{project.BRANCH_PREFIX}{series}.*"]
    )
    if done.exit_code != 0:
        raise PocketbenchError(
            "ios-build-failed",
            f"Cannot reach {project.REPOSITORY}: {done.output.strip()[-300:] or 'no answer'}\nThe first "
            "build needs the network.",
        )
    for earlier in range(int(patch), -1, -1):
        if f"refs/heads/{project.BRANCH_PREFIX}{series}.{earlier}" in done.output.split():
            return f"{series}.{earlier}"
    raise PocketbenchError(
        "ios-build-failed",
        f"ExecuTorch has no Swift package for {pin} or an earlier {series} release. Update pocketbench.",
    )


def _cached(key: object) -> Path:
    return storage.cache() / "apps" / f"ios-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"


def _usable(product: Path, udid: str | None) -> Bundle | None:
    with suppress(UsageError):
        if (bundle := bundles.read(product)).signed_for(udid):
            return bundle
    return None


def _build(settings: Settings, udid: str | None, product: Path, progress: Progress) -> Bundle:
    version, folder = runtime_version(), product.parent
    if version != (pin := installation.executorch_version()):
        progress.note(f"ExecuTorch {pin} has no Swift package, so the iOS app is built on {version}.")
    shutil.rmtree(folder, ignore_errors=True)
    xcodeproj = project.write(folder / "source", settings, version)
    if settings.team:
        sdk, destination = "iphoneos", f"platform=iOS,id={udid}" if udid else "generic/platform=iOS"
        provisioning = ["-allowProvisioningUpdates", "-allowProvisioningDeviceRegistration"]
    else:
        sdk, destination, provisioning = "iphonesimulator", "generic/platform=iOS Simulator", []
    arguments = [
        *("xcodebuild", "build", "-project", str(xcodeproj)),
        *("-scheme", APP_NAME, "-configuration", "Release"),
        *("-destination", destination, "-derivedDataPath", str(folder / "derived")),
        *("-clonedSourcePackagesDirPath", str(_cached(version)), *provisioning),
        "ARCHS=arm64",  # Here it reaches the package's targets too; the frameworks have no Intel slice.
    ]
    done = xcrun.run(arguments, BUILD_TIMEOUT_S)
    storage.write_text(log := folder / "xcodebuild.log", done.output)
    built = folder / "derived" / "Build" / "Products" / f"Release-{sdk}" / f"{APP_NAME}.app"
    if done.exit_code != 0 or not built.is_dir():
        raise _failure(done, log)

    if settings.team:
        payload = folder / "derived" / "Payload"
        payload.mkdir()
        built.replace(payload / built.name)
        built = Path(shutil.make_archive(str(payload), "zip", payload.parent, payload.name))
    built.replace(product)
    shutil.rmtree(folder / "derived", ignore_errors=True)
    return bundles.read(product)


def _failure(done: xcrun.Done, log: Path) -> PocketbenchError:
    errors = [
        line.rpartition("error:")[2].strip()
        for line in done.output.splitlines()
        if re.search(r"error:|errSec|interaction is not allowed|Command \w+ failed", line)
    ]
    for pattern, problem, remedy in _CAUSES:
        if said := next((line for line in errors if re.search(pattern, line, re.IGNORECASE)), None):
            return PocketbenchError(problem, f"The iOS app did not build: {said[:400]}\n{remedy} Log: {log}")
    said = "xcodebuild took too long" if done.exit_code is None else next(iter(errors), "xcodebuild failed")
    return PocketbenchError(
        "ios-build-failed", f"The iOS app did not build: {said[:400]}\nAttach its log to a bug report: {log}"
    )
