"""Gets a traced tensor model ready to be lowered: its weights are folded, and then quantized."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule

from orchestrator.base.errors import UnsupportedError
from orchestrator.export.child import folding, graphs, input_ranges, quantization
from orchestrator.export.child.traced import TracedModel
from orchestrator.export.recipes import Recipe, Stage, no_use_for_calibration

aten = torch.ops.aten


@dataclass
class Prepared:
    program: ExportedProgram
    quantization: str
    """The recipe's, or the one that the module came with."""
    rewrites: list[str]
    """What was done to the weights, beyond quantizing the layers as the module has them."""


def prepare(traced: TracedModel, recipe: Recipe, stage: Stage) -> Prepared:
    program, scheme = traced.program, recipe.quantization
    if own := quantization.scheme_of(program):
        if scheme not in ("none", own):
            raise UnsupportedError(
                "export-unsupported",
                f"{recipe.source.name} is quantized as {own} already, so it cannot be {scheme}. Leave out "
                "--quant, or give the float module.",
            )
        if recipe.calibration:
            raise no_use_for_calibration(recipe.source, "it is quantized already")
        scheme = "none"
    if not program.example_inputs:
        return Prepared(program, own or scheme, [])
    stage("folding constants")
    module = program.module(check_guards=False)
    rewrites = ["folded"] if folding.fold(module, quantizing=scheme != "none") else []
    respelled = _respell_phases(module)
    if scheme != "none":
        stage("quantizing")
        calls = _counted(traced.calibration(), stage) if traced.calibration else None
        module = quantization.tensor_model(module, program.example_inputs, recipe, rewrites, calls)
    if rewrites or respelled or scheme != "none":
        shapes = traced.dynamic_shapes or input_ranges.as_dynamic_shapes(program)
        with torch.no_grad():
            program = torch.export.export(module, *program.example_inputs, dynamic_shapes=shapes)
    return Prepared(program, own or scheme, rewrites)


def _counted(calls: Iterable[list[Any]], stage: Stage) -> Iterator[list[Any]]:
    for number, call in enumerate(calls, 1):
        stage(f"calibrating on sample {number}")
        yield call
    stage("quantizing")


def _respell_phases(module: GraphModule) -> bool:
    """The runtime has no kernel for a complex number's angle, but has one for atan2."""
    nodes = module.graph.find_nodes(op="call_function", target=aten.angle.default)
    nodes = [node for node in nodes if node.args[0].meta["val"].is_complex()]
    for node in nodes:
        with module.graph.inserting_before(node):
            parts = [module.graph.call_function(op.default, node.args) for op in (aten.imag, aten.real)]
        for part in parts:
            part.meta = dict(node.meta)
        graphs.replace(node, aten.atan2.default, *parts)
    module.recompile()
    return bool(nodes)
