"""A Llama-family checkpoint in Hugging Face's layout: its architecture and its files. No torch."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError, require_extra
from orchestrator.export.file_checks import LFS_POINTER

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
SINGLE_FILE, INDEX = "model.safetensors", "model.safetensors.index.json"
MAX_JSON_BYTES = 16 << 20
MAX_LAYERS, MAX_WIDTH = 1024, 1 << 22
ROPE_SCALINGS = {
    "linear": ("factor",),
    "llama3": ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"),
}
# Settings that would change the arithmetic, each with the one value that is mapped.
FIXED = {
    "hidden_act": "silu",
    "mlp_bias": False,
    "attention_bias": False,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    dim: int
    hidden_dim: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab_size: int
    max_context: int
    norm_eps: float = 1e-5
    rope_theta: float = 10_000.0
    rope_scaling: dict[str, float] | None = None
    """`factor` alone is linear scaling; with the other three numbers it is Llama 3's."""
    tied: bool = False
    qkv_bias: bool = False
    qk_norm: bool = False
    bos_id: int = 0

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every weight, by its name in the checkpoint."""
        queries, keys = self.heads * self.head_dim, self.kv_heads * self.head_dim
        layer: dict[str, tuple[int, ...]] = {
            "input_layernorm.weight": (self.dim,),
            "post_attention_layernorm.weight": (self.dim,),
            "self_attn.o_proj.weight": (self.dim, queries),
            "mlp.gate_proj.weight": (self.hidden_dim, self.dim),
            "mlp.up_proj.weight": (self.hidden_dim, self.dim),
            "mlp.down_proj.weight": (self.dim, self.hidden_dim),
        }
        for part, rows in (("q", queries), ("k", keys), ("v", keys)):
            layer[f"self_attn.{part}_proj.weight"] = (rows, self.dim)
            if self.qkv_bias:
                layer[f"self_attn.{part}_proj.bias"] = (rows,)
            if self.qk_norm and part != "v":
                layer[f"self_attn.{part}_norm.weight"] = (self.head_dim,)
        shapes = {
            f"model.layers.{i}.{name}": shape for i in range(self.layers) for name, shape in layer.items()
        }
        shapes |= {"model.embed_tokens.weight": (self.vocab_size, self.dim), "model.norm.weight": (self.dim,)}
        return shapes if self.tied else shapes | {"lm_head.weight": (self.vocab_size, self.dim)}


def architecture(folder: Path) -> Architecture:
    """Map config.json, or refuse by name what cannot be mapped."""
    path = folder / "config.json"
    config = _json_file(path)

    def unsupported(key: str, value: object, supported: object) -> UsageError:
        return UsageError(
            "llm-unsupported",
            f"{path} has {key} = {json.dumps(value)[:80]}, and only {supported} can be exported here. "
            "Export the model with ExecuTorch's own tools, and pass its .pte with --tokenizer.",
        )

    def number(table: dict[str, Any], key: str, default: float | None = None, most: float = MAX_WIDTH) -> Any:
        value = default if table.get(key) is None else table[key]
        kinds = (int, float) if isinstance(default, float) or table is not config else (int,)
        if type(value) not in kinds or not 0 < value <= most:  # type: ignore[operator]
            raise _damaged(path, f"{key} must be a positive number, at most {most:g}")
        return value

    family = config.get("model_type")
    if family not in FAMILIES:
        raise unsupported("model_type", family, ", ".join(FAMILIES))
    for key, value in FIXED.items():
        if config.get(key) not in (None, value):
            raise unsupported(key, config[key], json.dumps(value))

    # transformers 5 moved rope_theta and rope_scaling into rope_parameters.
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if not isinstance(rope, dict):
        raise _damaged(path, "rope_scaling must be an object")
    rope = {"rope_theta": config.get("rope_theta")} | rope
    scaling = str(rope.get("rope_type") or rope.get("type") or "default")
    if scaling not in ("default", *ROPE_SCALINGS):
        raise unsupported("rope_scaling", scaling, " and ".join(ROPE_SCALINGS))
    if rope.get("partial_rotary_factor") not in (None, 1):
        raise unsupported("partial_rotary_factor", rope["partial_rotary_factor"], 1)

    dim, heads = number(config, "hidden_size"), number(config, "num_attention_heads")
    context = number(config, "max_position_embeddings", 2048, 1 << 32)
    if config.get("use_sliding_window", family == "mistral"):
        # Within the window, windowed attention is plain attention.
        context = min(context, number(config, "sliding_window", context, 1 << 32))
    found = Architecture(
        dim=dim,
        hidden_dim=number(config, "intermediate_size"),
        layers=number(config, "num_hidden_layers", most=MAX_LAYERS),
        heads=heads,
        kv_heads=number(config, "num_key_value_heads", heads),
        head_dim=number(config, "head_dim", dim // heads),
        vocab_size=number(config, "vocab_size"),
        max_context=context,
        norm_eps=number(config, "rms_norm_eps", 1e-6),
        rope_theta=float(number(rope, "rope_theta", 10_000.0, 1e12)),
        rope_scaling={key: number(rope, key) for key in ROPE_SCALINGS.get(scaling, ())} or None,
        tied=config.get("tie_word_embeddings") is True,
        qkv_bias=family == "qwen2",
        qk_norm=family == "qwen3",
        bos_id=bos if type(bos := config.get("bos_token_id")) is int and 0 <= bos < MAX_WIDTH else 0,
    )
    if found.heads % found.kv_heads or found.head_dim % 2:
        raise _damaged(path, "the heads must be a multiple of the key-value heads, and of even size")
    return found


def shard_names(folder: Path) -> list[str]:
    index = folder / INDEX
    if (folder / SINGLE_FILE).is_file() or not index.is_file():
        return [SINGLE_FILE]
    shards = _json_file(index).get("weight_map")
    if not isinstance(shards, dict) or any(Path(str(name)).name != name for name in shards.values()):
        raise _damaged(index, "weight_map must name files of the same folder")
    return sorted(set(shards.values()))


def weight_files(folder: Path, expected: Architecture) -> tuple[Path, ...]:
    """The safetensors files, once their headers show every weight in its shape and no other."""
    files = tuple(folder / name for name in shard_names(folder))
    found = {name: shape for file in files for name, shape in _shapes(file).items()}
    wanted = expected.shapes()
    for name, shape in wanted.items():
        if found.get(name) != shape:
            actual = f"has the shape {found[name]}, not {shape}" if name in found else "is missing"
            raise _damaged(folder, f"the weight {name} {actual}")
    for name in found.keys() - wanted.keys() - {"lm_head.weight"}:
        if not name.endswith("rotary_emb.inv_freq"):
            raise UsageError(
                "llm-unsupported",
                f"{folder} has the weight {name[:80]}, which a Llama has no place for. "
                "Export the model with ExecuTorch's own tools, and pass its .pte with --tokenizer.",
            )
    return files


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    if not path.is_file():
        raise _damaged(path, "the file is missing (only safetensors weights are read)")
    require_extra("export", "safetensors", f"Reading {path}")
    from safetensors import SafetensorError, safe_open

    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise _damaged(path, "it is a Git LFS pointer, so run `git lfs pull`")
    try:
        with safe_open(path, "numpy") as weights:
            return {name: tuple(weights.get_slice(name).get_shape()) for name in weights.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise _damaged(path, f"it is cut short, or is no safetensors file ({str(error)[:200]})") from None


def _json_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise _damaged(path, "the file is missing")
    try:
        found = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_JSON_BYTES else None
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise _damaged(path, f"expected a JSON object of at most {MAX_JSON_BYTES >> 20} MB")
    return found


def _damaged(path: Path, cause: str) -> UsageError:
    return UsageError(
        "checkpoint-invalid",
        f"{path}: {cause}. A model's folder needs config.json, its safetensors files and a tokenizer, "
        "as Hugging Face publishes them.",
    )
