"""From a recipe to a cache entry, by way of the child process."""

from __future__ import annotations

import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.export import cache, operator_names, pte
from orchestrator.export.cache import Entry
from orchestrator.export.process import one_process
from orchestrator.export.recipes import Recipe


def cached(recipe: Recipe, named: bool = False) -> Entry | None:
    """The entry, if it can be found without torch or a network."""
    content = recipe.source.cache_key()
    return _find(recipe.key(content), named) if content else None


def export(recipe: Recipe, progress: Progress, content: str | None = None, named: bool = False) -> Entry:
    """With `named`, an entry from before exports named their operators is made again."""
    recipe = replace(recipe, source=recipe.source.fetched(progress))
    content = content or recipe.source.cache_key()
    if content and (entry := _find(recipe.key(content), named)):
        return entry
    title = _title(recipe)
    with one_process() as child, progress.task(title) as task:
        ask = partial(child.ask, title, progress, task)
        key = recipe.key(content or ask("trace", recipe=_packed(recipe)))
        with cache.claimed(key, task, title) as draft:
            if entry := _find(key, named):
                return entry
            path = draft / cache.file_name(recipe.source.name)
            if content:
                ask("trace", recipe=_packed(recipe))
            provenance = ask("lower", path=str(path))
            problems = []
            try:
                error = ask("check", path=str(path))
            except PocketbenchError as failure:
                # A phone's runtime may have a kernel that the host's lacks, so the file is kept.
                message = f"The export is kept, but this machine could not run it. {failure.message}"
                problems.append(Problem("export-unchecked", "warning", message))
            else:
                if error is not None:
                    provenance["export_error"] = f"{float(error):.2g}"
                    problems += _mismatch(recipe, path, float(error))
            return cache.publish(key, Entry(path, provenance, tuple(problems)))


def eager_outputs(recipe: Recipe, inputs: Path, progress: Progress) -> Path:
    recipe = replace(recipe, source=recipe.source.fetched(progress))
    title = f"Running {recipe.source.name} in PyTorch"
    folder = storage.cache() / "exports" / "eager"
    # These outputs come from the user's inputs.
    folder.mkdir(mode=storage.PRIVATE_FOLDER, parents=True, exist_ok=True)
    with one_process() as child, progress.task(title) as task:
        ask = partial(child.ask, title, progress, task)
        return Path(ask("eager", recipe=_packed(recipe), inputs=str(inputs), folder=str(folder)))


def answers(recipe: Recipe, progress: Progress, **request: Any) -> Path:
    """For a recipe whose source is fetched. `request` holds the arguments of the child's `answer`."""
    title = f"Running {recipe.source.name} in PyTorch, as the reference for its quality"
    with one_process() as child, progress.task(title) as task:
        return Path(child.ask(title, progress, task, "answer", recipe=_packed(recipe), **request))


def _find(key: str, named: bool) -> Entry | None:
    entry = cache.find(key)
    return None if entry and named and not operator_names.beside(entry.pte).is_file() else entry


def _title(recipe: Recipe) -> str:
    """A sweep's exports of one model show at once, so each says what sets it apart."""
    apart = [
        recipe.backend != "xnnpack" and recipe.backend,
        recipe.quantization != "none" and recipe.quantization,
        recipe.context_length and f"context {recipe.context_length}",
    ]
    named = ", ".join(word for word in apart if word)
    return f"Exporting {recipe.source.name} ({named})" if named else f"Exporting {recipe.source.name}"


def _packed(recipe: Recipe) -> str:
    """The recipe as text for the child. A pickle keeps the source's class, so a new one needs no registry."""
    return pickle.dumps(recipe).hex()


def _mismatch(recipe: Recipe, path: Path, error: float) -> list[Problem]:
    info = pte.read(path).export_info
    assert info and info.error_limit
    if error <= info.error_limit:
        return []
    advice = "Try --backend portable" if recipe.quantization == "none" else "Try --quant none"
    message = (
        f"The export's outputs differ from eager PyTorch's by {error:.2g} of their size, so it is not the "
        f"same model. {advice} to find the cause."
    )
    return [Problem("export-mismatch", "warning", message)]
