"""A physical device, through devicectl."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.platforms.ios import failures, xcrun
from orchestrator.platforms.ios.bundles import APP_NAME
from orchestrator.platforms.ios.link import INSTALL_TIMEOUT_S, Ending, Installed, Link
from orchestrator.platforms.ios.xcrun import Done, items, member, text

SLOWEST_COPY_BYTES_PER_S = 1e6
"""Poor Wi-Fi. devicectl shows no progress, so a copy's deadline can only come from its size."""
FETCH_TIMEOUT_S = 900.0

# "The app terminated with the exit code 0." or "App terminated due to signal 9."
_ENDING = re.compile(
    r"(?:The app terminated with the exit code (-?\d+)|App terminated due to signal (\d+))\.?"
)
_OWN_LINES = re.compile(
    r"^(?:\d\d:\d\d:\d\d  |Launched application with |Waiting for the app).*\n?", re.MULTILINE
)


class Phone(Link):
    def installed(self) -> list[Installed]:
        done = self._checked(self._device("info apps"), "listing apps")
        return [
            Installed(text(app, "bundleIdentifier"), text(app, "bundleVersion"))
            for app in items(done.document, "result.apps")
            if text(app, "name") == APP_NAME and text(app, "bundleIdentifier")
        ]

    def install(self, path: Path) -> None:
        done = self._device("install app", operands=[str(path.absolute())], timeout_s=INSTALL_TIMEOUT_S)
        self._checked(done, "installing the app")

    def sizes(self, bundle_id: str, folder: str) -> dict[str, int]:
        done = self._device("info files", *_container(bundle_id), "--subdirectory", folder)
        if not self._found(done, "listing files"):
            return {}
        return {
            text(file, "name", "relativePath").rpartition("/")[2]: size
            for file in items(done.document, "result.files")
            if isinstance(size := member(file, "metadata.size"), int)
        }

    def send(self, bundle_id: str, local: Path, remote: str) -> None:
        timeout_s = xcrun.TIMEOUT_S + local.stat().st_size / SLOWEST_COPY_BYTES_PER_S
        # Resolved, since the files of a model hub's cache are links.
        paths = ("--source", str(local.resolve()), "--destination", remote)
        done = self._device("copy to", *_container(bundle_id), *paths, timeout_s=timeout_s)
        self._checked(done, f"copying {local.name}")

    def fetch(self, bundle_id: str, remote: str, local: Path) -> bool:
        paths = ("--source", remote, "--destination", str(local.absolute()))
        done = self._device("copy from", *_container(bundle_id), *paths, timeout_s=FETCH_TIMEOUT_S)
        return self._found(done, "fetching the reply") and local.is_file()

    def launch(self, bundle_id: str, arguments: Sequence[str], timeout_s: float) -> Ending:
        done = self._device(
            "process launch",
            "--terminate-existing",
            "--console",
            operands=[bundle_id, *arguments],
            timeout_s=timeout_s,
        )
        console = _OWN_LINES.sub("", _ENDING.sub("", done.output))
        if done.exit_code is None:
            return Ending(console, hung=True)
        # devicectl's own status does not tell how the app ended; its last line does.
        if endings := _ENDING.findall(done.output):
            code, signal = endings[-1]
            return Ending(console, int(code) if code else None, int(signal) if signal else None)
        self._checked(done, "launching the app")
        return Ending(console)

    def locked(self) -> bool | None:
        required = member(self._device("info lockState").document, "result.passcodeRequired")
        return required if isinstance(required, bool) else None

    def _device(self, command: str, *flags: str, **settings: Any) -> Done:
        return xcrun.devicectl(f"device {command}", "--device", self.info.id, *flags, **settings)

    def _found(self, done: Done, doing: str) -> bool:
        """A missing file has no error of its own, so it is whichever failure has no other explanation."""
        if not failures.failed(done):
            return True
        error = failures.explain(done, self.info, doing)
        if error.id != failures.UNRECOGNIZED:
            raise error
        return False


def _container(bundle_id: str) -> tuple[str, ...]:
    return ("--domain-type", "appDataContainer", "--domain-identifier", bundle_id)
