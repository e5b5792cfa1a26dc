"""The calls of a `score` job, whose outputs are joined along a new first dimension."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orchestrator.base.protocol import Input, ScoreJob
from orchestrator.platforms.host.worker import runtime, timing


def run(method: Any, inputs: Sequence[Input], job: ScoreJob) -> tuple[list[Any], list[int]]:
    """The joined outputs, and the time of each call."""
    calls, times = [], []
    for call in range(job.first, job.first + job.calls):
        timer = timing.Calls(method, [read_input(each, call) for each in inputs])
        times.append(timer.time())
        if job.logit_ids:
            calls.append(_reduced(timer.outputs[0], read_input(job.logit_ids, call)))
        else:
            calls.append([_copy(value) for value in timer.outputs])
    return [None if each[0] is None else torch.stack(each) for each in zip(*calls, strict=True)], times


def read_input(given: Input, call: int | None = None) -> Any:
    """With `call`, that slice of a tensor's first dimension."""
    if given.kind != "tensor":
        return {"int": int, "double": float, "bool": bool}[given.kind](given.value or 0)
    if given.file is None or given.dtype is None:
        raise runtime.RuntimeFailure("a tensor input needs a file and a dtype")
    path = Path(given.file)
    if call is None:
        return runtime.tensor(path.read_bytes(), given.dtype, given.shape)
    if call >= next(iter(given.shape), 0):
        raise runtime.RuntimeFailure(f"{path.name} holds no input for call {call}")
    size = path.stat().st_size // given.shape[0]
    with path.open("rb") as file:
        file.seek(call * size)
        return runtime.tensor(file.read(size), given.dtype, given.shape[1:])


def _copy(value: Any) -> Any:
    if runtime.is_tensor(value):
        return value.clone()
    return torch.from_numpy(np.array(value)) if isinstance(value, bool | int | float) else None


def _reduced(output: Any, ids: Any) -> list[Any]:
    # NumPy starts no threads, which would compete with the runtime's own.
    logits = output.float().numpy().reshape(-1)
    with np.errstate(invalid="ignore"):
        log_sum_exp = float(logits.max()) + np.log(np.exp(logits - logits.max()).sum(dtype=np.float64))
    return [torch.from_numpy(np.array([log_sum_exp, logits.argmax()])), torch.from_numpy(logits[ids.numpy()])]
