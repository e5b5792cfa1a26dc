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
from orchestrator.base import metrics
from orchestrator.base.errors import PocketbenchError, UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.commands import run
from orchestrator.commands.microbench import footprint
from orchestrator.commands.microbench.catalog import Operator
from orchestrator.commands.microbench.footprint import Footprint
from orchestrator.commands.microbench.planning import PYTORCH_ROUND, Bench, CheckedRunner, Facts, exported
from orchestrator.commands.microbench.pytorch_runner import PytorchRunner
from orchestrator.devices import Device
from orchestrator.export.model import Model
from orchestrator.options import Options
from orchestrator.platforms.host import memory
from orchestrator.results.record import RunRecord
from orchestrator.runners.base import Findings

HARNESS = Path(__file__).with_name("harness.py")
REPORTED = (metrics.INFERENCE_LATENCY.name, metrics.BANDWIDTH.name)


def prepared(operator: Operator, values: Mapping[str, Any]) -> Bench:
    defaults = {"name": operator.name, "backend": operator.backend or "xnnpack"}
    return Bench({**defaults, **values, "model": f"{HARNESS}:operator"})


def measure(operator: Operator, arguments: dict[str, Any], bench: Bench, progress: Progress) -> RunRecord:
    options = bench.options
    # All the sizes are in the series, since a default may change.
    work = {"arguments": ",".join(f"{name}={value}" for name, value in sorted(arguments.items()))}
    ours = [
        bench.add(device, _own_trace(options, number, bench), options.backend or "", "app", REPORTED, work)
        for number, device in enumerate(bench.devices, 1)
    ]
    if pending := [case for case in ours if case.pending]:
        source = {"path": str(operator.path), "function": operator.function, "arguments": arguments}
        make = partial(_export, options, source, progress)
        files = (HARNESS, operator.path)
        model, facts = exported(options, files, arguments, make) if operator.built_in else make()
        size = Footprint(**facts)
        for case in pending:
            case.make_runner = partial(_SizedRunner, case.options, model=model, size=size)
        if operator.rival and operator.rival.isidentifier() and find_spec(operator.rival):
            theirs = replace(options, backend=None, quant=None, compute_units=None)
            rival = bench.add(bench.host, theirs, operator.rival, PytorchRunner.name, REPORTED, work)
            rival.make_runner = partial(_RivalRunner, theirs, source=source, package=operator.rival)
            pending.append(rival)
        for case in pending:
            if case.record.quantization == "none":  # The bytes were counted before quantizing.
                case.record.settings["bytes_moved"] = size.bytes_moved
    return run.execute(bench.plan(), bench.whole, progress)


def _own_trace(options: Options, number: int, bench: Bench) -> Options:
    if options.trace and len(bench.devices) > 1:
        return replace(options, trace=options.trace.with_stem(f"{options.trace.stem}-{number}"))
    return options


def _export(options: Options, source: dict[str, Any], progress: Progress) -> tuple[Model, Facts]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "footprint.json"
        model = export.obtain(
            options, progress, source | {"free_bytes": memory.available(), "report": str(report)}
        )
        return model, json.loads(report.read_bytes())


class _SizedRunner(CheckedRunner):
    def __init__(self, options: Options, device: Device, model: Model, size: Footprint) -> None:
        super().__init__(options, device, model)
        self._footprint = size

    def prepare(self, progress: Progress) -> Findings:
        self._device.app(self._options, progress)  # On an iPhone, it is the app that reads the memory.
        free_bytes = self._device.conditions().available_memory_bytes
        footprint.refuse_run(self._footprint, self._device.info.name, free_bytes)
        return super().prepare(progress)


class _RivalRunner(PytorchRunner):
    def __init__(self, options: Options, device: Device, source: dict[str, Any], package: str) -> None:
        super().__init__(options, device, PYTORCH_ROUND, {"mode": "rival", **source})
        self._package = package

    def failure(self, message: str, wrong: bool) -> PocketbenchError:
        if wrong:
            return PocketbenchError("output-mismatch", message)
        return UnsupportedError(
            "rival-unavailable",
            f"{self._package} is installed, but its kernel did not run: {message.rstrip('.')[:600]}. Install "
            "the build of it that matches this PyTorch.",
        )
