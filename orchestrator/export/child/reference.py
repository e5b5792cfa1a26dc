"""A plain Llama over Hugging Face's own layout, to check an export against.

It shares no code with ExecuTorch's transformer, so a slip in mapping the weights cannot cancel out.
"""

from __future__ import annotations

import math

import torch
from torch.nn import functional

from orchestrator.export.child.checkpoint import Weights
from orchestrator.export.llama import Architecture


def angles(architecture: Architecture, positions: int) -> torch.Tensor:
    """The rotary embedding's angle for each position and pair of channels."""
    size, scaling = architecture.head_dim, architecture.rope_scaling
    frequencies = 1.0 / architecture.rope_theta ** (torch.arange(0, size, 2).float() / size)
    if scaling:
        kept = torch.zeros(())
        if "low_freq_factor" in scaling:
            # Llama 3 keeps the fast channels, slows the slow ones, and blends those between.
            turns = scaling["original_max_position_embeddings"] * frequencies / (2 * math.pi)
            low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
            kept = ((turns - low) / (high - low)).nan_to_num(1).clamp(0, 1)
        frequencies = frequencies * (kept + (1 - kept) / scaling["factor"])
    return torch.outer(torch.arange(positions).float(), frequencies)


def logits(weights: Weights, architecture: Architecture, tokens: torch.Tensor) -> torch.Tensor:
    """For the token after `tokens`, whose shape is [1, n]."""

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        bias = weights.get(f"{name}.bias")
        return functional.linear(x, weights[f"{name}.weight"].float(), None if bias is None else bias.float())

    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.rms_norm(x, x.shape[-1:], weights[f"{name}.weight"].float(), architecture.norm_eps)

    def heads(x: torch.Tensor, name: str, rotated: bool) -> torch.Tensor:
        x = linear(x, f"{name}_proj").unflatten(-1, (-1, architecture.head_dim)).transpose(1, 2)
        if not rotated:
            return x
        first, second = (norm(x, f"{name}_norm") if architecture.qk_norm else x).chunk(2, -1)
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)

    table = angles(architecture, tokens.shape[1])
    cos, sin = table.cos(), table.sin()
    state = weights["model.embed_tokens.weight"][tokens].float()
    for layer in (f"model.layers.{index}" for index in range(architecture.layers)):
        x = norm(state, f"{layer}.input_layernorm")
        q, k, v = (heads(x, f"{layer}.self_attn.{part}", part != "v") for part in "qkv")
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        state = state + linear(attended.transpose(1, 2).flatten(2), f"{layer}.self_attn.o_proj")
        x = norm(state, f"{layer}.post_attention_layernorm")
        gated = functional.silu(linear(x, f"{layer}.mlp.gate_proj")) * linear(x, f"{layer}.mlp.up_proj")
        state = state + linear(gated, f"{layer}.mlp.down_proj")
    return linear(norm(state[:, -1], "model.norm"), "lm_head")
