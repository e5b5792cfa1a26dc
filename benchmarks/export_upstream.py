"""Export a Llama with ExecuTorch's own `export_llm`, using the settings that pocketbench uses."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from orchestrator.export import llama


def cpu_seconds(command, **options):
    """The CPU time of a command and its children; where the OS does not report that, the elapsed time."""
    before, start = os.times(), time.perf_counter()
    subprocess.run(command, check=True, **options)
    after = os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    return used or time.perf_counter() - start


def export(checkpoint: Path, out: Path, context_length: int):
    """Write out/model.pte and return its cost. Converting the weights for it is not counted."""
    import torch

    from orchestrator.export.child import checkpoint as weights

    out.mkdir(parents=True, exist_ok=True)
    shape = llama.architecture(checkpoint)
    stored = weights.read(map(str, llama.weight_files(checkpoint, shape)), shape)
    torch.save(weights.to_executorch(stored, shape), out / "weights.pth")
    params = {
        "dim": shape.dim,
        "hidden_dim": shape.hidden_dim,
        "n_layers": shape.layers,
        "n_heads": shape.heads,
        "n_kv_heads": shape.kv_heads,
        "vocab_size": shape.vocab_size,
        "norm_eps": shape.norm_eps,
        "rope_theta": shape.rope_theta,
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
