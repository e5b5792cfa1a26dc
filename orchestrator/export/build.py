"""From a recipe to a cache entry, by way of the child process."""

from __future__ import annotations

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from orchestrator.base import digests, downloads, storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.export import cache, hub, llama, pte, recipes, tokenizer
from orchestrator.export.cache import Entry
from orchestrator.export.process import one_process
from orchestrator.export.recipes import Recipe

MAX_ERROR = {"none": 0.01, "int8": 0.5, "8da4w": 0.75}
"""Past this, the export is not the same model. Loose, since 4-bit weights cost a small LLM about 0.4."""
MAX_CORE_ML_ERROR = 0.05
"""Core ML computes in 16 bits even when nothing is quantized, which costs MobileNetV2 up to 0.02."""


def cached(recipe: Recipe) -> Entry | None:
    """The entry, if it can be found without torch or a network."""
    source = recipe.source
    if source.kind == "hub":
        content = (commit := hub.known_revision(source)) and f"{source.location}@{commit}"
    else:
        content = _content(recipe)
    return cache.find(recipe.key(content)) if content else None


def export(recipe: Recipe, progress: Progress) -> Entry:
    recipe = _fetched(recipe, progress)
    if entry := cached(recipe):
        return entry
    title = f"Exporting {recipe.source.name}"
    with one_process() as child, progress.task(title) as task:

        def ask(operation: str, **arguments: Any) -> Any:
            return child.ask(title, {"operation": operation, **arguments}, progress, task)

        traced = recipe.source.kind == "function"
        key = recipe.key(ask("trace", recipe=asdict(recipe)) if traced else _content(recipe))
        with cache.claimed(key, task, title) as draft:
            if entry := cache.find(key):
                return entry
            path = draft / cache.file_name(recipe.source.name)
            if not traced:
                ask("trace", recipe=asdict(recipe))
            ask("lower", path=str(path))
            problems = _delegation(recipe, path)
            provenance = {}
            try:
                error = ask("check", path=str(path))
            except PocketbenchError as failure:
                # A phone's runtime may have a kernel that the host's lacks, so the file is kept.
                message = f"The export is kept, but this machine could not run it. {failure.message}"
                problems.append(Problem("export-unchecked", "warning", message))
            else:
                if error is not None:
                    provenance["export_error"] = f"{float(error):.2g}"
                    problems += _mismatch(recipe, float(error))
            return cache.publish(key, Entry(path, provenance, tuple(problems)))


def eager_outputs(recipe: Recipe, inputs: Path, progress: Progress) -> Path:
    recipe = _fetched(recipe, progress)
    title = f"Running {recipe.source.name} in PyTorch"
    folder = storage.cache() / "exports" / "eager"
    with one_process() as child, progress.task(title) as task:
        request = {
            "operation": "eager",
            "recipe": asdict(recipe),
            "inputs": str(inputs),
            "folder": str(folder),
        }
        return Path(child.ask(title, request, progress, task))


def _fetched(recipe: Recipe, progress: Progress) -> Recipe:
    """The recipe with a URL downloaded, or a branch resolved to its commit."""
    source = recipe.source
    if source.kind == "hub":
        return replace(recipe, source=replace(source, member=hub.revision(source)))
    if downloads.is_url(source.location):
        recipes.check_pt2(path := downloads.local_path(source.location, progress))
        return replace(recipe, source=replace(source, location=str(path)))
    return recipe


def _content(recipe: Recipe) -> str:
    """What stands for the source in the key; empty for a function, which only running can tell."""
    source, path = recipe.source, Path(recipe.source.location)
    if source.kind == "hub":
        return f"{source.location}@{source.member}"
    if source.kind == "pt2":
        remote = downloads.is_url(source.location)
        return downloads.checksum(source.location) if remote else digests.digest(path)
    if source.kind == "folder":
        names = ["config.json", *llama.shard_names(path), *tokenizer.NAMES]
        return json.dumps({name: digests.digest(path / name) for name in names if (path / name).is_file()})
    return "" if source.kind == "function" else source.kind


def _delegation(recipe: Recipe, path: Path) -> list[Problem]:
    if recipe.backend == "portable" or pte.read(path).backends:
        return []
    message = (
        f"{recipe.backend} took no part of the model, so all of it runs on the portable kernels. "
        "Check its operators and dtypes against the backend's, or say --backend portable."
    )
    return [Problem("nothing-delegated", "warning", message)]


def _mismatch(recipe: Recipe, error: float) -> list[Problem]:
    limit = MAX_ERROR[recipe.quantization]
    if recipe.backend == "coreml":
        limit = max(limit, MAX_CORE_ML_ERROR)
    if error <= limit:
        return []
    advice = "Try --backend portable" if recipe.quantization == "none" else "Try --quant none"
    message = (
        f"The export's outputs differ from eager PyTorch's by {error:.2g} of their size, so its times may "
        f"not be those of a working model. {advice} to find the cause."
    )
    return [Problem("export-mismatch", "warning", message)]
