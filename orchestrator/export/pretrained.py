"""The source of a model that is no LLM, from a folder or Hugging Face: its files and its input's shape."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.base import digests
from orchestrator.base.errors import UsageError
from orchestrator.export import file_checks, hub, llama
from orchestrator.export.model_kinds import Description
from orchestrator.export.recipes import ModelSource, Recipe

VERSION = 1
"""Part of the cache key of these models alone. Raise it when one of them would now give another file."""
PICKLE = "pytorch_model.bin"
"""Read with PyTorch's `weights_only`, which builds tensors and runs nothing else."""
WEIGHT_FILES = (llama.SINGLE_FILE, llama.INDEX, PICKLE)
MAX_INPUT_VALUES = 1 << 26
MAX_TOKENS = 32_768
"""In one call, over the whole batch."""
SHAPES = {
    "text": "BATCH,TOKENS, such as 1,128",
    "embedder": "BATCH,TOKENS, such as 1,128",
    "vision": "BATCH,CHANNELS,HEIGHT,WIDTH, such as 1,3,224,224",
    "timm": "BATCH,CHANNELS,HEIGHT,WIDTH, such as 1,3,224,224",
    "whisper": "BATCH,MEL_BINS,FRAMES of the sound, such as 1,80,3000",
}
RANKS = {"text": 2, "embedder": 2, "vision": 4, "timm": 4, "whisper": 3}


def find_file(source: ModelSource, name: str) -> Path | None:
    """A small file of a folder, or of a repository whose commit is pinned."""
    if source.member:
        return hub.certain(source, name)
    return path if (path := Path(source.location, name)).is_file() else None


@dataclass(frozen=True)
class Pretrained(ModelSource):
    """`member` is the commit on Hugging Face, and is empty for a folder."""

    description: Description = field(kw_only=True)
    part: str = ""
    input_dims: str | None = None

    takes_input_dims = True
    has_outliers = True

    def libraries(self) -> tuple[str, ...]:
        if self.description.kind == "timm":
            return ("timm",)
        # Some of transformers' detectors take their backbone from timm.
        config = self.description.config
        borrowed = config.get("backbone") or "timm" in str(config.get("backbone_config"))
        return ("transformers", "timm") if borrowed else ("transformers",)

    def is_transformer(self) -> bool:
        return self.description.kind in ("text", "embedder", "whisper")

    def takes_caches(self) -> bool:
        return self.part == "decoder"

    def check(self, recipe: Recipe, given_tokenizer: Path | None) -> None:
        if self.description.parts and not self.part:
            raise UsageError(
                "option-conflict",
                f"{self.name} is two programs. Name one, by adding :encoder or :decoder to the model.",
            )
        self.shape()
        if not self.member:
            self.weight_files()
        elif not any(hub.may_have(self, name) for name in WEIGHT_FILES):
            raise self._no_weights("")

    def shape(self) -> tuple[int, ...] | None:
        """What --input-dims asks of the main input, from which the shapes of the others follow."""
        if self.input_dims is None:
            return None
        kind, config = self.description.kind, self.description.config
        entries = "".join(self.input_dims.split()).rstrip(";").split(";")
        most = 2 if RANKS[kind] == 2 else 1  # The mask may be given too.
        sizes = ",".join([r"[1-9][0-9]{0,8}"] * RANKS[kind])
        if len(entries) > most or len(set(entries)) > 1 or not re.fullmatch(sizes, entries[0]):
            raise self.wrong_shape(f"it takes one shape, {SHAPES[kind]}")
        shape = tuple(map(int, entries[0].split(",")))
        limit = MAX_TOKENS if len(shape) == 2 else MAX_INPUT_VALUES
        if math.prod(shape) > limit:
            raise self.wrong_shape(f"an input can hold at most {limit:,} values")
        if len(shape) == 2:
            if type(tokens := config.get("max_position_embeddings")) is int and 0 < tokens < shape[1]:
                raise self.wrong_shape(f"it sees at most {tokens} tokens")
        elif kind == "whisper":
            bins, places = config.get("num_mel_bins", 80), config.get("max_source_positions", 1500)
            if type(places) is int and (shape[1] != bins or shape[2] % 2 or shape[2] > 2 * places):
                raise self.wrong_shape(
                    f"it takes {bins} mel bins, and an even number of frames, at most {2 * places}"
                )
        elif type(channels := config.get("num_channels")) is int and shape[1] != channels:
            raise self.wrong_shape(f"its images have {channels} channels")
        return shape

    def wrong_shape(self, fact: str) -> UsageError:
        return UsageError(
            "input-mismatch",
            f"--input-dims {str(self.input_dims)[:80]} does not fit {self.name}: {fact}. Change it, or leave "
            "it out.",
        )

    def weight_files(self) -> list[Path]:
        """The model's own, and then those of an embedder's later steps."""
        return [file for folder in self._weight_folders() for file in self.weights_in(folder)]

    def weights_in(self, subfolder: str) -> list[Path]:
        folder = self.description.folder / subfolder
        found = next((name for name in WEIGHT_FILES if (folder / name).is_file()), None)
        if not found:
            raise self._no_weights(subfolder)
        files = [folder / name for name in (llama.shard_names(folder) if found == llama.INDEX else [found])]
        for file in files:
            file_checks.head(file, "checkpoint-invalid")
        return files

    def download_weights(self) -> None:
        for folder in self._weight_folders():
            hub.weights(self, [f"{folder}/{name}".lstrip("/") for name in WEIGHT_FILES])

    def _no_weights(self, subfolder: str) -> UsageError:
        return UsageError(
            "checkpoint-invalid",
            f"{Path(self.location, subfolder)} has no weights that can be read: none of "
            f"{', '.join(WEIGHT_FILES)}. For an ONNX or GGUF copy of a model, give the original.",
        )

    def _weight_folders(self) -> list[str]:
        return ["", *(step.folder for step in self.description.steps if step.has_weights)]

    def cache_key(self) -> str:
        found = self.description
        weights = [self.location, self.member] if self.member else [*map(digests.digest, self.weight_files())]
        steps = [(step.kind, step.settings) for step in found.steps]
        settings = [found.config, found.preprocessor, steps, found.usual_tokens, self.part, self.input_dims]
        return json.dumps([VERSION, weights, settings])
