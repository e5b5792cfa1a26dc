"""Pushed files. Each is copied beside the app's folder; one launch then hashes it, and keeps or drops it."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from pathlib import Path

from orchestrator import push
from orchestrator.base import digests
from orchestrator.platforms.ios import layout
from orchestrator.platforms.ios.app import IosApp


class Files(push.Store):
    algorithm = "sha256"  # Apple's processors compute it in hardware.

    def __init__(self, app: IosApp) -> None:
        self.label, self.device_id = app.link.info.name, app.link.info.id
        self._app = app
        self._key = self._name = ""

    def holds(self, key: str, name: str, size: int, executable: bool) -> bool:
        sizes, wanted = self._app.link.sizes(self._app.bundle_id), _composed(layout.stored(key, name))
        # Foundation decomposes accents in the names that it writes.
        return any(_composed(found) == wanted and sizes[found] == size for found in sizes)

    def make_room(self) -> int | None:
        return None  # Free space cannot be read, and the app removes leftovers at each launch.

    def send(self, path: Path, temporary: str, advance: Callable[[int], None]) -> None:
        self._key, self._name = digests.digest(path, self.algorithm), push.stored_name(path.name)
        self._app.link.send(self._app.bundle_id, path, layout.incoming(self._key))
        advance(path.stat().st_size)

    def checksum(self, temporary: str, size: int) -> str:
        self._app.admit(self._key, self._name)
        return self._key if self.holds(self._key, self._name, size, False) else ""

    def commit(self, temporary: str, key: str, name: str, executable: bool) -> None:
        """The app did, when the hash matched."""

    def discard(self, temporary: str) -> None:
        """The app did, or will at its next launch."""

    def locate(self, key: str, name: str) -> str:
        return layout.stored(key, name)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
