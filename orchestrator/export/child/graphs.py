"""Small questions about a traced graph, and small edits to it."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import torch
from torch.fx import GraphModule, Node


def all_nodes(module: GraphModule) -> Iterator[Node]:
    """Those of its branches and loops too."""
    for part in module.modules():
        if isinstance(part, GraphModule):
            yield from part.graph.nodes


def operator_name(node: Node) -> str:
    """Such as `aten::linear`, whatever the overload. Empty for a node that calls no operator."""
    return str(node.target._schema.name) if isinstance(node.target, torch._ops.OpOverload) else ""


def arguments(node: Node) -> dict[str, Any]:
    """An operator's arguments by name, with their defaults."""
    declared = node.target._schema.arguments if operator_name(node) else []
    defaults = {argument.name: argument.default_value for argument in declared}
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


def quantizes(node: Node) -> bool:
    return getattr(node.target, "namespace", None) in ("quantized_decomposed", "torchao")


def is_random(node: Node) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    # Dropout and attention carry the tag even when they drop nothing.
    given = arguments(node)
    if "dropout_p" in given:
        return bool(given["dropout_p"])
    if "dropout" in operator_name(node) and not given.get("p"):
        return False
    return given.get("train", given.get("training")) is not False


def stored(node: Any) -> torch.Tensor | None:
    """The tensor that this node reads from its module. One that torchao has packed does not count."""
    if not isinstance(node, Node) or node.op != "get_attr":
        return None
    value = attrgetter(node.target)(node.graph.owning_module)
    return value if type(value) in (torch.Tensor, torch.nn.Parameter) else None


def store(tensor: torch.Tensor, before: Node) -> Node:
    """A node that reads this tensor, as a new parameter of the module."""
    module = before.graph.owning_module
    name = f"stored_{len(module._parameters)}"
    while hasattr(module, name):
        name += "_"
    module.register_parameter(name, torch.nn.Parameter(tensor.detach().contiguous(), requires_grad=False))
    with before.graph.inserting_before(before):
        node = before.graph.get_attr(name)
    fake_mode = torch._guards.detect_fake_mode(before.meta["val"])
    node.meta["val"] = fake_mode.from_tensor(getattr(module, name), static_shapes=True)
    return node


def replace(node: Node, target: Any, *args: Any) -> None:
    """Make the node call another operator that gives the same result."""
    node.target, node.args, node.kwargs = target, args, {}
