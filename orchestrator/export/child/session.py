"""What the parent may ask for: `trace`, then `lower`, then `check`; or `eager`, or `answer`."""

from __future__ import annotations

import hashlib
import json
import os
import pickle
import random
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orchestrator.base import digests, pins, storage
from orchestrator.base.provenance import CALIBRATION, FLOAT_LAYERS, FLOAT_WEIGHTS, NO_REWRITES, REWRITES
from orchestrator.export import accuracy, load, operator_names, pte, schemes, tied_weights
from orchestrator.export.answers import About
from orchestrator.export.child import (
    estimate,
    graphs,
    input_ranges,
    preparation,
    quantization,
    sensitivity,
    tensor_calibration,
)
from orchestrator.export.child.module_names import Namer
from orchestrator.export.child.tensor_models import LoadedModule
from orchestrator.export.child.traced import TracedModel, as_npz, free_weights, relative_error
from orchestrator.export.model import ExportInfo
from orchestrator.export.recipes import LoadedModel, Recipe, Stage


class Session:
    def __init__(self, stage: Stage, expect: Callable[[float], None] = lambda seconds: None) -> None:
        """`expect` is told how many more seconds the export should take."""
        self._stage, self._expect = stage, expect
        self.program: torch.export.ExportedProgram | None = None
        """The model as it was traced, whose nodes know their lines."""

    def trace(self, recipe: str) -> str | None:
        """Returns the model's fingerprint, if any, by which the parent finds out whether to go on."""
        with self._loaded(recipe) as model:
            pace = estimate.Pace()
            traced: TracedModel
            if self._recipe.calibration and isinstance(model, LoadedModule):
                traced = tensor_calibration.trace(model, self._recipe, self._stage)
            else:
                traced = model.trace(self._recipe, self._stage)
            self._slowdown = pace.slowdown()
        self._traced, self.program = traced, traced.program
        return traced.fingerprint

    def lower(self, path: str) -> dict[str, str]:
        """Returns the provenance that the file itself does not hold."""
        self._stage("loading ExecuTorch")
        traced, recipe = self._traced, self._recipe
        namer = Namer(traced.program, traced.module_names)
        patched = _patches(recipe.source.llm)
        from orchestrator.export.child import lowering

        if recipe.quantization != "none" or quantization.scheme_of(traced.program):
            _load_kernels(llm=False)
        program, scheme, provenance = traced.program, recipe.quantization, dict(traced.provenance)
        limit, unstable = accuracy.limit(scheme, recipe.backend), tuple[int, ...]()
        if not recipe.source.llm:
            prepared = preparation.prepare(traced, recipe, self._stage)
            program, scheme = prepared.program, prepared.quantization
            provenance[REWRITES] = ", ".join(traced.rewrites + prepared.rewrites) or NO_REWRITES
            limit = sensitivity.error_limit(traced.program, scheme, recipe.backend)
            if accuracy.is_lossy(limit):
                unstable = sensitivity.outputs_after_a_choice(traced.program)
        if scheme != "none":
            provenance[FLOAT_WEIGHTS] = f"{quantization.float_share(program):.0%}"
        if recipe.calibration:
            recipe.calibration.check_unchanged()
            provenance[CALIBRATION] = recipe.calibration.label
        for ending, content in traced.companions.items():
            load.companion(Path(path), ending).write_bytes(content)
        info = ExportInfo(
            backend=recipe.backend,
            quantization=scheme,
            default_prompt=recipe.source.prompt,
            input_names=tuple(spec.arg.name for spec in _user_inputs(traced.program)),
            input_ranges=()
            if recipe.source.llm
            else input_ranges.declared(traced.program, traced.dynamic_shapes),
            stateful=any(map(graphs.is_random, graphs.all_nodes(program.graph_module))),
            error_limit=limit,
            error_is_rms=recipe.source.has_outliers and accuracy.is_lossy(limit),
            unstable_outputs=unstable,
            companions={
                ending: hashlib.sha256(data).hexdigest() for ending, data in traced.companions.items()
            },
            provenance=provenance
            | {
                "torch_version": metadata.version("torch"),
                "exporter_version": metadata.version("executorch"),
            },
        )
        constants = traced.constants | {ExportInfo.METHOD: json.dumps(asdict(info))}
        nodes = len(program.graph.nodes)
        with patched, estimate.reporting(nodes, self._slowdown, recipe.backend, self._stage, self._expect):
            names = lowering.lower(program, constants, recipe, Path(path), self._stage, namer)
        if not recipe.source.llm and recipe.backend == "xnnpack":
            tied_weights.store_once(Path(path))
        elif schemes.is_mixed(scheme):  # A tied output layer then has the very bytes of the embedding.
            free_weights(program)
            tied_weights.store_once(Path(path))
        operator_names.write(Path(path), {recipe.method: names})
        kinds = dict.fromkeys(re.sub(r"\.\d+\b", ".*", name) for name in traced.float_layers)
        return {FLOAT_LAYERS: ", ".join(kinds)} if kinds else {}

    def check(self, path: str) -> float | None:
        """The export's error against eager PyTorch; None where this machine cannot say."""
        self._stage("checking it against PyTorch")
        from executorch.runtime import Runtime

        runtime, described = Runtime.get(), pte.read(Path(path))
        method, info = described.methods[self._recipe.method], described.export_info
        assert info and info.error_limit
        if method.random or not all(map(runtime.backend_registry.is_available, method.delegates)):
            return None
        _load_kernels(self._recipe.source.llm)
        if self._recipe.source.llm:  # The runtime is about to make its own copy of the weights.
            free_weights(self._traced.program)
        # Mapping saves a copy of an LLM, but Windows cannot rename a folder while one of its files is mapped.
        mapped = self._recipe.source.llm and os.name != "nt"
        program = runtime.load_program(Path(path) if mapped else Path(path).read_bytes())
        loaded = program.load_method(self._recipe.method)
        *_, actual = map(loaded.execute, [*self._traced.earlier_calls, self._traced.inputs])
        pairs = list(zip(actual, self._traced.expected, strict=True))[method.changed_inputs :]
        stable = [pair for index, pair in enumerate(pairs) if index not in info.unstable_outputs]
        return relative_error(stable, accuracy.is_lossy(info.error_limit), info.error_is_rms)

    def eager(self, recipe: str, inputs: str, folder: str) -> str:
        with self._loaded(recipe) as model:
            self._stage("running it on the inputs")
            outputs = as_npz(model.eager_outputs(Path(inputs)))
        # Named by content, so that asking again takes no more room.
        path = Path(folder, f"{hashlib.sha256(outputs).hexdigest()}.npz")
        with storage.replacing(path) as part:
            part.write_bytes(outputs)
        return str(path)

    def answer(
        self, recipe: str, about: Any, passages: list[list[int]] | None, inputs: str | None, folder: str
    ) -> str:
        """Save what the unquantized model answers, and return the file's path."""
        from orchestrator.export.child import answering

        model: Any
        with self._loaded(recipe) as model:
            known = About(**about | {"random_weights": model.provenance.get("weights") == "seeded random"})
            if passages:
                found = answering.of_llm(model, known, passages, self._stage)
            else:
                path = Path(inputs) if inputs else None
                found = answering.of_tensor_model(model, self._recipe.source, known, path, self._stage)
        found.save(draft := Path(folder, f"{uuid.uuid4().hex}.part"))
        # Named by content, so that asking again takes no more room.
        return str(draft.replace(draft.with_name(f"{digests.digest(draft)[:32]}.npz")))

    @contextmanager
    def _loaded(self, packed_recipe: str) -> Iterator[LoadedModel]:
        self._recipe: Recipe = pickle.loads(bytes.fromhex(packed_recipe))
        source = self._recipe.source
        self._stage("loading the model")
        self.program = None
        vars(self).pop("_traced", None)  # The last model's weights need not stay beside the next one's.
        # A model with random weights should be the same model next time, or nothing could be cached.
        random.seed(0)
        np.random.seed(0)
        torch.manual_seed(0)
        with (
            _patches(llm=True) if source.llm else nullcontext(),
            source.load(self._recipe, self._stage) as model,
        ):
            yield model


def _patches(llm: bool) -> AbstractContextManager[None]:
    """Call this before ExecuTorch is imported. Another release is not patched: it is only slower."""
    if not pins.installed():
        return nullcontext()
    from orchestrator.export.child import patches

    patches.import_executorch()
    return patches.applied(llm)


def _user_inputs(program: torch.export.ExportedProgram) -> list[Any]:
    return [spec for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]


def _load_kernels(llm: bool) -> None:
    """Registers operators on import. The runtime must come first, as the others link against it."""
    import executorch.extension.pybindings.portable_lib  # isort: skip
    import executorch.kernels.quantized

    if llm:
        import executorch.extension.llm.custom_ops.custom_ops  # noqa: F401
