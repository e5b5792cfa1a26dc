"""Brings an LLM's weights from the disk into memory, quantizing each block as it is read."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from orchestrator.export.child import checkpoint, quantization
from orchestrator.export.recipes import Stage


def linear(weight: torch.Tensor, bias: torch.Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        layer.bias = nn.Parameter(bias, requires_grad=False)
    return layer


def load(module: nn.Module, scheme: str, stage: Stage) -> None:
    """In place. Each layer gets weights of its own, since XNNPACK takes none that another layer uses."""
    layers = [layer for layer in module.modules() if _is_linear(layer) or isinstance(layer, nn.Embedding)]
    if scheme != "none":
        stage("quantizing")
        for layer in layers:
            if isinstance(layer, nn.Embedding):
                _quantize_embedding(layer)
            elif scheme != "8da4w" or layer.in_features % quantization.GROUP_SIZE == 0:
                layer.weight = nn.Parameter(_quantized(layer.weight, scheme), requires_grad=False)
    for layer in module.modules():
        for name, weight in (*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)):
            if isinstance(weight, checkpoint.Matrix):
                setattr(layer, name, nn.Parameter(checkpoint.whole(weight), requires_grad=False))


def _is_linear(layer: nn.Module) -> bool:
    return type(layer).forward is nn.Linear.forward


def _quantized(weight: torch.Tensor, scheme: str) -> Any:
    """Every row is quantized apart from the others, so blocks of rows can be joined afterwards."""
    joined: list[torch.Tensor] = []
    done = 0
    # The search for scales passes over its input some 150 times, which is quickest within the CPU's cache.
    for block in (part for large in checkpoint.blocks(weight) for part in large.chunk(4)):
        layer = linear(block)
        quantization.linear_layers(nn.Sequential(layer), scheme)
        made: Any = layer.weight
        del layer.weight  # torchao leaves the layer in a cycle, which only a rare collection frees.
        parts = (made.qdata, made.scale, made.zero_point)
        joined = joined or [part.new_empty(len(weight), part.shape[1]) for part in parts]
        for target, part in zip(joined, parts, strict=True):
            target[done : done + len(block)] = part
        done += len(block)
    return type(made)(*joined, made.target_dtype, made.block_size, made.dtype, made.activation_quantization)


class _ByteEmbedding(nn.Embedding):  # type: ignore[misc]
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        lookup = torch.ops.quantized_decomposed.embedding_byte.dtype
        found: torch.Tensor = lookup(self.table, self.scales, None, -128, 127, input, dtype=torch.float32)
        return found


def _quantize_embedding(layer: nn.Embedding) -> None:
    import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401 (it defines embedding_byte)

    made = _quantized(layer.weight, "int8")
    layer.register_buffer("table", made.qdata)
    layer.register_buffer("scales", made.scale.squeeze(1))
    # Models ask this weight for its dtype, and some embeddings do more than look up, such as Gemma's.
    layer.weight = nn.Parameter(torch.zeros(1), requires_grad=False)
    own = type(layer)
    layer.__class__ = _ByteEmbedding if own is nn.Embedding else type(own.__name__, (own, _ByteEmbedding), {})
