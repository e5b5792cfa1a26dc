"""Models of transformers and timm, with their real weights and an input that suits them."""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.export import ExportedProgram

from orchestrator.base.errors import UsageError
from orchestrator.export import file_checks
from orchestrator.export.child import embedders, folding, whisper
from orchestrator.export.child.tensor_models import LoadedModule
from orchestrator.export.model import EXPORTED_FOR_DIMS
from orchestrator.export.pretrained import PICKLE, Pretrained
from orchestrator.export.recipes import Stage

USUAL_TOKENS = 128
USUAL_PIXELS = 224
"""For a model whose configuration and preprocessor name no size."""
SMALLEST_TABLE = 4096
"""Working out fewer values than this on each call costs next to nothing."""
SETTINGS = {
    # Left to config.json or to the defaults, these may fetch and run kernels from the hub. Plain attention
    # is also what XNNPACK takes whole.
    "attn_implementation": "eager",
    "experts_implementation": "eager",
}

Loaded = tuple[torch.nn.Module, tuple[torch.Tensor, ...]]


class TextModel(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return _tensors(self.model(input_ids=input_ids, attention_mask=attention_mask))


class VisionModel(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module, keywords: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.keywords = model, keywords

    def forward(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return _tensors(self.model(pixel_values=pixel_values, **self.keywords))


class LoadedVisionModel(LoadedModule):
    def export(self) -> ExportedProgram:
        """With its tables of positions worked out now. DINOv2 would spend a third of each call on them."""
        program = super().export()
        module = program.module(check_guards=False)
        constants = folding.Constants(module)
        tables = [
            node
            for node in module.graph.nodes
            if node.op == "call_function"
            and node in constants
            and any(user not in constants for user in node.users)
            and isinstance(value := node.meta["val"], torch.Tensor)
            and value.is_floating_point()
            and value.numel() >= SMALLEST_TABLE
        ]
        if not tables:
            return program
        for node in tables:
            constants.store(node)
        for node in reversed(module.graph.nodes):
            if not node.users and node in constants:
                module.graph.erase_node(node)
        module.recompile()
        with torch.no_grad():
            return torch.export.export(module, self.args)


def load(source: Pretrained, stage: Stage) -> LoadedModule:
    found = source.description
    module, inputs = _from_timm(source, stage) if found.kind == "timm" else _from_transformers(source, stage)
    measured = [f"the encoder of {found.model_class}" if found.headless else found.model_class]
    provenance = {"model_class": ", ".join(measured + [step.kind for step in found.steps])}
    provenance |= {f"{name}_version": metadata.version(name) for name in source.libraries()}
    if source.member:
        provenance |= {"weights": source.location, "revision": source.member}
    if source.input_dims:
        provenance[EXPORTED_FOR_DIMS] = source.input_dims
    loaded = LoadedVisionModel if found.kind in ("vision", "timm") else LoadedModule
    return loaded(module.eval(), inputs, provenance=provenance)


def _from_transformers(source: Pretrained, stage: Stage) -> Loaded:
    import transformers

    found = source.description
    with _building(source):
        config = transformers.AutoConfig.from_pretrained(found.folder, trust_remote_code=False, **SETTINGS)
        config.update({"use_cache": False, "return_dict": True, "output_hidden_states": False})
        config.output_attentions = False
        model_class = getattr(transformers, found.model_class)
        with torch.device("meta"):
            empty = model_class(config)
    text = _text(source, empty) if found.kind in ("text", "embedder") else ()
    _fetch_weights(source, stage)
    with _reading(found.folder):
        model, report = model_class.from_pretrained(
            found.folder,
            config=config,
            dtype=torch.float32,
            weights_only=True,
            local_files_only=True,
            use_kernels=False,
            ignore_mismatched_sizes=True,  # They are refused below, in our own words.
            output_loading_info=True,
            **SETTINGS,
        )
    unloaded = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    if found.headless:
        prefix = f"{model.base_model_prefix}."
        model, unloaded = (
            model.base_model,
            {name[len(prefix) :] for name in unloaded if name.startswith(prefix)},
        )
    # The pooler is an optional second output of a bare encoder, and many checkpoints come without it.
    no_pooler = {name for name in unloaded if name.startswith("pooler.")} & {*report["missing_keys"]}
    if model is model.base_model and (no_pooler or found.steps) and hasattr(model, "pooler"):
        model.pooler, unloaded = None, {name for name in unloaded if not name.startswith("pooler.")}
    _refuse_unloaded(source, unloaded)
    if found.kind == "whisper":
        return whisper.part(source, model)
    if found.kind == "vision":
        return _vision(source, model)
    if found.kind == "text":
        return TextModel(model), text
    weights = {step.folder: _weights(source, step.folder) for step in found.steps if step.has_weights}
    with _reading(found.folder):
        return embedders.Embedder(model, found.steps, weights), text


def _from_timm(source: Pretrained, stage: Stage) -> Loaded:
    import timm

    with _building(source):
        model = timm.create_model(f"local-dir:{source.description.folder}", pretrained=False)
        data = timm.data.resolve_model_data_config(model)
    shape = source.shape() or (1, *data["input_size"])
    if shape[1] != data["input_size"][0]:
        raise source.wrong_shape(f"its images have {data['input_size'][0]} channels")
    resized = shape[1:] != data["input_size"] and model.pretrained_cfg.get("fixed_input_size")
    if resized and not hasattr(model, "set_input_size"):
        raise source.wrong_shape(f"it takes only images of {','.join(map(str, data['input_size']))}")
    _fetch_weights(source, stage)
    # timm's own loader would put a random classifier in the place of one that does not fit.
    weights = _weights(source, "")
    wanted = model.state_dict()
    fitting = {
        name: weights[name]
        for name in wanted
        if name in weights and weights[name].shape == wanted[name].shape
    }
    _refuse_unloaded(source, set(model.load_state_dict(fitting, strict=False).missing_keys))
    if resized:
        model.set_input_size(img_size=shape[2:])
    mean, deviation = (torch.tensor(data[name]).view(-1, 1, 1) for name in ("mean", "std"))
    if len(mean) != shape[1]:  # timm's defaults are for three channels.
        mean, deviation = mean.mean(), deviation.mean()
    return _tried(source, model.eval(), (_picture(shape) - mean) / deviation)


def _text(source: Pretrained, model: Any) -> tuple[torch.Tensor, ...]:
    """Seeded ids of the vocabulary, none of them padding, and a mask of ones."""
    limit = getattr(model.config, "max_position_embeddings", None) or 0
    for name, layer in model.named_modules():
        # RoBERTa and its kin count positions from just after the id of their padding.
        if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
            limit -= layer.padding_idx + 1
    limits = (USUAL_TOKENS, limit, source.description.usual_tokens or 0)
    shape = source.shape() or (1, min(size for size in limits if size > 0))
    if 0 < limit < shape[1]:
        raise source.wrong_shape(f"it sees at most {limit} tokens")
    vocabulary = model.config.vocab_size
    ids = torch.randint(vocabulary, shape)
    if (padding := getattr(model.config, "pad_token_id", None)) is not None:
        ids[ids == padding] = (padding + 1) % vocabulary
    return ids, torch.ones_like(ids)


def _vision(source: Pretrained, model: Any) -> Loaded:
    """A square picture goes through the model's own preprocessor, which decides its size and its range."""
    import transformers

    size = getattr(model.config, "image_size", None) or USUAL_PIXELS
    size = (size, size) if isinstance(size, int) else tuple(size)
    pixels = _picture((1, getattr(model.config, "num_channels", 3), *size))
    if source.description.preprocessor is not None:
        processor = transformers.AutoImageProcessor.from_pretrained(
            source.description.folder, trust_remote_code=False
        )
        photograph = (pixels[0] * 255).to(torch.uint8)
        pixels = processor(photograph, input_data_format="channels_first", return_tensors="pt")[
            "pixel_values"
        ]
    if shape := source.shape():
        pixels = torch.nn.functional.interpolate(pixels, shape[2:], mode="bilinear").repeat(shape[0], 1, 1, 1)
    # A ViT takes another size than that of its training only if it is told to stretch its positions.
    can_stretch = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    keywords = {"interpolate_pos_encoding": True} if can_stretch and pixels.shape[2:] != size else {}
    return _tried(source, VisionModel(model, keywords), pixels.float())


def _picture(shape: tuple[int, ...]) -> torch.Tensor:
    """Seeded patches of colour between 0 and 1. They are more like a photograph than noise is."""
    return torch.nn.functional.interpolate(torch.rand(*shape[:2], 8, 8), shape[2:], mode="bilinear")


def _tried(source: Pretrained, module: torch.nn.Module, pixels: torch.Tensor) -> Loaded:
    """Only a call shows which sizes a network can halve often enough, or cut into its patches."""
    pixels = pixels.contiguous()
    if source.input_dims:
        try:
            with torch.no_grad():
                module(pixels)
        except (RuntimeError, ValueError, AssertionError) as error:
            raise source.wrong_shape(_first_line(error)) from error
    return module, (pixels,)


def _tensors(output: Any) -> tuple[torch.Tensor, ...]:
    """The fields of a `ModelOutput` that are set, in its order. A backbone's feature maps are a tuple."""
    values = (value if name == "feature_maps" else (value,) for name, value in output.items())
    return tuple(value for each in values for value in each if isinstance(value, torch.Tensor))


def _fetch_weights(source: Pretrained, stage: Stage) -> None:
    if source.member:
        stage(f"downloading {source.location}")
        source.download_weights()
    source.weight_files()
    stage("loading the weights")


def _weights(source: Pretrained, subfolder: str) -> dict[str, torch.Tensor]:
    weights: dict[str, torch.Tensor] = {}
    for file in source.weights_in(subfolder):
        with _reading(file):
            pickled = file.name == PICKLE
            weights |= torch.load(file, map_location="cpu", weights_only=True) if pickled else load_file(file)
    return weights


def _refuse_unloaded(source: Pretrained, names: set[str]) -> None:
    if names:
        raise UsageError(
            "checkpoint-invalid",
            f"{source.location} does not fit its config.json: {len(names)} of the weights of "
            f"{source.description.model_class} are missing or of another shape, such as {min(names)[:80]}. "
            "They would be random. Save the model again with its own class.",
        )


@contextmanager
def _building(source: Pretrained) -> Iterator[None]:
    """The model is first built from its configuration alone, so that a refusal costs no download."""
    try:
        yield
    except Exception as error:
        library = source.libraries()[0]
        raise UsageError(
            "model-unsupported",
            f"{library} cannot build {source.location} from its config.json: {_first_line(error)}. "
            f"Check that file, or upgrade {library}.",
        ) from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except pickle.UnpicklingError as error:
        raise UsageError(
            "checkpoint-invalid",
            f"{path}: {PICKLE} is damaged, or holds more than tensors. Reading that could run code, so it "
            "was not read. Give a copy with safetensors weights.",
        ) from error
    except (SafetensorError, RuntimeError, EOFError, KeyError) as error:
        raise file_checks.damaged(path, f"the weights cannot be read ({_first_line(error)})") from error


def _first_line(error: Exception) -> str:
    return " ".join(str(error).split("\n\n")[0].split())[:200].rstrip(".") or type(error).__name__
