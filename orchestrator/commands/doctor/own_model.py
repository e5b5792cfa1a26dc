"""The self-test's round of a user's own .pte. We cannot make an NPU's file, so only theirs can try one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from orchestrator import export, parse, runners
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.base.provenance import ON_THE_CPU, QNN_RUNTIME
from orchestrator.devices import Check, Device
from orchestrator.export.model import Model
from orchestrator.measure import npu_cases
from orchestrator.options import Options
from orchestrator.runners.base import Counts, Runner

NAME = "your model"
CALLS = Counts(warmup=1, iterations=5)


class OwnModel:
    """Its constructor refuses a file that cannot run on the device, and sends nothing."""

    def __init__(self, location: str, options: Options, device: Device, progress: Progress) -> None:
        self._options, self._device = replace(options, model=location), device
        try:
            if export.describe(self._options).action not in ("ready", "download"):
                raise UsageError("bad-option", f"The self-test takes a ready .pte, and {location} is none.")
            self._model: Model = export.obtain(self._options, progress)
        except PocketbenchError as refusal:
            raise npu_cases.with_way_on(refusal, self._options) from None
        self._runner: Runner = runners.kind(options.runner)(self._options, device, self._model)

    def checks(self, progress: Progress) -> Iterator[Check]:
        """One round, in the app that this file needs. A failure is raised, with its cause."""
        with progress.task(f"Self-test: {self._model.name}"), self._device.session(self._options):
            findings = self._runner.prepare(progress)
            reply = self._runner.round(CALLS).reply
        assert reply and reply.load_ns
        target, chip = self._model.program.npu, self._device.info.chip or "an unnamed chip"
        facts = [
            f"{self._model.backend} on {chip}",
            *(
                f"{name.replace('_', ' ')} {value}"
                for name, value in (target.settings if target else {}).items()
            ),
            findings.provenance.get(QNN_RUNTIME),
            findings.provenance.get(ON_THE_CPU),
            f"it loaded in {parse.ms(reply.load_ns):.1f} ms",
            reply.samples_ns and f"a call took {parse.ms(median(reply.samples_ns)):.3f} ms",
        ]
        yield Check(NAME, "ok", "; ".join(map(str, filter(None, facts))))
        yield from (Check(problem.id, "warning", problem.message) for problem in findings.problems)
        if target and reply.peak_memory_bytes:
            # A peak below the file's size shows that the weights lie where the process's counters do not see.
            sizes = (parse.mb(size) for size in (reply.peak_memory_bytes, self._model.path.stat().st_size))
            detail = "a peak of {:.0f} MB for a file of {:.0f} MB; the NPU's own buffers are not counted"
            yield Check("its memory", "ok", detail.format(*sizes))
