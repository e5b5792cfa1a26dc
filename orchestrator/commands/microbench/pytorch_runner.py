"""PyTorch itself, on the host: each round in a fresh worker, as ExecuTorch's are."""

from __future__ import annotations

import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

from orchestrator import parse
from orchestrator.base.errors import DeviceError, PocketbenchError, require_extra
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job, Reply
from orchestrator.devices import Device
from orchestrator.options import Options
from orchestrator.platforms.host.app import HostApp
from orchestrator.runners import launch_hold
from orchestrator.runners.base import Counts, Findings, Outcome, Runner

PROGRAM = "orchestrator.commands.microbench.pytorch_round"


class PytorchRunner(Runner):
    """The function `answer` of `PROGRAM` does each round, given `arguments`."""

    name = "pytorch"

    def __init__(self, options: Options, device: Device, arguments: dict[str, Any]) -> None:
        for module in ("torch", "executorch"):
            require_extra("export", module, "Timing PyTorch")
        self._options, self._arguments = options, arguments
        self._threads = options.threads or device.default_threads()
        self.hold_s = launch_hold.seconds(options, device.info)

    def prepare(self, progress: Progress) -> Findings:
        with progress.task(f"host: building and checking {self._options.name}"):
            self.check(progress)
        versions = {"torch_version": metadata.version("torch")}
        return Findings(provenance=versions | launch_hold.provenance(self.hold_s))

    def check(self, progress: Progress, **arguments: Any) -> None:
        """A round that builds and checks what is to be timed, and times nothing."""
        self._execute(Job(threads=self._threads, iterations=0), self.patience_s, arguments)

    def round(self, counts: Counts) -> Outcome:
        job = Job(
            threads=self._threads,
            warmup=counts.warmup,
            iterations=counts.iterations,
            batch=counts.batch,
            budget_ns=counts.budget_ns,
            launch_hold_ns=parse.ns(self.hold_s),
        )
        return Outcome(reply=self._execute(job, counts.timeout_s + self.hold_s, {}))

    def failure(self, message: str, wrong: bool) -> PocketbenchError:
        """With `wrong`, it ran and failed a check, and `message` is whole."""
        return DeviceError("run-failed", f"PyTorch failed: {message[:1500]}. Run `pocketbench doctor`.")

    def _execute(self, job: Job, timeout_s: float, arguments: dict[str, Any]) -> Reply:
        app = HostApp(program={"module": PROGRAM, "arguments": self._arguments | arguments})
        reply = app.execute(job, timeout_s, Path(tempfile.gettempdir()))
        if reply.error:
            raise self.failure(reply.error.message, reply.error.stage == "load")
        launch_hold.require_honoured(job, reply)
        return reply
