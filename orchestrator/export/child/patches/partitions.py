"""Work on the whole graph that is repeated for each partition, and so grows with the square of the layers."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import GraphModule, Node

# What `legalize_graph` puts as early as it can: arithmetic on sizes, and the assertions about them.
EARLY = {
    *(getattr(operator, name) for name in ("add", "mul", "sub", "floordiv", "truediv", "mod")),
    *(getattr(operator, name) for name in ("le", "lt", "ge", "gt", "eq", "ne")),
    torch.ops.aten.sym_constrain_range.default,
    torch.ops.aten.sym_constrain_range_for_size.default,
    torch.ops.aten._assert_async.msg,
    torch.ops.aten.scalar_tensor.default,
    torch.ops.aten._assert_scalar.default,
}


def sort_in_place(module: GraphModule) -> GraphModule:
    """Give the order of torch's `legalize_graph`, which copies every node and compiles the module again.

    Sorting only once, at the end, would give another order, and so another memory plan.
    """
    graph = module.graph
    missing = {node: len(node._input_nodes) for node in graph.nodes}
    ready = deque(node for node, count in missing.items() if not count)
    order: dict[Node, int] = {}
    while ready:
        node = ready.popleft()
        order[node] = len(order)
        for user in node.users:
            missing[user] -= 1
            if not missing[user]:
                (ready.appendleft if user.target in EARLY else ready.append)(user)
    if len(order) < len(missing):
        raise RuntimeError("The partitions of the graph depend on each other in a cycle.")
    for node in order:
        graph._root._prepend(node)  # The list is a ring, so this moves the node to the end.
        if len(node.users) > 1:  # A copy would list them in the new order, which the next sort follows.
            node.users = dict.fromkeys(sorted(node.users, key=order.__getitem__))
    return module


def remembering_ranges(ranges_of: Callable[[GraphModule], dict[Any, Any]]) -> Callable[..., dict[Any, Any]]:
    """Each pass over each partition lists the ranges of all the model's symbols, which seldom change."""
    last: list[Any] = [None, None]

    def remembering(module: GraphModule) -> dict[Any, Any]:
        values = (node.meta.get("val") for node in module.graph.nodes)
        shapes = next((value.fake_mode.shape_env for value in values if type(value) is FakeTensor), None)
        if shapes is None:
            return ranges_of(module)
        if last[0] != (shapes.var_to_range, shapes.replacements):
            last[:] = (dict(shapes.var_to_range), dict(shapes.replacements)), ranges_of(module)
        return dict(last[1])

    return remembering


def refusing_cycles_quickly(can_merge: Callable[..., bool]) -> Callable[..., bool]:
    """Each pair of partitions is tried, by a walk over all that follows it. Few pairs can be merged."""

    def refusing(partitioner: Any, first: int, second: int, partitions: dict[int, Any]) -> bool:
        both = {*partitions[first].nodes, *partitions[second].nodes}
        outside = (user for node in both for user in node.users if user not in both)
        after = partitioner.dependency_viewer.downstreams_of
        if not all(both.isdisjoint(after(user)) for user in outside):
            return False
        return can_merge(partitioner, first, second, partitions)

    return refusing
