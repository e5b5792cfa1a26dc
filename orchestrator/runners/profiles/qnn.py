"""The operators in the events of Qualcomm's delegate, which QnnProfiler.cpp logs with no common unit.

An event of the whole call has its unit after its name, such as ` (us)`, unless it counts cycles. The one that
counts the NPU's cycles is followed by an event for each operator, in cycles too. The GPU's are in
microseconds.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

DELEGATE = "QnnBackend"
OUTSIDE = "QnnBackend (outside its operators)"
NS_PER_US = 1000

_ALL_CYCLES, _ALL_TIME = "Accelerator (execute) time (cycles)", "Accelerator (execute) time (us)"
_OPERATOR = re.compile(r"(.+):OpId_\d+(?: \((?:cycles|us)\))?")
_OF_THE_CALL = re.compile(r" \((us|bytes|count)\)$|\(execute\b")


def operators(events: Sequence[tuple[str, int]], delegate_ns: int) -> list[tuple[str, float]]:
    """Each operator's nanoseconds, and then the rest of the delegate's. Empty if no operator was timed."""
    named = [(found[1], name, value) for name, value in events if (found := _OPERATOR.fullmatch(name))]
    named = named or [(name, name, value) for name, value in events if not _OF_THE_CALL.search(name)]
    if not (total := sum(value for _, _, value in named)):
        return []
    whole = dict(events)
    if _ALL_CYCLES in whole or any(name.endswith("(cycles)") for _, name, _ in named):
        # The NPU's clock is not known, so its own time for all of the cycles gives their length.
        busy_ns = min(whole.get(_ALL_TIME, 0) * NS_PER_US or delegate_ns, delegate_ns)
        each_ns = busy_ns / max(total, whole.get(_ALL_CYCLES, 0))
    else:
        each_ns = min(NS_PER_US, delegate_ns / total)
    timed = [(operator.removesuffix(" (cycles)"), value * each_ns) for operator, _, value in named]
    rest_ns = delegate_ns - total * each_ns
    return [*timed, (OUTSIDE, rest_ns)] if rest_ns >= 1 else timed


def kind(operator: str) -> str:
    """The exporter numbers the nodes of one kind: aten_relu_default, aten_relu_default_1 and so on."""
    return re.sub(r"_\d+$", "", operator)
