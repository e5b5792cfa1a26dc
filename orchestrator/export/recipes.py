"""What an export starts from: a `ModelSource`, and the `Recipe` that adds the options to it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

from orchestrator.base.errors import UnsupportedError, UsageError, require_extra
from orchestrator.base.progress import Progress
from orchestrator.export import calibration, core_ml, schemes
from orchestrator.export.calibration import Calibration
from orchestrator.export.families.architecture import Outline
from orchestrator.export.llm_needs import Needs
from orchestrator.export.model import Value
from orchestrator.options import ExportOptions

VERSION = 5
"""Part of every cache key. Raise it when the same recipe would now give another file."""
LIBRARIES = ("executorch", "torch", "torchao", "torchvision")
DEFAULT_CONTEXT = 1024
"""Room for a 512-token prompt and its answer. The whole cache counts towards the peak memory."""
MAX_CONTEXT = 32_768
"""The memory for a prompt of this length is set aside when the program is loaded."""
TENSOR_QUANTIZATIONS = {
    "xnnpack": ("none", "int8", "8da4w"),
    "portable": ("none",),
    "coreml": ("none", "int8"),
    "vulkan": ("none",),
}
LLM_QUANTIZATIONS = {
    "xnnpack": ("none", "int8", *schemes.FOUR_BITS),
    "portable": ("none",),
    "vulkan": ("none", "8da4w", "8da4w-gptq"),
}
SCALED_AT_RUN_TIME = "its int8 scales the activations at run time"

Stage = Callable[[str], None]
"""Tells the user what is being done, in words that can follow "failed while"."""


class LoadedModel(Protocol):
    """A model in the memory of the child process."""

    def trace(self, recipe: Recipe, stage: Stage) -> Any:
        """Return its `child.traced.TracedModel`."""

    def eager_outputs(self, inputs: Path) -> list[Any]:
        """Return what PyTorch gives, unquantized, for the tensors of this .npz."""


@dataclass(frozen=True)
class ModelSource:
    """What a MODEL argument names. Each kind is a subclass in `sources`. Only `load` may import torch."""

    name: str
    """The default name in results. It holds no folder, so a series survives a move."""
    location: str = ""
    """A path, a URL, a Hugging Face repository or a torchvision model."""
    member: str = ""
    """The function in the file, or the revision of the repository."""
    prompt: str | None = None

    exported: ClassVar[bool] = False
    """It is a .pte already, and so needs no recipe and none of the methods below."""
    llm: ClassVar[bool] = False
    takes_arguments: ClassVar[bool] = False
    """It takes keyword arguments, and may have other methods than `forward`."""
    has_linear_layers: ClassVar[bool] = True
    """Its weights are in nn.Linear layers, which are what 8da4w replaces."""
    takes_input_dims: ClassVar[bool] = False
    """It is exported for the shape in --input-dims. Any other source brings its own example inputs."""
    has_outliers: ClassVar[bool] = False
    """It may be a trained transformer. See `child.dynamic_int8`, and `ExportInfo.error_is_rms`."""
    default_quantization: ClassVar[str] = "none"
    may_come_quantized: ClassVar[bool] = False
    inputs: ClassVar[tuple[Value, ...]] = ()
    """The tensors that it takes, where they are known before it is loaded."""

    def identified(self, options: ExportOptions) -> ModelSource:
        """The source of the right kind, where only its config.json tells. That may take a small download."""
        return self

    def parts(self) -> tuple[str, ...]:
        """If it stands for several programs, the names that may follow it as `MODEL:PART`."""
        return ()

    def libraries(self) -> tuple[str, ...]:
        """Those beside `LIBRARIES` that its export needs. Their versions are part of its key."""
        return ()

    def is_transformer(self) -> bool:
        """True if that is known before it is traced. Its int8 is then `child.dynamic_int8`."""
        return False

    def takes_caches(self) -> bool:
        """Whether its inputs are caches, which the runtime should read in place and not copy on each call."""
        return False

    def check(self, recipe: Recipe, given_tokenizer: Path | None) -> None:
        """Raise `UsageError` for whatever can be found wrong without any weights."""

    def fetched(self, progress: Progress) -> Self:
        """This source with its URL downloaded, or its branch resolved to a commit."""
        return self

    def cache_key(self) -> str | None:
        """What stands for its content in the export's key, found without a network.

        If this is None even once the source is fetched, the model is traced and its fingerprint is used.
        """
        return None

    def export_memory(self, recipe: Recipe) -> int | None:
        """About how many bytes the export takes at its peak, if that is known without torch or a network."""
        needs = self.needs(recipe)
        return needs.export_memory if needs else None

    def needs(self, recipe: Recipe) -> Needs | None:
        """An LLM's memory and disk, if its config.json is at hand."""
        return None

    def load(self, recipe: Recipe, stage: Stage) -> AbstractContextManager[LoadedModel]:
        """Called in the child process, which traces or runs the model inside the block."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Recipe:
    source: ModelSource
    backend: str
    quantization: str
    method: str = "forward"
    context_length: int | None = None
    compute_units: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    calibration: Calibration | None = None

    def key(self, content: str) -> str:
        """`content` stands for the source, whose place on disk does not matter. Arguments act through it."""
        settings = asdict(self) | {"source": (self.source.name, self.source.prompt), "arguments": None}
        settings["context_length"] = self.context_length or DEFAULT_CONTEXT
        if settings.pop("calibration") and self.calibration:
            settings["calibration"] = self.calibration.digest
        _require_exporter(self.source)
        versions = [metadata.version(name) for name in (*LIBRARIES, *self.source.libraries())]
        text = json.dumps([VERSION, versions, settings, content], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def resolve(
    source: ModelSource, options: ExportOptions, arguments: Mapping[str, Any] | None = None
) -> Recipe:
    source, backend = source.identified(options), options.backend or "xnnpack"
    if backend == "qnn":
        raise UsageError(
            "export-unsupported",
            f"pocketbench does not export {source.name} for an NPU, which takes Qualcomm's SDK. Compile it "
            "with the scripts in ExecuTorch's examples/qualcomm, and give the .pte.",
        )
    if options.weights:
        raise UsageError("option-conflict", f"--weights goes with a .pte, not {source.name}. Leave it out.")
    if not source.takes_arguments and (options.method not in (None, "forward") or arguments):
        raise UsageError(
            "option-conflict",
            f"{source.name} has only the method 'forward'. For another, give FILE.py:FUNCTION.",
        )
    if options.compute_units and backend != "coreml":
        raise UnsupportedError(
            "option-conflict", f"--compute-units is for Core ML, not {backend}. Add --backend coreml."
        )
    context = options.context_length if source.llm else None
    if context and context > MAX_CONTEXT:
        raise UsageError("option-conflict", f"--context-length can be at most {MAX_CONTEXT}. Lower it.")
    quantization = _quantization(source, backend, options.quant)
    return Recipe(
        source=source,
        backend=backend,
        quantization=quantization,
        calibration=_calibration(source, backend, quantization, options.calibration),
        method=options.method or "forward",
        context_length=context,
        compute_units=(options.compute_units or "all") if backend == "coreml" else None,
        arguments=dict(arguments or {}),
    )


def _quantization(source: ModelSource, backend: str, asked: str | None) -> str:
    offered = (LLM_QUANTIZATIONS if source.llm else TENSOR_QUANTIZATIONS).get(backend)
    if offered is None:
        raise UnsupportedError(
            "export-unsupported",
            f"{source.name} cannot be exported for {backend}, whose LLMs need static shapes and their own "
            "attention. Use --backend xnnpack, or give a .pte from ExecuTorch's export_llm.",
        )
    if not source.has_linear_layers:
        offered = tuple(name for name in offered if name != "8da4w")
    if asked and asked not in offered:
        raise UnsupportedError(
            "export-unsupported",
            f"{source.name} has no {asked} export for {backend}. Use --quant {' or '.join(offered)}.",
        )
    return asked or (source.default_quantization if source.default_quantization in offered else "none")


def takes_calibration(source: ModelSource, backend: str, quantization: str) -> bool:
    """Whether --calibration can change the export. Tracing may still show that it cannot."""
    if source.llm:
        return schemes.reads_text(quantization)
    return quantization == "int8" and not (backend == "xnnpack" and source.is_transformer())


def _calibration(
    source: ModelSource, backend: str, quantization: str, path: Path | None
) -> Calibration | None:
    if path is None:
        return calibration.default() if schemes.reads_text(quantization) else None
    if takes_calibration(source, backend, quantization):
        return calibration.given(path)
    if quantization == "int8" and not source.llm:
        raise no_use_for_calibration(source, SCALED_AT_RUN_TIME)
    offered = (LLM_QUANTIZATIONS if source.llm else TENSOR_QUANTIZATIONS)[backend]
    others = " or ".join(name for name in offered if takes_calibration(source, backend, name))
    raise UsageError(
        "option-conflict",
        f"--calibration has no effect on {source.name} as {quantization} for {backend}. Leave it out"
        + (f", or use --quant {others}." if others else "."),
    )


def no_use_for_calibration(source: ModelSource, cause: str) -> UsageError:
    return UsageError(
        "option-conflict", f"--calibration has no effect on {source.name}, since {cause}. Leave it out."
    )


def no_own_tokenizer(recipe: Recipe) -> UsageError:
    return UsageError(
        "tokenizer-missing",
        f"{recipe.quantization} runs {recipe.source.name} on a text, and the model comes with no tokenizer "
        "that can be used. Put one in its folder, or use a --quant without gptq.",
    )


def context_length(recipe: Recipe, architecture: Outline) -> int:
    if recipe.context_length and recipe.context_length > architecture.max_context:
        raise UsageError(
            "option-conflict",
            f"{recipe.source.name} sees at most {architecture.max_context} tokens. Lower --context-length.",
        )
    return recipe.context_length or min(DEFAULT_CONTEXT, architecture.max_context)


def check(recipe: Recipe, given_tokenizer: Path | None) -> None:
    """Whatever can be found wrong without torch or a download."""
    source = recipe.source
    source.check(recipe, given_tokenizer)
    if recipe.calibration:
        _check_calibration(recipe.calibration.path, source)
    _require_exporter(source)
    if recipe.backend == "coreml" and (obstacle := core_ml.obstacle()):
        cause, remedy = obstacle
        raise UnsupportedError(
            "export-unsupported", f"{source.name} cannot be exported for Core ML here: {cause}. {remedy}"
        )


def _check_calibration(path: Path, source: ModelSource) -> None:
    import numpy as np

    from orchestrator.export import samples

    if source.llm:
        calibration.read_text(path)
    elif source.inputs and not path.is_dir():
        if not all(np.isfinite(stack).all() for stack in samples.stacked(path, source.inputs)):
            raise calibration.refusal(path, "it holds an infinity", "Remove that sample")
    else:
        samples.check(path)


def _require_exporter(source: ModelSource) -> None:
    for module in (*LIBRARIES, "safetensors", *source.libraries()):
        require_extra("export", module, f"Exporting {source.name}")
