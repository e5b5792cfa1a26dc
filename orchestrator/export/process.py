"""The child process that does all torch work, which keeps out its noise and aborts, and can be stopped.

Requests and answers are lines of JSON. The child ends when its standard input closes, so it dies with us.
"""

from __future__ import annotations

import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from orchestrator.base import installation, polling, runtime_log
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress, Task

MAX_LOG_LINE, LOG_LINES = 4000, 500


class Killed(PocketbenchError):
    """The system ended the child, as it does when memory runs out."""


class Stopped(Exception):
    """The caller no longer wants the export."""


class Child:
    """Starts at the first request, and again after any that fails."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, title: str, progress: Progress, task: Task, operation: str, **arguments: Any) -> Any:
        """Call a method of the child's `Session`."""
        try:
            self._progress = progress
            return self._ask(title, {"operation": operation, **arguments}, task)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.wait()
            with suppress(OSError):
                process.stdin.close()  # type: ignore[union-attr]
            self._scratch.cleanup()

    def _ask(self, title: str, request: dict[str, Any], task: Task) -> Any:
        stage = "starting PyTorch"
        if not self._process:
            task.describe(f"{title}: {stage}")
        process = self._process or self._start()
        self._log.clear()
        assert process.stdin
        with suppress(OSError):  # A child that has died is explained below.
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        while (message := polling.wait(self._next_message)) is not None:
            if "stage" in message:
                stage = message["stage"]
                task.describe(f"{title}: {stage}")
            elif "left_s" in message:
                task.expect(message["left_s"])
            elif "result" in message:
                return message["result"]
            elif "id" in message:
                raise (UsageError if message["usage"] else PocketbenchError)(
                    message["id"], message["message"]
                )
            else:
                raise _failed(title, stage, self._runtime_reason(request) or message["failure"])
        code = process.wait()
        self._logger.join(1)
        if code == -getattr(signal, "SIGKILL", 9):
            failure = _failed(title, stage, "the process was killed, most likely for lack of memory")
            raise Killed(failure.id, failure.message)
        ending = f"died ({signal.strsignal(-code)})" if code < 0 else f"ended with status {code}"
        last = f" after printing: {self._log[-1][:300]}" if self._log else ""
        raise _failed(title, stage, f"the process {ending}{last}")

    def _next_message(self, timeout: float) -> dict[str, Any] | None:
        if (stop := _stop.get()) and stop.is_set():
            raise Stopped
        return self._messages.get(timeout=timeout)

    def _runtime_reason(self, request: dict[str, Any]) -> str | None:
        """The runtime raises only a code, and logs the reason. The log is whole once the child has ended."""
        if request["operation"] != "check":
            return None
        self.close()
        self._logger.join(1)
        return runtime_log.reason("\n".join(self._log.copy()))

    def _start(self) -> subprocess.Popen[bytes]:
        # Upstream's serializers leave large temporary files behind when they are killed.
        self._scratch = tempfile.TemporaryDirectory(prefix="pocketbench-", ignore_cleanup_errors=True)
        environment = {
            "TMPDIR": self._scratch.name,
            "PYTHONIOENCODING": "utf-8:backslashreplace",
            "PYTHONUNBUFFERED": "1",
            # Sets are iterated during lowering, and equal recipes should give equal files.
            "PYTHONHASHSEED": "0",
            # PyTorch's threads otherwise spin while they wait, which is several times slower on a busy host.
            "OMP_WAIT_POLICY": "PASSIVE",
            # Without it, a module that imports ExecuTorch's Qualcomm backend has Qualcomm's SDK downloaded.
            "QNN_SDK_ROOT": os.environ.get("QNN_SDK_ROOT", ""),
        }
        # The Windows wheel ships flatc.exe but looks for `flatc`, and then needs this variable or the PATH.
        if flatc := installation.executorch_file("data/bin/flatc.exe"):
            environment["FLATC_EXECUTABLE"] = os.environ.get("FLATC_EXECUTABLE") or str(flatc)
        process = self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "orchestrator.export.child", self._scratch.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | environment,
        )
        messages: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        log: deque[str] = deque(maxlen=LOG_LINES)

        def read_messages() -> None:
            assert process.stdout
            with process.stdout:
                for line in process.stdout:
                    with suppress(ValueError):  # Printed while Python started, or cut by a crash.
                        messages.put(json.loads(line))

        def report_end() -> None:
            process.wait()
            reader.join(1)  # A process that the model's code forked can hold the pipe open for ever.
            messages.put(None)

        def read_log() -> None:
            assert process.stderr
            with process.stderr:
                while line := process.stderr.readline(MAX_LOG_LINE):
                    if text := line.decode("utf-8", "replace").rstrip():
                        log.append(text)
                        self._progress.detail(text)

        self._messages, self._log = messages, log
        self._logger = threading.Thread(target=read_log, daemon=True)
        self._logger.start()
        reader = threading.Thread(target=read_messages, daemon=True)
        reader.start()
        threading.Thread(target=report_end, daemon=True).start()
        return process


def _failed(title: str, stage: str, cause: str) -> PocketbenchError:
    return PocketbenchError(
        "export-failed",
        f"{title} failed while {stage}: {cause.rstrip('.')}. Run again with --verbose for the whole log.",
    )


_shared: ContextVar[Child | None] = ContextVar("child", default=None)
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@contextmanager
def stopped_by(event: threading.Event) -> Iterator[None]:
    """Let another thread end this thread's exports: each then kills its child, and raises `Stopped`."""
    token = _stop.set(event)
    try:
        yield
    finally:
        _stop.reset(token)


@contextmanager
def one_process() -> Iterator[Child]:
    """Let the exports of this thread share a child for the length of the block, so torch is imported once."""
    if child := _shared.get():
        yield child
        return
    child = Child()
    token = _shared.set(child)
    try:
        yield child
    finally:
        _shared.reset(token)
        child.close()


@contextmanager
def another_process() -> Iterator[None]:
    """Give this thread a new child for the block. A child serves one thread, and another has the old one."""
    token = _shared.set(None)
    try:
        with one_process():
            yield
    finally:
        _shared.reset(token)
