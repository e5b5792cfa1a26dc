"""Gemma 3: most layers have a sliding window and a rotary embedding of their own, and each has four norms."""

from __future__ import annotations

from orchestrator.export.families.architecture import (
    Architecture,
    Attention,
    like_llama,
    sliding_layers,
    window,
)
from orchestrator.export.families.config import Config


def read(config: Config) -> Architecture:
    # The multimodal checkpoints leave out most of these.
    config = config.with_defaults(
        vocab_size=262_208,
        hidden_size=2304,
        intermediate_size=9216,
        num_hidden_layers=26,
        num_attention_heads=8,
        num_key_value_heads=4,
        head_dim=256,
        max_position_embeddings=131_072,
        sliding_window=4096,
        tie_word_embeddings=True,
        bos_token_id=2,
    )
    config.require(
        hidden_activation="gelu_pytorch_tanh", final_logit_softcapping=None, attn_logit_softcapping=None
    )
    period = config.count("sliding_window_pattern", 6)
    sliding = sliding_layers(config, [(index + 1) % period > 0 for index in range(config.layers)])
    near = Attention(window(config), rotary_kind="sliding_attention")
    far = Attention(rotary_kind="full_attention")
    return like_llama(
        config,
        [near if slides else far for slides in sliding],
        qk_norm=True,
        gelu=True,
        norm_offset=1,
        output_norms=True,
        embedding_scale=config.count("hidden_size") ** 0.5,
        attention_scale=config.number("query_pre_attn_scalar", 256) ** -0.5,
    )
