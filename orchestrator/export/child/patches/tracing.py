"""Lowering traces the whole model again for each table of decompositions, up to five times."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, get_proxy_mode


def skipping_idle_traces(run_decompositions: Callable[..., Any], llm: bool) -> Callable[..., Any]:
    """A program that was just traced is not traced again for a table that would decompose nothing in it."""
    # For each such program, the operators that its table listed and yet left, as it does `sym_size`.
    survivors: weakref.WeakKeyDictionary[Any, set[Any]] = weakref.WeakKeyDictionary()

    def listed(program: Any, table: Any) -> set[Any]:
        return {op for op in _operators(program) if op in table}

    def skipping(program: Any, table: Any = None, *args: Any, **kwargs: Any) -> Any:
        if table is None:
            return run_decompositions(program, table, *args, **kwargs)
        # An empty table only removes mutations. The next trace, which an LLM always needs, does that too.
        if llm and type(table) is dict and not table:
            return program
        if program in survivors and listed(program, table) <= survivors[program]:
            return program
        result = run_decompositions(program, table, *args, **kwargs)
        survivors[result] = listed(result, table)
        return result

    return skipping


def _operators(program: Any) -> set[Any]:
    graphs = (module.graph for module in program.graph_module.modules() if hasattr(module, "graph"))
    return {node.target for graph in graphs for node in graph.nodes if node.op == "call_function"}


def wrapping_untraced(new: Callable[..., Any]) -> Any:
    """Wrapping a tensor works out its size in bytes, and the tracer records each step only to drop it."""

    def wrapping(*args: Any) -> Any:
        if not get_proxy_mode():
            return new(*args)
        with disable_proxy_modes_tracing():
            return new(*args)

    return staticmethod(wrapping)
