"""The operations that the parent may ask for: `trace`, then `lower`, then `check`; or `eager`."""

from __future__ import annotations

import hashlib
import json
import uuid
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from orchestrator.base import storage
from orchestrator.export import load, pte
from orchestrator.export.child import patches, quantization, tensor_models
from orchestrator.export.child.traced import Stage, Subject, load_arrays, relative_error, save_arrays
from orchestrator.export.model import Stamp
from orchestrator.export.recipes import Recipe
from orchestrator.export.sources import Source


class Session:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def trace(self, recipe: dict[str, Any]) -> str | None:
        """Returns a function's fingerprint, by which the parent finds out whether to go on."""
        self._recipe = parsed = _recipe(recipe)
        if parsed.source.llm:
            with patches.applied(llm=True):
                from orchestrator.export.child import llms

                self._subject: Subject = llms.subject(llms.load(parsed, self._stage), parsed, self._stage)
            return None
        with tensor_models.loaded(parsed, self._stage) as model:
            self._subject, self._dynamic_shapes = (
                tensor_models.subject(model, self._stage),
                model.dynamic_shapes,
            )
            fingerprint = (
                tensor_models.fingerprint(self._subject) if parsed.source.kind == "function" else None
            )
            if parsed.quantization == "8da4w":
                self._stage("quantizing")
                quantization.linear_layers(model.module, parsed.quantization)
                self._subject.program = model.export()
        return fingerprint

    def lower(self, path: str) -> None:
        self._stage("loading ExecuTorch")
        patches.import_executorch()
        from orchestrator.export.child import lowering

        subject, recipe = self._subject, self._recipe
        if recipe.quantization != "none":
            _load_kernels(llm=False)
        if recipe.quantization == "int8" and not recipe.source.llm:
            self._stage("quantizing")
            subject.program = quantization.static_int8(subject.program, recipe.backend, self._dynamic_shapes)
        stamp = Stamp(
            backend=recipe.backend,
            quantization=recipe.quantization,
            default_prompt=recipe.source.prompt,
            input_names=tuple(spec.arg.name for spec in _user_inputs(subject.program)),
            stateful=any(_random(node) for node in subject.program.graph.nodes),
            companions=self._write_companions(Path(path)),
            provenance=subject.provenance
            | {
                "torch_version": metadata.version("torch"),
                "exporter_version": metadata.version("executorch"),
            },
        )
        constants = subject.constants | {Stamp.METHOD: json.dumps(asdict(stamp))}
        self._random = stamp.stateful
        with patches.applied(recipe.source.llm):
            lowering.lower(subject.program, constants, recipe, Path(path), self._stage)

    def check(self, path: str) -> float | None:
        """The export's error against eager PyTorch; None where this machine cannot say."""
        self._stage("checking it against PyTorch")
        from executorch.runtime import Runtime

        runtime, method = Runtime.get(), self._recipe.method
        delegates = set(pte.read(Path(path)).methods[method].delegates)
        if self._random or not all(map(runtime.backend_registry.is_available, delegates)):
            return None
        _load_kernels(self._recipe.source.llm)
        # From bytes, since Windows cannot rename a folder while one of its files is mapped.
        program = runtime.load_program(Path(path).read_bytes())
        return relative_error(
            program.load_method(method).execute(self._subject.inputs), self._subject.expected
        )

    def eager(self, recipe: dict[str, Any], inputs: str, folder: str) -> str:
        parsed = _recipe(recipe)
        if parsed.source.llm:
            patches.import_executorch()
            from orchestrator.export.child import llms, reference

            llm = llms.load(parsed, self._stage)
            tokens, position = load_arrays(Path(inputs), [torch.zeros(0, dtype=torch.int64)] * 2)
            if position.any():
                raise ValueError("an LLM's reference starts with an empty cache, so the position must be 0")
            outputs = [reference.logits(llm.weights, llm.architecture, tokens)]
        else:
            with tensor_models.loaded(parsed, self._stage) as model:
                self._stage("running it on the inputs")
                outputs = model.run(load_arrays(Path(inputs), model.inputs))
        # Named by content, so that asking again takes no more room.
        with storage.replacing(draft := Path(folder) / f"{uuid.uuid4().hex}.npz") as part:
            save_arrays(part, outputs)
        return str(draft.replace(draft.with_stem(_sha256(draft))))

    def _write_companions(self, path: Path) -> dict[str, str]:
        subject = self._subject
        if self._recipe.source.llm:
            endings = [subject.tokenizer[0]] if subject.tokenizer else []
            if subject.tokenizer:
                load.companion(path, endings[0]).write_bytes(subject.tokenizer[1])
        else:
            endings = [load.INPUTS, load.OUTPUTS]
            tensors = [value for value in subject.inputs if isinstance(value, torch.Tensor)]
            save_arrays(load.companion(path, load.INPUTS), tensors)
            save_arrays(load.companion(path, load.OUTPUTS), subject.expected)
        return {ending: _sha256(load.companion(path, ending)) for ending in endings}


def _recipe(values: dict[str, Any]) -> Recipe:
    return Recipe(source=Source(**values.pop("source")), **values)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _user_inputs(program: torch.export.ExportedProgram) -> list[Any]:
    return [spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]


def _random(node: torch.fx.Node) -> bool:
    """A delegate would hide this from whoever reads the .pte."""
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    # Dropout and attention carry the tag even when they drop nothing.
    names = (argument.name for argument in node.target._schema.arguments)
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    if any(argument.name == "dropout_p" for argument in node.target._schema.arguments):
        return bool(given.get("dropout_p"))
    return bool(given.get("train", given.get("training", True)))


def _load_kernels(llm: bool) -> None:
    """Registers operators on import. The runtime must come first, as the others link against it."""
    import executorch.extension.pybindings.portable_lib  # isort: skip
    import executorch.kernels.quantized

    if llm:
        import executorch.extension.llm.custom_ops.custom_ops  # noqa: F401
