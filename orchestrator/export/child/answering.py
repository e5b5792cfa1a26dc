"""Runs the unquantized model on the text or the inputs of --quality."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.export import divergence
from orchestrator.export import samples as sample_files
from orchestrator.export.answers import NAME_THE_ORIGINAL, About, Answers
from orchestrator.export.arrays import Array
from orchestrator.export.child import quantization, samples
from orchestrator.export.child.tensor_models import LoadedModule
from orchestrator.export.passages import text_hash
from orchestrator.export.pretrained import Pretrained
from orchestrator.export.recipes import ModelSource, Stage
from orchestrator.options import QualityOptions

MAX_OUTPUT_BYTES = 900 << 20


def of_llm(loaded: Any, about: About, passages: Sequence[Sequence[int]], stage: Stage) -> Answers:
    """`loaded` is a `LoadedLlm`. A passage's last token is only predicted, and never fed."""
    from orchestrator.export.child import reference

    if (largest := max(map(max, passages))) >= loaded.architecture.vocab_size:
        raise UsageError(
            "quality-reference",
            f"The tokenizer gives the id {largest}, which {about.model} does not have. {NAME_THE_ORIGINAL}",
        )
    generator, parts = np.random.default_rng(0), []
    for number, passage in enumerate(passages, 1):
        stage(f"scoring passage {number} of {len(passages)}")
        logits = reference.logits(loaded.source, torch.tensor([passage[:-1]]))[0].numpy()
        parts.append(astuple(divergence.expected(logits, np.array(passage[1:]), generator)))
    about.passages, about.vocabulary = [len(passage) - 1 for passage in passages], logits.shape[-1]
    tokens = np.concatenate([passage[:-1] for passage in passages]).astype(np.int64).reshape(-1, 1, 1)
    places = np.concatenate([np.arange(count, dtype=np.int64) for count in about.passages]).reshape(-1, 1)
    expected = divergence.Expected(*map(np.concatenate, zip(*parts, strict=True)))
    return Answers(about, [tokens, places], [], expected)


def of_tensor_model(
    loaded: LoadedModule, source: ModelSource, about: About, path: Path | None, stage: Stage
) -> Answers:
    stage("reading the inputs")
    inputs = samples.read(path, source, loaded) if path else samples.of_default_text(source, loaded)
    if inputs is None:
        inputs = samples.random(loaded)
    elif not path:
        about.origin, about.series = "default text", {"quality_text": text_hash(QualityOptions())}
    if not inputs:
        raise UnsupportedError("quality-unsupported", f"{source.name} takes no tensor. Leave out --quality.")
    program = loaded.export() if source.may_come_quantized else None
    if program and path:
        samples.check_ranges(path, inputs, program)
    if program and quantization.scheme_of(program):
        raise UsageError(
            "quality-reference",
            f"{source.name} is quantized already, so it cannot show what quantization costs. Give "
            "--quality-reference the model as it was before.",
        )
    stage("running it on the inputs")
    loaded.settle()
    calls = []
    for number, given in enumerate(samples.calls(inputs, loaded), 1):
        calls.append(_run(loaded, given, path, number))
        if sum(array.nbytes for array in calls[0]) * len(inputs[0]) > MAX_OUTPUT_BYTES:
            raise UnsupportedError(
                "quality-unsupported",
                f"The outputs of {len(inputs[0])} calls of {source.name} would take over "
                f"{MAX_OUTPUT_BYTES >> 20} MB. Give --quality-inputs with fewer samples.",
            )
    if len({tuple(array.shape for array in outputs) for outputs in calls}) > 1:
        raise UnsupportedError(
            "quality-unsupported",
            f"The shapes of the outputs of {source.name} change with its inputs, so they cannot be compared "
            "value by value. Leave out --quality.",
        )
    outputs = [np.stack(each) for each in zip(*calls, strict=True)]
    about.classifier, about.mask = _classifies(source, outputs), 1 if samples.reads_text(source) else None
    return Answers(about, inputs, outputs)


def _run(loaded: LoadedModule, inputs: list[Any], path: Path | None, number: int) -> list[Array]:
    try:
        outputs = loaded.run(inputs)
        floats = [each for each in outputs if isinstance(each, torch.Tensor) and each.is_floating_point()]
        if floats and not any(each.isfinite().any() for each in floats):
            raise ValueError("it gives only NaN or infinity")
    except (RuntimeError, IndexError, ValueError, AssertionError) as error:
        fact = f"PyTorch fails on sample {number} ({str(error).partition(chr(10))[0][:200]})"
        if path:
            raise sample_files.refusal(path, fact) from error
        message = f"Random inputs do not suit this model: {fact}. Give real ones with --quality-inputs."
        raise UsageError("bad-samples", message) from error
    tensors = [torch.as_tensor(each) for each in outputs if isinstance(each, torch.Tensor | int | float)]
    return [(tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy() for tensor in tensors]


def _classifies(source: ModelSource, outputs: Sequence[Array]) -> bool:
    """Whether its one output is a row of scores for each input. Rows of length 1 are embeddings."""
    if len(outputs) != 1 or outputs[0].dtype.kind != "f" or outputs[0].ndim != 3 or outputs[0].shape[-1] < 2:
        return False
    if isinstance(source, Pretrained):
        found = source.description
        return "Classification" in found.model_class or (
            found.kind == "timm" and found.config.get("num_classes") != 0
        )
    return not np.allclose(np.linalg.norm(outputs[0], axis=-1), 1, atol=1e-3)
