"""Works out at export the weights that a module would compute on every call.

A backend takes a layer only if its weight is stored. One that is normalized, pruned, merged or transposed in
`forward` leaves the layer to reference kernels that are a hundred times slower, and in float.
"""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from orchestrator.export.child import graphs

aten = torch.ops.aten
PRODUCTS = ("aten::matmul", "aten::mm", "aten::addmm", "aten::einsum")
LAYERS = (
    *PRODUCTS,
    *(f"aten::conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)),
    *(f"aten::{name}" for name in ("convolution", "linear", "bmm", "embedding", "prelu")),
)
WINDOWS = tuple(f"aten::{name}_window" for name in ("bartlett", "blackman", "hamming", "kaiser"))
"""The runtime has no kernel for these."""


def fold(module: GraphModule, quantizing: bool) -> bool:
    """In place. Returns whether anything changed.

    With `quantizing`, every product with a stored matrix becomes a linear layer, which is what is quantized.
    """
    constants, changed = Constants(module), False
    for node in list(module.graph.nodes):
        name = graphs.operator_name(node)
        if node in constants:
            if name in WINDOWS:
                constants.store(node)
                changed = True
        elif name in LAYERS:
            operands = [source for source in node.all_input_nodes if source in constants]
            computed = [source for source in operands if source.op != "get_attr" and _is_weight(source)]
            if name in PRODUCTS and (computed or quantizing):
                changed |= _as_linear(node, constants)
            for source in computed:
                if source in node.all_input_nodes:
                    constants.store(source)
                    changed = True
    for node in reversed(module.graph.nodes) if changed else ():
        checks_a_constant = node.target is aten._assert_tensor_metadata.default and node.args[0] in constants
        if checks_a_constant or (node in constants and not node.users):
            module.graph.erase_node(node)
    if changed:
        _drop_unread_buffers(module)
    module.recompile()
    return changed


def _drop_unread_buffers(module: GraphModule) -> None:
    """Such as a pruning mask, once it is folded. The exporter would store them all the same."""
    read = {node.target for node in module.graph.find_nodes(op="get_attr")}
    for name, _ in list(module.named_buffers(remove_duplicate=False)):
        if name not in read:
            owner, _, own_name = name.rpartition(".")
            delattr(module.get_submodule(owner), own_name)


class Constants:
    """The nodes whose value is the same on every call."""

    def __init__(self, module: GraphModule) -> None:
        self._nodes: set[Node] = set()
        self._stored: dict[Any, Node] = {}
        changing = written(module)
        for node in module.graph.nodes:
            if node in changing:
                continue
            if (tensor := graphs.stored(node)) is not None:
                self._nodes.add(node)
                self._stored.setdefault(_place(tensor), node)
            elif _is_pure(node) and self._nodes.issuperset(node.all_input_nodes):
                self._nodes.add(node)

    def __contains__(self, node: Any) -> bool:
        return isinstance(node, Node) and node in self._nodes

    def value(self, node: Node) -> Any:
        known: dict[Node, Any] = {}

        def compute(node: Node) -> Any:
            if node not in known:
                args, kwargs = map_arg((node.args, node.kwargs), compute)
                known[node] = graphs.stored(node) if node.op == "get_attr" else node.target(*args, **kwargs)
            return known[node]

        with torch.no_grad():
            return compute(node)

    def holding(self, tensor: torch.Tensor, before: Node) -> Node:
        """A tied weight that was transposed twice is the stored one again, and is not stored twice."""
        if (node := self._stored.get(_place(tensor))) is None:
            self._nodes.add(node := graphs.store(tensor, before))
        return node

    def store(self, node: Node) -> None:
        node.replace_all_uses_with(self.holding(self.value(node), node))


def _place(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def _is_weight(node: Node) -> bool:
    return bool(node.meta["val"].is_floating_point())


def _is_pure(node: Node) -> bool:
    """A dequantization is left out, since it is how a backend knows that a weight is quantized."""
    if node.target is operator.getitem:
        return True
    name = graphs.operator_name(node)
    return (
        name.startswith("aten::")
        and "val" in node.meta
        and node.meta["val"] is not None
        and not (node.target._schema.is_mutable or graphs.is_random(node) or "fake_quantize" in name)
    )


def written(module: GraphModule) -> set[Node]:
    """The tensors that a call may change in place, such as a stream's state, and all the views of them."""
    base: dict[Node, Node] = {}
    changed: set[Node] = set()
    for node in module.graph.nodes:
        sources = node.all_input_nodes
        if graphs.operator_name(node):
            schema, given = node.target._schema, graphs.arguments(node)
            for argument in schema.arguments:
                if argument.alias_info and argument.alias_info.is_write:
                    map_arg(given[argument.name], changed.add)
            is_view = any(result.alias_info for result in schema.returns)
        else:
            is_view = node.target is operator.getitem
            if isinstance(node.target, torch._ops.HigherOrderOperator):  # What it does inside is not seen.
                changed.update(sources)
        base[node] = base[sources[0]] if is_view and sources else node
    bases = {base[node] for node in changed}
    return {node for node in base if base[node] in bases}


def _as_linear(node: Node, constants: Constants) -> bool:
    """Turn `x @ matrix`, in any of its spellings, into a linear layer."""
    name, given, bias, transposed = graphs.operator_name(node), graphs.arguments(node), None, True
    if name == "aten::addmm":
        bias, x, matrix = node.args[:3]
        fits = bias in constants and bias.meta["val"].shape == matrix.meta["val"].shape[1:]
        if not (fits and given["alpha"] == given["beta"] == 1):
            return False
    elif name == "aten::einsum":
        terms, _, result = given["equation"].replace(" ", "").partition("->")
        left, _, right = terms.partition(",")
        if len(given["tensors"]) != 2 or len(right) != 2 or not left:
            return False
        x, matrix = given["tensors"]
        kept, new = left[:-1], right.replace(left[-1], "")
        letters = (left + new).replace("...", "")
        if len(new) != 1 or result != kept + new or len(set(letters)) != len(letters):
            return False
        transposed = right[1] == new
    else:
        x, matrix = node.args[:2]
    if matrix not in constants or matrix.meta["val"].dim() != 2 or not _is_weight(matrix):
        return False
    weight = constants.value(matrix).T if transposed else constants.value(matrix)
    if not torch.fx.experimental.symbolic_shapes.statically_known_true(
        x.meta["val"].shape[-1] == weight.shape[1]
    ):
        return False  # An einsum may broadcast.
    graphs.replace(node, aten.linear.default, x, constants.holding(weight, node), *([bias] if bias else []))
    return True
