"""Any other causal LM of transformers. Only its outline is read here; transformers reads the rest."""

from __future__ import annotations

from orchestrator.export.families.architecture import Outline
from orchestrator.export.families.config import MAX_LAYERS, MAX_POSITIONS, MAX_WIDTH, Config

GATED = ("silu", "swish", "gelu_pytorch_tanh")
"""Models with these activations mostly have three feed-forward matrices in a layer, and others two."""


def read(config: Config) -> Outline:
    def first(*keys: str, default: int | None = None, most: int = MAX_WIDTH) -> int:
        key = next((key for key in keys if type(config.get(key)) is int and config.get(key) > 0), None)
        return config.count(key or keys[0], most=most) if key or default is None else default

    dim = first("hidden_size", "n_embd", "n_embed", "d_model")
    layers = first(
        "num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers", most=MAX_LAYERS
    )
    vocab_size = first("vocab_size")
    heads = first("num_attention_heads", "n_head", "n_heads", "num_heads", default=1)
    head_dim = first("head_dim", default=dim // heads)
    keys = first("num_key_value_heads", default=heads) * head_dim
    counts = (key for key in config.values if key.endswith("_experts") and "shared" not in key)
    experts = first("num_local_experts", "num_experts", "n_routed_experts", *counts, default=1)
    hidden = first("moe_intermediate_size", "intermediate_size", "ffn_dim", "n_inner", default=4 * dim)
    matrices = 3 if (config.get("hidden_act") or config.get("hidden_activation")) in GATED else 2
    per_layer = 2 * dim * (heads * head_dim + keys) + experts * matrices * dim * hidden
    extra = layers * vocab_size * first("hidden_size_per_layer_input", default=0)
    tied = config.get("tie_word_embeddings") is not False
    positions = ("max_position_embeddings", "n_positions", "max_seq_len")
    return Outline(
        config=config.values,
        dim=dim,
        layers=layers,
        vocab_size=vocab_size,
        max_context=first(*positions, default=MAX_POSITIONS, most=MAX_POSITIONS),
        bos_id=config.token("bos_token_id"),
        tied=tied,
        experts=experts > 1,
        extra_embeddings=extra,
        rough_parameters=layers * per_layer + extra + vocab_size * dim * (1 if tied else 2),
        rough_cache_width=2 * layers * keys,
    )
