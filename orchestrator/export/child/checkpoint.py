"""An LLM's weights. The large ones stay on disk, and are read a block at a time whenever they are used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch.nn import functional
from torch.utils import _pytree as pytree

from orchestrator.export import llama
from orchestrator.export.families.architecture import Architecture

Weights = dict[str, torch.Tensor]

BLOCK = 1 << 20
"""The elements that are read at once."""


class Matrix(torch.Tensor):  # type: ignore[misc]
    """Acts as a float32 matrix but holds no data, so that a model of any size can run in little memory."""

    read: Callable[[torch.Tensor], torch.Tensor]
    """Gives the rows that have these indices."""

    def __new__(cls, shape: Iterable[int], read: Callable[[torch.Tensor], torch.Tensor]) -> Matrix:
        matrix: Matrix = torch.Tensor._make_wrapper_subclass(cls, tuple(shape), dtype=torch.float32)
        matrix.read = read
        return matrix

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is functional.linear and not kwargs:
            x, weight, *bias = args
            product = torch.cat([functional.linear(x, block) for block in blocks(weight)], -1)
            return product + bias[0] if bias and bias[0] is not None else product
        if function is functional.embedding:
            tokens, weight = args[:2]
            return torch.stack([weight.read(token[None])[0] for token in tokens.flatten()]).unflatten(
                0, tokens.shape
            )
        if function is torch.equal:  # This is how transformers finds out whether two weights are tied.
            return args[0].shape == args[1].shape and all(map(torch.equal, *map(blocks, args)))
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):
            return cls(args[0].shape, args[0].read)
        if operator._schema.is_mutable and isinstance(args[0], cls):
            raise NotImplementedError(f"the model changes one of its own weights, with {operator}")
        args, kwargs = pytree.tree_map_only(cls, whole, (args, kwargs or {}))
        return operator(*args, **kwargs)


def rows(weight: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """`weight[indices]`, with no reading."""
    if isinstance(weight, Matrix):
        return Matrix((len(indices), weight.shape[1]), lambda wanted: weight.read(indices[wanted]))
    return weight[indices]


def transposed(weight: torch.Tensor) -> torch.Tensor:
    return Matrix(
        weight.shape[::-1],
        lambda wanted: torch.cat([block[:, wanted] for block in blocks(weight)]).T.contiguous(),
    )


def blocks(weight: torch.Tensor) -> Iterator[torch.Tensor]:
    for indices in torch.arange(len(weight)).split(max(1, BLOCK // weight.shape[1])):
        yield weight.read(indices) if isinstance(weight, Matrix) else weight[indices]


def whole(weight: torch.Tensor) -> torch.Tensor:
    """A copy in memory."""
    copy, done = torch.empty(weight.shape), 0
    for block in blocks(weight):
        copy[done : done + len(block)] = block
        done += len(block)
    return copy


def read(files: Iterable[Path]) -> Weights:
    """The text model's weights, as float32."""
    places: dict[str, tuple[Path, list[int]]] = {}
    for file in files:
        with safe_open(file, "pt") as stored:
            places |= {name: (file, stored.get_slice(name).get_shape()) for name in stored.keys()}  # noqa: SIM118
    weights: Weights = {}
    for name, key in llama.text_names(places).items():
        file, shape = places[key]
        with safe_open(file, "pt") as stored:
            if len(shape) == 2 and "F" in stored.get_slice(key).get_dtype():
                weights[name] = Matrix(shape, partial(_read_rows, file, key))
            else:
                tensor = stored.get_tensor(key)
                weights[name] = tensor.to(
                    torch.float32 if tensor.is_floating_point() else tensor.dtype, copy=True
                )
    return weights


def _read_rows(file: Path, name: str, indices: torch.Tensor) -> torch.Tensor:
    first, last = int(indices.min()), int(indices.max())
    # The file is mapped anew each time, since the pages of a mapping count as memory for as long as it lasts.
    with safe_open(file, "pt") as stored:
        block: torch.Tensor = stored.get_slice(name)[first : last + 1]
        return block.index_select(0, indices - first).float()


def draw(architecture: Architecture, speakable: list[int]) -> Weights:
    """Seeded random weights, under which only the `speakable` tokens are ever predicted."""
    generator = torch.Generator().manual_seed(0)
    weights = {}
    for name, shape in architecture.shapes().items():
        noise = torch.randn(shape, generator=generator)
        weights[name] = 1 + noise / 10 if len(shape) == 1 else noise / shape[1] ** 0.5
    # A zero row gives a logit of zero, which the best of many random logits always beats.
    kept = torch.zeros(architecture.vocab_size, 1)
    kept[speakable] = 1
    weights["lm_head.weight"] *= kept
    return weights
