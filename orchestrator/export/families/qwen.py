"""Qwen2 has biases on its queries, keys and values. Qwen3 has norms on its queries and keys."""

from __future__ import annotations

from orchestrator.export.families.architecture import (
    Architecture,
    Attention,
    like_llama,
    sliding_layers,
    window,
)
from orchestrator.export.families.config import Config


def read_2(config: Config) -> Architecture:
    return _read(config, qkv_bias=True)


def read_3(config: Config) -> Architecture:
    return _read(config.with_defaults(head_dim=128), qk_norm=True)


def _read(config: Config, **differences: bool) -> Architecture:
    config = config.with_defaults(sliding_window=4096, max_window_layers=28, max_position_embeddings=32_768)
    size = window(config) if config.get("use_sliding_window") else None
    first = config.count("max_window_layers") if config.get("max_window_layers") else 0
    sliding = sliding_layers(config, [index >= first for index in range(config.layers)])
    return like_llama(config, [Attention(size if slides else None) for slides in sliding], **differences)
