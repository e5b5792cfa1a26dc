"""How far a sound export's outputs may be from PyTorch's. The host's check and a device's share these."""

from __future__ import annotations

from orchestrator.export.schemes import FOUR_BITS

MAX_ERROR = {"none": 0.01, "int8": 0.5} | dict.fromkeys(FOUR_BITS, 0.75)
"""Past this, the export is not the same model. Loose, since 4-bit weights cost a small LLM about 0.4."""
MAX_HALF_ERROR = 0.05
"""For arithmetic in 16 bits, which costs MobileNetV2 up to 0.02. Core ML and GPUs may use it unasked."""


def limit(quantization: str, backend: str, halves: bool = False) -> float:
    """`halves` says that the model itself has 16-bit floats."""
    error = MAX_ERROR.get(quantization, max(MAX_ERROR.values()))
    if halves or backend not in ("xnnpack", "portable"):
        return max(error, MAX_HALF_ERROR)
    return error


def is_lossy(error_limit: float) -> bool:
    """Whether a model with this limit rounds coarsely enough to swap two close scores."""
    return error_limit > MAX_ERROR["none"]
