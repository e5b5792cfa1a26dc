"""Quantizes an LLM's linear layers during one call of transformers' model on the calibration text.

Each layer is rounded when the call reaches it, and answers with its rounded weights. So a layer is fitted to
the inputs that it will really get, and only one layer's statistics are ever in memory.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import nn
from torch.nn import functional

from orchestrator.export.child import checkpoint, gptq, llm_weights, reference
from orchestrator.export.child.llm_weights import Origin
from orchestrator.export.recipes import Stage

BLOCK = 1 << 24
"""The weights that are rounded at once. Each block takes a step in Python for each of the layer's inputs."""


def quantize(module: Any, source: Any, scheme: str, passages: list[list[int]], stage: Stage) -> None:
    """In place. `module` will be traced, and its layers are, or were cut from, those of `source`."""
    widths = llm_weights.widths(module, scheme)
    cut_from = defaultdict[nn.Module, list[nn.Linear]](list)
    for layer in widths:
        origin: Origin | None = getattr(layer, "origin", None)
        cut_from[source.get_submodule(origin.name) if origin else layer].append(layer)
    call = _Call(widths, module.output, stage)
    with ExitStack() as stack, torch.no_grad():
        # The general route has put ExecuTorch's attention there, which takes one passage at a time.
        stack.enter_context(patch.object(source.config, "_attn_implementation_internal", "eager"))
        for whole, layers in cut_from.items():
            stack.enter_context(patch.object(whole, "forward", partial(call.forward, layers)))
        reference.logits(source, torch.tensor(passages))
    for layer, weight in call.weights.items():
        layer.weight = nn.Parameter(weight, requires_grad=False)


class _Call:
    def __init__(self, widths: dict[nn.Linear, int], output: nn.Module, stage: Stage) -> None:
        self._widths, self._output, self._stage = widths, output, stage
        self.weights: dict[nn.Linear, Any] = {}
        self._last: tuple[torch.Tensor, gptq.Rounder] | None = None

    def forward(self, layers: list[nn.Linear], x: torch.Tensor) -> torch.Tensor:
        """Stands in for the layer of transformers' model that these make up."""
        for layer in layers:
            if layer not in self.weights and self._widths[layer] < 32:
                self._stage(f"quantizing, layer {len(self.weights) + 1} of {len(self._widths)}")
                self.weights[layer] = self._quantized(layer, x)
        if self._output in layers:
            x = x[:, -1:]  # Nothing needs the logits, which would take gigabytes.
        y = torch.cat([functional.linear(x, self._as_floats(layer), layer.bias) for layer in layers], -1)
        rows = [layer.origin.rows for layer in layers if hasattr(layer, "origin")]
        return y[..., torch.cat(rows).argsort()] if rows and rows[0] is not None else y

    def _quantized(self, layer: nn.Linear, x: torch.Tensor) -> Any:
        if self._widths[layer] == 8:
            return llm_weights.quantized(layer.weight, 8)
        if not (self._last and self._last[0] is x):  # A query, a key and a value share their input.
            self._last = None
            self._last = x, gptq.Rounder(x.flatten(0, -2))
        blocks = torch.arange(layer.out_features).split(max(1, BLOCK // layer.in_features))
        made = [self._last[1].round(checkpoint.whole(checkpoint.rows(layer.weight, rows))) for rows in blocks]
        return llm_weights.four_bits(*map(torch.cat, zip(*made, strict=True)))

    def _as_floats(self, layer: nn.Linear) -> torch.Tensor:
        if (made := self.weights.get(layer)) is None:
            return layer.weight

        def read(rows: torch.Tensor) -> torch.Tensor:
            groups = made.qdata[rows].unflatten(1, (made.scale.shape[1], -1))
            floats: torch.Tensor = (groups * made.scale[rows, :, None]).flatten(1)
            return floats

        return checkpoint.Matrix(made.shape, read)
