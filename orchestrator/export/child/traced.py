"""A model between its source and its .pte."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

CARRIED_STATE = "carried_state"
"""An LLM's buffer with this in its name starts as zeros. Its others start as whatever was in memory."""


@dataclass(kw_only=True)
class TracedModel:
    program: ExportedProgram
    inputs: list[Any]
    """Flat, in the method's order."""
    expected: list[Any]
    """What eager PyTorch gives for them, before quantization."""
    earlier_calls: list[list[Any]] = field(default_factory=list)
    """The inputs of calls that come before the one that is checked, and fill the model's state."""
    provenance: dict[str, str] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    companions: dict[str, bytes] = field(default_factory=dict)
    """The files that go beside X.pte, by what follows `X.` in their names."""
    dynamic_shapes: Any = None
    rewrites: list[str] = field(default_factory=list)
    """What was done to the module before it was traced."""
    module_names: dict[str, str] = field(default_factory=dict)
    """The user's names for the parts of a module that we wrapped or rebuilt."""
    float_layers: list[str] = field(default_factory=list)
    """The names of the linear layers that an LLM's quantization has left in float."""
    calibration: Callable[[], Iterable[list[Any]]] | None = None
    """Gives the flat inputs of each call of a tensor model's --calibration."""
    fingerprint: str | None = None
    """Stands for a source that has no cache key."""


def free_weights(program: ExportedProgram) -> None:
    """Leaves the program unusable. Dropping it would free nothing, since torch's caches keep its nodes."""
    for weight in program.state_dict.values():
        names = weight.__tensor_flatten__()[0] if hasattr(weight, "__tensor_flatten__") else ()
        for part in [getattr(weight, name) for name in names] or [weight]:
            if part.untyped_storage().resizable():
                part.untyped_storage().resize_(0)


def as_npz(values: list[Any]) -> bytes:
    """NumPy has no bfloat16, so that is kept as its bits."""
    tensors = [torch.as_tensor(value).detach().contiguous() for value in values if _numeric(value)]
    file = io.BytesIO()
    np.savez(file, *[(t.view(torch.uint16) if t.dtype == torch.bfloat16 else t).numpy() for t in tensors])
    return file.getvalue()


def load_arrays(path: Path, like: list[Any]) -> list[Any]:
    """`like`, with each of its tensors replaced by the file's next array."""
    values = list(like)
    places = [index for index, value in enumerate(like) if isinstance(value, torch.Tensor)]
    with np.load(path) as arrays:
        if len(arrays) != len(places):
            raise ValueError(f"the model takes {len(places)} tensors, not {len(arrays)}")
        for number, index in enumerate(places):
            tensor = torch.from_numpy(arrays[f"arr_{number}"])
            bits = like[index].dtype == torch.bfloat16 and tensor.dtype == torch.uint16
            values[index] = tensor.view(torch.bfloat16) if bits else tensor
    return values


def relative_error(pairs: list[tuple[Any, Any]], lossy: bool, rms: bool = False) -> float | None:
    """The worst float output's largest difference, over its largest expected magnitude.

    Each pair is an actual and an expected output. Integers are left out, since they may be indices.
    With `rms`, root mean squares take the place of both largest values.
    """
    errors = []
    for got, wanted in pairs:
        if not (_numeric(wanted) and torch.as_tensor(wanted).is_floating_point()):
            continue
        a, b = torch.as_tensor(got).double(), torch.as_tensor(wanted).double()
        if a.shape != b.shape:
            return float("inf")
        if b.numel():
            same = (a == b) | (a.isnan() & b.isnan())
            if lossy:  # A quantized value cannot be infinite or NaN.
                same |= ~b.isfinite()
            difference = (a - b).abs().nan_to_num(float("inf"), float("inf")).masked_fill(same, 0)
            size = torch.linalg.vector_norm if rms else torch.max
            errors.append(float(size(difference)) / (float(size(b.nan_to_num(0, 0, 0).abs())) or 1))
    return max(errors, default=None)


def _numeric(value: Any) -> bool:
    return isinstance(value, torch.Tensor | int | float)
