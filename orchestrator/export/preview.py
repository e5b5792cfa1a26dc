"""What decides an LLM's prompt and whether it fits. All of it is known before the export, without weights."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base import downloads, storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.export import build, chat, llama, load, recipes, sources, tiny_llama, tokenizer
from orchestrator.export.model import Model
from orchestrator.options import ExportOptions, Options


@dataclass(frozen=True, kw_only=True)
class Preview:
    context: int
    tokenizer: Path | None
    """None while it has yet to be downloaded."""
    default_prompt: str | None
    chat_template: chat.Template | None
    """Set under --chat alone."""


def of_model(model: Model, options: Options) -> Preview:
    assert model.program.llm
    if model.tokenizer:
        tokenizer.count(model.tokenizer)  # An older release exported it with fewer checks.
    return Preview(
        context=model.program.llm.max_context_len,
        tokenizer=model.tokenizer,
        default_prompt=model.default_prompt,
        chat_template=required_template(options) if options.chat else None,
    )


def before_export(options: Options) -> Preview | None:
    """Of an LLM that passed `export.check`. None for a .pte that has yet to be downloaded."""
    if model := _loaded(options):
        return of_model(model, options)
    source = sources.parse(options.model)
    if source.exported:
        return None
    recipe, given = recipes.resolve(source, options), _at_hand(options.tokenizer)
    template = required_template(options) if options.chat else None
    folder = source.small_files(())
    architecture = llama.architecture(folder) if folder else tiny_llama.ARCHITECTURE
    own = None if options.tokenizer else _own_tokenizer(source)
    if file := (tokenizer.locate(given) if given else own):
        tokenizer.check(file, architecture.vocab_size)
    return Preview(
        context=recipes.context_length(recipe, architecture),
        tokenizer=file,
        default_prompt=source.prompt,
        chat_template=template,
    )


def model_at_hand(options: ExportOptions) -> Model | None:
    """What `export.obtain` would give, if that takes no export and no download."""
    return None if options.tokenizer and downloads.is_url(options.tokenizer) else _loaded(options)


def _loaded(options: ExportOptions) -> Model | None:
    source = sources.parse(options.model)
    if source.exported:
        path = _at_hand(source.location)
    else:
        path = entry.pte if (entry := build.cached(recipes.resolve(source, options))) else None
    if path is None:
        return None
    return load.load(path, options.name or source.name, options, _at_hand(options.tokenizer))


def chat_template(options: ExportOptions) -> chat.Template | None:
    """The one that goes with --tokenizer, or else the model's own."""
    if options.tokenizer and not downloads.is_url(options.tokenizer):
        given = Path(options.tokenizer).expanduser()
        stem, found, _ = given.name.rpartition(".tokenizer.")  # `export -o X.pte` writes X.tokenizer.json.
        template = chat.saved(given.with_name(f"{stem}.{chat.CONFIG}")) if found else None
        if template := template or chat.in_folder(given if given.is_dir() else given.parent):
            return template
    source = sources.parse(options.model)
    if folder := source.small_files(chat.FILES):
        return chat.in_folder(folder)
    if source.exported and not downloads.is_url(source.location):
        return chat.saved(load.companion(Path(source.location), chat.CONFIG))
    return None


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


def _own_tokenizer(source: recipes.ModelSource) -> Path:
    for name in tokenizer.NAMES:  # One at a time, since each may be a download.
        folder = source.small_files((name,))
        if folder is None:
            path = storage.cache() / "exports" / "tiny-llama.tokenizer.json"
            storage.write_text(path, json.dumps(tiny_llama.tokenizer()))
            return path
        if tokenizer.works(folder / name):
            break
    assert folder
    return tokenizer.locate(folder)


def _at_hand(location: str | None) -> Path | None:
    return Path(location).expanduser() if location and not downloads.is_url(location) else None
