"""A simulator, through simctl. Its containers are folders of this Mac."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.base import interrupts
from orchestrator.devices import DeviceInfo
from orchestrator.platforms.ios import bundles, layout, signing, xcrun
from orchestrator.platforms.ios.link import INSTALL_TIMEOUT_S, Ending, Installed, Link
from orchestrator.platforms.ios.xcrun import Done

BOOT_TIMEOUT_S = 900.0


class Simulator(Link):
    is_simulator = True
    oldest_xcode = 15  # The first that builds for iOS 17.

    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        self._booted = False
        self._data: dict[str, Path] = {}

    def installed(self) -> list[Installed]:
        done = self._simctl("get_app_container", signing.SIMULATOR.bundle_id, "app")
        if done.exit_code != 0:
            return []
        bundle = bundles.read(_path(done))
        return [Installed(bundle.bundle_id, bundle.build_id)]

    def install(self, path: Path) -> None:
        self._data.clear()  # An install moves the container.
        done = self._simctl("install", str(path.absolute()), timeout_s=INSTALL_TIMEOUT_S)
        self._checked(done, "installing the app")

    def sizes(self, bundle_id: str) -> dict[str, int]:
        container = self._container(bundle_id)
        files = (path for path in (container / layout.DOCUMENTS).rglob("*") if path.is_file())
        return {path.relative_to(container).as_posix(): path.stat().st_size for path in files}

    def send(self, bundle_id: str, local: Path, remote: str) -> None:
        shutil.copyfile(local, self._container(bundle_id) / remote)

    def fetch(self, bundle_id: str, remote: str, local: Path) -> bool:
        source = self._container(bundle_id) / remote
        return source.is_file() and bool(shutil.copyfile(source, local))

    def launch(self, bundle_id: str, arguments: Sequence[str], timeout_s: float) -> Ending:
        done = None
        try:
            command = "launch --console --terminate-running-process"
            done = self._simctl(command, bundle_id, *arguments, timeout_s=timeout_s)
        finally:
            if done is None or done.exit_code is None:
                with interrupts.shielded():
                    self._simctl("terminate", bundle_id)
        # simctl announces the process as `BUNDLE_ID: PID`, and does not say how it ended.
        console, started = re.subn(rf"{re.escape(bundle_id)}: \d+\s*", "", done.output)
        if done.exit_code is not None and not started:
            self._checked(done, "launching the app")
        return Ending(console, hung=done.exit_code is None)

    def _container(self, bundle_id: str) -> Path:
        if bundle_id not in self._data:
            done = self._simctl("get_app_container", bundle_id, "data")
            self._data[bundle_id] = _path(self._checked(done, "finding the app's files"))
        return self._data[bundle_id]

    def _simctl(self, command: str, *operands: str, timeout_s: float = xcrun.TIMEOUT_S) -> Done:
        if not self._booted:
            self._checked(xcrun.run(["simctl", "bootstatus", self.info.id, "-b"], BOOT_TIMEOUT_S), "booting")
            self._booted = True
        return xcrun.run(["simctl", *command.split(), self.info.id, *operands], timeout_s)


def _path(done: Done) -> Path:
    return Path(done.output.strip().rpartition("\n")[2])
