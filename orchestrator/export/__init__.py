"""From a MODEL argument to files that are ready to push. Nothing here imports torch: `child` does that.

A folder or a name on Hugging Face is of the kind that its config.json shows, so even a plan fetches that.

Options that only an LLM has (`tokenizer`, `context_length`) mean nothing to a tensor model, so that one
command can name both kinds.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.base import downloads, storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.export import build, llm_needs, load, preview, pte, recipes, sources
from orchestrator.export.hub_program import HubProgram
from orchestrator.export.load import save
from orchestrator.export.model import Model, Planned
from orchestrator.export.process import one_process
from orchestrator.export.recipes import ModelSource
from orchestrator.export.sources import BUILT_IN
from orchestrator.export.worktree import FunctionInWorktree, Worktree
from orchestrator.options import ExportOptions, Options

__all__ = [
    "BUILT_IN", "check", "describe", "eager_outputs", "fetch_program", "obtain", "one_process", "parts",
    "save", "takes_calibration", "to_file", "to_files",
]  # fmt: skip


def parts(model: str) -> tuple[str, ...]:
    """If the model stands for several programs, what may follow it as `MODEL:PART`."""
    with suppress(PocketbenchError):  # It is `check` that reports it.
        return sources.parse(model).parts()
    return ()


def takes_calibration(options: ExportOptions) -> bool:
    """Whether --calibration can change this export. False for one that `check` refuses anyway."""
    with suppress(PocketbenchError):
        if not (source := sources.parse(options.model)).exported:
            recipe = recipes.resolve(source, replace(options, calibration=None))
            return recipes.takes_calibration(recipe.source, recipe.backend, recipe.quantization)
    return False


def fetch_program(options: ExportOptions, progress: Progress) -> None:
    """Download a .pte that is on Hugging Face, since only the file shows its backend and its kind."""
    with suppress(PocketbenchError):  # `check` or `obtain` reports it.
        if isinstance(source := sources.parse(options.model), HubProgram):
            source.download(options, progress)


def check(options: ExportOptions) -> None:
    """Raise `UsageError` for whatever can be found wrong without torch, an export or any weights."""
    source = sources.parse(options.model)
    tokenizer = _local_file(options.tokenizer) if options.tokenizer else None
    if not source.exported:
        recipes.check(recipes.resolve(source, options), tokenizer)
    elif path := _ready_file(source):
        _load(source, path, options, tokenizer)


def describe(options: ExportOptions) -> Planned:
    """What `obtain` would give, found without torch, an export or any weights."""
    source = sources.parse(options.model)
    name = options.name or source.name
    if source.exported:
        if not (path := _ready_file(source)):
            on_hub = source if isinstance(source, HubProgram) else None
            return Planned(
                name=name,
                backend=options.backend or "unknown",
                quantization=options.quant,
                action="download",
                size_bytes=on_hub.size() if on_hub else None,
                llm=not options.method and bool(options.tokenizer or (on_hub and on_hub.has_tokenizer())),
            )
        backend: str
        program = pte.read(path)
        backend, quantization = load.labels(path, program, options)
        return Planned(
            name=name,
            backend=backend,
            quantization=quantization,
            action="ready",
            size_bytes=sum(map(_size, (path, *options.weights))),
            llm=program.llm is not None and not options.method,
        )
    recipe = recipes.resolve(source, options)
    entry, needs = build.cached(recipe, _profiles(options)), recipe.source.needs(recipe)
    return Planned(
        name=name,
        backend=recipe.backend,
        quantization=recipe.quantization,
        action="cached" if entry else "export",
        size_bytes=entry.pte.stat().st_size if entry else None,
        memory_bytes=needs.device_memory if needs else None,
        problems=llm_needs.check_host(name, needs) if needs and not entry else (),
        llm=recipe.source.llm and not options.method,
    )


def obtain(
    options: ExportOptions,
    progress: Progress,
    arguments: Mapping[str, Any] | None = None,
    content: str | None = None,
    worktree: Worktree | None = None,
    named: bool = False,
) -> Model:
    """Export, download or just read the model. `arguments` are JSON values for FUNCTION's keywords.

    `content` stands for all that decides FUNCTION's model, so that the cache can find it with no trace.
    With `worktree`, FUNCTION runs there, and its imports come from there. With `named`, as for a profile,
    the export must have the names of its operators.
    """
    source = sources.parse(options.model)
    if worktree and isinstance(source, sources.Function):
        source = FunctionInWorktree(source.name, source.location, source.member, worktree=worktree)
    name = options.name or source.name
    tokenizer = downloads.local_path(options.tokenizer, progress) if options.tokenizer else None
    if isinstance(source, HubProgram):
        return _load(source, source.download(options, progress), options, tokenizer)
    if source.exported:
        return _load(source, downloads.local_path(source.location, progress), options, tokenizer)
    recipe = recipes.resolve(source, options, arguments)
    recipes.check(recipe, tokenizer)
    needs = recipe.source.needs(recipe)
    if needs and needs.file > llm_needs.WORTH_SAYING and not build.cached(recipe):
        progress.note(llm_needs.summary(name, needs))
    entry = build.export(recipe, progress, content, named or _profiles(options))
    model = load.load(entry.pte, name, options, tokenizer)
    return replace(
        model,
        provenance=model.provenance | entry.provenance,
        problems=tuple(replace(problem, model=name) for problem in model.problems + entry.problems),
    )


def to_files(options: ExportOptions, out: Path | None, progress: Progress) -> list[Model]:
    """`to_file` for each part of the model. A part's file is `out` with the part's name before its ending."""
    if not (names := parts(options.model)):
        return [to_file(options, out, progress)]
    with one_process():
        return [
            to_file(
                replace(options, model=f"{options.model}:{part}"),
                out and out.parent / f"{out.stem}.{part}{out.suffix}",
                progress,
            )
            for part in names
        ]


@storage.using_cache()
def to_file(options: ExportOptions, out: Path | None, progress: Progress) -> Model:
    """Export into the cache, and copy the result to `out`, which is checked before the long wait."""
    if sources.parse(options.model).exported:
        raise UsageError("model-format", "A .pte is exported already. Measure it with `pocketbench run`.")
    if options.method == "forward":  # An LLM must still be saved as one, with its chat template.
        options = replace(options, method=None)
    check(options)
    source = sources.parse(options.model).identified(options)
    if options.input_dims and not source.takes_input_dims:
        raise UsageError("option-conflict", f"{source.name} has its own shapes. Leave --input-dims out.")
    preview.before_export(options)
    for problem in describe(options).problems:
        progress.note(problem.message)
    if out is None:
        return obtain(options, progress)
    if out.suffix != ".pte" or out.is_dir():
        raise UsageError("bad-option", f"--out takes a file whose name ends in .pte, not {out}.")
    out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out.parent).close()
    return preview.keep_template(options, save(obtain(options, progress, named=True), out))


def eager_outputs(options: ExportOptions, inputs_npz: Path, progress: Progress) -> Path:
    """An .npz of what the source model gives in eager PyTorch, unquantized, for these tensor inputs."""
    source = sources.parse(options.model)
    if source.exported:
        raise UsageError(
            "reference-missing",
            f"{source.name} is a .pte, which PyTorch cannot run. Add --reference with its source model or "
            "with saved outputs.",
        )
    # The options may be those of a .pte whose reference this is, so only the call carries over.
    carried = ExportOptions(method=options.method, input_dims=options.input_dims, quant="none")
    recipe = recipes.resolve(source, carried)
    recipes.check(recipe, None)
    return build.eager_outputs(recipe, inputs_npz, progress)


def _profiles(options: ExportOptions) -> bool:
    return isinstance(options, Options) and bool(options.profile or options.trace)


def _load(source: ModelSource, path: Path, options: ExportOptions, tokenizer: Path | None) -> Model:
    if isinstance(source, HubProgram):
        return source.model(path, options, tokenizer)
    return load.load(path, options.name or source.name, options, tokenizer)


def _ready_file(source: ModelSource) -> Path | None:
    return source.cached() if isinstance(source, HubProgram) else _local_file(source.location)


def _size(file: Path) -> int:
    """0 for a file that cannot be read. It is `check` that reports it, for its own case alone."""
    try:
        return file.expanduser().stat().st_size
    except OSError:
        return 0


def _local_file(location: str) -> Path | None:
    """The file, unless it is a URL that has yet to be downloaded."""
    if not downloads.is_url(location):
        return Path(os.path.expanduser(location))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    return next((storage.cache() / "downloads" / downloads.checksum(location)).glob("[!.]*"), None)
