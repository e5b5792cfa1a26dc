"""A source and options, resolved into all that decides an export."""

from __future__ import annotations

import hashlib
import json
import symtable
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from orchestrator.base import downloads
from orchestrator.base.errors import UnsupportedError, UsageError, require_extra
from orchestrator.export import core_ml, file_checks, llama, tiny_llama, tokenizer
from orchestrator.export.sources import AS_FUNCTION, Source
from orchestrator.options import Options

VERSION = 1
"""Part of every cache key. Raise it when the same recipe would now give another file."""
LIBRARIES = ("executorch", "torch", "torchao", "torchvision")
DEFAULT_CONTEXT = 1024
"""Room for a 512-token prompt and its answer. The whole cache counts towards the peak memory."""
MAX_CONTEXT = 32_768
"""Building a Llama takes a mask of this length squared."""
MAX_PYTHON_BYTES = 8 << 20
TENSOR_QUANTIZATIONS = {
    "xnnpack": ("none", "int8", "8da4w"),
    "portable": ("none",),
    "coreml": ("none", "int8"),
    "vulkan": ("none",),
}
LLM_QUANTIZATIONS = {"xnnpack": ("none", "int8", "8da4w"), "portable": ("none",), "vulkan": ("none", "8da4w")}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    source: Source
    backend: str
    quantization: str
    method: str = "forward"
    context_length: int | None = None
    compute_units: str | None = None
    arguments: dict[str, Any] = field(default_factory=dict)

    def key(self, content: str) -> str:
        """`content` stands for the source, whose place on disk does not matter. Arguments act through it."""
        settings = asdict(self) | {"source": (self.source.name, self.source.prompt), "arguments": None}
        _require_exporter(self.source)
        versions = [metadata.version(name) for name in LIBRARIES]
        text = json.dumps([VERSION, versions, settings, content], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]


def resolve(source: Source, options: Options, arguments: Mapping[str, Any] | None = None) -> Recipe:
    backend = options.backend or "xnnpack"
    if options.weights:
        raise UsageError("option-conflict", f"--weights goes with a .pte, not {source.name}. Leave it out.")
    if source.kind != "function" and (options.method not in (None, "forward") or arguments):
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
    return Recipe(
        source=source,
        backend=backend,
        quantization=_quantization(source, backend, options.quant),
        method=options.method or "forward",
        context_length=None if context == DEFAULT_CONTEXT else context,
        compute_units=(options.compute_units or "all") if backend == "coreml" else None,
        arguments=dict(arguments or {}),
    )


def _quantization(source: Source, backend: str, asked: str | None) -> str:
    offered = (LLM_QUANTIZATIONS if source.llm else TENSOR_QUANTIZATIONS).get(backend)
    if offered is None:
        raise UnsupportedError(
            "export-unsupported",
            f"{source.name} cannot be exported for {backend}, whose LLMs need static shapes and their own "
            "attention. Use --backend xnnpack, or give a .pte from ExecuTorch's export_llm.",
        )
    if source.kind in ("vision", "pt2"):
        # 8da4w replaces nn.Linear layers: a traced program has none left, and a CNN only its last.
        offered = tuple(name for name in offered if name != "8da4w")
    if asked and asked not in offered:
        raise UnsupportedError(
            "export-unsupported",
            f"{source.name} has no {asked} export for {backend}. Use --quant {' or '.join(offered)}.",
        )
    return asked or ("8da4w" if source.kind in ("hub", "folder") and "8da4w" in offered else "none")


def context_length(recipe: Recipe, architecture: llama.Architecture) -> int:
    if recipe.context_length and recipe.context_length > architecture.max_context:
        raise UsageError(
            "option-conflict",
            f"{recipe.source.name} sees at most {architecture.max_context} tokens. Lower --context-length.",
        )
    return recipe.context_length or min(DEFAULT_CONTEXT, architecture.max_context)


def check(recipe: Recipe, given_tokenizer: Path | None) -> None:
    """Whatever can be found wrong without torch or a download."""
    source, path = recipe.source, Path(recipe.source.location)
    if source.kind == "pt2" and not downloads.is_url(source.location):
        check_pt2(path)
    elif source.kind == "function":
        _check_function(path, source.member)
    elif source.kind == "folder":
        architecture = llama.architecture(path)
        llama.weight_files(path, architecture)
        context_length(recipe, architecture)
        tokenizer.check(tokenizer.locate(given_tokenizer or path), architecture.vocab_size)
    elif source.llm and given_tokenizer:
        known = tiny_llama.VOCAB_SIZE if source.kind == "tiny-llama" else None
        tokenizer.check(tokenizer.locate(given_tokenizer), known)
    _require_exporter(source)
    if recipe.backend == "coreml" and (obstacle := core_ml.obstacle()):
        cause, remedy = obstacle
        raise UnsupportedError(
            "export-unsupported", f"{source.name} cannot be exported for Core ML here: {cause}. {remedy}"
        )


def _require_exporter(source: Source) -> None:
    for module in (*LIBRARIES, "safetensors", "huggingface_hub"):
        require_extra("export", module, f"Exporting {source.name}")


def check_pt2(path: Path) -> None:
    file_checks.head(path, "bad-pt2")
    if not zipfile.is_zipfile(path):
        raise UsageError(
            "bad-pt2", f"{path} is cut short, or is not a .pt2. Write it with torch.export.save."
        )


def _check_function(path: Path, function: str) -> None:
    code = file_checks.head(path, "bad-function", MAX_PYTHON_BYTES + 1)
    if len(code) > MAX_PYTHON_BYTES:
        raise UsageError(
            "bad-function", f"{path} is over {MAX_PYTHON_BYTES >> 20} MB. Load data from other files."
        )
    try:
        names = symtable.symtable(code, str(path), "exec").get_identifiers()  # type: ignore[arg-type,unused-ignore]
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError("bad-function", f"{path} is not valid Python: {error}. Correct it.") from None
    # These three can bind a name that the source does not show.
    if function not in names and b"import *" not in code and not {"globals", "__getattr__"} & set(names):
        raise UsageError("bad-function", f"{path} defines no '{function}'. {AS_FUNCTION}.")
