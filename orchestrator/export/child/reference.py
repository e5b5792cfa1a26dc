"""transformers' own model of an LLM. Every export is checked against it, and the general route traces it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch
import transformers

from orchestrator.base.errors import UsageError
from orchestrator.export.child.checkpoint import Weights
from orchestrator.export.families.architecture import Outline
from orchestrator.export.families.config import BRING_A_PTE, damaged


def configuration(outline: Outline, folder: Path) -> Any:
    """Only classes that come with transformers are looked up, so no code of the model's own can run."""
    # An implementation can be the name of a kernel on the hub.
    values = {
        key: value
        for key, value in json.loads(json.dumps(outline.config), object_hook=_with_infinities).items()
        if not key.endswith("_implementation") and key != "auto_map"
    }
    kind = str(values.get("model_type"))
    if kind == "mistral" and values.get("layer_types"):
        kind = values["model_type"] = "ministral"  # As transformers' AutoConfig does.
    known = kind in transformers.CONFIG_MAPPING
    if not known or transformers.CONFIG_MAPPING[kind] not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise UsageError(
            "llm-unsupported",
            f"transformers {transformers.__version__} has no causal LM of the type '{kind[:80]}', and code "
            f"that comes with a model is never run. {BRING_A_PTE}",
        )
    try:
        return transformers.CONFIG_MAPPING[kind].from_dict(values)
    except Exception as error:  # noqa: BLE001 (each model's checks raise what they like)
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise damaged(folder / "config.json", f"transformers refuses it ({cause})") from None


def _with_infinities(value: dict[str, Any]) -> Any:
    """JSON has no infinity, so transformers writes it as an object."""
    special = value.get("__float__") in ("Infinity", "-Infinity", "NaN")
    return float(value["__float__"]) if special else value


def model_class(config: Any) -> Any:
    return transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]


def load(outline: Outline, weights: Weights, folder: Path) -> Any:
    config = configuration(outline, folder)
    model, report = model_class(config).from_pretrained(
        None,
        config=config,
        state_dict=weights,
        dtype=torch.float32,
        use_kernels=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        attn_implementation="eager",
        experts_implementation="batched_mm" if outline.experts else "eager",
    )
    # transformers fills these with random numbers and goes on.
    if report["missing_keys"]:
        raise damaged(folder, f"the weight {min(report['missing_keys'])} is missing")
    if report["mismatched_keys"]:
        name, found, wanted = min(report["mismatched_keys"])
        raise damaged(folder, f"the weight {name} has the shape {tuple(found)}, not {tuple(wanted)}")
    return model.eval().requires_grad_(False)


def logits(model: Any, tokens: torch.Tensor) -> torch.Tensor:
    """For the token after each of `tokens`, whose shape is [1, n]."""
    found: torch.Tensor = model(input_ids=tokens, use_cache=False).logits
    return found
