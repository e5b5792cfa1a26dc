"""The unquantized model that --quality measures against, and its answers, which are computed once."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.base.progress import Progress
from orchestrator.export import answers, build, passages, recipes, samples, sources
from orchestrator.export.answers import NAME_THE_ORIGINAL, About
from orchestrator.export.model import EXPORTED_FOR_DIMS, Model
from orchestrator.export.preview import Preview
from orchestrator.export.recipes import Recipe
from orchestrator.options import ExportOptions, Options

VERSION = 1
"""Part of the cache's key. Raise it when the same model and inputs would now give another file."""


def check(options: Options, is_llm: bool, llm: Preview | None) -> None:
    """Refuse what can be found wrong without torch. `llm` is None until the model is downloaded."""
    if saved := _saved(options):
        _check_kind(options, is_llm, bool(answers.load(saved).about.passages))
        return
    recipe = _recipe(options, None)
    _check_kind(options, is_llm, recipe.source.llm)
    if not is_llm:
        recipes.check(recipe, None)
    if llm and llm.tokenizer:
        recipes.check(recipe, llm.tokenizer)
        passages.cut(options, llm.tokenizer, llm.context)
    elif is_llm:
        passages.read(options)
    elif (path := options.quality_inputs) and recipe.source.inputs and not path.is_dir():
        samples.stacked(path, recipe.source.inputs)
    elif path:
        samples.check(path)


def obtain(options: Options, model: Model | None, progress: Progress) -> Path:
    """The file of its answers. A tensor model that we export needs no `model`, so this can come first."""
    if saved := _saved(options):
        return saved
    recipe = _recipe(options, model)
    if model:
        _check_kind(options, model.program.llm is not None, recipe.source.llm)
    recipes.check(recipe, model.tokenizer if model else None)
    recipe = replace(recipe, source=recipe.source.fetched(progress))
    about, tokens = About(model=recipe.source.name, origin="random inputs"), None
    if model and model.program.llm and model.tokenizer:
        tokens = passages.cut(options, model.tokenizer, model.program.llm.max_context_len)
        about.origin = "own text" if options.quality_text else "default text"
        about.series = {"quality_text": passages.text_hash(options)}
        if options.quality_tokens not in (None, passages.DEFAULT_TOKENS):
            about.series["quality_tokens"] = str(options.quality_tokens)
    elif options.quality_inputs:
        about.origin = "own inputs"
        about.series = {"quality_inputs": samples.digest(options.quality_inputs)[:12]}
    folder = storage.cache() / "exports" / "answers"
    # They follow from the user's data.
    folder.mkdir(mode=storage.PRIVATE_FOLDER, parents=True, exist_ok=True)
    path = None
    if content := recipe.source.cache_key():
        key = json.dumps([VERSION, recipe.key(content), about.model_dump(), tokens])
        if _is_whole(path := folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"):
            return path
    inputs = options.quality_inputs and str(options.quality_inputs)
    made = build.answers(
        recipe, progress, about=about.model_dump(), passages=tokens, inputs=inputs, folder=str(folder)
    )
    return made.replace(path) if path else made


def _is_whole(path: Path) -> bool:
    try:
        answers.load(path)
    except UsageError:
        return False
    return True


def _saved(options: Options) -> Path | None:
    """Answers that were computed elsewhere, as for a farm's job, which has no torch."""
    if not (options.quality_reference or "").lower().endswith(".npz"):
        return None
    if options.quality_text or options.quality_inputs or options.quality_tokens:
        raise UsageError(
            "quality-reference",
            "Saved answers hold their own inputs, so no other --quality option can apply. Give "
            "--quality-reference the original model.",
        )
    return Path(options.quality_reference or "")


def _recipe(options: Options, model: Model | None) -> Recipe:
    source = sources.parse(options.quality_reference or options.model)
    if source.exported:
        raise UsageError(
            "quality-reference",
            f"{source.name} is a .pte, which PyTorch cannot run, so its quality has nothing to be measured "
            "against. Give --quality-reference the model that it was exported from.",
        )
    dims = options.input_dims or (model.provenance.get(EXPORTED_FOR_DIMS) if model else None)
    method = options.method if source.takes_arguments else None
    return recipes.resolve(source, ExportOptions(method=method, input_dims=dims, quant="none"))


def _check_kind(options: Options, is_llm: bool, original_is_llm: bool) -> None:
    if is_llm != original_is_llm:
        raise UsageError(
            "quality-reference",
            f"Of {options.model} and {options.quality_reference}, only one is an LLM. {NAME_THE_ORIGINAL}",
        )
