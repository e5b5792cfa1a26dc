"""Which runner a model file of another framework picks by its ending."""

from __future__ import annotations

from dataclasses import replace
from pathlib import PurePosixPath

from orchestrator.base import downloads
from orchestrator.options import Options, RunnerName

BY_ENDING: dict[str, RunnerName] = {
    ".gguf": "llama-bench",
    ".litertlm": "litert-lm",
    ".tflite": "litert",
    ".onnx": "onnxruntime",
    ".ort": "onnxruntime",
}


def runner_of(model: str) -> RunnerName | None:
    """The runner for a path or a URL. It is None for a model that ExecuTorch runs."""
    if model.startswith("hf:"):  # Only a .pte is fetched from there, and `export.sources` says so.
        return None
    place = downloads.public(model).partition("#")[0] if downloads.is_url(model) else model
    return BY_ENDING.get(PurePosixPath(place).suffix.lower())


def for_model(options: Options) -> Options:
    """Fill in the runner that the model's ending calls for, unless the user named another than the app."""
    runner = runner_of(options.model)
    return replace(options, runner=runner) if runner and options.runner == "app" else options
