"""An LLM's checkpoint in Hugging Face's layout: its architecture and its files. No torch."""

from __future__ import annotations

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UnsupportedError, UsageError, require_extra
from orchestrator.export import families, transformers_tables
from orchestrator.export.families.architecture import Architecture, Outline
from orchestrator.export.families.config import BRING_A_PTE, Config, damaged
from orchestrator.export.file_checks import LFS_POINTER

SINGLE_FILE, INDEX = "model.safetensors", "model.safetensors.index.json"
MAX_JSON_BYTES = 16 << 20


def architecture(folder: Path) -> Outline:
    """Read config.json, or refuse by name what cannot be exported."""
    path = folder / "config.json"
    return families.read(Config(path, _json_file(path)))


def check_route(name: str, outline: Outline, quantization: str) -> None:
    """Refuse what the general route is known to lack."""
    if isinstance(outline, Architecture):
        return
    require_extra("export", "transformers", f"Exporting {name}")
    kind = str(outline.config.get("model_type"))
    if "CAUSAL_LM" not in transformers_tables.tasks(kind) or "text_config" in outline.config:
        raise UsageError(
            "llm-unsupported",
            f"{name} has the model_type {kind[:80]!r}, for which the installed transformers has no causal "
            f"LM of text alone. {BRING_A_PTE}",
        )
    if outline.experts and quantization != "none":
        raise UnsupportedError(
            "export-unsupported",
            f"{name} is a mixture of experts, and {quantization} would leave the experts in float32. "
            "Use --quant none.",
        )


def shard_names(folder: Path) -> list[str]:
    index = folder / INDEX
    if (folder / SINGLE_FILE).is_file() or not index.is_file():
        return [SINGLE_FILE]
    shards = _json_file(index).get("weight_map")
    if not isinstance(shards, dict) or any(Path(str(name)).name != name for name in shards.values()):
        raise damaged(index, "weight_map must name files of the same folder")
    return sorted(set(shards.values()))


def weight_files(folder: Path, expected: Outline) -> tuple[Path, ...]:
    """The safetensors files, once their headers show just the weights that a tuned model should have."""
    files = tuple(folder / name for name in shard_names(folder))
    stored = {name: shape for file in files for name, shape in _shapes(file).items()}
    if not isinstance(expected, Architecture):
        return files  # Only transformers knows which weights this model has.
    found = {name: stored[key] for name, key in text_names(stored).items()}
    wanted = expected.shapes()
    for name, shape in wanted.items():
        if found.get(name) != shape:
            actual = f"has the shape {found[name]}, not {shape}" if name in found else "is missing"
            raise damaged(folder, f"the weight {name} {actual}")
    for name in found.keys() - wanted.keys() - {"lm_head.weight"}:
        if not name.endswith("rotary_emb.inv_freq"):
            raise UsageError(
                "llm-unsupported",
                f"{folder} has the weight {name[:80]}, which its config.json has no place for. {BRING_A_PTE}",
            )
    return files


def text_names(stored: Collection[str]) -> dict[str, str]:
    """The text model's weights: for each name that it would have alone, the name in this checkpoint."""
    if not any("language_model." in name for name in stored):
        # Qwen3.5 comes with extra layers for guessing several tokens at once.
        return {name: name for name in stored if not name.startswith("mtp.")}
    kept = ("language_model.", "model.language_model.", "lm_head.")
    return {name.replace("language_model.", ""): name for name in stored if name.startswith(kept)}


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    if not path.is_file():
        raise damaged(path, "the file is missing (only safetensors weights are read)")
    require_extra("export", "safetensors", f"Reading {path}")
    from safetensors import SafetensorError, safe_open

    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise damaged(path, "it is a Git LFS pointer, so run `git lfs pull`")
    try:
        with safe_open(path, "numpy") as weights:
            return {name: tuple(weights.get_slice(name).get_shape()) for name in weights.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise damaged(path, f"it is cut short, or is no safetensors file ({str(error)[:200]})") from None


def _json_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise damaged(path, "the file is missing")
    try:
        found = json.loads(path.read_bytes()) if path.stat().st_size <= MAX_JSON_BYTES else None
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise damaged(path, f"expected a JSON object of at most {MAX_JSON_BYTES >> 20} MB")
    return found
