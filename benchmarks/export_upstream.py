"""Export a Llama with ExecuTorch's own `export_llm`, using the settings that pocketbench uses."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from orchestrator.export import llama

RENAMED = {
    "model.embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.q_proj": "attention.wq",
    "self_attn.k_proj": "attention.wk",
    "self_attn.v_proj": "attention.wv",
    "self_attn.o_proj": "attention.wo",
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.down_proj": "feed_forward.w2",
    "mlp.up_proj": "feed_forward.w3",
    "model.": "",
}


def cpu_seconds(command, **options):
    """The CPU time of a command and its children; where the OS does not report that, the elapsed time."""
    before, start = os.times(), time.perf_counter()
    subprocess.run(command, check=True, **options)
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return used or time.perf_counter() - start


def in_upstream_layout(weights, head_dim):
    converted = {}
    for name, tensor in ({"lm_head.weight": weights["model.embed_tokens.weight"]} | weights).items():
        if "q_proj" in name or "k_proj" in name:
            # Hugging Face rotates a head's two halves against each other; ExecuTorch, adjacent pairs.
            tensor = tensor.unflatten(0, (-1, 2, head_dim // 2)).transpose(1, 2).reshape(tensor.shape)
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        converted[name] = tensor
    return converted


def export(checkpoint: Path, out: Path, context_length: int):
    """Write out/model.pte and return its cost. Converting the weights for it is not counted."""
    import torch
    from safetensors.torch import load_file

    out.mkdir(parents=True, exist_ok=True)
    shape = llama.architecture(checkpoint)
    stored = {
        name: tensor
        for file in llama.weight_files(checkpoint, shape)
        for name, tensor in load_file(file).items()
    }
    torch.save(in_upstream_layout(stored, shape.head_dim), out / "weights.pth")
    rope = shape.config.get("rope_parameters") or shape.config
    params = {
        "dim": shape.dim,
        "hidden_dim": shape.hidden_dim,
        "n_layers": shape.layers,
        "n_heads": shape.heads,
        "n_kv_heads": shape.kv_heads,
        "vocab_size": shape.vocab_size,
        "norm_eps": shape.norm_eps,
        "rope_theta": rope.get("rope_theta", 10_000.0),
    }
    (out / "params.json").write_text(json.dumps(params), encoding="utf-8")
    config = {
        "base": {
            "model_class": "smollm2",
            "checkpoint": "weights.pth",
            "params": "params.json",
            "metadata": json.dumps({"get_bos_id": shape.bos_id, "get_eos_ids": [shape.vocab_size]}),
        },
        "model": {"use_kv_cache": True, "use_sdpa_with_kv_cache": True, "enable_dynamic_shape": True},
        "quantization": {"qmode": "8da4w", "group_size": 32, "embedding_quantize": "8,0"},
        "backend": {"xnnpack": {"enabled": True, "extended_ops": True}},
        "export": {
            "max_seq_length": context_length,
            "max_context_length": context_length,
            "output_name": "model.pte",
        },
    }
    (out / "config.yaml").write_text(json.dumps(config), encoding="utf-8")
    command = [sys.executable, "-m", "executorch.extension.llm.export.export_llm", "--config", "config.yaml"]
    with (out / "export.log").open("wb") as log:
        seconds = cpu_seconds(command, cwd=out, stdout=log, stderr=log)
    (out / "cpu_seconds.txt").write_text(f"{seconds:.1f}\n", encoding="utf-8")
    return seconds
