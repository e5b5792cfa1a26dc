"""Our app on one device: its rounds, its chores and its readings."""

from __future__ import annotations

import base64
import tempfile
import time
from pathlib import Path

from orchestrator.base import protocol
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, TransientError
from orchestrator.base.protocol import Job, Reply
from orchestrator.devices import App
from orchestrator.platforms.ios import crashes, layout, support
from orchestrator.platforms.ios.link import Ending, Installed, Link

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
        support.check_job(job)
        with self.link.running, tempfile.TemporaryDirectory(prefix="pocketbench-") as scratch:
            self._reading = None
            sent, received = Path(scratch, "job.json"), Path(scratch, "reply.json")
            sent.write_bytes(job.model_dump_json().encode())
            self.link.send(self.bundle_id, sent, layout.job(job.id))
            ending = self._launch(["job", job.id], timeout_s)
            if not self.link.fetch(self.bundle_id, layout.reply_file(f"{job.id}.json"), received):
                raise self._no_reply(ending, f"{job.id}.json")
            reply = protocol.read_reply(received.read_bytes(), job, self.build_id)
            for name in reply.files():
                if not self.link.fetch(self.bundle_id, layout.reply_file(name), folder / name):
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

    def admit(self, key: str, name: str) -> None:
        """Have the app store the incoming file under this name, if its hash is `key`."""
        self.chore("admit", key, base64.b64encode(name.encode()).decode())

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
        if error := crashes.refused_tokenizer(ending, self.link.info):
            raise error
        if ending.signal or ending.exit_code:
            raise crashes.explain(ending, self.link.info)
        return ending

    def _no_reply(self, ending: Ending, name: str) -> DeviceError:
        if ending.exit_code is None:
            return crashes.explain(ending, self.link.info)
        return TransientError(
            "reply-missing",
            f"The app finished, but {name} could not be fetched from {self.link.info.name}. Run again.",
        )
