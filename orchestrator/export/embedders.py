"""The steps that a model of sentence-transformers takes after its encoder, read from its files. No torch."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError
from orchestrator.export import file_checks

FindFile = Callable[[str], Path | None]
"""Gives a small file of the checkpoint by its name, if the checkpoint has it."""

MAX_STEPS = 16
OWN_CODE = (
    "Such code is never run from here. If you trust it, give FILE.py:FUNCTION, a function that loads the "
    "model with trust_remote_code=True and returns it with a tuple of example inputs."
)
POOLINGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""Older files have a switch for each, and join their results in this order. Newer ones list the names."""
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")
WITH_WEIGHTS = ("Dense", "LayerNorm")


@dataclass(frozen=True)
class Step:
    kind: str
    """`Pooling`, `Dense`, `LayerNorm` or `Normalize`."""
    folder: str
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def has_weights(self) -> bool:
        return self.kind in WITH_WEIGHTS


def steps(name: str, find: FindFile) -> tuple[Step, ...]:
    """There are none for a model that is no embedder."""
    if not (path := find("modules.json")):
        return ()
    listed = file_checks.json_file(path, list)
    if len(listed) > MAX_STEPS or not all(map(_is_module, listed)):
        raise file_checks.damaged(path, f"expected at most {MAX_STEPS} modules with a type and a folder")
    if foreign := [each["type"] for each in listed if not each["type"].startswith("sentence_transformers.")]:
        raise UsageError("remote-code", f"{name} needs the Python code {foreign[0][:80]}. {OWN_CODE}")
    modules = [(each["type"].rpartition(".")[2], each["path"]) for each in listed]
    modules = [(kind, folder) for kind, folder in modules if kind != "Dropout"]
    if modules == [("Transformer", "")]:  # A reranker, whose head is part of the transformer.
        return ()
    kinds = [kind for kind, _ in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or not {*kinds[2:]} <= {*WITH_WEIGHTS, "Normalize"}:
        raise _unsupported(name, f"has the modules {', '.join(kinds)[:200]}")
    if modules[0][1]:
        raise _unsupported(name, f"keeps its encoder in the folder {modules[0][1]}")
    return tuple(Step(kind, folder, _settings(name, kind, folder, find)) for kind, folder in modules[1:])


def usual_tokens(find: FindFile) -> int | None:
    path = find("sentence_bert_config.json")
    length = file_checks.json_file(path, dict).get("max_seq_length") if path else None
    return length if type(length) is int and length > 0 else None


def _is_module(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and isinstance(entry.get("type"), str)
        and isinstance(entry.get("path"), str)
        and re.fullmatch(r"[\w-]{0,100}", entry["path"], re.ASCII) is not None
    )


def _settings(name: str, kind: str, folder: str, find: FindFile) -> dict[str, Any]:
    if kind == "Normalize":  # It seldom has a file, and then only to name the value that it acts on.
        return {}
    if not (folder and (path := find(f"{folder}/config.json"))):
        raise file_checks.damaged(Path(name), f"the settings of its {kind} module are missing")
    config = file_checks.json_file(path, dict)
    if kind == "Pooling":
        modes = config.get("pooling_mode") or [mode for key, mode in POOLINGS.items() if config.get(key)]
        modes = (modes if isinstance(modes, list) else [modes]) or ["mean"]
        if len(modes) > len(POOLINGS) or any(mode not in POOLINGS.values() for mode in modes):
            raise _unsupported(name, f"pools by {str(modes)[:80]}")
        return {"modes": modes}
    if kind == "LayerNorm":
        return {}
    activation = str(config.get("activation_function", "torch.nn.Tanh"))
    if not activation.startswith("torch.nn.") or activation.rpartition(".")[2] not in ACTIVATIONS:
        raise _unsupported(name, f"has the activation {activation[:80]}")
    ends = (config.get("module_input_name"), config.get("module_output_name"))
    if any(end not in (None, "sentence_embedding") for end in ends):
        raise _unsupported(name, "has a Dense module that acts on something else than the embedding")
    return {
        "activation": activation.rpartition(".")[2],
        "bias": bool(config.get("bias", True)),
        "residual": bool(config.get("use_residual")),
    }


def _unsupported(name: str, fact: str) -> UsageError:
    return UsageError(
        "model-unsupported",
        f"The embedder {name} {fact}, which cannot be exported from its name. Give FILE.py:FUNCTION, a "
        "function that loads it and returns it with a tuple of example inputs.",
    )
