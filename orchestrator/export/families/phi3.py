"""Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: Llamas with fused matrices, and often a sliding window."""

from __future__ import annotations

from orchestrator.export.families.architecture import (
    Architecture,
    Attention,
    like_llama,
    window,
)
from orchestrator.export.families.config import Config


def read(config: Config) -> Architecture:
    config = config.with_defaults(rms_norm_eps=1e-5, max_position_embeddings=4096)
    return like_llama(config, [Attention(window(config))] * config.layers, fused=True)
