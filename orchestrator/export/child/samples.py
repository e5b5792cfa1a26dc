"""Samples for a loaded tensor model. Images and texts go through the model's own preprocessing."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orchestrator.base import text
from orchestrator.base.errors import UsageError
from orchestrator.export import arrays, passages, samples
from orchestrator.export.arrays import Array
from orchestrator.export.child.tensor_models import LoadedModule
from orchestrator.export.model import Value
from orchestrator.export.pretrained import Pretrained, find_file
from orchestrator.export.recipes import ModelSource

RANDOM_SAMPLES = 16
FEWEST_TO_SHUFFLE = 8
"""Fewer distinct values would give the same sample several times."""
MAX_TEXT_BYTES = 1 << 20


def read(path: Path, source: ModelSource, loaded: LoadedModule) -> list[Array]:
    """For each of the model's tensors, an array whose first dimension counts the calls."""
    if not path.is_dir():
        return samples.stacked(path, _specs(loaded))
    examples = _tensors(loaded)
    if not isinstance(source, Pretrained) or source.description.kind == "whisper":
        fact = f"{source.name} is no text or vision checkpoint, so it does not say how files are prepared"
        raise samples.refusal(path, fact, "Save the prepared tensors with numpy.savez, and give that file")
    endings = samples.TEXTS if reads_text(source) else samples.IMAGES
    files, batch = samples.files(path, endings), len(examples[0])
    if len(files) < batch:
        raise samples.refusal(
            path, f"it holds {len(files)} files that end in {', '.join(endings)}, and a call takes {batch}"
        )
    samples.check_size(path, len(files), len(files) * sum(example.nbytes for example in examples) // batch)
    if reads_text(source):
        tokenizer = _tokenizer(source, loaded)
        return _batches([tokenizer.encode(_text(file)) for file in files], examples)
    prepare = _preprocessor(source, loaded)
    pixels = torch.stack([_picture(file, prepare, examples[0].shape[1:]) for file in files])
    return [_in_calls(pixels.numpy(), batch)]


def reads_text(source: ModelSource) -> bool:
    return isinstance(source, Pretrained) and source.description.kind in ("text", "embedder")


def of_default_text(source: ModelSource, loaded: LoadedModule) -> list[Array] | None:
    """That text in pieces of the model's length. None unless it is a text model with a tokenizer.json."""
    if not (reads_text(source) and find_file(source, "tokenizer.json")):
        return None
    whole, examples = _tokenizer(source, loaded).encode(passages.default_text()), _tensors(loaded)
    pieces = [whole, *whole.overflowing]
    return _batches(pieces, examples) if len(pieces) >= len(examples[0]) else None


def random(loaded: LoadedModule) -> list[Array]:
    """The example's floats, shuffled, so that they keep its range. Integers may be indices, and stay.

    If no float input has values to shuffle, as with `torch.zeros`, they are drawn between 0 and 1.
    """
    examples, generator = _tensors(loaded), np.random.default_rng(0)
    floats = [example for example in examples if example.is_floating_point()]
    drawn = all(len(example.unique()) < FEWEST_TO_SHUFFLE for example in floats)
    stacks = []
    for example in examples:
        is_float, dtype = example.is_floating_point(), str(example.dtype).removeprefix("torch.")
        values = (example.double() if is_float else example).numpy().reshape(-1)
        stack = np.tile(values, (RANDOM_SAMPLES if floats else 1, 1))
        if is_float:
            stack = generator.random(stack.shape) if drawn else generator.permuted(stack, axis=1)
        stacks.append(arrays.narrowed(stack, dtype).reshape(len(stack), *example.shape))
    return stacks


def check_ranges(path: Path, stacks: Sequence[Array], program: torch.export.ExportedProgram) -> None:
    """PyTorch runs a module on any size that it can, but its export takes only those that were declared."""
    nodes = program.graph.find_nodes(op="placeholder")
    values = [node.meta["val"] for node in nodes if node.name in program.graph_signature.user_inputs]
    tensors = (value for value in values if isinstance(value, torch.Tensor))
    for index, (stack, tensor) in enumerate(zip(stacks, tensors, strict=True)):
        for axis, (size, declared) in enumerate(zip(stack.shape[1:], tensor.shape, strict=True)):
            fixed = isinstance(declared, int)
            most = (
                declared
                if fixed
                else getattr(program.range_constraints.get(declared.node.expr), "upper", size)
            )
            if size > most or (fixed and size != most):
                takes = most if fixed else f"at most {most}"
                raise samples.refusal(
                    path, f"dimension {axis} of input {index} is {size}, and the model takes {takes}"
                )


def calls(stacks: Sequence[Array], loaded: LoadedModule) -> Iterator[list[Any]]:
    """The flat inputs of each call. Scalars keep the example's values."""
    for sample in zip(*stacks, strict=True):
        tensors = (torch.tensor(array) for array in sample)
        yield [
            next(tensors).view(each.dtype) if isinstance(each, torch.Tensor) else each
            for each in loaded.inputs
        ]


def _tensors(loaded: LoadedModule) -> list[torch.Tensor]:
    return [value.detach() for value in loaded.inputs if isinstance(value, torch.Tensor)]


def _specs(loaded: LoadedModule) -> list[Value]:
    names = [*list(inspect.signature(loaded.module.forward).parameters)[: len(loaded.args)], *loaded.kwargs]
    flat = len(names) == len(loaded.inputs)
    dynamic = bool(loaded.dynamic_shapes or (loaded.program and loaded.program.range_constraints))
    return [
        Value(
            dtype=str(value.dtype).removeprefix("torch."),
            shape=tuple(value.shape),
            dynamic=dynamic,
            name=names[index] if flat else None,
        )
        for index, value in enumerate(loaded.inputs)
        if isinstance(value, torch.Tensor)
    ]


def _in_calls(array: Array, batch: int) -> Array:
    """The samples that do not fill a last batch are left out."""
    return array[: len(array) - len(array) % batch].reshape(-1, batch, *array.shape[1:])


def _tokenizer(source: ModelSource, loaded: LoadedModule) -> Any:
    from tokenizers import Tokenizer

    assert isinstance(source, Pretrained)
    if not (file := find_file(source, "tokenizer.json")):
        raise UsageError(
            "bad-samples",
            f"{source.name} has no tokenizer.json, so texts cannot be prepared for it. Save its "
            "input_ids and attention_mask with numpy.savez, and give that file.",
        )
    tokenizer, length = Tokenizer.from_file(str(file)), loaded.inputs[0].shape[1]
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=source.description.config.get("pad_token_id") or 0)
    return tokenizer


def _text(file: Path) -> str:
    try:
        if not (content := text.read(file, MAX_TEXT_BYTES).replace("\r\n", "\n").strip()):
            raise ValueError("it is empty")
    except ValueError as cause:
        raise samples.refusal(file, str(cause), "Remove that file, or save it as UTF-8 text") from None
    return content


def _batches(encoded: Sequence[Any], examples: Sequence[torch.Tensor]) -> list[Array]:
    columns = ([each.ids for each in encoded], [each.attention_mask for each in encoded])
    return [_in_calls(arrays.narrowed(np.array(column), "int64"), len(examples[0])) for column in columns]


def _preprocessor(source: Pretrained, loaded: LoadedModule) -> Callable[[Any], torch.Tensor]:
    if source.description.kind == "timm":
        import timm

        transform: Callable[[Any], torch.Tensor] = timm.data.create_transform(
            **timm.data.resolve_model_data_config(loaded.module)
        )
        return transform
    if source.description.preprocessor is None:
        raise UsageError(
            "bad-samples",
            f"{source.name} has no preprocessor_config.json, so images cannot be prepared for it. Save the "
            "prepared tensors with numpy.save, and give that file.",
        )
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(
        source.description.folder, trust_remote_code=False
    )
    return lambda image: processor(image, return_tensors="pt")["pixel_values"][0]


def _picture(file: Path, prepare: Callable[[Any], torch.Tensor], shape: Sequence[int]) -> torch.Tensor:
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as stored:
            image = ImageOps.exif_transpose(stored).convert("L" if shape[0] == 1 else "RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as cause:
        raise samples.refusal(
            file, f"it is no image that can be read ({cause})", "Remove that file"
        ) from None
    pixels = prepare(image).float()
    if (
        pixels.shape[1:] != shape[1:]
    ):  # The preprocessor keeps an image's proportions, or --input-dims is set.
        pixels = torch.nn.functional.interpolate(pixels[None], shape[1:], mode="bilinear", antialias=True)[0]
    return pixels
