"""Warnings that a program does less than its labels say: on the backend, or in few bits."""

from __future__ import annotations

from orchestrator.base.problems import Problem
from orchestrator.base.provenance import FLOAT_WEIGHTS
from orchestrator.export.model import Program

HEAVY_OPERATORS = {f"aten::{name}" for name in ("convolution", "linear", "addmm", "mm", "bmm")}
MOST_FLOAT_PERCENT = 50


def problems(program: Program, method: str | None, asked_backend: str | None) -> tuple[Problem, ...]:
    info = program.export_info
    backend = info.backend if info else asked_backend
    found = [] if backend == "portable" else _missed(program, method, backend)
    share = info.provenance.get(FLOAT_WEIGHTS, "").removesuffix("%") if info else ""
    if info and share.isdecimal() and int(share[:3]) > MOST_FLOAT_PERCENT:
        message = (
            f"{share}% of the weights stay in float, as {info.quantization} does not apply to their layers, "
            "so the figures are close to the float model's. Try another --quant."
        )
        found.append(Problem("mostly-float", "warning", message))
    return tuple(found)


def _missed(program: Program, method: str | None, backend: str | None) -> list[Problem]:
    if not program.backends:
        message = (
            f"{backend} took no part of the model, so all of it runs on the portable kernels. "
            "Check its operators and dtypes against the backend's, or say --backend portable."
            if backend
            else "The file was exported for no backend, so all of it runs on the portable kernels, which can "
            "be a hundred times slower. Export it with a partitioner such as XNNPACK's, or say --backend "
            "portable."
        )
        return [Problem("nothing-delegated", "warning", message)]
    timed = program.methods.get(method or "forward")
    heavy = sorted({name.partition(".")[0] for name in timed.operators} & HEAVY_OPERATORS) if timed else []
    if not heavy:
        return []
    message = (
        f"{' and '.join(program.backends)} did not take every {' and '.join(heavy)}, and the kernels that "
        "run the rest can be a hundred times slower. A weight that depends on the input, a 3D convolution or "
        "a dtype other than float32 can cause this. --profile shows what they cost."
    )
    return [Problem("heavy-operator-undelegated", "warning", message)]
