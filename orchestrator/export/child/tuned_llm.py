"""The tuned route's model. For a Llama it has the operators of ExecuTorch's export_llm, and runs as fast.

Where a sliding window is shorter than the context, a prompt is taken 512 tokens at a time, since the window's
mask would otherwise take memory for the square of the context.

If an answer crosses LongRoPE's trained length, transformers' `generate` computes its cache again, and this
model does not. The text then differs, but the time for each token does not.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import nn
from torch.nn import functional

from orchestrator.export.child import llm_state, tuned_mixers
from orchestrator.export.child.tuned_mixers import Parts, Step
from orchestrator.export.families.architecture import Architecture, Attention, Mixer, ShortConvolution


class TunedLlm(nn.Module):  # type: ignore[misc]
    def __init__(self, architecture: Architecture, source: Any, context: int) -> None:
        """`source` is transformers' model, which gives the weights and the rotary tables."""
        super().__init__()
        self.scale, self.context, self.longest_call = architecture.embedding_scale, context, context - 1
        parts = Parts(architecture, dict(source.named_parameters(remove_duplicate=False)))
        attention = [mixer for mixer in architecture.mixers if isinstance(mixer, Attention)]
        self.windows = sorted({each.window for each in attention if each.window and each.window < context})
        self.kinds = list(dict.fromkeys(each.rotary_kind for each in attention if each.rotated))
        self.rotaries = nn.ModuleList(Rotary(source.model.rotary_emb, kind, context) for kind in self.kinds)
        # Under LongRoPE, a prompt's frequencies depend on its whole length, so it cannot be split.
        if self.windows and all(rotary.short == context for rotary in self.rotaries):
            self.longest_call = min(self.longest_call, llm_state.LONGEST_MASKED_CALL)
        pairs = {kind: rotary.cos.shape[1] for kind, rotary in zip(self.kinds, self.rotaries, strict=True)}
        table = nn.Embedding.from_pretrained(parts["model.embed_tokens.weight"])
        self.embedding = parts.named("model.embed_tokens", table)
        self.layers = nn.ModuleList(
            Layer(parts.under(f"model.layers.{index}"), mixer, context, pairs)
            for index, mixer in enumerate(architecture.mixers)
        )
        self.norm, self.output = parts.norm("model.norm"), parts.linear("lm_head")

    def forward(self, tokens: torch.Tensor, input_pos: torch.Tensor) -> torch.Tensor:
        x, count = self.embedding(tokens), tokens.shape[1]
        if self.scale != 1:
            x = x * self.scale
        step = Step(
            input_pos,
            {kind: rotary(input_pos, count) for kind, rotary in zip(self.kinds, self.rotaries, strict=True)},
            {size: self._window(size, input_pos, count) for size in self.windows},
        )
        for layer in self.layers:
            x = layer(x, step)
        logits: torch.Tensor = self.output(self.norm(x[:, -1, :]))
        return logits

    def _window(self, size: int, position: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        earlier = position.clamp(max=size - 1)
        length = llm_state.size_from((earlier + count)[0], 1, min(self.context, size + self.longest_call))
        seen = torch.arange(length) + (position - earlier)
        age = (torch.arange(count) + position)[:, None] - seen
        return seen, torch.where((age >= 0) & (age < size), 0.0, -torch.inf)


class Rotary(nn.Module):  # type: ignore[misc]
    """Tables of what transformers' rotary embedding gives, so that every kind of scaling is its own."""

    cos: torch.Tensor
    sin: torch.Tensor

    def __init__(self, embedding: Any, kind: str | None, context: int) -> None:
        super().__init__()
        settings = embedding.config.rope_parameters[kind] if kind else embedding.config.rope_parameters
        # LongRoPE turns to other frequencies in any call that ends past the length that it was trained on.
        trained = (
            settings["original_max_position_embeddings"] if settings["rope_type"] == "longrope" else context
        )
        self.context, self.short = context, min(context, trained)
        tables = [
            embedding(torch.zeros(1), torch.arange(length)[None], *([kind] if kind else []))
            for length in sorted({self.short, context})
        ]
        for name, parts in zip(("cos", "sin"), zip(*tables, strict=True), strict=True):
            # transformers gives each value twice, once for each half of a head.
            self.register_buffer(name, torch.cat(parts, 1)[0].chunk(2, -1)[0].contiguous(), persistent=False)

    def forward(self, position: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        if self.short < self.context:
            position = position + (position + count > self.short).long() * self.short
        start = llm_state.size_from(position[-1], 0, len(self.cos) - 1)
        return self.cos.narrow(0, start, count), self.sin.narrow(0, start, count)


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, parts: Parts, mixer: Mixer, context: int, pairs: dict[str | None, int]) -> None:
        super().__init__()
        shape = parts.architecture
        self.mixer: nn.Module
        if isinstance(mixer, Attention):
            rotated = pairs[mixer.rotary_kind] if mixer.rotated else 0
            self.mixer = tuned_mixers.Attention(parts.under("self_attn"), mixer, context, rotated)
        elif isinstance(mixer, ShortConvolution):
            self.mixer = tuned_mixers.ShortConvolution(parts.under("conv"))
        else:
            self.mixer = tuned_mixers.DeltaRule(parts.under("linear_attn"), mixer)
        if shape.output_norms:
            norms = ["input", "post_attention", "pre_feedforward", "post_feedforward"]
        else:
            norms = ["input", "", "post_attention", ""]
        self.before_mixer, self.after_mixer, self.before_feed_forward, self.after_feed_forward = (
            parts.norm(f"{name}_layernorm") if name else nn.Identity() for name in norms
        )
        if shape.fused:
            halves = torch.arange(2 * shape.hidden_dim).chunk(2)
            self.gate, self.up = (parts.linear("mlp.gate_up_proj", rows) for rows in halves)
        else:
            self.gate, self.up = parts.linear("mlp.gate_proj"), parts.linear("mlp.up_proj")
        self.down, self.gelu = parts.linear("mlp.down_proj"), shape.gelu

    def forward(self, x: torch.Tensor, step: Step) -> torch.Tensor:
        x = x + self.after_mixer(self.mixer(self.before_mixer(x), step))
        normed = self.before_feed_forward(x)
        gate = self.gate(normed)
        gate = functional.gelu(gate, approximate="tanh") if self.gelu else functional.silu(gate)
        result: torch.Tensor = x + self.after_feed_forward(self.down(gate * self.up(normed)))
        return result
