"""What we take on trust about Xcode's tools and iOS, tried on a device for the self-test."""

from __future__ import annotations

import hashlib
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from orchestrator.base.errors import DeviceError, DeviceLostError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job
from orchestrator.devices import Check
from orchestrator.platforms.ios import layout, listing
from orchestrator.platforms.ios.app import CHORE_TIMEOUT_S, SIGKILL, IosApp
from orchestrator.platforms.ios.link import Installed

REPORT = "Attach the self-test's bundle to a bug report."

Finding = tuple[bool, str]
"""Whether the assumption held, and what was seen."""


def try_all(app: IosApp, progress: Progress) -> list[Check]:
    trials: list[Callable[[IosApp, Path], Finding]] = [app_listing, file_listing, damaged_copy, in_front]
    if not app.link.is_simulator:
        trials += [device_listing, lock_state, sensors, exit_code, memory_kill]
    checks = []
    for trial in trials:
        name = "ios-" + trial.__name__.replace("_", "-")
        with progress.task(f"Trying {name}"), tempfile.TemporaryDirectory(prefix="pocketbench-") as folder:
            try:
                held, seen = trial(app, Path(folder))
            except DeviceLostError:
                raise
            except DeviceError as error:
                held, seen = False, f"[{error.id}] {error.message}"
        checks.append(Check(name, "ok", seen) if held else Check(name, "error", seen, REPORT))
    return checks


def app_listing(app: IosApp, folder: Path) -> Finding:
    found = Installed(app.bundle_id, app.build_id) in app.link.installed()
    return found, f"the list of apps {'shows' if found else 'does not show'} the app's name and build"


def file_listing(app: IosApp, folder: Path) -> Finding:
    key = hashlib.sha256(b"12345").hexdigest()
    size = _pushed_size(app, folder, key, b"12345")
    if size != 5:
        return False, f"a copy of 5 bytes that the app moved into its folder is listed with the size {size}"
    return True, "the app can move a copy into its folder, where it is listed with its size"


def damaged_copy(app: IosApp, folder: Path) -> Finding:
    kept = _pushed_size(app, folder, hashlib.sha256(b"whole").hexdigest(), b"wrong") is not None
    return not kept, f"a copy with the wrong hash is {'kept' if kept else 'dropped'}"


def _pushed_size(app: IosApp, folder: Path, key: str, content: bytes) -> int | None:
    """Offer the app a file under a new name, and return its size in the listing that follows."""
    name = uuid.uuid4().hex
    (folder / "file").write_bytes(content)
    app.link.send(app.bundle_id, folder / "file", layout.incoming(key))
    app.admit(key, name)
    return app.link.sizes(app.bundle_id).get(layout.stored(key, name))


def in_front(app: IosApp, folder: Path) -> Finding:
    seen = app.execute(Job(kind="probe"), CHORE_TIMEOUT_S, folder).environment
    place = "in front" if seen.in_front else "not in front"
    build = "a debug" if seen.debuggable else "a release"
    return bool(seen.in_front and not seen.debuggable), f"a launched app is {place}, and is {build} build"


def device_listing(app: IosApp, folder: Path) -> Finding:
    """Asked now that commands have opened the phone's tunnel, which changes its entry."""
    info = next((info for info in listing.phones() if info.id == app.link.info.id), None)
    if info is None:
        return False, "the phone is no longer listed"
    return info.state == app.link.info.state and bool(
        info.os
    ), f"listed as {info.name}, {info.os}, {info.state}"


def lock_state(app: IosApp, folder: Path) -> Finding:
    locked = app.link.locked()
    said = {True: "locked", False: "unlocked", None: "neither locked nor unlocked"}[locked]
    return locked is False, f"a phone that launches apps is reported as {said}"


def sensors(app: IosApp, folder: Path) -> Finding:
    seen = asdict(app.conditions())
    names = ("thermal_status", "battery_percent", "charging", "power_saving")
    missing = ", ".join(name for name in names if seen[name] is None)
    return not missing, f"no reading of {missing}" if missing else "heat, battery and low-power mode are read"


def exit_code(app: IosApp, folder: Path) -> Finding:
    ending = app.link.launch(app.bundle_id, ["no-such-chore"], CHORE_TIMEOUT_S)
    relayed = "no-such-chore" in ending.console
    seen = f"exit code 1 is read as {ending.exit_code}, {'with' if relayed else 'without'} the app's message"
    return ending.exit_code == 1 and relayed, seen


def memory_kill(app: IosApp, folder: Path) -> Finding:
    ending = app.link.launch(app.bundle_id, ["fill-memory"], CHORE_TIMEOUT_S)
    return ending.signal == SIGKILL, f"an app over its memory limit ends with signal {ending.signal}"
