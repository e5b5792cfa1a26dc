"""An LLM on its way to a traced program, by the tuned route or the general one."""

from __future__ import annotations

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from orchestrator.base.errors import UsageError
from orchestrator.base.provenance import ROUTE
from orchestrator.export import calibration, llama, recipes, tiny_llama, tokenizer
from orchestrator.export.child import (
    checkpoint,
    general_llm,
    llm_calibration,
    llm_weights,
    module_names,
    reference,
)
from orchestrator.export.child.traced import TracedModel, load_arrays, relative_error
from orchestrator.export.child.tuned_llm import TunedLlm
from orchestrator.export.confined import token_ids
from orchestrator.export.families.architecture import Architecture, Outline
from orchestrator.export.families.config import BRING_A_PTE
from orchestrator.export.recipes import Recipe, Stage

CHECKED_TOKENS = 16
CHECKED_SINGLY = 4
"""For a model that takes one token in a call, since each call reads all of its weights."""
MAX_FLOAT_ERROR = 0.002
"""Before quantization, a route differs from transformers only in the order of its sums."""


@dataclass
class LoadedLlm:
    architecture: Outline
    source: Any
    """transformers' model."""
    tokenizer: dict[str, bytes]
    """Its content by its file's name. Empty if the model came with none that can be used."""
    provenance: dict[str, str]

    def eager_outputs(self, inputs: Path) -> list[torch.Tensor]:
        tokens, position = load_arrays(inputs, [torch.zeros(0, dtype=torch.int64)] * 2)
        if position.any():
            raise ValueError("an LLM's reference starts with an empty cache, so the position must be 0")
        return [reference.logits(self.source, tokens)[:, -1].clone()]

    def trace(self, recipe: Recipe, stage: Stage) -> TracedModel:
        architecture = self.architecture
        context = recipes.context_length(recipe, architecture)
        passages = self.passages(recipe) if recipe.calibration else None
        stage("running it in PyTorch")
        shape, seeded = (1, min(CHECKED_TOKENS, context - 1)), torch.Generator().manual_seed(0)
        tokens = torch.randint(architecture.vocab_size, shape, generator=seeded)
        every = reference.logits(self.source, tokens)
        module = self.module(context)
        singly = module.longest_call == 1
        if singly:
            tokens = tokens[:, :CHECKED_SINGLY]
        expected = every[:, tokens.shape[1] - 1].clone()
        calls = _calls(tokens, singly)
        _check(module, calls, expected, recipe.source.name)

        if passages:
            llm_calibration.quantize(module, self.source, recipe.quantization, passages, stage)
        llm_weights.load(module, recipe.quantization, stage)
        widths = llm_weights.widths(module, recipe.quantization) if recipe.quantization != "none" else {}
        stage("tracing")
        return TracedModel(
            program=_trace(module, tokens[:, : module.longest_call].clone()),
            earlier_calls=calls[:-1],
            inputs=calls[-1],
            expected=[expected],
            provenance=self.provenance | {ROUTE: architecture.route + ", one token at a time" * singly},
            companions=self.tokenizer,
            module_names=module_names.users_names(module),
            float_layers=[name for name, layer in module.named_modules() if widths.get(layer) == 32],
            constants={
                "get_max_seq_len": module.longest_call if 1 < module.longest_call < context - 1 else context,
                "get_max_context_len": context,
                "get_n_layers": architecture.layers,
                "get_vocab_size": architecture.vocab_size,
                "use_kv_cache": True,
                "use_sdpa_with_kv_cache": True,
                "enable_dynamic_shape": not singly,
                "get_bos_id": architecture.bos_id,
                # No token has this id, so every generation is as long as was asked.
                "get_eos_ids": [architecture.vocab_size],
            },
        )

    def passages(self, recipe: Recipe) -> list[list[int]]:
        """The calibration text as tokens."""
        assert recipe.calibration
        if not self.tokenizer:
            raise recipes.no_own_tokenizer(recipe)
        path, ((name, content),) = recipe.calibration.path, self.tokenizer.items()
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_bytes(content)
            found = token_ids.as_in_training(
                str(file), tokenizer.read(file).format, calibration.read_text(path)
            )
        tokens = [token for token in found["tokens"] if token < self.architecture.vocab_size]
        if len(tokens) < calibration.PASSAGE_TOKENS:
            raise calibration.refusal(path, f"it makes only {len(tokens)} tokens", "Give a longer text")
        return calibration.passages(found["start"], tokens, self.architecture.max_context)

    def module(self, context: int) -> Any:
        """It takes the tokens and the position of the first, and gives the logits after the last."""
        if isinstance(self.architecture, Architecture):
            module: Any = TunedLlm(self.architecture, self.source, context)
        else:
            module = general_llm.GeneralLlm(self.source, context, self.architecture.experts)
        return module.eval().requires_grad_(False)


def tiny() -> LoadedLlm:
    architecture = tiny_llama.ARCHITECTURE
    source = reference.load(architecture, checkpoint.draw(architecture, tiny_llama.speakable()), Path())
    own_tokenizer = {"tokenizer.json": json.dumps(tiny_llama.tokenizer()).encode()}
    return LoadedLlm(architecture, source, own_tokenizer, {"weights": "seeded random"})


def check_config(folder: Path) -> Outline:
    """Refuses what transformers can tell from config.json alone, so it can come before a download."""
    architecture = llama.architecture(folder)
    config = reference.configuration(architecture, folder)
    if isinstance(architecture, Architecture):
        return architecture
    general_llm.check(reference.model_class(config), config)
    # The config.json may leave this limit to the class's default.
    limit = getattr(config, "max_position_embeddings", None) or 0
    return replace(architecture, max_context=limit) if 0 < limit < architecture.max_context else architecture


def from_folder(folder: Path, provenance: dict[str, str], stage: Stage) -> LoadedLlm:
    stage("reading the weights")
    architecture = check_config(folder)
    source = reference.load(architecture, checkpoint.read(llama.weight_files(folder, architecture)), folder)
    return LoadedLlm(architecture, source, _usable_tokenizer(folder, architecture), provenance)


def _usable_tokenizer(folder: Path, architecture: Outline) -> dict[str, bytes]:
    """Without one the export is still good: the user is asked for --tokenizer."""
    for name in tokenizer.NAMES:
        with suppress(UsageError):
            tokenizer.check(folder / name, architecture.vocab_size)
            return {name: (folder / name).read_bytes()}
    return {}


def _calls(tokens: torch.Tensor, singly: bool) -> list[list[torch.Tensor]]:
    """What a runner may do: another text, a reset, then the tokens in two chunks and the last by itself."""
    count = tokens.shape[1]
    starts = list(range(count)) if singly else sorted({0, count // 2, count - 1})
    chunks = [(tokens[:, start:end], start) for start, end in zip(starts, [*starts[1:], count], strict=True)]
    return [[chunk.clone(), torch.tensor([start])] for chunk, start in [(chunks[-1][0], 0), *chunks]]


def _check(module: Any, calls: list[list[torch.Tensor]], expected: torch.Tensor, name: str) -> None:
    """The check of the finished file must allow for quantization, which could hide a wrong layer."""
    *_, actual = (module(*call) for call in calls)
    error = relative_error([(actual, expected)], lossy=False) or 0
    if error > MAX_FLOAT_ERROR:
        raise UsageError(
            "llm-unsupported",
            f"With a fixed cache, {name} gives logits that differ from transformers' by {error:.2g} of their "
            f"size, so its export would be another model. {BRING_A_PTE}",
        )


def _trace(module: Any, tokens: torch.Tensor) -> torch.export.ExportedProgram:
    from executorch.extension.llm.export.export_passes import RemoveRedundantTransposes

    longest = module.longest_call
    shapes = ({1: torch.export.Dim("token_dim", max=longest)}, None) if longest > 1 else None
    with torch.no_grad():
        program = torch.export.export(module, (tokens, torch.tensor([0])), dynamic_shapes=shapes)
    RemoveRedundantTransposes()(program.graph_module)
    return program
