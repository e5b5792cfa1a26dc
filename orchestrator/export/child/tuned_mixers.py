"""The tuned route's ways for a token to see the earlier ones. Each maps [1, tokens, dim] to the same."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from executorch.examples.models.llama.norm import RMSNorm
from executorch.examples.models.llama.rope import apply_rotary_emb
from torch import nn
from torch.nn import functional

from orchestrator.export.child import checkpoint, llm_state, module_names
from orchestrator.export.child.llm_weights import Origin, linear
from orchestrator.export.child.traced import CARRIED_STATE
from orchestrator.export.families import architecture as described
from orchestrator.export.families.architecture import Architecture


@dataclass(frozen=True)
class Parts:
    """Makes layers of the weights whose names, as a Llama would have them, start with `prefix`."""

    architecture: Architecture
    weights: checkpoint.Weights
    prefix: str = ""

    def under(self, name: str) -> Parts:
        return Parts(self.architecture, self.weights, f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.weights[self.architecture.stored_name(self.prefix + name)]

    def linear(self, name: str, rows: torch.Tensor | None = None) -> nn.Linear:
        weight = self[f"{name}.weight"]
        bias = self.weights.get(self.architecture.stored_name(f"{self.prefix}{name}.bias"))
        if rows is not None:
            weight, bias = checkpoint.rows(weight, rows), None if bias is None else bias[rows]
        layer = linear(weight, bias)
        layer.origin = Origin(
            self.architecture.stored_name(f"{self.prefix}{name}.weight")[: -len(".weight")], rows
        )
        return self.named(name, layer)

    def named(self, name: str, layer: nn.Module) -> nn.Module:
        """A profile shows the layer under the name that it has in the checkpoint."""
        stored = self.architecture.stored_name(f"{self.prefix}{name}.weight")
        setattr(layer, module_names.SOURCE_NAME, stored.removesuffix(".weight"))
        return layer

    def norm(self, name: str, order: torch.Tensor | None = None, offset: bool = True) -> nn.Module:
        weight = self[f"{name}.weight"] + self.architecture.norm_offset * offset
        norm: nn.Module = RMSNorm(len(weight), self.architecture.norm_eps)
        norm.weight = nn.Parameter(weight if order is None else weight[order], requires_grad=False)
        return self.named(name, norm)


@dataclass
class Step:
    """What the layers of one call share."""

    position: torch.Tensor
    """Of the call's first token, with the shape [1]."""
    rotations: dict[str | None, tuple[torch.Tensor, torch.Tensor]]
    """The tokens' cosines and sines, for each kind of rotary embedding."""
    windows: dict[int, tuple[torch.Tensor, torch.Tensor]]
    """For each size of window, the positions that any of the tokens sees, and the mask over those."""


class Attention(nn.Module):  # type: ignore[misc]
    def __init__(self, parts: Parts, mixer: described.Attention, context: int, pairs: int) -> None:
        """The first `pairs` pairs of each head's channels are rotated."""
        super().__init__()
        shape = parts.architecture
        self.shape, self.mixer, self.pairs = shape, mixer, pairs
        size, gated = shape.head_dim, shape.attention_gate
        # transformers rotates the two halves of those channels against each other; ExecuTorch, neighbours.
        plain = torch.arange(size)
        order = torch.cat([plain[: 2 * pairs].view(2, -1).T.flatten(), plain[2 * pairs :]])

        def projection(
            part: str, first: int, heads: int, channels: torch.Tensor, stride: int = size
        ) -> nn.Linear:
            rows = (torch.arange(heads)[:, None] * stride + channels).flatten()
            return (
                parts.linear("qkv_proj", first * size + rows)
                if shape.fused
                else parts.linear(f"{part}_proj", rows)
            )

        self.query = projection("q", 0, shape.heads, order, size * (1 + gated))
        self.key = projection("k", shape.heads, shape.kv_heads, order)
        self.value = projection("v", shape.heads + shape.kv_heads, shape.kv_heads, plain)
        self.gate = projection("q", 0, shape.heads, size + plain, 2 * size) if gated else None
        self.output = parts.linear("o_proj")
        self.query_norm = parts.norm("q_norm", order) if shape.qk_norm else nn.Identity()
        self.key_norm = parts.norm("k_norm", order) if shape.qk_norm else nn.Identity()
        self.cache = llm_state.KeysAndValues(context, shape.kv_heads, size, size)

    def forward(self, x: torch.Tensor, step: Step) -> torch.Tensor:
        shape, tokens = self.shape, x.shape[1]
        query = self.query(x).view(1, tokens, shape.heads, shape.head_dim)
        key, value = self.key(x), self.value(x)
        key, value = (each.view(1, tokens, shape.kv_heads, shape.head_dim) for each in (key, value))
        query, key = self.query_norm(query), self.key_norm(key)
        if self.mixer.rotated:
            query, key = self._rotate(query, key, *step.rotations[self.mixer.rotary_kind])
        self.cache.write(key, value, step.position)
        cached, scale = (self.cache.keys, self.cache.values), shape.attention_scale
        if self.mixer.window in step.windows:
            attended = llm_state.attend_to(query, *cached, *step.windows[self.mixer.window], scale)
        else:
            attended = torch.ops.llama.custom_sdpa(
                query, *cached, step.position[0].item(), None, 0, True, scale
            )
        attended = attended.view(1, tokens, shape.heads * shape.head_dim)
        result: torch.Tensor = self.output(attended * self.gate(x).sigmoid() if self.gate else attended)
        return result

    def _rotate(
        self, query: torch.Tensor, key: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
    ) -> list[torch.Tensor]:
        end = 2 * self.pairs
        if end == self.shape.head_dim:
            return list(apply_rotary_emb(query, key, cos, sin))
        rotated = apply_rotary_emb(query[..., :end], key[..., :end], cos, sin)
        return [torch.cat([new, old[..., end:]], -1) for new, old in zip(rotated, (query, key), strict=True)]


class CausalConvolution(nn.Module):  # type: ignore[misc]
    """Each channel is a weighted sum of its own last few values."""

    carried_state: torch.Tensor

    def __init__(self, weight: torch.Tensor) -> None:
        super().__init__()
        # As a sum of shifted copies this stays in XNNPACK, and needs no transposing.
        self.taps = nn.ParameterList(tap.clone() for tap in weight[:, 0].T.contiguous())
        self.register_buffer(CARRIED_STATE, torch.zeros(1, len(self.taps), len(weight)))

    def forward(self, x: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        seen = torch.cat([self.carried_state * (position != 0).float(), x], 1)
        self.carried_state.copy_(seen.narrow(1, x.shape[1], len(self.taps)))
        first, *others = (seen.narrow(1, shift, x.shape[1]) * tap for shift, tap in enumerate(self.taps, 1))
        total: torch.Tensor = sum(others, first)
        return total


class ShortConvolution(nn.Module):  # type: ignore[misc]
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        thirds = torch.arange(3 * parts.architecture.dim).chunk(3)
        self.input_gate, self.output_gate, self.input = (parts.linear("in_proj", rows) for rows in thirds)
        self.convolution = CausalConvolution(parts["conv.weight"])
        self.output = parts.linear("out_proj")

    def forward(self, x: torch.Tensor, step: Step) -> torch.Tensor:
        mixed = self.convolution(self.input_gate(x) * self.input(x), step.position)
        result: torch.Tensor = self.output(self.output_gate(x) * mixed)
        return result


class DeltaRule(nn.Module):  # type: ignore[misc]
    carried_state: torch.Tensor

    def __init__(self, parts: Parts, mixer: described.DeltaRule) -> None:
        super().__init__()
        self.mixer = mixer
        self.input, self.gate, self.forgetting, self.strength = (
            parts.linear(f"in_proj_{part}") for part in ("qkv", "z", "a", "b")
        )
        self.convolution = CausalConvolution(parts["conv1d.weight"])
        self.forgetting_bias = nn.Parameter(parts["dt_bias"].clone())
        self.forgetting_rate = nn.Parameter(-parts["A_log"].exp())
        self.norm, self.output = parts.norm("norm", offset=False), parts.linear("out_proj")
        self.register_buffer(CARRIED_STATE, torch.zeros(1, mixer.value_heads, mixer.key_dim, mixer.value_dim))

    def forward(self, x: torch.Tensor, step: Step) -> torch.Tensor:
        mixer, tokens = self.mixer, x.shape[1]
        keys = mixer.key_heads * mixer.key_dim
        mixed = functional.silu(self.convolution(self.input(x), step.position))
        query, key = self._unit_heads(mixed[..., :keys]), self._unit_heads(mixed[..., keys : 2 * keys])
        value = mixed[..., 2 * keys :].reshape(1, tokens, mixer.value_heads, mixer.value_dim)
        kept = (self.forgetting_rate * functional.softplus(self.forgetting(x) + self.forgetting_bias)).exp()
        # The token at position 0 keeps none of the state, which costs less than clearing it.
        kept = kept * (step.position + torch.arange(tokens) != 0).float().view(1, tokens, 1)
        inputs = (query * mixer.key_dim**-0.5, key, value, kept, self.strength(x).sigmoid())
        attended, state = torch.ops.llama.gated_delta_rule(
            *(each.transpose(1, 2).contiguous() for each in inputs), self.carried_state
        )
        self.carried_state.copy_(state)
        attended = self.norm(attended.transpose(1, 2).contiguous()).view(1, tokens, -1)
        result: torch.Tensor = self.output(attended * functional.silu(self.gate(x)))
        return result

    def _unit_heads(self, x: torch.Tensor) -> torch.Tensor:
        """Heads of length 1, each repeated for the value heads that share it."""
        mixer = self.mixer
        x = x.reshape(1, -1, mixer.key_heads, mixer.key_dim)
        x = x * torch.rsqrt((x * x).mean(-1, keepdim=True) * mixer.key_dim + 1e-6)
        if (repeats := mixer.value_heads // mixer.key_heads) > 1:
            x = torch.cat([x] * repeats, -1).view(1, -1, mixer.value_heads, mixer.key_dim)
        return x
