"""Reads the values of a config.json, and refuses those that are not of their kind."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError

MAX_LAYERS, MAX_TAPS, MAX_WIDTH, MAX_POSITIONS = 1024, 64, 1 << 22, 1 << 32
BRING_A_PTE = "Export the model with ExecuTorch's own tools, and pass its .pte with --tokenizer."


class NotTuned(Exception):
    """The model has a setting that the tuned route lacks, so it takes the general one."""


@dataclass(frozen=True)
class Config:
    path: Path
    values: dict[str, Any]

    def with_defaults(self, **defaults: Any) -> Config:
        """A family's defaults are transformers' own, since a config.json may leave those values out."""
        return replace(self, values=defaults | self.values)

    def get(self, key: str) -> Any:
        return self.values.get(key)

    def count(self, key: str, default: int | None = None, most: int = MAX_WIDTH) -> int:
        value = default if self.get(key) is None else self.get(key)
        if type(value) is not int or not 0 < value <= most:
            raise damaged(self.path, f"{key} must be a positive whole number, at most {most:,}")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = default if self.get(key) is None else self.get(key)
        if not isinstance(value, int | float) or not 0 < value <= MAX_POSITIONS:
            raise damaged(self.path, f"{key} must be a positive number, at most {MAX_POSITIONS:,}")
        return float(value)

    def token(self, key: str) -> int:
        value = self.get(key)
        return value if type(value) is int and 0 <= value < MAX_WIDTH else 0

    @property
    def layers(self) -> int:
        return self.count("num_hidden_layers", most=MAX_LAYERS)

    def per_layer(self, key: str, default: Sequence[Any], allowed: Collection[Any]) -> list[Any]:
        values = list(default) if self.get(key) is None else self.get(key)
        if not isinstance(values, list) or len(values) < self.layers:
            raise damaged(self.path, f"{key} must be a list with an entry for each layer")
        if any(value not in tuple(allowed) for value in values):
            raise NotTuned
        return values[: self.layers]

    def require(self, **settings: Any) -> None:
        """Each of these would change the arithmetic, and the tuned route has only the value that is given."""
        if any(self.get(key) not in (None, value) for key, value in settings.items()):
            raise NotTuned

    def unsupported(self, key: str, why: str, advice: str = BRING_A_PTE) -> UsageError:
        value = json.dumps(self.get(key))[:80]
        return UsageError("llm-unsupported", f"{self.path} has {key} = {value}, {why}. {advice}")


def damaged(path: Path, cause: str) -> UsageError:
    return UsageError(
        "checkpoint-invalid",
        f"{path}: {cause}. A model's folder needs config.json, its safetensors files and a tokenizer, "
        "as Hugging Face publishes them.",
    )
