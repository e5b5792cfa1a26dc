"""A model between its source and its .pte."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram

Stage = Callable[[str], None]
"""Tells the user what is being done, in words that can follow "failed while"."""


@dataclass(kw_only=True)
class Subject:
    program: ExportedProgram
    inputs: list[Any]
    """Flat, in the method's order."""
    expected: list[Any]
    """What eager PyTorch gives for them, before quantization."""
    provenance: dict[str, str] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    tokenizer: tuple[str, bytes] | None = None
    """Its kind, as a file name, and its content."""


def save_arrays(path: Path, values: list[Any]) -> None:
    """NumPy has no bfloat16, so that is kept as its bits."""
    tensors = [torch.as_tensor(value).detach().contiguous() for value in values if _numeric(value)]
    with path.open("wb") as file:
        np.savez(file, *[(t.view(torch.uint16) if t.dtype == torch.bfloat16 else t).numpy() for t in tensors])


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


def relative_error(actual: list[Any], expected: list[Any]) -> float:
    """The worst output's largest difference, over its largest expected magnitude."""
    worst = 0.0
    for got, wanted in zip(filter(_numeric, actual), filter(_numeric, expected), strict=True):
        a, b = torch.as_tensor(got).double(), torch.as_tensor(wanted).double()
        if a.shape != b.shape:
            return float("inf")
        if b.numel():
            same = (a == b) | (a.isnan() & b.isnan())
            difference = (a - b).abs().nan_to_num(float("inf"), float("inf")).masked_fill(same, 0).max()
            worst = max(worst, float(difference) / (float(b.nan_to_num(0, 0, 0).abs().max()) or 1))
    return worst


def _numeric(value: Any) -> bool:
    return isinstance(value, torch.Tensor | int | float)
