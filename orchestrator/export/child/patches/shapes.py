"""Every layer of an LLM asks for the same symbolic shapes, in every pass. These work each out once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from torch._subclasses.fake_tensor import FakeTensor, in_kernel_invocation_manager
from torch.fx import Interpreter

PLAIN = (int, float, bool, str, type(None), torch.dtype, torch.device, torch.layout, torch.memory_format)


def remembering_dispatch(dispatch: Callable[..., Any]) -> Callable[..., Any]:
    def remembering(mode: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _remembered(op, args, kwargs or {}, lambda: dispatch(mode, op, types, args, kwargs or {}))

    return remembering


def remembering_replay(call_function: Callable[..., Any]) -> Callable[..., Any]:
    """A composite operator is decomposed before it reaches `dispatch`, so a pass's replay needs its own."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    def remembering(interpreter: Any, op: Any, args: Any, kwargs: Any) -> Any:
        if type(interpreter) is not Interpreter or get_proxy_mode():
            return call_function(interpreter, op, args, kwargs)
        return _remembered(op, args, kwargs, lambda: call_function(interpreter, op, args, kwargs))

    return remembering


def remembering_delegates(call_delegate: Callable[..., Any]) -> Callable[..., Any]:
    """A replay builds and runs each delegate's own module, for shapes that its node holds already."""

    def remembering(self: Any, delegate: Any, args: Any, kwargs: Any, meta: Any) -> Any:
        # A delegate that takes over the KV cache, as Vulkan's does, has fewer outputs than its node holds.
        if delegate.backend_id != "XnnpackBackend":
            return call_delegate(self, delegate, args, kwargs, meta)
        try:
            _describe(meta.data.get("val"))
            known = _copy(meta.data.get("val"))
        except _Uncachable:
            return call_delegate(self, delegate, args, kwargs, meta)
        with patch.object(self.interpreter, "call_function", lambda *_: tuple(known)):
            return call_delegate(self, delegate, args, kwargs, meta)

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
