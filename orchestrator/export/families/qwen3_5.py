"""Qwen3.5: three layers in four have linear attention, and the others gate their output."""

from __future__ import annotations

from orchestrator.export.families.architecture import (
    Architecture,
    Attention,
    DeltaRule,
    Mixer,
    like_llama,
)
from orchestrator.export.families.config import MAX_TAPS, Config, damaged


def read(config: Config) -> Architecture:
    config = config.with_defaults(head_dim=256, num_key_value_heads=4, max_position_embeddings=32_768)
    linear = DeltaRule(
        taps=config.count("linear_conv_kernel_dim", 4, MAX_TAPS),
        key_heads=config.count("linear_num_key_heads", 16),
        key_dim=config.count("linear_key_head_dim", 128),
        value_heads=config.count("linear_num_value_heads", 32),
        value_dim=config.count("linear_value_head_dim", 128),
    )
    if linear.value_heads % linear.key_heads:
        raise damaged(config.path, "linear_num_value_heads must be a multiple of linear_num_key_heads")
    mixers: dict[str, Mixer] = {"full_attention": Attention(), "linear_attention": linear}
    period = config.count("full_attention_interval", 4)
    default = [
        "linear_attention" if (index + 1) % period else "full_attention" for index in range(config.layers)
    ]
    kinds = config.per_layer("layer_types", default, mixers)
    return like_llama(
        config, [mixers[kind] for kind in kinds], qk_norm=True, norm_offset=1, attention_gate=True
    )
