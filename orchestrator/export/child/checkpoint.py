"""A Llama's weights: read or drawn in Hugging Face's layout, then put in the one that ExecuTorch expects."""

from __future__ import annotations

import re
from collections.abc import Iterable

import torch
from safetensors.torch import load_file

from orchestrator.export.llama import Architecture

Weights = dict[str, torch.Tensor]

RENAMED = {
    "model.embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attention.wq",
    "self_attn.k_proj": "attention.wk",
    "self_attn.v_proj": "attention.wv",
    "self_attn.o_proj": "attention.wo",
    "self_attn.q_norm": "attention.q_norm_fn",
    "self_attn.k_norm": "attention.k_norm_fn",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.down_proj": "feed_forward.w2",
    "mlp.up_proj": "feed_forward.w3",
    "model.": "",
}


def read(files: Iterable[str], architecture: Architecture) -> Weights:
    stored = {name: tensor for file in files for name, tensor in load_file(file).items()}
    weights = {name: stored[name] for name in architecture.shapes()}
    weights.setdefault("lm_head.weight", weights["model.embed_tokens.weight"])
    return weights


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


def to_executorch(weights: Weights, architecture: Architecture) -> Weights:
    converted = {}
    for name, tensor in weights.items():
        if re.search(r"self_attn\.[qk]_", name):
            # Hugging Face rotates a head's two halves against each other; ExecuTorch, adjacent pairs.
            halves = tensor.unflatten(0, (-1, 2, architecture.head_dim // 2))
            tensor = halves.transpose(1, 2).reshape(tensor.shape)
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        converted[name] = tensor
    return converted
