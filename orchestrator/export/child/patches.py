"""Patches that keep PyTorch and ExecuTorch from doing the same work twice. None changes the .pte.

They use private names of both libraries, so this file is imported only if `pins.installed()`. After raising
the pins, run tests/export/test_patches.py and `python -m benchmarks.export_llm`, which compare the files.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, in_kernel_invocation_manager
from torch.export import ExportedProgram
from torch.fx import Graph, Interpreter
from torch.fx.traceback import NodeSource

PLAIN = (int, float, bool, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format)


def import_executorch() -> None:
    """Its import parses a large YAML file in pure Python, which takes longer than importing torch."""
    import yaml  # type: ignore[import-untyped,unused-ignore]

    with ExitStack() as stack:
        if yaml.__with_libyaml__:
            stack.enter_context(
                patch("ruamel.yaml.YAML.load", lambda _, text: yaml.load(text, yaml.CSafeLoader))
            )
        import executorch.exir  # noqa: F401


@contextmanager
def applied(llm: bool) -> Iterator[None]:
    from executorch.backends.xnnpack._passes import ConvertToSDPAPass, ConvertToUpsampleBilinear2d
    from executorch.exir.pass_base import ExportPass

    patches: list[tuple[Any, str, Any]] = [
        # Each pass deep-copies every node's whole history, which is never changed once written.
        (NodeSource, "__deepcopy__", lambda self, _memo: self),
        (Graph, "python_code", _reusing_code(Graph.python_code)),
        (ExportPass, "call", _skipping_idle_replays(ExportPass)),
        # These two export sample models to get their patterns, whether or not the graph could match.
        (ConvertToSDPAPass, "call", _only_with(ConvertToSDPAPass.call, "softmax", "attention")),
        (
            ConvertToUpsampleBilinear2d,
            "call",
            _only_with(ConvertToUpsampleBilinear2d.call, "index", "upsample"),
        ),
    ]
    if llm:
        # Every layer asks for the same symbolic shapes, in every pass. Kept to graphs that we know.
        patches += [
            (FakeTensorMode, "dispatch", _remembering_dispatch(FakeTensorMode.dispatch)),
            (Interpreter, "call_function", _remembering_replay(Interpreter.call_function)),
            (
                ExportedProgram,
                "run_decompositions",
                _skipping_empty_table(ExportedProgram.run_decompositions),
            ),
        ]
    with ExitStack() as stack:
        for owner, name, replacement in patches:
            stack.enter_context(patch.object(owner, name, replacement, create=True))
        yield


def _state(graph: Graph) -> list[Any]:
    """Any edit of a graph replaces one of these objects."""
    parts = [part for n in graph.nodes for part in (n, n.name, n.target, n.args, n.kwargs, n.meta.get("val"))]
    return [graph._codegen, graph._codegen._body_transformer, *parts]


def _unchanged(graph: Graph, state: list[Any]) -> bool:
    now = _state(graph)
    return len(now) == len(state) and all(a is b for a, b in zip(now, state, strict=True))


def _reusing_code(python_code: Callable[..., Any]) -> Callable[..., Any]:
    last: list[Any] = [None, [], None]

    def reusing(graph: Graph, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("verbose") or last[0] != (args, kwargs) or not _unchanged(graph, last[1]):
            last[:] = (args, kwargs), _state(graph), python_code(graph, *args, **kwargs)
        return last[2]

    return reusing


def _skipping_idle_replays(base: type[Any]) -> Callable[..., Any]:
    """Most passes end by replaying the graph to refresh its shapes, even if they found nothing to change."""
    from torch.fx.passes.infra.pass_base import PassResult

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


def _only_with(call: Callable[..., Any], *words: str) -> Callable[..., Any]:
    def guarded(self: Any, module: Any) -> Any:
        from executorch.exir.pass_base import ExportPass

        targets = {node.target for node in module.graph.nodes if node.op == "call_function"}
        wanted = any(word in getattr(target, "__name__", word) for target in targets for word in words)
        return call(self, module) if wanted else ExportPass.call(self, module)

    return guarded


def _skipping_empty_table(run_decompositions: Callable[..., Any]) -> Callable[..., Any]:
    """Lowering traces once only to remove mutations. The next trace, which a Llama always needs, does too."""

    def skipping(program: Any, table: Any = None, *args: Any, **kwargs: Any) -> Any:
        empty = type(table) is dict and not table
        return program if empty else run_decompositions(program, table, *args, **kwargs)

    return skipping


def _remembering_dispatch(dispatch: Callable[..., Any]) -> Callable[..., Any]:
    def remembering(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _remembered(op, args, kwargs or {}, lambda: dispatch(mode, op, types, args, kwargs or {}))

    return remembering


def _remembering_replay(call_function: Callable[..., Any]) -> Callable[..., Any]:
    """A composite operator is decomposed before it reaches `dispatch`, so a pass's replay needs its own."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    def remembering(interpreter: Any, op: Any, args: Any, kwargs: Any) -> Any:
        if type(interpreter) is not Interpreter or get_proxy_mode():
            return call_function(interpreter, op, args, kwargs)
        return _remembered(op, args, kwargs, lambda: call_function(interpreter, op, args, kwargs))

    return remembering


class _Uncachable(Exception):
    pass


def _remembered(op: Any, args: Any, kwargs: Any, compute: Callable[[], Any]) -> Any:
    """A pure operator's fake result depends only on its arguments' shapes."""
    if not (args and type(args[0]) is FakeTensor and _pure(op)):
        return compute()
    memo = vars(args[0].fake_mode).setdefault("_pocketbench_memo", {})
    try:
        key = (op, _describe(args), tuple(kwargs), _describe(tuple(kwargs.values())))
        if key in memo:
            return _copy(memo[key])
    except _Uncachable:
        return compute()
    result = compute()
    try:
        _describe(result)
        memo[key] = _copy(result)
    except _Uncachable:
        pass
    return result


_PURE: dict[Any, bool] = {}


def _pure(op: Any) -> bool:
    if op not in _PURE:
        schema = getattr(op, "_schema", None)
        schema = getattr(schema, "schema", schema)  # An edge operator wraps its schema.
        _PURE[op] = schema is not None and not any(
            part.alias_info for part in (*schema.arguments, *schema.returns)
        )
    return _PURE[op]


def _describe(value: Any) -> Any:
    kind = type(value)
    if kind is FakeTensor and value.constant is None and not value.requires_grad:
        return value.dtype, tuple(map(_size, (*value.shape, *value.stride(), value.storage_offset())))
    if kind is torch.SymInt:
        return _size(value)
    if kind in PLAIN:
        return kind, value
    if isinstance(value, tuple | list):
        return tuple(map(_describe, value))
    raise _Uncachable


def _size(size: Any) -> Any:
    if type(size) is int:
        return size
    if size.node._hint is None:  # It depends on data, and using it may add checks to the graph.
        raise _Uncachable
    return size.node._expr


def _copy(value: Any) -> Any:
    """A tensor of its own, since tracers tell values apart by identity."""
    if type(value) in (tuple, list):
        return type(value)(map(_copy, value))
    if type(value) is not FakeTensor:
        raise _Uncachable
    with torch._C._DisablePythonDispatcher(), in_kernel_invocation_manager(value.fake_mode):
        return FakeTensor(value.fake_mode, torch.ops.aten.detach.default(value), value.fake_device)
