"""What the unquantized model answers in PyTorch, and the inputs that it was asked, as one .npz file."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, PositiveInt

from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.export import arrays
from orchestrator.export.arrays import Array
from orchestrator.export.divergence import Expected

NAME_THE_ORIGINAL = "Give --quality-reference the model that the .pte was exported from."

Origin = Literal["default text", "own text", "random inputs", "own inputs"]


class About(BaseModel):
    version: Literal[1] = 1
    model: str
    random_weights: bool = False
    origin: Origin
    series: dict[str, str] = {}
    """What the quality metrics' series are named by, beside their case."""
    passages: list[PositiveInt] = []
    """For an LLM, the positions that are scored in each."""
    vocabulary: int | None = None
    classifier: bool = False
    mask: int | None = None
    """The input that tells a text's tokens from its padding."""


@dataclass(frozen=True)
class Answers:
    about: About
    inputs: list[Array]
    """The first dimension of each counts the calls, as does that of `outputs`."""
    outputs: list[Array]
    """A tensor model's numeric outputs, after any inputs that it changes."""
    expected: Expected | None = None
    """An LLM's predictions."""

    @property
    def calls(self) -> int:
        return len(self.inputs[0])

    @cached_property
    def inputs_hash(self) -> str:
        """Two models can be compared sample by sample if this is equal."""
        return hashlib.sha256(b"".join(array.tobytes() for array in self.inputs)).hexdigest()[:12]

    def save(self, path: Path) -> None:
        named = {"about": np.frombuffer(self.about.model_dump_json().encode(), np.uint8)}
        named |= {f"input{index}": array for index, array in enumerate(self.inputs)}
        named |= {f"output{index}": array for index, array in enumerate(self.outputs)}
        named |= asdict(self.expected) if self.expected else {}
        with storage.replacing(path) as part, part.open("wb") as file:
            np.savez(file, **named)  # type: ignore[arg-type]


def load(path: Path) -> Answers:
    named = arrays.load(path)
    try:
        about = About.model_validate_json(named.pop("about").tobytes())
        inputs, outputs = ([named[n] for n in named if n.startswith(kind)] for kind in ("input", "output"))
        expected = Expected(*(named[field.name] for field in fields(Expected))) if about.passages else None
        if {len(array) for array in named.values()} != {sum(about.passages) or len(inputs[0])}:
            raise ValueError
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            "quality-reference",
            f"{path} does not hold a model's answers as this release saves them. {NAME_THE_ORIGINAL}",
        ) from None
    return Answers(about, inputs, outputs, expected)
