"""What a phone and a simulator each do in their own way. Remote paths are relative to an app's container."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base.errors import DeviceError
from orchestrator.devices import DeviceInfo
from orchestrator.platforms.ios import failures, xcrun
from orchestrator.platforms.ios.xcrun import Done

INSTALL_TIMEOUT_S = 600.0


@dataclass(frozen=True)
class Installed:
    bundle_id: str
    build_id: str


@dataclass(frozen=True)
class Ending:
    """How a launch ended. With no code, no signal and no hang, the tool did not say."""

    console: str
    exit_code: int | None = None
    signal: int | None = None
    hung: bool = False


class Link(ABC):
    is_simulator = False
    oldest_xcode = xcrun.OLDEST_XCODE

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self.running = threading.RLock()
        """Held while the app runs, since a second launch would end the first."""

    @abstractmethod
    def installed(self) -> list[Installed]:
        """Every copy of our app."""

    @abstractmethod
    def install(self, path: Path) -> None:
        """Install over an earlier build, keeping its files."""

    @abstractmethod
    def sizes(self, bundle_id: str) -> dict[str, int]:
        """The size of every file under `Documents`, by its path."""

    @abstractmethod
    def send(self, bundle_id: str, local: Path, remote: str) -> None:
        """`remote` must lie directly in `Documents`: see `layout`."""

    @abstractmethod
    def fetch(self, bundle_id: str, remote: str, local: Path) -> bool:
        """False if there is no such file."""

    @abstractmethod
    def launch(self, bundle_id: str, arguments: Sequence[str], timeout_s: float) -> Ending:
        """Start the app in a fresh process and wait for its end. At the deadline, end it."""

    def locked(self) -> bool | None:
        return None

    def _checked(self, done: Done, doing: str) -> Done:
        if failures.failed(done):
            raise self._explain(done, doing)
        return done

    def _explain(self, done: Done, doing: str) -> DeviceError:
        error = failures.explain(done, self.info, doing)
        # A locked phone refuses its apps' files without saying why.
        if error.id == failures.UNRECOGNIZED and self.locked():
            return DeviceError("device-locked", f"{self.info.name} is locked. {failures.UNLOCK}")
        return error
