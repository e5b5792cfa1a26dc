"""Brings an LLM's weights from the disk into memory, quantizing each block as it is read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from orchestrator.export import schemes
from orchestrator.export.child import checkpoint, quantization
from orchestrator.export.recipes import Stage


@dataclass(frozen=True)
class Origin:
    """The layer of transformers' model from which one of the tuned route's was cut."""

    name: str
    rows: torch.Tensor | None
    """None for all of them, in their order."""


def linear(weight: torch.Tensor, bias: torch.Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        layer.bias = nn.Parameter(bias, requires_grad=False)
    return layer


def load(module: nn.Module, scheme: str, stage: Stage) -> None:
    """In place. Each layer gets weights of its own, since XNNPACK takes none that another layer uses."""
    if scheme != "none":
        stage("quantizing")
        for layer in module.modules():
            if isinstance(layer, nn.Embedding):
                _quantize_embedding(layer)
        for layer, bits in widths(module, scheme).items():
            if bits < 32 and not hasattr(layer.weight, "qdata"):  # Calibration may have done it.
                layer.weight = nn.Parameter(quantized(layer.weight, bits), requires_grad=False)
    for layer in module.modules():
        for name, weight in (*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)):
            if isinstance(weight, checkpoint.Matrix):
                setattr(layer, name, nn.Parameter(checkpoint.whole(weight), requires_grad=False))


def widths(module: Any, scheme: str) -> dict[nn.Linear, int]:
    """The bits of each linear layer's weights."""
    return {
        layer: 32
        if hasattr(layer, "stays_in_float")
        else schemes.bits(scheme, layer.out_features, layer.in_features, layer is module.output)
        for layer in module.modules()
        if type(layer).forward is nn.Linear.forward
    }


def four_bits(integers: torch.Tensor, scales: torch.Tensor) -> Any:
    """A weight as `quantized` makes it, of values that were chosen elsewhere."""
    like = quantized(torch.ones(1, schemes.GROUP_SIZE), 4)
    return _like(like, integers, scales, like.zero_point.new_zeros(scales.shape))


def quantized(weight: torch.Tensor, bits: int) -> Any:
    """Every row is quantized apart from the others, so blocks of rows can be joined afterwards."""
    joined: list[torch.Tensor] = []
    done = 0
    # The search for scales passes over its input some 150 times, which is quickest within the CPU's cache.
    for block in (part for large in checkpoint.blocks(weight) for part in large.chunk(4)):
        layer = linear(block)
        quantization.linear_layers(nn.Sequential(layer), "8da4w" if bits == 4 else "int8")
        made: Any = layer.weight
        del layer.weight  # torchao leaves the layer in a cycle, which only a rare collection frees.
        parts = (made.qdata, made.scale, made.zero_point)
        joined = joined or [part.new_empty(len(weight), part.shape[1]) for part in parts]
        for target, part in zip(joined, parts, strict=True):
            target[done : done + len(block)] = part
        done += len(block)
    return _like(made, *joined)


def _like(made: Any, *parts: torch.Tensor) -> Any:
    return type(made)(*parts, made.target_dtype, made.block_size, made.dtype, made.activation_quantization)


class _ByteEmbedding(nn.Embedding):  # type: ignore[misc]
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        lookup = torch.ops.quantized_decomposed.embedding_byte.dtype
        found: torch.Tensor = lookup(self.table, self.scales, None, -128, 127, input, dtype=torch.float32)
        return found


def _quantize_embedding(layer: nn.Embedding) -> None:
    import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401 (it defines embedding_byte)

    made = quantized(layer.weight, 8)
    layer.register_buffer("table", made.qdata)
    layer.register_buffer("scales", made.scale.squeeze(1))
    # Models ask this weight for its dtype, and some embeddings do more than look up, such as Gemma's.
    layer.weight = nn.Parameter(torch.zeros(1), requires_grad=False)
    own = type(layer)
    layer.__class__ = _ByteEmbedding if own is nn.Embedding else type(own.__name__, (own, _ByteEmbedding), {})
