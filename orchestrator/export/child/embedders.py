"""A sentence embedder: its encoder, then its pooling, and then its dense and normalizing steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from orchestrator.export.embedders import Step

Weights = Mapping[str, Tensor]


class Embedder(nn.Module):  # type: ignore[misc]
    def __init__(self, encoder: nn.Module, steps: Sequence[Step], weights: Mapping[str, Weights]) -> None:
        """The first step is the pooling. `weights` are those of the later ones, by their folders."""
        super().__init__()
        self.encoder, self.modes = encoder, steps[0].settings["modes"]
        self.rest = nn.Sequential(*(_layer(step, weights.get(step.folder, {})) for step in steps[1:]))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask.unsqueeze(-1)
        pooled = [_pooled(mode, tokens, mask) for mode in self.modes]
        return self.rest(torch.cat(pooled, -1) if len(pooled) > 1 else pooled[0])


def _pooled(mode: str, tokens: Tensor, mask: Tensor) -> Tensor:
    """`tokens` is [batch, length, width] and `mask` is [batch, length, 1]. Padding may be on either side."""
    if mode == "max":
        return tokens.masked_fill(mask == 0, -torch.inf).amax(1)
    if mode in ("mean", "mean_sqrt_len_tokens"):
        shares = mask.float()
        count = shares.sum(1).clamp(min=1e-9)
        return (tokens * shares).sum(1) / (count if mode == "mean" else count.sqrt())
    places = mask.cumsum(1) * mask  # 1 at the text's first token, and 0 at padding.
    if mode == "weightedmean":
        return (tokens * places.float()).sum(1) / places.float().sum(1).clamp(min=1e-9)
    wanted = places == (1 if mode == "cls" else mask.sum(1, keepdim=True))
    return torch.where(wanted, tokens, 0).sum(1)


class _Normalize(nn.Module):  # type: ignore[misc]
    def forward(self, embedding: Tensor) -> Tensor:
        return nn.functional.normalize(embedding, dim=-1)


class _Dense(nn.Module):  # type: ignore[misc]
    def __init__(self, step: Step, outputs: int, inputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, step.settings["bias"])
        self.activation = getattr(nn, step.settings["activation"])()
        self.residual = None
        if step.settings["residual"]:
            self.residual = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, bias=False)

    def forward(self, embedding: Tensor) -> Tensor:
        result = self.activation(self.linear(embedding))
        return result if self.residual is None else result + self.residual(embedding)


def _layer(step: Step, weights: Weights) -> nn.Module:
    if step.kind == "Normalize":
        return _Normalize()
    if step.kind == "LayerNorm":
        layer = nn.LayerNorm(weights["norm.weight"].shape)
        weights = {name.removeprefix("norm."): value for name, value in weights.items()}
    else:
        layer = _Dense(step, *weights["linear.weight"].shape)
    layer.load_state_dict(weights)
    return layer
