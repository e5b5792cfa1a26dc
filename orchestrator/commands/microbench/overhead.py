"""`overhead`: what each way of running a model costs for one operator, and ExecuTorch for one call."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

from orchestrator import export
from orchestrator.base import digests, metrics, storage
from orchestrator.base.errors import DeviceError, PocketbenchError, UsageError, require_extra
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.commands import run
from orchestrator.commands.microbench.planning import MicrobenchBuilder
from orchestrator.commands.microbench.pytorch_runner import PytorchRunner
from orchestrator.devices import Device
from orchestrator.export import pte
from orchestrator.export.flatbuffer import Reader
from orchestrator.export.model import Model
from orchestrator.measure import case_options
from orchestrator.measure.cases import Case
from orchestrator.options import Options
from orchestrator.results import summary
from orchestrator.results.record import RunRecord
from orchestrator.results.rows import case_of
from orchestrator.runners.profiles import etdump

SOURCE = Path(__file__).with_name("add_loop.py")
LOOP, EMPTY = "add_loop", "empty_call"
ADDS = 1001
"""One add and then a loop of a thousand, as in PyTorch's framework_overhead_benchmark."""
EXECUTORCH = "executorch"
MODES = ("eager", "traced", "export", EXECUTORCH)
SAVED_AS = {"traced": ".pt", "export": ".pt2", EXECUTORCH: ".pte"}
PYTORCH_WARMUP, PYTORCH_ITER = 20, 100
"""Calls in a round. PyTorch's cost is known well enough to need no pilot round."""
CAFFE2_GONE = "Caffe2 is gone from PyTorch. The ExecuTorch rows take the place of its net."


@dataclass(frozen=True, kw_only=True)
class Request:
    op: str = "add_op"
    modes: Collection[str] = ()
    """Each may be a list with commas."""
    eager_mode: bool = False
    benchmark_c2_net: bool = False
    use_throughput_benchmark: bool = False
    debug: bool = False
    save: bool = False

    def chosen(self) -> list[str]:
        if self.op != "add_op":
            raise UsageError(
                "unknown-operator",
                f"--op cannot be {self.op!r:.80}: the only one is add_op. `pocketbench op` times others.",
            )
        named = {part.strip() for mode in self.modes for part in mode.split(",")}
        if unknown := sorted(named - set(MODES)):
            raise UsageError("bad-option", f"--mode cannot be {unknown[0]!r:.80}. Give {', '.join(MODES)}.")
        named |= {
            mode for mode, on in (("eager", self.eager_mode), (EXECUTORCH, self.benchmark_c2_net)) if on
        }
        if self.use_throughput_benchmark and (self.benchmark_c2_net or named == {EXECUTORCH}):
            other = "--benchmark-c2-net" if self.benchmark_c2_net else "--mode executorch alone"
            raise UsageError(
                "bad-option",
                f"--use-throughput-benchmark drives only PyTorch, so it cannot go with {other}. "
                f"{CAFFE2_GONE if self.benchmark_c2_net else ''} Leave one out.".replace("  ", " "),
            )
        return [mode for mode in MODES if mode in named or not named]


def prepared(request: Request, values: Mapping[str, Any]) -> MicrobenchBuilder:
    """Raises for bad usage. Without ExecuTorch no phone is needed, so none is looked for."""
    modes = request.chosen()
    builder = MicrobenchBuilder(values if EXECUTORCH in modes else {"device": ["host"], **values})
    require_extra("export", "torch", "`overhead`")
    return builder


def measure(request: Request, builder: MicrobenchBuilder, progress: Progress) -> RunRecord:
    modes = request.chosen()
    if EXECUTORCH not in modes and builder.devices != [builder.host]:
        raise UsageError(
            "bad-option", "Only ExecuTorch runs on a phone. Add --mode executorch, or leave out --device."
        )
    for mode in modes:
        if mode != EXECUTORCH:
            _add_pytorch(request, builder, mode)
    pairs = _add_executorch(builder) if EXECUTORCH in modes else []
    plan = builder.finish()
    plan.exporter = partial(_export, request)
    for loop, empty in pairs:
        loop.record.empty_call = plan.cases.index(empty)
    if request.benchmark_c2_net:
        plan.problems.append(Problem("caffe2-gone", "warning", CAFFE2_GONE))
    record = run.execute(plan, builder.run_options, progress)
    _explain_missing(record, [loop for loop, empty in pairs if empty.record.state == "measured"])
    return record


def _explain_missing(record: RunRecord, loops: list[Case]) -> None:
    shown = {case_of(row.series) for row in summary.summarize(record).rows}
    for loop in loops:
        if loop.record.state == "measured" and loop.record.key not in shown:
            message = "The loop took no longer than the empty call, so noise hid its adds. Run again."
            loop.report(Problem("overhead-unresolved", "error", message))


def _add_pytorch(request: Request, builder: MicrobenchBuilder, mode: str) -> None:
    given, threaded = builder.options, request.use_throughput_benchmark
    options = replace(
        given,
        name=LOOP,
        warmup=PYTORCH_WARMUP if given.warmup is None else given.warmup,
        iter=given.iter or PYTORCH_ITER,
    )
    workload = {"operators": ADDS} | ({"throughput_benchmark": True} if threaded else {})
    case = builder.add_pytorch(mode, options, [metrics.OPERATOR_TIME.name], **workload)
    case.make_runner = partial(_LoopRunner, options, request=request, mode=mode)


class _LoopRunner(PytorchRunner):
    def __init__(self, options: Options, device: Device, request: Request, mode: str) -> None:
        key = case_options.fingerprint(digests.digest(SOURCE), ADDS, metadata.version("torch"))
        arguments = {
            "mode": mode,
            "adds": ADDS,
            "code": str(storage.cache() / "exports" / "known" / f"{key}.txt"),
            "throughput_benchmark": request.use_throughput_benchmark,
        }
        super().__init__(options, device, arguments)
        self._request, self._mode = request, mode

    def check(self, progress: Progress, **arguments: Any) -> None:
        saved = _saved_as(self._mode) if self._request.save and self._mode in SAVED_AS else None
        with tempfile.TemporaryDirectory() as folder:
            graph = Path(folder) / "graph.txt"
            super().check(progress, graph_file=str(graph), saved=saved and str(saved))
            if self._request.debug:
                for line in (f"{self._mode}:", *graph.read_text(encoding="utf-8").strip().splitlines()):
                    progress.note(line)
        if saved:
            progress.note(f"Saved {saved}")

    def failure(self, message: str, wrong: bool) -> PocketbenchError:
        return DeviceError("adds-lost", message) if wrong else super().failure(message, wrong)


def _add_executorch(builder: MicrobenchBuilder) -> list[tuple[Case, Case]]:
    # A delegate would take the whole chain as one call, and hide the runtime's cost for each operator.
    loop = replace(builder.options, model=f"{SOURCE}:add_loop", name=LOOP, backend="portable", tolerance=0.0)
    # Counts that suit the loop would time this far shorter call one clock reading at a time.
    empty = replace(loop, name=EMPTY, warmup=None, iter=None)
    return [
        (
            builder.add_app(device, loop, [metrics.OPERATOR_TIME.name], operators=ADDS),
            builder.add_app(device, empty, [metrics.INFERENCE_LATENCY.name]),
        )
        for device in builder.devices
    ]


def _export(request: Request, options: Options, progress: Progress) -> Model:
    adds = ADDS if options.name == LOOP else 0
    model = export.obtain(options, progress, {"adds": adds}, content=f"{digests.digest(SOURCE)} {adds}")
    if (found := instructions(model.path)) != ["aten::add.out"] * adds:
        raise PocketbenchError(
            "adds-lost",
            f"The .pte should hold {adds} adds alone, but has {found.count('aten::add.out')} among "
            f"{len(found)} instructions. Use the ExecuTorch of the 'export' extra.",
        )
    if adds:
        _show(request, model, progress)
    return model


def instructions(path: Path) -> list[str]:
    """What `forward` does, step by step: each operator's name, or `other`."""
    plans = Reader(path.read_bytes()).root().tables(pte.PLANS)
    plan = next(plan for plan in plans if plan.text(pte.NAME) == "forward")
    names = [f"{table.text(0)}.{table.text(1)}" for table in plan.tables(pte.OPERATORS)]
    return [
        names[call.number(0, "i")]
        if step.number(0, "B") == etdump.KERNEL_CALL and (call := step.table(1))
        else "other"
        for chain in plan.tables(etdump.CHAINS)
        for step in chain.tables(etdump.INSTRUCTIONS)
    ]


def _show(request: Request, model: Model, progress: Progress) -> None:
    if request.debug:
        progress.note(f"{EXECUTORCH}: {ADDS} calls of aten::add.out, in {model.path}")
    if request.save:
        with storage.replacing(saved := _saved_as(EXECUTORCH)) as part:
            shutil.copyfile(model.path, part)
        progress.note(f"Saved {saved}")


def _saved_as(mode: str) -> Path:
    return Path(LOOP + SAVED_AS[mode]).absolute()
