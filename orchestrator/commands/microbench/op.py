"""`op`: one operator at one size, on ExecuTorch, beside its rival kernel where that is installed."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from orchestrator import export
from orchestrator.base import digests, metrics, storage
from orchestrator.base.errors import PocketbenchError, UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.commands import run
from orchestrator.commands.microbench import footprint
from orchestrator.commands.microbench.catalog import Operator
from orchestrator.commands.microbench.footprint import Footprint
from orchestrator.commands.microbench.planning import MicrobenchBuilder
from orchestrator.commands.microbench.pytorch_runner import PytorchRunner
from orchestrator.devices import Device
from orchestrator.export.model import Model
from orchestrator.options import Options
from orchestrator.platforms.host import memory
from orchestrator.results.record import RunRecord
from orchestrator.runners.app import AppRunner
from orchestrator.runners.base import Findings

HARNESS = Path(__file__).with_name("harness.py")
REPORTED = (metrics.INFERENCE_LATENCY.name, metrics.BANDWIDTH.name)


def prepared(operator: Operator, values: Mapping[str, Any]) -> MicrobenchBuilder:
    defaults = {"name": operator.name, "backend": operator.backend or "xnnpack"}
    return MicrobenchBuilder({**defaults, **values, "model": f"{HARNESS}:operator"})


def measure(
    operator: Operator, arguments: dict[str, Any], builder: MicrobenchBuilder, progress: Progress
) -> RunRecord:
    options = builder.options
    # All the sizes are in the series, since a default may change.
    sizes = ",".join(f"{name}={value}" for name, value in sorted(arguments.items()))
    ours = [builder.add_app(device, options, REPORTED, arguments=sizes) for device in builder.devices]
    if not any(case.pending for case in ours):
        return run.execute(builder.finish(), builder.run_options, progress)
    source = {"path": str(operator.path), "function": operator.function, "arguments": arguments}
    model, size = _export(operator, options, source, progress)
    if operator.rival and operator.rival.isidentifier() and find_spec(operator.rival):
        theirs = replace(options, backend=None, quant=None, compute_units=None, trace=None)
        rival = builder.add_pytorch(operator.rival, theirs, REPORTED, arguments=sizes)
        rival.make_runner = partial(_RivalRunner, theirs, source=source, package=operator.rival)
    plan = builder.finish()
    for case in (case for case in plan.cases if case.pending):
        case.make_runner = case.make_runner or partial(_SizedRunner, case.options, model=model, size=size)
        if case.record.quantization == "none":  # The bytes were counted before quantizing.
            case.record.settings["bytes_moved"] = size.bytes_moved
    return run.execute(plan, builder.run_options, progress)


def _export(
    operator: Operator, options: Options, source: dict[str, Any], progress: Progress
) -> tuple[Model, Footprint]:
    """Only a trace gives the footprint, so it is kept beside the cached model."""
    content = json.dumps([digests.digest(HARNESS), digests.digest(operator.path), source["arguments"]])
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "footprint.json"
        arguments = source | {"free_bytes": memory.available(), "report": str(report)}
        # A user's own function may read other files, so only a trace can tell whether it has changed.
        model = export.obtain(options, progress, arguments, content if operator.built_in else None)
        kept = model.path.with_name(report.name)
        if not (report.exists() or kept.exists()):  # The run that exported it was killed just then.
            export.obtain(options, progress, arguments)
        if report.exists():
            storage.write_text(kept, report.read_text(encoding="utf-8"))
    return model, Footprint(**json.loads(kept.read_bytes()))


class _SizedRunner(AppRunner):
    def __init__(self, options: Options, device: Device, model: Model, size: Footprint) -> None:
        super().__init__(replace(options, check_outputs=True), device, model)
        self._footprint = size

    def prepare(self, progress: Progress) -> Findings:
        self._device.app(self._options, progress)  # On an iPhone, it is the app that reads the memory.
        free_bytes = self._device.conditions().available_memory_bytes
        footprint.refuse_run(self._footprint, self._device.info.name, free_bytes)
        return super().prepare(progress)


class _RivalRunner(PytorchRunner):
    def __init__(self, options: Options, device: Device, source: dict[str, Any], package: str) -> None:
        super().__init__(options, device, {"mode": "rival", **source})
        self._package = package

    def failure(self, message: str, wrong: bool) -> PocketbenchError:
        if wrong:
            return PocketbenchError("output-mismatch", message)
        return UnsupportedError(
            "rival-unavailable",
            f"{self._package} is installed, but its kernel did not run: {message.rstrip('.')[:600]}. Install "
            "the build of it that matches this PyTorch.",
        )
