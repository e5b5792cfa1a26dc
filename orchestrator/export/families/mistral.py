"""Mistral: a Llama whose layers may all have a sliding window."""

from __future__ import annotations

from orchestrator.export.families.architecture import (
    Architecture,
    Attention,
    like_llama,
    window,
)
from orchestrator.export.families.config import Config


def read(config: Config) -> Architecture:
    config = config.with_defaults(sliding_window=4096, num_key_value_heads=8, max_position_embeddings=131_072)
    config.require(layer_types=None)
    return like_llama(config, [Attention(window(config))] * config.layers)
