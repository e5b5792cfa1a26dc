"""Finds which of the user's modules each operator of an export came from. It only reads the graphs.

ExecuTorch gives each node a debug handle. Its emitter says which handle became which instruction, and XNNPACK
keeps the handle of each of its nodes in the .pte.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from orchestrator.export.child import graphs
from orchestrator.export.operator_names import MethodNames, enclosing

SOURCE_NAME = "source_name"
"""An attribute of a layer that we rebuilt from a checkpoint: the name that the layer has there."""
NO_MODULE = "_empty_nn_module_stack"
"""What PyTorch puts in the place of a module for a node that it added itself."""


def users_names(module: torch.nn.Module) -> dict[str, str]:
    """Where the traced module is a wrapper or a rebuilt model of ours: each part's name in the user's own."""
    if not type(module).__module__.startswith(__package__):
        return {}
    parts = dict(module.named_modules(remove_duplicate=False))
    if "model" in parts:
        return {path: path.partition(".")[2] if path.startswith("model.") else "" for path in parts}
    rebuilt = {path: getattr(part, SOURCE_NAME) for path, part in parts.items() if hasattr(part, SOURCE_NAME)}
    inside: dict[str, list[str]] = defaultdict(list)
    for path, name in rebuilt.items():
        while path := path.rpartition(".")[0]:
            inside[path].append(name)
    names = {"": ""}
    for path in filter(None, parts):  # A parent comes before its children.
        names[path] = rebuilt.get(path) or enclosing(inside[path]) or names[path.rpartition(".")[0]]
    return names if rebuilt else {}


class Namer:
    def __init__(self, traced: ExportedProgram, renamed: Mapping[str, str]) -> None:
        """Only the modules of the model as it was first traced count: quantization adds some of its own."""
        paths = {path for node in graphs.all_nodes(traced.graph_module) for path in _paths(node)}
        self._names = {path: renamed.get(path, path) for path in paths}
        self._kernels: dict[int, str] = {}
        self._delegated: dict[int, str] = {}

    def read_edge(self, edge: ExportedProgram) -> None:
        """Call this before the program is emitted, which overwrites the handles."""
        parts = [part for part in edge.graph_module.modules() if hasattr(part, "original_module")]
        calls = torch.ops.higher_order.executorch_call_delegate
        # The call of a delegate gets a new handle, which a node inside another delegate may have too.
        self._kernels = self._by_handle(node for node in edge.graph.nodes if node.target is not calls)
        self._delegated = self._by_handle(node for part in parts for node in part.original_module.graph.nodes)

    def method(self, handles: Mapping[int, Any]) -> MethodNames:
        """`handles` is the emitter's: for each instruction its handle, or all those of its delegate."""
        names = MethodNames()
        for instruction, handle in handles.items():
            if isinstance(handle, list):
                names.delegates[instruction] = {each: self._delegated.get(each, "") for each in handle}
            elif name := self._kernels.get(handle):
                names.kernels[instruction] = name
        return names

    def _by_handle(self, nodes: Iterable[Node]) -> dict[int, str]:
        found: dict[int, set[str]] = defaultdict(set)
        for node in nodes:
            if node.op == "call_function" and (handle := node.meta.get("debug_handle")) is not None:
                # Quantization and partitioning add nodes that have a neighbour's handle, and no module.
                known = [self._names[path] for path in _paths(node) if path in self._names]
                found[handle].update(filter(None, known[-1:]))
        return {handle: enclosing(names) for handle, names in found.items()}


def _paths(node: Node) -> list[str]:
    """The modules that were being called, from the outermost."""
    stack = node.meta.get("nn_module_stack") or {}
    return [path for path, _ in stack.values() if not path.startswith(NO_MODULE)]
