"""Our runner on the host: each round in a fresh worker process."""

from __future__ import annotations

import json
import runpy
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from orchestrator.base import installation
from orchestrator.base.errors import DeviceError
from orchestrator.base.protocol import Job, Reply, read_reply
from orchestrator.devices import App
from orchestrator.platforms.host import logs
from orchestrator.platforms.host.processes import EXIT, Forked, Spawned, Worker

START_S = 600
"""Importing torch from a cold network disk can take minutes. It does not count towards a round's deadline."""


class HostApp(App):
    def __init__(
        self, start: Callable[[], Worker] | None = None, program: dict[str, Any] | None = None
    ) -> None:
        """With a `program`, workers run that in ExecuTorch's place. `worker` says what it is."""
        self._program = program
        # Forking a process that has loaded system frameworks is unsafe on macOS, and Windows cannot fork.
        self._start = start or (Forked if sys.platform == "linux" else Spawned)
        self.build_id = f"host-{installation.version()}"
        # The worker imports this very file, which need not be of the pinned release.
        if program is None and (file := installation.executorch_file("version.py")):
            self.provenance = {"runtime_version": runpy.run_path(str(file))["__version__"].partition("+")[0]}

    def warm(self) -> None:
        """Start the fork server now, so that its import is no part of the first round."""
        if self._start is Forked:
            with closing(Forked()) as worker:
                _await_start(worker)

    def execute(self, job: Job, timeout_s: float, folder: Path) -> Reply:
        # The binding holds the interpreter's lock during a call, so each calling thread is a process.
        count = (job.calling_threads or 1) if job.kind == "tensor" and job.iterations else 1
        with ExitStack() as stack:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pocketbench-")))
            workers = {
                root / str(index): stack.enter_context(closing(self._start())) for index in range(count)
            }
            for worker in workers.values():
                _await_start(worker)
            reply = _Round(job, self.build_id, timeout_s).run(workers, self._program)
            for name in reply.files():
                folder.mkdir(parents=True, exist_ok=True)
                shutil.move(root / "0" / name, folder / name)
            return reply


class _Round:
    def __init__(self, job: Job, build_id: str, timeout_s: float) -> None:
        self.job, self.build_id, self.timeout_s = job, build_id, timeout_s
        self.deadline = time.monotonic() + timeout_s

    def run(self, workers: dict[Path, Worker], program: dict[str, Any] | None) -> Reply:
        # One at a time, so that no load or warm-up competes with another.
        job = self.job
        for place, worker in workers.items():
            place.mkdir()
            (place / "job.json").write_text(job.model_dump_json(), encoding="utf-8")
            job = job.model_copy(update={"launch_hold_ns": 0})  # The others start after the first one's hold.
            worker.say(json.dumps({"folder": str(place), "build_id": self.build_id, "program": program}))
            if self._hear(worker) == EXIT:  # A lone worker has finished, or one of several has failed.
                return self._reply(place, worker)
        released = time.perf_counter_ns()  # All processes of a machine share this clock.
        for worker in workers.values():
            worker.say(str(released))
        replies = []
        for place, worker in workers.items():
            self._hear(worker)
            replies.append(self._reply(place, worker))
        return _merge(replies)

    def _hear(self, worker: Worker) -> str:
        word = worker.hear(self.deadline)
        if word is None:
            raise DeviceError(
                "app-hung",
                f"The round did not end within {self.timeout_s:.3g} s, so the host worker was stopped. If "
                "the model is this slow, raise --round-timeout.",
            )
        return word

    def _reply(self, place: Path, worker: Worker) -> Reply:
        if (place / "reply.json").exists():
            return read_reply((place / "reply.json").read_bytes(), self.job, self.build_id)
        said = ""
        if (place / "log").exists():
            with (place / "log").open("rb") as log:
                said = logs.tail(log)
        if _ending(worker.exit_code) == "SIGKILL":
            raise DeviceError(
                "app-killed",
                "The host worker was killed (SIGKILL), most often a sign that this machine ran out of "
                "memory. Free some memory or use a smaller model, and run again.",
            )
        raise DeviceError(
            "app-crashed",
            f"The host worker crashed ({_ending(worker.exit_code)}){': ' + said if said else ''}. Check that "
            "the model was exported for the ExecuTorch that is installed, and that its inputs "
            "or tokenizer are the right ones.",
        )


def _merge(replies: list[Reply]) -> Reply:
    """The calling threads' replies as one: the first's, with everyone's samples, memory and faults."""
    if failed := [reply for reply in replies if reply.status != "ok"]:
        return failed[0]
    first = replies[0]
    first.callers = [caller for reply in replies for caller in reply.callers]
    for name in (f"{kind}_memory_bytes" for kind in ("peak", "unreclaimable", "swapped", "load", "run")):
        if getattr(first, name) is not None:
            setattr(first, name, sum(getattr(reply, name) for reply in replies))
    if first.environment.major_faults is not None:
        first.environment.major_faults = sum(reply.environment.major_faults or 0 for reply in replies)
    return first


def _await_start(worker: Worker) -> None:
    if worker.hear(time.monotonic() + START_S) != "up":
        raise DeviceError(
            "runtime-broken",
            f"The ExecuTorch runtime did not start: {worker.start_log() or 'it gave no reason'}. "
            f"Install it again with: {installation.install_command('export')}",
        )


def _ending(exit_code: int | None) -> str:
    if exit_code is None:
        return "its fork server died"
    if -exit_code in set(signal.Signals):
        return signal.Signals(-exit_code).name
    return f"exit code {exit_code:#x}" if exit_code > 255 else f"exit code {exit_code}"  # Windows: a status.
