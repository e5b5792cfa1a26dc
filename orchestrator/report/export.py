"""What `pocketbench export` says of its result."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from orchestrator.base.provenance import CALIBRATION, FLOAT_LAYERS, FLOAT_WEIGHTS, ROUTE, TUNED
from orchestrator.export import operator_names
from orchestrator.export.model import Model
from orchestrator.results import repeating


def to_json(model: Model) -> dict[str, Any]:
    def text(path: Path | None) -> str | None:
        return str(path) if path else None

    return {
        "model": model.name,
        "backend": model.backend,
        "quantization": model.quantization,
        "path": text(model.path),
        "size_bytes": model.path.stat().st_size,
        "tokenizer": text(model.tokenizer),
        "example_inputs": text(model.example_inputs),
        "example_outputs": text(model.example_outputs),
        "context_length": model.program.llm.max_context_len if model.program.llm else None,
        "provenance": model.provenance,
        "command": run_command(model),
    }


def to_lines(model: Model) -> list[str]:
    size = model.path.stat().st_size
    methods = model.program.methods.values()
    delegated = sum(len(method.delegates) for method in methods)
    left = len(
        {name for method in methods for name in method.operators if not name.startswith("executorch_prim")}
    )
    error = model.provenance.get("export_error")
    info = model.program.export_info
    scale = "the output, as root mean squares" if info and info.error_is_rms else "the largest output"
    route = model.provenance.get(ROUTE)
    facts = {
        "file": f"{model.path} ({f'{size / 2**20:.1f} MB' if size >= 2**20 else f'{size / 2**10:.1f} KB'})",
        "tokenizer": model.tokenizer,
        "examples": model.example_inputs and f"{model.example_inputs}, {model.example_outputs}",
        "modules": (names := operator_names.beside(model.path)).is_file() and f"{names} (for --profile)",
        "weights": model.provenance.get("weights"),
        "class": model.provenance.get("model_class"),
        "in float": FLOAT_WEIGHTS in model.provenance and f"{model.provenance[FLOAT_WEIGHTS]} of the weights",
        "left as is": model.provenance.get(FLOAT_LAYERS),
        "calibration": model.provenance.get(CALIBRATION),
        "route": route if route in (None, TUNED) else f"{route} (a hand-tuned export may be faster)",
        "context": model.program.llm and f"{model.program.llm.max_context_len} tokens",
        "delegation": delegated and f"delegated parts: {delegated}; kinds of operator outside them: {left}",
        "error": f"{error} of {scale}, against eager PyTorch" if error else "not checked on this machine",
    }
    return [
        f"{model.name} ({model.backend}, quantization {model.quantization})",
        *(f"  {label:<11} {value}" for label, value in facts.items() if value),
        f"Measure it with: {run_command(model)}",
    ]


def run_command(model: Model) -> str:
    def argument(path: Path) -> str:
        return f".{os.sep}{path}" if str(path).startswith("-") else str(path)

    words = ["pocketbench", "run", argument(model.path)]
    if model.tokenizer:
        words += ["--tokenizer", argument(model.tokenizer)]
    return repeating.line(words)
