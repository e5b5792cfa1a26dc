"""LFM2: most layers have a short convolution in place of attention."""

from __future__ import annotations

import math

from orchestrator.export.families.architecture import (
    Architecture,
    Attention,
    Mixer,
    ShortConvolution,
    like_llama,
)
from orchestrator.export.families.config import MAX_TAPS, Config, damaged

RENAMED = {
    "input_layernorm": "operator_norm",
    "post_attention_layernorm": "ffn_norm",
    ".o_proj": ".out_proj",
    "q_norm": "q_layernorm",
    "k_norm": "k_layernorm",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.down_proj": "feed_forward.w2",
    "mlp.up_proj": "feed_forward.w3",
    "model.norm": "model.embedding_norm",
}


def read(config: Config) -> Architecture:
    config = config.with_defaults(
        intermediate_size=12_288,
        num_key_value_heads=8,
        max_position_embeddings=128_000,
        tie_word_embeddings=True,
        block_auto_adjust_ff_dim=True,
        block_ffn_dim_multiplier=1.0,
    )
    config.require(conv_bias=False)
    every = list(range(config.layers))
    attending = every if config.get("full_attn_idxs") is None else config.get("full_attn_idxs")
    if not isinstance(attending, list):
        raise damaged(config.path, "full_attn_idxs must be a list")
    mixers: dict[str, Mixer] = {
        "full_attention": Attention(),
        "conv": ShortConvolution(config.count("conv_L_cache", 3, MAX_TAPS)),
    }
    kinds = config.per_layer(
        "layer_types", ["full_attention" if index in attending else "conv" for index in every], mixers
    )
    return like_llama(
        config,
        [mixers[kind] for kind in kinds],
        hidden_dim=_hidden_dim(config),
        norm_eps=config.number("norm_eps", 1e-5),
        tied=config.values.get("tie_embedding", config.get("tie_word_embeddings")) is True,
        qk_norm=True,
        renamed=RENAMED,
    )


def _hidden_dim(config: Config) -> int:
    size = config.count("block_ff_dim" if config.get("block_ff_dim") else "intermediate_size")
    if not config.get("block_auto_adjust_ff_dim"):
        return size
    size = 2 * size // 3
    if config.get("block_ffn_dim_multiplier") is None:
        return size
    step = config.count("block_multiple_of", 256)
    return math.ceil(int(size * config.number("block_ffn_dim_multiplier")) / step) * step
