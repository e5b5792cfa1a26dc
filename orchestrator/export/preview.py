"""What decides an LLM's prompt and whether it fits. It is all known before the export, without weights."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from orchestrator.base import downloads, storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.export import build, chat, hub, llama, load, recipes, sources, tiny_llama, tokenizer
from orchestrator.export.hub_program import HubProgram
from orchestrator.export.model import Model, Program
from orchestrator.export.recipes import ModelSource
from orchestrator.options import ExportOptions


@dataclass(frozen=True, kw_only=True)
class Preview:
    context: int
    tokenizer: Path | None
    """None while it has yet to be downloaded."""
    default_prompt: str | None
    program: Program | None = None
    """None while it has yet to be exported."""


def of_model(model: Model) -> Preview:
    assert model.program.llm
    if model.tokenizer:
        tokenizer.count(model.tokenizer)  # An older release may have exported it, with fewer checks.
    return Preview(
        context=model.program.llm.max_context_len,
        tokenizer=model.tokenizer,
        default_prompt=model.default_prompt,
        program=model.program,
    )


def before_export(options: ExportOptions) -> Preview | None:
    """Of a model that passed `export.check`. None if it is no LLM, or a .pte that is not yet downloaded."""
    if model := _loaded(options):
        return of_model(model) if model.program.llm else None
    source = sources.parse(options.model)
    if source.exported or not (recipe := recipes.resolve(source, options)).source.llm:
        return None
    source = recipe.source
    architecture = llama.architecture(_folder(source)) if source.location else tiny_llama.ARCHITECTURE
    file = _at_hand(options.tokenizer) if options.tokenizer else _own_tokenizer(source)
    if file:
        tokenizer.check(file := tokenizer.locate(file), architecture.vocab_size)
    context = recipes.context_length(recipe, architecture)
    return Preview(context=context, tokenizer=file, default_prompt=source.prompt)


def model_at_hand(options: ExportOptions) -> Model | None:
    """What `export.obtain` would give, if that takes no export and no download."""
    return None if options.tokenizer and downloads.is_url(options.tokenizer) else _loaded(options)


def chat_template(options: ExportOptions) -> chat.Template | None:
    """The one that goes with --tokenizer, or else the model's own."""
    if (given := _at_hand(options.tokenizer)) and (template := chat.of_tokenizer(given)):
        return template
    source = sources.parse(options.model)
    if isinstance(source, HubProgram):
        return _of_hub_program(source)
    if source.exported:
        path = _at_hand(source.location)
        return chat.saved(load.companion(path, chat.CONFIG)) if path else None
    source = source.identified(options)
    return chat.in_folder(_folder(source, chat.FILES)) if source.llm and source.location else None


def required_template(options: ExportOptions) -> chat.Template:
    if template := chat_template(options):
        return template
    raise UsageError(
        "chat-template-missing",
        f"--chat needs a chat template, and {sources.parse(options.model).name} has none in a "
        f"{chat.JINJA}, {chat.CONFIG} or {chat.PROCESSOR}. Leave out --chat, choose the model's "
        "instruction-tuned version, or give --tokenizer a folder that holds the tokenizer and its template.",
    )


def keep_template(options: ExportOptions, saved: Model) -> Model:
    """Write an LLM's chat template beside its saved program. One that cannot be read spoils no export."""
    template = None
    with suppress(PocketbenchError):
        template = chat_template(options) if saved.program.llm else None
    chat.save(template, load.companion(saved.path, chat.CONFIG))
    return saved


def _loaded(options: ExportOptions) -> Model | None:
    source, given = sources.parse(options.model), _at_hand(options.tokenizer)
    if isinstance(source, HubProgram):
        return source.model(path, options, given) if (path := source.cached()) else None
    if source.exported:
        path = _at_hand(source.location)
    else:
        path = entry.pte if (entry := build.cached(recipes.resolve(source, options))) else None
    return load.load(path, options.name or source.name, options, given) if path else None


def _folder(source: ModelSource, names: Iterable[str] = ()) -> Path:
    """An LLM's folder. If that is on Hugging Face, its config.json and these files are fetched."""
    if not source.member:
        return Path(source.location)
    folder = hub.snapshot(source)
    for name in names:
        hub.optional(replace(source, member=folder.name), name)
    return folder


def _own_tokenizer(source: ModelSource) -> Path:
    """The file, or the folder that should hold it."""
    if not source.location:
        path = storage.cache() / "exports" / f"{source.name}.tokenizer.json"
        storage.write_text(path, json.dumps(tiny_llama.tokenizer()))
        return path
    folder = _folder(source)
    if source.member:
        hub.own_tokenizer(replace(source, member=folder.name))
    return folder


def _of_hub_program(source: HubProgram) -> chat.Template | None:
    """The nearest one, as for its tokenizer: the program's own, that of its folder, or one above."""
    pinned = replace(source, member=hub.metadata(source, source.path).commit)
    own = hub.optional(pinned, f"{source.path.removesuffix('.pte')}.{chat.CONFIG}")
    if own and (template := chat.saved(own)):
        return template
    for folder in PurePosixPath(source.path).parents:
        files = [file for name in chat.FILES if (file := hub.optional(pinned, str(folder / name)))]
        if files and (template := chat.in_folder(files[0].parent)):
            return template
    return None


def _at_hand(location: str | None) -> Path | None:
    return Path(location).expanduser() if location and not downloads.is_url(location) else None
