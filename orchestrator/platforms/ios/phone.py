"""A physical device, through devicectl."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from orchestrator.base import interrupts
from orchestrator.platforms.ios import failures, layout, xcrun
from orchestrator.platforms.ios.bundles import APP_NAME
from orchestrator.platforms.ios.link import INSTALL_TIMEOUT_S, Ending, Installed, Link
from orchestrator.platforms.ios.xcrun import Done, items, member, text

SLOWEST_COPY_BYTES_PER_S = 1e6
"""Poor Wi-Fi. devicectl shows no progress, so a copy's deadline can only come from its size."""
FETCH_TIMEOUT_S = 900.0
TRIES = 3
"""Now and then a healthy phone fails to list its files."""
RETRY_PAUSE_S = 0.5

# "The app terminated with the exit code 0." or "App terminated due to signal 9."
_ENDING = re.compile(
    r"(?:The app terminated with the exit code (-?\d+)|App terminated due to signal (\d+))\.?"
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

    def sizes(self, bundle_id: str) -> dict[str, int]:
        # Only a folder that always exists is listed, since a missing one fails as a passing fault does.
        flags = (*_container(bundle_id), "--subdirectory", layout.DOCUMENTS)
        done = self._retried(lambda: self._device("info files", *flags), "listing files")
        return {
            f"{layout.DOCUMENTS}/{text(file, 'relativePath', 'name')}": size
            for file in items(self._checked(done, "listing files").document, "result.files")
            if isinstance(size := member(file, "metadata.size"), int)
            and not member(file, "resources.isDirectory")
        }

    def send(self, bundle_id: str, local: Path, remote: str) -> None:
        timeout_s = xcrun.TIMEOUT_S + local.stat().st_size / SLOWEST_COPY_BYTES_PER_S
        # Resolved, since the files of a model hub's cache are links.
        paths = ("--source", str(local.resolve()), "--destination", remote)
        done = self._device("copy to", *_container(bundle_id), *paths, timeout_s=timeout_s)
        self._checked(done, f"copying {local.name}")

    def fetch(self, bundle_id: str, remote: str, local: Path) -> bool:
        paths = ("--source", remote, "--destination", str(local.absolute()))
        flags = (*_container(bundle_id), *paths)
        doing = "fetching the reply"
        done = self._retried(lambda: self._device("copy from", *flags, timeout_s=FETCH_TIMEOUT_S), doing)
        if failures.no_such_file(done):
            return False
        self._checked(done, doing)
        return local.is_file()

    def launch(self, bundle_id: str, arguments: Sequence[str], timeout_s: float) -> Ending:
        done = self._device(
            "process launch",
            "--terminate-existing",
            "--console",
            operands=[bundle_id, *arguments],
            timeout_s=timeout_s,
        )
        console = failures.without_progress(_ENDING.sub("", done.output))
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

    def _retried(self, command: Callable[[], Done], doing: str) -> Done:
        """Repeat a command that changes nothing on the phone, while it fails for no known reason."""
        for _ in range(TRIES - 1):
            done = command()
            if not failures.failed(done) or failures.no_such_file(done):
                return done
            if (error := self._explain(done, doing)).id != failures.UNRECOGNIZED:
                raise error
            interrupts.pause(RETRY_PAUSE_S)
        return command()


def _container(bundle_id: str) -> tuple[str, ...]:
    return ("--domain-type", "appDataContainer", "--domain-identifier", bundle_id)
