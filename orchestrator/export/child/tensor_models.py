"""Tensor models: built in, from a function, or from a .pt2."""

from __future__ import annotations

import copy
import hashlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from orchestrator.base.errors import UsageError
from orchestrator.export.child import graphs, module_names, state
from orchestrator.export.child.traced import TracedModel, as_npz, load_arrays
from orchestrator.export.load import INPUTS, OUTPUTS
from orchestrator.export.recipes import Recipe, Stage

IMAGE = (3, 224, 224)
MAX_SETTLING_CALLS = 16
"""A cache of past frames may take a few calls to fill."""


@dataclass
class LoadedModule:
    module: torch.nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None
    program: ExportedProgram | None = None
    """Set if the source was traced already."""
    provenance: dict[str, str] = field(default_factory=dict)

    @property
    def inputs(self) -> list[Any]:
        return list(pytree.tree_leaves((self.args, self.kwargs)))

    def export(self) -> ExportedProgram:
        args, kwargs = copy.deepcopy((self.args, self.kwargs))
        # With gradients on, a buffer cannot take a value that was computed from the weights.
        with torch.no_grad(), state.restored(self.module):
            return self.program or torch.export.export(
                self.module, args, kwargs, dynamic_shapes=self.dynamic_shapes
            )

    def run(self, inputs: list[Any]) -> list[Any]:
        """The outputs in the runtime's order, which puts changed inputs first. The state is restored."""
        return self._run(inputs)[0]

    def _run(self, inputs: list[Any]) -> tuple[list[Any], state.Changes]:
        inputs = copy.deepcopy(inputs)
        args, kwargs = pytree.tree_unflatten(inputs, pytree.tree_structure((self.args, self.kwargs)))
        versions = [getattr(value, "_version", None) for value in inputs]
        with torch.no_grad(), state.restored(self.module) as changes:
            outputs = pytree.tree_leaves(self.module(*args, **kwargs))
            outputs = [out.detach().clone() if isinstance(out, torch.Tensor) else out for out in outputs]
        changed = [
            v for v, before in zip(inputs, versions, strict=True) if getattr(v, "_version", None) != before
        ]
        return [*changed, *outputs], changes

    def eager_outputs(self, inputs: Path) -> list[Any]:
        given = load_arrays(inputs, self.inputs)
        outputs, changes = self._run(given)
        if changes.reshaped and self.settle():
            return self.run(given)
        return outputs

    def settle(self) -> bool:
        """Call a module that builds its state as it goes, until that state keeps its shape."""
        calls = 0
        while calls < MAX_SETTLING_CALLS and not self.program and self._run(self.inputs)[1].reshaped:
            args, kwargs = copy.deepcopy((self.args, self.kwargs))
            with torch.no_grad():
                self.module(*args, **kwargs)
            calls += 1
        return bool(calls)

    def trace(self, recipe: Recipe, stage: Stage) -> TracedModel:
        stage("tracing")
        program = self.export()
        if isinstance(self.module, torch.fx.GraphModule):  # Its mode was fixed when it was traced.
            _refuse_training_mode(program, recipe.source.name)
        stage("running it in PyTorch")
        expected, changes = self._run(self.inputs)
        if settled := bool(changes.reshaped) and self.settle():
            expected, changes = self._run(self.inputs)
            stage("tracing")
            program = self.export()
            state.refuse_growth(changes, program)
        if not self.program and state.make_buffers(self.module, changes, program):
            stage("tracing")
            program = self.export()
        if not self.program:
            state.refuse_unseen_changes(changes, program)
        tensors = [value for value in self.inputs if isinstance(value, torch.Tensor)]
        traced = TracedModel(
            program=program,
            inputs=self.inputs,
            expected=expected,
            provenance=self.provenance,
            companions={INPUTS: as_npz(tensors), OUTPUTS: as_npz(expected)},
            dynamic_shapes=self.dynamic_shapes,
            module_names=module_names.users_names(self.module),
            rewrites=["state settled"] if settled else [],
        )
        if recipe.source.cache_key() is None:
            traced.fingerprint = _fingerprint(traced)
        return traced


def _refuse_training_mode(program: ExportedProgram, name: str) -> None:
    for node in graphs.all_nodes(program.graph_module):
        given, operator = graphs.arguments(node), graphs.operator_name(node)
        training = given.get("train") or given.get("training") or operator.endswith("_with_update")
        # A batch norm with no running statistics does the same in both modes, as does a dropout of 0.
        differs = given.get("p") or given.get("dropout") or given.get("running_mean") is not None
        if training and differs:
            raise UsageError(
                "training-mode",
                f"{name} was traced in training mode, so its {operator} does other work than in inference. "
                "Call model.eval() before torch.export.export, and save it again.",
            )


def _fingerprint(traced: TracedModel) -> str:
    """A hash of the graph, the weights and the example inputs, but not of where the source lies."""
    program, digest = traced.program, hashlib.sha256()
    graphs = [module for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule)]
    layouts = [
        (value.dtype, value.shape, value.stride())
        if isinstance(value := node.meta.get("val"), torch.Tensor)
        else value
        for node in program.graph.find_nodes(op="placeholder")
    ]
    described = ([g.code for g in graphs], layouts, program.graph_signature, program.range_constraints)
    digest.update(str(described).encode())
    for value in (*program.state_dict.values(), *program.constants.values(), *traced.inputs):
        for part in _parts(value):
            digest.update(part)
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[Any]:
    if hasattr(value, "__tensor_flatten__"):  # A weight that torchao has quantized.
        names, settings = value.__tensor_flatten__()
        yield str(settings).encode()
        for name in names:
            yield from _parts(getattr(value, name))
    elif isinstance(value, torch.Tensor):
        flat = torch.empty(value.numel(), dtype=value.dtype).copy_(value.detach().flatten())
        yield flat.view(torch.uint8).numpy()
    else:
        yield repr(value).encode()


def from_torchvision(name: str) -> LoadedModule:
    from torchvision import models

    module = models.get_model(name, weights=None)
    # With its initial batch-norm statistics, a MobileNet's logits are near 1e-9, and any check would pass.
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.randn(4, *IMAGE))
    return LoadedModule(module.eval(), (torch.randn(1, *IMAGE),), provenance={"weights": "seeded random"})


def from_pt2(path: Path) -> LoadedModule:
    # A saved program may hold quantization operators, which exist only once these are imported.
    import torch.ao.quantization.fx._decomposed
    import torchao  # noqa: F401

    try:
        with path.open("rb") as file:
            program = torch.export.load(file)
    except (RuntimeError, AssertionError, ValueError, KeyError) as error:
        raise UsageError(
            "bad-pt2",
            f"PyTorch {torch.__version__} cannot load {path}: {str(error).partition(chr(10))[0][:200]}. "
            "Write it again with this version's torch.export.save.",
        ) from error
    if not program.example_inputs:
        raise UsageError("bad-pt2", f"{path} holds no example inputs. Save it with its example_inputs set.")
    args, kwargs = program.example_inputs
    return LoadedModule(program.module(), args, kwargs, program=program)


@contextmanager
def _as_script(path: Path) -> Iterator[Any]:
    """Import the file with its folder on the path, and forget its neighbours afterwards."""
    spec = importlib.util.spec_from_file_location(f"_model_{path.stem.replace('.', '_')}", path)
    assert spec and spec.loader
    before, search_path, argv = set(sys.modules), list(sys.path), sys.argv
    sys.path.insert(0, str(path.parent))
    sys.argv = [str(path)]
    # A .pyc is trusted if the size and the second match, so a quick edit of a neighbour would be missed.
    sys.dont_write_bytecode = True
    script = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(script))
        yield script
    finally:
        sys.path[:], sys.argv, sys.dont_write_bytecode = search_path, argv, False
        for name in sys.modules.keys() - before:
            top = path.parent / name.partition(".")[0]
            if name == spec.name or top.is_dir() or top.with_suffix(".py").is_file():
                origin = str(vars(sys.modules[name]).get("__file__") or top)
                if name == spec.name or origin.startswith(str(top)):
                    del sys.modules[name]


class _Method(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: torch.nn.Module, name: str) -> None:
        super().__init__()
        self.model = model
        self.forward = getattr(model, name)


@contextmanager
def from_function(recipe: Recipe) -> Iterator[LoadedModule]:
    """The script's neighbours stay importable for the block, since the model may import them as it runs."""
    with _as_script(Path(recipe.source.location).absolute()) as script:
        yield _call_function(script, recipe)


def _call_function(script: Any, recipe: Recipe) -> LoadedModule:
    label = f"{recipe.source.location}:{recipe.source.member}"
    function = getattr(script, recipe.source.member, None)
    made = function(**recipe.arguments) if callable(function) else None
    if not (
        isinstance(made, tuple | list)
        and len(made) in (2, 3)
        and isinstance(made[0], torch.nn.Module)
        and isinstance(made[1], tuple | list | Mapping)
    ):
        kinds = ", ".join(type(part).__name__ for part in (made[:4] if isinstance(made, tuple) else [made]))
        found = f"returned ({kinds})" if callable(function) else "is not a function"
        raise UsageError(
            "bad-function",
            f"{label} {found}. It must return a module and a tuple or dict of example inputs: "
            "return model, (x,)",
        )
    module = made[0]
    # A module from torch.export refuses eval(), and its mode is fixed anyway.
    if not isinstance(module, torch.fx.GraphModule):
        module.eval()
    if recipe.method != "forward":
        if not callable(getattr(module, recipe.method, None)):
            raise UsageError(
                "method-missing", f"The module of {label} has no method '{recipe.method}'. Check --method."
            )
        module = _Method(module, recipe.method)
    # The runtime takes a channels-last tensor without complaint and misreads it. Cloning also parts two
    # inputs that are one tensor, which the tracer would treat as one input.
    given = ((), dict(made[1])) if isinstance(made[1], Mapping) else (tuple(made[1]), {})
    args, kwargs = pytree.tree_map_only(
        torch.Tensor, lambda t: t.detach().clone(memory_format=torch.contiguous_format), given
    )
    return LoadedModule(module, args, kwargs, dynamic_shapes=made[2] if len(made) == 3 else None)
