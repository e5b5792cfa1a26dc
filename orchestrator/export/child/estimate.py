"""How far lowering has got, and how long the rest will take. It is most of an export's time."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from orchestrator.export.recipes import Stage

SECONDS_PER_NODE = 0.02
"""The first guess, from a slow cloud core. Each later one goes by this export's own pace."""
BEFORE_PARTS, AFTER_PARTS = 0.5, 0.85
"""The shares of the time that have passed when the backend begins to compile its parts, and when it ends."""


class Pace:
    """How much longer work takes than its CPU time, as when exports share the cores."""

    def __init__(self) -> None:
        self._started, self._used = time.monotonic(), time.process_time()

    def slowdown(self) -> float:
        cpu_s = time.process_time() - self._used
        return max(1, (time.monotonic() - self._started) / max(1, cpu_s))


@contextmanager
def reporting(
    nodes: int, slowdown: float, backend: str, stage: Stage, expect: Callable[[float], None]
) -> Iterator[None]:
    """Report during the block, which lowers a graph of this many nodes."""
    started, seen = time.monotonic(), list[int]()
    expect(nodes * SECONDS_PER_NODE * slowdown)

    def counting(method: Callable[..., Any]) -> Callable[..., Any]:
        def compile_all(programs: dict[str, list[Any]], specs: dict[str, list[Any]]) -> Any:
            results: dict[str, list[Any]] = {name: [] for name in programs}
            for name, parts in programs.items():
                for number, (part, spec) in enumerate(zip(parts, specs[name], strict=True), 1):
                    done = BEFORE_PARTS + (AFTER_PARTS - BEFORE_PARTS) * min(1, sum(seen) / nodes)
                    stage(f"lowering to {backend}, part {number} of {len(parts)}")
                    expect((time.monotonic() - started) * (1 - done) / done)
                    seen.append(len(part.graph.nodes))
                    results[name] += method({name: [part]}, {name: [spec]})[name]
            stage(f"lowering to {backend}")
            return results

        return compile_all

    with ExitStack() as stack:
        if backend == "xnnpack":  # It compiles each part alone, and there can be hundreds.
            from executorch.backends.xnnpack.xnnpack_preprocess import XnnpackBackend

            counted = counting(XnnpackBackend.preprocess_multimethod)
            stack.enter_context(patch.object(XnnpackBackend, "preprocess_multimethod", counted))
        yield
