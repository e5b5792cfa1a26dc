"""Our app on one device: its rounds, its files and its readings."""

from __future__ import annotations

import tempfile
import time
import unicodedata
from collections.abc import Callable
from pathlib import Path

from orchestrator import digests, protocol, push
from orchestrator.devices import App, Conditions
from orchestrator.errors import DeviceError, TransientError, UnsupportedError
from orchestrator.platforms.ios.link import Ending, Installed, Link
from orchestrator.protocol import Job, Reply

ROOT = "Documents/pocketbench"
"""As in ios_app/Core/Store.swift."""
CHORE_TIMEOUT_S = 300.0
LAUNCH_ALLOWANCE_S = 3.0
"""Added to a round's deadline, for reaching the phone and bringing the app to the front."""
FRESH_S = 5.0
"""How long a reply's readings stand in for a probe, which costs a launch."""
SIGKILL = 9


class IosApp(App):
    def __init__(self, link: Link, installed: Installed) -> None:
        self.link = link
        self.bundle_id = installed.bundle_id
        self.build_id = installed.build_id
        self.provenance = {"bundle_id": installed.bundle_id}
        self._reading: tuple[float, Conditions] | None = None

    def execute(self, job: Job, timeout_s: float, folder: Path) -> Reply:
        _refuse_unsupported(job)
        with self.link.running, tempfile.TemporaryDirectory(prefix="pocketbench-") as scratch:
            self._reading = None
            sent, received = Path(scratch, "job.json"), Path(scratch, "reply.json")
            sent.write_bytes(job.model_dump_json().encode())
            self.link.send(self.bundle_id, sent, f"{ROOT}/jobs/{job.id}.json")
            ending = self._launch(["job", job.id], timeout_s)
            if not self.link.fetch(self.bundle_id, f"{ROOT}/replies/{job.id}.json", received):
                raise self._no_reply(ending, f"{job.id}.json")
            reply = protocol.read_reply(received.read_bytes(), job, self.build_id)
            for name in reply.files():
                if not self.link.fetch(self.bundle_id, f"{ROOT}/replies/{name}", folder / name):
                    raise self._no_reply(Ending("", exit_code=0), name)
            shared = {"thermal_status", "battery_percent", "charging", "power_saving"}
            self._reading = time.monotonic(), Conditions(**reply.environment.model_dump(include=shared))
            return reply

    def conditions(self) -> Conditions:
        """Only the app can read the sensors, and launching it would end a round that is under way."""
        if not self.link.running.acquire(blocking=False):
            return Conditions()
        try:
            if not self._reading or time.monotonic() - self._reading[0] > FRESH_S:
                self.execute(Job(kind="probe"), CHORE_TIMEOUT_S, Path())
            return self._reading[1] if self._reading else Conditions()
        finally:
            self.link.running.release()

    def chore(self, *arguments: str) -> None:
        """Launch the app for something other than a job."""
        with self.link.running:
            self._launch(list(arguments), CHORE_TIMEOUT_S)

    def _launch(self, arguments: list[str], timeout_s: float) -> Ending:
        ending = self.link.launch(self.bundle_id, arguments, timeout_s + LAUNCH_ALLOWANCE_S)
        name = self.link.info.name
        if ending.hung:
            raise DeviceError(
                "app-hung",
                f"The app on {name} did not finish in {timeout_s:.0f} s, and was stopped. Keep the phone "
                "unlocked with the app in front. If the model is that slow, raise --round-timeout.",
            )
        if ending.signal == SIGKILL:
            raise DeviceError(
                "app-killed",
                f"iOS killed the app on {name}, most likely for using too much memory. Quantize the model or "
                "shorten --context-length; or raise the limit with --team ID --increased-memory.",
            )
        if ending.signal or ending.exit_code:
            raise self._crashed(ending)
        return ending

    def _crashed(self, ending: Ending) -> DeviceError:
        info, said = self.link.info, "\n".join(ending.console.strip().splitlines()[-8:])[-1000:]
        if "pocketbench: " in said and "space" in said:
            return push.device_full(info.name, info.id, "the app could not write its files")
        how = f" (signal {ending.signal})" if ending.signal else ""
        return DeviceError(
            "app-crashed",
            f"The app crashed on {info.name}{how}. Check that the model, its inputs and its tokenizer belong "
            "together, by trying them with -d host." + (f" It said:\n{said}" if said else ""),
        )

    def _no_reply(self, ending: Ending, name: str) -> DeviceError:
        if ending.exit_code is None:
            return self._crashed(ending)
        return TransientError(
            "reply-missing",
            f"The app finished, but {name} could not be fetched from {self.link.info.name}. Run again.",
        )


class Files(push.Store):
    """A file is copied to `incoming/<key>/`. One launch of the app then hashes it, and keeps or drops it."""

    algorithm = "sha256"  # Apple's processors compute it in hardware.

    def __init__(self, app: IosApp) -> None:
        self.label, self.device_id = app.link.info.name, app.link.info.id
        self._app = app
        self._key = self._name = ""

    def holds(self, key: str, name: str, size: int, executable: bool) -> bool:
        sizes = self._app.link.sizes(self._app.bundle_id, f"{ROOT}/files/{key}")
        # Foundation decomposes accents in the names that it writes.
        return any(_composed(found) == _composed(name) and sizes[found] == size for found in sizes)

    def make_room(self) -> int | None:
        return None  # Free space cannot be read, and the app removes leftovers at each launch.

    def send(self, path: Path, temporary: str, advance: Callable[[int], None]) -> None:
        self._key, self._name = digests.digest(path, self.algorithm), push.stored_name(path.name)
        self._app.link.send(self._app.bundle_id, path, f"{ROOT}/incoming/{self._key}/{self._name}")
        advance(path.stat().st_size)

    def checksum(self, temporary: str, size: int) -> str:
        self._app.chore("admit", self._key)
        return self._key if self.holds(self._key, self._name, size, False) else ""

    def commit(self, temporary: str, key: str, name: str, executable: bool) -> None:
        """The app did, when the hash matched."""

    def discard(self, temporary: str) -> None:
        """The app did, or will at its next launch."""

    def locate(self, key: str, name: str) -> str:
        return f"{ROOT}/files/{key}/{name}"


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _refuse_unsupported(job: Job) -> None:
    """`Support` cannot say these, since the options alone do not tell an LLM from a tensor model."""
    asked = {
        "--weights": job.data_files,
        "--method": job.method != "forward",
        "--load-mode": job.load_mode not in (None, "mmap"),
        "--calling-threads": job.calling_threads,
    }
    if job.kind == "llm" and (flags := [flag for flag, given in asked.items() if given]):
        raise UnsupportedError(
            "option-unsupported",
            f"ExecuTorch's LLM runner for iOS has no setting for {' or '.join(flags)}. Leave it out.",
        )
