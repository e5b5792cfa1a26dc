"""What a traced graph says of how closely its export can follow PyTorch."""

from __future__ import annotations

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from orchestrator.export import accuracy
from orchestrator.export.child import graphs


def error_limit(program: ExportedProgram, scheme: str, backend: str) -> float:
    """The module may have packed weights, or compute in 16 bits behind float32 outputs."""
    nodes = list(program.graph.nodes)
    if scheme == "none" and any(hasattr(w, "__tensor_flatten__") for w in program.state_dict.values()):
        scheme = "int8"
    halves = any(dtype in (torch.float16, torch.bfloat16) for node in nodes for dtype in _dtypes(node))
    return accuracy.limit(scheme, backend, halves)


def outputs_after_a_choice(program: ExportedProgram) -> tuple[int, ...]:
    """The outputs that follow from a ranking or a threshold, such as the boxes of the best scores.

    The smallest rounding error can change that choice, and these outputs then change altogether.
    """
    after: set[torch.fx.Node] = set()
    fed: set[torch.fx.Node] = set()  # By an input or a weight, unlike MPNet's table of relative positions.
    for node in program.graph.nodes:
        sources = node.all_input_nodes
        if node.op == "placeholder" or fed.intersection(sources):
            fed.add(node)
        from_floats = any(dtype.is_floating_point for each in fed & {*sources} for dtype in _dtypes(each))
        discrete = _dtypes(node) in ([torch.int64], [torch.int32], [torch.bool])
        quantizing = any(map(graphs.quantizes, (node, *sources)))
        if after.intersection(sources) or (from_floats and discrete and not quantizing):
            after.add(node)
    names = {node.name for node in after}
    return tuple(index for index, name in enumerate(program.graph_signature.user_outputs) if name in names)


def _dtypes(node: torch.fx.Node) -> list[torch.dtype]:
    values = pytree.tree_leaves(node.meta.get("val"))
    return [value.dtype for value in values if isinstance(value, torch.Tensor)]
