"""What a check works with: a device's app, the suite's files on that device, and ways to state a demand."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.base.errors import UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Failure, Input, Job, Reply
from orchestrator.devices import ANY_MODEL, Device, ModelKind
from orchestrator.options import Options, flag
from orchestrator.runners.conformance import expected as expected_values

TIMEOUT_S = 120.0


class Nonconforming(Exception):
    """The runner broke the protocol."""


class NotApplicable(Exception):
    """The device has said that it cannot do what the check is about."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Nonconforming(otherwise)


def same(what: str, found: object, expected: object) -> None:
    require(found == expected, f"{what}: expected {expected!r}, found {found!r}")


class Bench:
    def __init__(self, device: Device, options: Options, progress: Progress, folder: Path) -> None:
        self.device, self.options, self.progress, self.folder = device, options, progress, folder
        self.support = device.support(options)
        self.app = device.app(options, progress)
        self._sent: dict[Path, str] = {}

    def refusal(self, kind: ModelKind = ANY_MODEL, **settings: Any) -> str | None:
        """Why the device refuses these options, if it does."""
        refused = self.device.support(replace(self.options, **settings), kind).refused
        return next(
            (f"{flag(name)} is refused: {refused[name]}" for name in settings if name in refused), None
        )

    def needs(self, kind: ModelKind = ANY_MODEL, **settings: Any) -> None:
        if reason := self.refusal(kind, **settings):
            raise NotApplicable(reason)

    def model(self, name: str) -> str:
        return self._put(expected_values.MODELS / name)

    def file(self, name: str, content: bytes) -> str:
        path = self.folder / "sent" / hashlib.sha256(content).hexdigest()[:16] / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return self._put(path)

    def _put(self, path: Path) -> str:
        if path not in self._sent:
            self._sent[path] = self.device.put(path, self.progress)
        return self._sent[path]

    def tensor(self, array: NDArray[Any], dtype: str | None = None) -> Input:
        file = self.file("input.bin", array.tobytes())
        return Input(dtype=dtype or array.dtype.name, shape=list(array.shape), file=file)

    def affine(self, **fields: Any) -> Job:
        inputs = [self.tensor(np.array(expected_values.X, np.float32))]
        return Job.model_validate({"model": self.model("affine.pte"), "inputs": inputs} | fields)

    def counter(self, **fields: Any) -> Job:
        """A job whose output is the number of calls so far."""
        return Job(model=self.model("methods.pte"), inputs=[self.tensor(np.ones(1, np.float32))], **fields)

    def execute(self, job: Job, timeout_s: float = TIMEOUT_S) -> Reply:
        """Do a round, and demand that exactly the files that the reply names came with it."""
        folder = self.folder / job.id
        folder.mkdir()
        reply = self.app.execute(job, timeout_s, folder)
        same("the files of the reply", sorted(path.name for path in folder.iterdir()), sorted(reply.files()))
        return reply

    def ok(self, job: Job, *, refusable: bool = False) -> Reply:
        """`refusable` is for what a runtime offers to only one kind of model, which `Support` cannot say."""
        try:
            reply = self.execute(job)
        except UnsupportedError as error:
            if refusable:
                raise NotApplicable(error.message) from None
            raise
        if refusable and reply.error and reply.error.stage == "job":
            raise NotApplicable(reply.error.message)
        if reply.error:
            raise Nonconforming(f"a sound job failed at '{reply.error.stage}': {reply.error.message}")
        same("status", reply.status, "ok")
        return reply

    def failure(self, job: Job, *stages: str, code: int | None = None) -> Failure:
        reply = self.execute(job)
        same("status", reply.status, "error")
        if reply.error is None or not reply.error.message:
            raise Nonconforming("the failure came without a message")
        require(reply.error.stage in stages, f"the stage is '{reply.error.stage}', not {' or '.join(stages)}")
        require(not (reply.samples_ns or reply.callers or reply.generations), "a failed round gave samples")
        if code is not None:
            same("ExecuTorch's error code", reply.error.code, code)
        return reply.error

    def received(self, reply: Reply, name: str | None) -> Path:
        if name is None:
            raise Nonconforming("a file that was asked for is not in the reply")
        return self.folder / reply.job_id / name


@contextmanager
def open_bench(device: Device, options: Options, progress: Progress) -> Iterator[Bench]:
    """Install the app if need be. The caller holds the device's lock."""
    with tempfile.TemporaryDirectory(prefix="pocketbench-") as folder, device.session(options):
        yield Bench(device, options, progress, Path(folder))
