"""A call's outputs, summarized and saved outside the timer."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator.base.protocol import Output
from orchestrator.platforms.host.worker import runtime

CHUNK = 1 << 16
"""Elements summed at a time, so that summarizing a large output does not raise the peak memory."""
SCALAR_DTYPES = {bool: "bool", int: "int64", float: "float64"}


def summarize(values: Sequence[Any], folder: Path | None = None, job_id: str = "") -> list[Output]:
    """With a `folder`, also write each output there."""
    outputs = []
    for index, value in enumerate(values):
        if runtime.is_tensor(value):
            dtype, shape, data = runtime.dtype_name(value), list(value.shape), runtime.raw_bytes(value)
        elif type(value) in SCALAR_DTYPES:
            dtype, shape = SCALAR_DTYPES[type(value)], []
            data = memoryview(np.array(value, dtype).tobytes())
        else:
            outputs.append(Output(dtype="none", shape=[], crc32=0))
            continue
        output = _summary(dtype, shape, data)
        if folder:
            output.file = f"{job_id}.output{index}.bin"
            (folder / output.file).write_bytes(data)
        outputs.append(output)
    return outputs


def _summary(dtype: str, shape: list[int], data: memoryview) -> Output:
    output = Output(dtype=dtype, shape=shape, crc32=zlib.crc32(data))
    stored = {"bfloat16": "uint16", "complex64": "float32", "complex128": "float64"}.get(dtype, dtype)
    if not hasattr(np, stored):  # The 8-bit floats and packed bits have only their checksum.
        return output
    elements = np.frombuffer(data, stored)
    with np.errstate(all="ignore"):
        for start in range(0, elements.size, CHUNK):
            chunk = elements[start : start + CHUNK]
            if dtype == "bfloat16":
                chunk = (chunk.astype(np.uint32) << 16).view(np.float32)
            sizes = np.abs(chunk.astype(np.float64))
            finite = np.isfinite(sizes)
            output.non_finite += int(sizes.size - finite.sum())
            output.nan += int(np.isnan(sizes).sum())
            output.abs_sum = min(output.abs_sum + float(sizes[finite].sum()), sys.float_info.max)
    return output
