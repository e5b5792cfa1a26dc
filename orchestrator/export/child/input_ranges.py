"""The sizes that a traced program's inputs may have."""

from __future__ import annotations

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from orchestrator.export.model import SizeRange

ASSUMED_MINIMUM = 2
"""PyTorch traces a `Dim.AUTO` as if it were at least this, and then accepts a size of 1 too."""


def declared(program: ExportedProgram, dynamic_shapes: Any) -> tuple[tuple[SizeRange, ...], ...]:
    """For each input, each dimension's range. The .pte itself keeps only the largest shape."""
    if not program.range_constraints:
        return ()
    dims = [dim for dim in pytree.tree_leaves(dynamic_shapes) if isinstance(dim, torch.export.Dim)]
    two_is_meant = any(dim.min == ASSUMED_MINIMUM for dim in dims)
    return tuple(
        tuple(_range(size, program, two_is_meant) for size in value.shape)
        if isinstance(value, torch.Tensor)
        else ()
        for value in _traced_inputs(program)
    )


def as_dynamic_shapes(program: ExportedProgram) -> Any:
    """Recover a saved program's ranges, or tracing it again would fix its shapes."""
    if not program.range_constraints:
        return None
    shapes, examples = torch.export.ShapesCollection(), pytree.tree_leaves(program.example_inputs)
    for value, example in zip(_traced_inputs(program), examples, strict=True):
        if isinstance(example, torch.Tensor):
            ranges = {i: _range(size, program) for i, size in enumerate(value.shape)}
            shapes[example] = {
                i: torch.export.Dim.AUTO(min=sizes.low, max=sizes.high)
                for i, sizes in ranges.items()
                if sizes.low != sizes.high
            }
    return shapes


def _traced_inputs(program: ExportedProgram) -> list[Any]:
    nodes = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    return [node.meta.get("val") for node, spec in nodes if spec.kind.name == "USER_INPUT"]


def _range(size: int | torch.SymInt, program: ExportedProgram, two_is_meant: bool = False) -> SizeRange:
    if isinstance(size, int) or not (expression := size.node.expr).free_symbols:
        return SizeRange(low=int(size), high=int(size))
    bounds = program.range_constraints.get(expression) or size.node.shape_env.bound_sympy(expression)
    low, high = int(max(bounds.lower, 0)), int(bounds.upper) if bounds.upper.is_Integer else None
    symbol, *others = expression.free_symbols
    offset = expression.subs(symbol, 0)
    step = (expression - offset) / symbol
    if others or not (step.is_Integer and step > 0):
        return SizeRange(low=low, high=high)
    if (step, offset) == (1, 0) and low <= ASSUMED_MINIMUM and not two_is_meant:
        low = 1
    elif low == offset and step + offset > 0:  # A Dim with no minimum begins at 0.
        low = int(step + offset)
    return SizeRange(low=low, high=high, step=int(step), offset=int(offset), symbol=str(symbol))
