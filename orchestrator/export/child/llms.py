"""Llama-family models, built from the parts that ExecuTorch's export_llm uses so that they run as fast."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from executorch.examples.models.llama.llama_transformer import Transformer, TransformerBlock
from executorch.examples.models.llama.model_args import ModelArgs
from executorch.examples.models.llama.rope import Rope

from orchestrator.base.errors import UsageError
from orchestrator.export import llama, recipes, tiny_llama, tokenizer
from orchestrator.export.child import checkpoint, quantization, reference
from orchestrator.export.child.traced import TracedModel, load_arrays
from orchestrator.export.recipes import Recipe, Stage

CHECKED_TOKENS = 16


@dataclass
class LoadedLlm:
    architecture: llama.Architecture
    weights: checkpoint.Weights
    tokenizer: dict[str, bytes]
    """Its content by its file's name. Empty if the model came with none that can be used."""
    provenance: dict[str, str]

    def eager_outputs(self, inputs: Path) -> list[torch.Tensor]:
        tokens, position = load_arrays(inputs, [torch.zeros(0, dtype=torch.int64)] * 2)
        if position.any():
            raise ValueError("an LLM's reference starts with an empty cache, so the position must be 0")
        return [reference.logits(self.weights, self.architecture, tokens)]

    def trace(self, recipe: Recipe, stage: Stage) -> TracedModel:
        architecture = self.architecture
        context = recipes.context_length(recipe, architecture)
        stage("running it in PyTorch")
        shape, seeded = (1, min(CHECKED_TOKENS, context - 1)), torch.Generator().manual_seed(0)
        tokens, position = torch.randint(architecture.vocab_size, shape, generator=seeded), torch.tensor([0])
        expected = reference.logits(self.weights, architecture, tokens)

        module = _transformer(self, context)
        if recipe.quantization != "none":
            stage("quantizing")
            _quantize(module, recipe.quantization)
        stage("tracing")
        return TracedModel(
            program=_trace(module, tokens, position, context),
            inputs=[tokens, position],
            expected=[expected],
            provenance=self.provenance,
            companions=self.tokenizer,
            constants={
                "get_max_seq_len": context,
                "get_max_context_len": context,
                "get_n_layers": architecture.layers,
                "get_vocab_size": architecture.vocab_size,
                "use_kv_cache": True,
                "use_sdpa_with_kv_cache": True,
                "enable_dynamic_shape": True,
                "get_bos_id": architecture.bos_id,
                # No token has this id, so every generation is as long as was asked.
                "get_eos_ids": [architecture.vocab_size],
            },
        )


def tiny() -> LoadedLlm:
    weights = checkpoint.draw(tiny_llama.ARCHITECTURE, tiny_llama.speakable())
    own_tokenizer = {"tokenizer.json": json.dumps(tiny_llama.tokenizer()).encode()}
    return LoadedLlm(tiny_llama.ARCHITECTURE, weights, own_tokenizer, {"weights": "seeded random"})


def from_folder(folder: Path, provenance: dict[str, str], stage: Stage) -> LoadedLlm:
    stage("reading the weights")
    architecture = llama.architecture(folder)
    weights = checkpoint.read(map(str, llama.weight_files(folder, architecture)), architecture)
    return LoadedLlm(architecture, weights, _usable_tokenizer(folder, architecture), provenance)


def _usable_tokenizer(folder: Path, architecture: llama.Architecture) -> dict[str, bytes]:
    """Without one the export is still good: the user is asked for --tokenizer."""
    for name in tokenizer.NAMES:
        with suppress(UsageError):
            tokenizer.check(folder / name, architecture.vocab_size)
            return {name: (folder / name).read_bytes()}
    return {}


def _transformer(model: LoadedLlm, context: int) -> Transformer:
    architecture = model.architecture
    args = ModelArgs(
        dim=architecture.dim,
        hidden_dim=architecture.hidden_dim,
        n_layers=architecture.layers,
        n_heads=architecture.heads,
        n_kv_heads=architecture.kv_heads,
        head_dim=architecture.head_dim,
        vocab_size=architecture.vocab_size,
        norm_eps=architecture.norm_eps,
        attention_qkv_bias=architecture.qkv_bias,
        use_qk_norm=architecture.qk_norm,
        qk_norm_before_rope=True,
        max_seq_len=context,
        max_context_len=context,
        use_kv_cache=True,
        use_sdpa_with_kv_cache_op=True,
        enable_dynamic_shape=True,
    )
    # Upstream fixes most of the rotary scaling's numbers in its code, so the tables are made here.
    rope, angles = Rope(args), reference.angles(architecture, context)
    rope.freqs_cos, rope.freqs_sin = angles.cos(), angles.sin()
    layers = torch.nn.ModuleList()
    with torch.device("meta"):
        for index in range(architecture.layers):
            layers.append(TransformerBlock.from_type(index, args, rope))
            # Each layer makes a mask of the context squared, which the custom attention never reads.
            layers[-1].attention.mask = layers[0].attention.mask
        module = Transformer(args, layers, rope)
    module.load_state_dict(checkpoint.to_executorch(model.weights, architecture), strict=False, assign=True)
    return module.eval().requires_grad_(False)


def _quantize(module: Transformer, scheme: str) -> None:
    from executorch.examples.models.llama.source_transformation.quantize import get_quant_embedding_transform

    get_quant_embedding_transform("8,0")(module)
    quantization.linear_layers(module, scheme)


def _trace(
    module: Transformer, tokens: torch.Tensor, position: torch.Tensor, context: int
) -> torch.export.ExportedProgram:
    from executorch.examples.models.llama.source_transformation import custom_kv_cache, sdpa
    from executorch.extension.llm.export.export_passes import RemoveRedundantTransposes

    sdpa.replace_sdpa_with_custom_op(module)
    custom_kv_cache.replace_kv_cache_with_custom_kv_cache(module)
    shapes = ({1: torch.export.Dim("token_dim", max=context - 1)}, {"input_pos": {0: 1}})
    with torch.no_grad():
        inputs = (tokens, {"input_pos": position})
        program = torch.export.export(module.to(dtype=torch.float32), inputs, dynamic_shapes=shapes)
    RemoveRedundantTransposes()(program.graph_module)
    return program
