"""Work that is repeated around every pass, though most passes change nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.passes.infra.pass_base import PassResult


def _state(graph: Graph) -> list[Any]:
    """Any edit of a graph replaces one of these objects."""
    parts = [part for n in graph.nodes for part in (n, n.name, n.target, n.args, n.kwargs, n.meta.get("val"))]
    return [graph._codegen, graph._codegen._body_transformer, *parts]


def _unchanged(graph: Graph, state: list[Any]) -> bool:
    now = _state(graph)
    return len(now) == len(state) and all(a is b for a, b in zip(now, state, strict=True))


def skipping_idle_replays(base: type[Any]) -> Callable[..., Any]:
    """Most passes end by replaying the graph to refresh its shapes, even if they found nothing to change."""
    replay = base.call
    hooks = [name for name in dir(base) if name.startswith("call_")]
    hooks += ["placeholder", "output", "on_attr", "inputs", "_fx", "ExportInterpreter", "ExportTracer"]
    fresh: list[Any] = []

    def call(self: Any, module: Any) -> Any:
        idle = all(getattr(type(self), name) is getattr(base, name) for name in hooks)
        if idle and _unchanged(module.graph, fresh):
            return PassResult(module, True)
        result = replay(self, module)
        # What a pass with hooks leaves is not always what a replay of it would give.
        fresh[:] = _state(result.graph_module.graph) if idle else ()
        return result

    return call


def only_with(call: Callable[..., Any], *words: str) -> Callable[..., Any]:
    def guarded(self: Any, module: Any) -> Any:
        from executorch.exir.pass_base import ExportPass

        targets = {node.target for node in module.graph.nodes if node.op == "call_function"}
        wanted = any(word in getattr(target, "__name__", word) for target in targets for word in words)
        return call(self, module) if wanted else ExportPass.call(self, module)

    return guarded


def only_for(call: Callable[..., Any], concerns: Callable[[Node], bool]) -> Callable[..., Any]:
    """For a pass that replays the whole graph to replace a rare operator, and that another replay follows."""

    def guarded(self: Any, module: GraphModule) -> Any:
        graphs = [part.graph for part in module.modules() if isinstance(part, GraphModule)]
        if any(node.op == "call_function" and concerns(node) for graph in graphs for node in graph.nodes):
            return call(self, module)
        return PassResult(module, False)

    return guarded


def is_transpose(node: Node) -> bool:
    return bool(node.target == torch.ops.aten.t.default)


def is_view(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False))


def takes_size_as_tensor(node: Node) -> bool:
    declared = getattr(getattr(node.target, "_schema", None), "arguments", [])
    given = dict(zip((argument.name for argument in declared), node.args, strict=False)) | node.kwargs
    values = [
        given.get(argument.name) for argument in declared if isinstance(argument.type, torch.TensorType)
    ]
    return any(isinstance(v, Node) and not isinstance(v.meta.get("val"), torch.Tensor) for v in values)


def checking_once(check: Callable[..., None]) -> Callable[..., None]:
    """A program is verified before and after each pass. Once for each state of its graph is enough."""
    verified: list[Any] = []

    def checking(manager: Any, program: Any) -> None:
        if _unchanged(program.graph, verified):
            program.graph_module.recompile()
        else:
            check(manager, program)
            verified[:] = _state(program.graph)

    return checking


def compiling_on_use(recompile: Callable[..., Any]) -> Callable[..., Any]:
    """Every edit of a graph turns it into Python again, though passes read the graph and not its code."""

    def deferring(module: GraphModule) -> Any:
        if layout := getattr(module.graph._codegen, "pytree_info", None):
            module._in_spec, module._out_spec = layout.in_spec, layout.out_spec
        code = _DeferredCode(module, recompile)
        for name in _DeferredCode.ATTRIBUTES:
            vars(module).pop(name, None)
            setattr(type(module), name, _Deferred(code, name))  # Each GraphModule has a class of its own.
        module._recompile_submodules()
        return code

    return deferring


class _DeferredCode:
    """Stands for what `recompile` returns."""

    ATTRIBUTES = ("forward", "_code", "_lineno_map", "_prologue_start")

    def __init__(self, module: GraphModule, recompile: Callable[..., Any]) -> None:
        self.module, self._recompile, self._code = module, recompile, None

    def compiled(self) -> Any:
        self._code = self._code or self._recompile(self.module)
        return self._code

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compiled(), name)


class _Deferred:
    """An attribute that `recompile` sets, and that calls it when it is first read."""

    def __init__(self, code: _DeferredCode, name: str) -> None:
        self._code, self._name = code, name

    def __get__(self, module: GraphModule | None, owner: type) -> Any:
        self._code.compiled()
        if self._name == "forward":
            return getattr(owner if module is None else module, self._name)
        return vars(self._code.module)[self._name]
