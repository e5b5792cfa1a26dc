"""GGUF files of Llama models for llama.cpp: from a Hugging Face checkpoint, or with random weights.

python -m tests.gguf_models CHECKPOINT_FOLDER OUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

TINY = {
    "vocab_size": 512, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512,
}  # fmt: skip
"""A shape, in the words of a checkpoint's config.json."""


def of_checkpoint(folder, out, pre_tokenizer="smollm"):
    """An F16 file. `pre_tokenizer` is llama.cpp's name for the way that the tokenizer splits text."""
    from safetensors.torch import load_file  # NumPy has no bfloat16.

    folder = Path(folder)
    config = json.loads((folder / "config.json").read_bytes())
    assert config["model_type"] == "llama" and not config.get("rope_scaling"), "only a plain Llama is written"
    writer = _writer(out, config)
    if (folder / "tokenizer.json").is_file():
        _add_byte_pair_tokenizer(writer, folder, config["vocab_size"], pre_tokenizer)
    else:
        writer.add_tokenizer_model("none")
    files = sorted(folder.glob("*.safetensors"))
    weights = ((name, value.float().numpy()) for file in files for name, value in load_file(file).items())
    return _finish(writer, out, config, weights)


def random(out, **shape):
    """An F16 file with no tokenizer, which llama-bench does not need. `shape` changes `TINY`."""
    config = TINY | shape
    writer = _writer(out, config)
    writer.add_tokenizer_model("none")
    generator = np.random.default_rng(1)
    weights = (
        (name, generator.standard_normal(size, np.float32) * 0.02 + (len(size) == 1))
        for name, size in _sizes(config)
    )
    return _finish(writer, out, config, weights)


def _head_size(config):
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def _sizes(config):
    width, inner = config["hidden_size"], config["intermediate_size"]
    queries, keys = (config[f"num_{kind}_heads"] * _head_size(config) for kind in ("attention", "key_value"))
    layer = {
        "input_layernorm": (width,), "post_attention_layernorm": (width,),
        "self_attn.q_proj": (queries, width), "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width), "self_attn.o_proj": (width, queries),
        "mlp.gate_proj": (inner, width), "mlp.up_proj": (inner, width), "mlp.down_proj": (width, inner),
    }  # fmt: skip
    yield "model.embed_tokens.weight", (config["vocab_size"], width)
    yield "model.norm.weight", (width,)
    if not config.get("tie_word_embeddings"):
        yield "lm_head.weight", (config["vocab_size"], width)
    for number in range(config["num_hidden_layers"]):
        yield from ((f"model.layers.{number}.{name}.weight", size) for name, size in layer.items())


def _writer(out, config):
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_rope_freq_base(config.get("rope_parameters", config).get("rope_theta", 10_000.0))
    writer.add_layer_norm_rms_eps(config.get("rms_norm_eps", 1e-5))
    return writer


def _add_byte_pair_tokenizer(writer, folder, size, pre_tokenizer):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = [(f"[PAD{number}]", gguf.TokenType.UNUSED) for number in range(size)]
    for text, number in tokenizer["model"]["vocab"].items():
        tokens[number] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def _finish(writer, out, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, value in weights:
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The checkpoint rotates a head's first half with its second. llama.cpp rotates neighbours.
            halves = value.reshape(-1, 2, _head_size(config) // 2, value.shape[1])
            value = halves.swapaxes(1, 2).reshape(value.shape)
        stored = value.astype(np.float16 if value.ndim > 1 else np.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(out)


if __name__ == "__main__":
    of_checkpoint(*sys.argv[1:])
