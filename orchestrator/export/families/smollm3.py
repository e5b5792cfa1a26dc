"""SmolLM3: a Llama in which every fourth layer has no rotary embedding."""

from __future__ import annotations

from orchestrator.export.families.architecture import (
    Architecture,
    Attention,
    Mixer,
    like_llama,
    sliding_layers,
    window,
)
from orchestrator.export.families.config import Config


def read(config: Config) -> Architecture:
    config = config.with_defaults(
        tie_word_embeddings=True, num_key_value_heads=4, max_position_embeddings=32_768
    )
    interval = config.count("no_rope_layer_interval", 4)
    # Despite the key's name, 1 marks a layer that has the embedding.
    rotated = config.per_layer(
        "no_rope_layers", [(index + 1) % interval > 0 for index in range(config.layers)], (0, 1)
    )
    sliding = sliding_layers(
        config, [bool(config.get("use_sliding_window")) and not each for each in rotated]
    )
    mixers: list[Mixer] = [
        Attention(window(config) if slides else None, bool(rotates))
        for slides, rotates in zip(sliding, rotated, strict=True)
    ]
    return like_llama(config, mixers)
