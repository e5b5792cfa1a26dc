"""A round of PyTorch itself, in a host worker: a form of the add loop, or an operator's rival kernel.

A job with no iterations makes the graph, checks it and writes the files that `arguments` name.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import torch

from orchestrator import parse
from orchestrator.base import protocol, storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.protocol import Failure, Job, Reply
from orchestrator.commands.microbench.add_loop import add_loop
from orchestrator.platforms.host.worker import timing

HONOURED = ("id", "threads", "warmup", "iterations", "batch", "launch_hold_ns")
JIT_WARMUP = 3
"""TorchScript profiles its first call, and optimizes the graph during its second."""


def answer(text: bytes, build_id: str, *, mode: str, **arguments: Any) -> Reply:
    job = Job.model_validate_json(text)
    reply = Reply(version=protocol.VERSION, job_id=job.id, build_id=build_id, status="ok")
    reply.runtime_version = f"torch {torch.__version__}"
    timing.wait_until(perf_counter_ns() + job.launch_hold_ns)
    reply.honoured = [key for key in HONOURED if key in job.model_fields_set]
    torch.set_num_threads(job.threads or 1)
    reply.threads = torch.get_num_threads()
    try:
        if mode == "rival":
            _time(_rival(job, **arguments), (), job, reply)
        else:
            measure = _time_threaded if arguments.pop("throughput_benchmark") else _time
            measure(*_loop(mode, **arguments), job, reply)
    except Exception as error:  # noqa: BLE001  A rival is the user's code.
        known = isinstance(error, PocketbenchError)
        message = str(error) if known else f"{type(error).__name__}: {error}"
        reply.status, reply.error = "error", Failure(stage="load" if known else "run", message=message)
    return reply


def _time(call: Callable[..., Any], inputs: Sequence[Any], job: Job, reply: Reply) -> None:
    def sample(batch: int) -> int:
        calls = range(batch)
        start = perf_counter_ns()
        for _ in calls:
            call(*inputs)
        return perf_counter_ns() - start

    gc.disable()
    reply.warmup_ns = [sample(1) for _ in range(job.warmup)]
    reply.batch, begun = job.batch, perf_counter_ns()
    for _ in range(job.iterations):
        reply.samples_ns.append(sample(job.batch))
        if job.budget_ns is not None and perf_counter_ns() - begun >= job.budget_ns:
            break


def _time_threaded(module: Any, inputs: Sequence[Any], job: Job, reply: Reply) -> None:
    """ThroughputBenchmark gives only a mean, so the round is one sample of all its calls."""
    if job.iterations:
        benchmark = torch.utils.ThroughputBenchmark(module)
        benchmark.add_input(*inputs)
        reply.batch = job.iterations * job.batch
        gc.disable()
        stats = benchmark.benchmark(num_calling_threads=1, num_warmup_iters=job.warmup, num_iters=reply.batch)
        reply.samples_ns = [parse.ns(stats.total_time_seconds)]


def _loop(
    mode: str, adds: int, code: str, graph_file: str | None = None, saved: str | None = None
) -> tuple[Any, Sequence[Any]]:
    """`code` is where the exported graph is cached."""
    module, inputs = add_loop(adds)
    graph, found = "Eager PyTorch has no graph.", adds
    if mode == "traced":
        # Where PyTorch is built with a fuser for the CPU, it would make one kernel of the whole loop.
        # Its pass must stay on, since that also removes the profiling nodes, which cost as much as the adds.
        torch._C._jit_override_can_fuse_on_cpu(False)
        module = torch.jit.trace(module, inputs, check_trace=False)
        for _ in range(JIT_WARMUP):
            module(*inputs)
        graph = str(torch.jit.last_executed_optimized_graph())
        found = graph.count("= aten::add(")
        if saved:
            with storage.replacing(Path(saved)) as part:
                module.save(str(part))
    elif mode == "export":
        if saved or not Path(code).is_file():
            _export(module, inputs, Path(code), saved)
        graph = Path(code).read_text(encoding="utf-8")
        found = graph.count("= torch.ops.aten.add.Tensor(")
        module = _from_code(graph)
    if found != adds or _scalar(module(*inputs)) != adds:
        raise PocketbenchError(
            "adds-lost",
            f"The {mode} graph has {found} of its {adds} adds, or a wrong result, so its time per operator "
            "would be false. Run `pocketbench clean -d host`, and use the PyTorch of the 'export' extra.",
        )
    if graph_file:
        storage.write_text(Path(graph_file), graph)
    return module, inputs


def _export(module: Any, inputs: Sequence[Any], code: Path, saved: str | None) -> None:
    program = torch.export.export(module, tuple(inputs))
    storage.write_text(code, program.graph_module.code)
    if saved:
        with storage.replacing(Path(saved)) as part, part.open("wb") as file:
            torch.export.save(program, file)


def _from_code(code: str) -> Any:
    """Run a graph as `GraphModule` does. Exporting it again, or loading a .pt2, takes seconds a round."""
    defined: dict[str, Any] = {"torch": torch}
    exec(code, defined)
    return type("Exported", (torch.nn.Module,), {"forward": defined["forward"]})()


def _scalar(result: Any) -> float:
    return float(result[0])  # A tensor of one element, or an exported graph's tuple of one such.


def _rival(job: Job, **source: Any) -> Callable[[], Any]:
    from orchestrator.commands.microbench import harness

    torch.set_grad_enabled(False)
    module, inputs = harness.load(**source)()
    call: Callable[[], Any] = module.rival(*inputs)
    result = call()
    if not job.iterations:
        harness.require_equal(module(*inputs), result, "its rival")
    return call
