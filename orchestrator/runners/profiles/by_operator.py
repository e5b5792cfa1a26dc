"""From a profiled round's calls to the time and share of each operator."""

from __future__ import annotations

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator import parse
from orchestrator.base.errors import DeviceError
from orchestrator.export.flatbuffer import Malformed
from orchestrator.runners.profiles import etdump, origins, qnn
from orchestrator.runners.profiles.etdump import Call, Place, Step

CLOCK_SLACK, CLOCK_SLACK_NS = 1.05, 2_000
"""The runner's timer encloses the runtime's, up to the two clocks' resolution."""
Names = Mapping[tuple[str, Place], str]
Key = tuple[Place, str, str | None]
"""An operator's place, its name and its delegate."""


def read(dump: Path, model: Path, call_ns: Sequence[int]) -> dict[str, Any]:
    """`call_ns` holds the runner's own time of each of the last calls in the dump: one call per sample."""
    try:
        calls = etdump.last_calls(dump, len(call_ns))
        method, names = _method(etdump.methods(model), calls)
        # ExecuTorch's own platform layers all tick in ns, but a dump does not say, and a build may differ.
        if sum(call.ticks for call in calls) > sum(ns * CLOCK_SLACK + CLOCK_SLACK_NS for ns in call_ns):
            raise Malformed("its calls outlast the round's, so its clock does not count nanoseconds")
        if not all(call_ns):
            raise Malformed("a call took no time")
        profile = _summed(method, names, calls, call_ns)
        found = origins.describe(profile["operators"], model, method)
    except Malformed as error:
        raise DeviceError(
            "profile-unreadable",
            f"The runtime's profile was not used: {error}. Check that the runtime is built with its event "
            "tracer, and run again.",
        ) from None
    for operator, origin in zip(profile["operators"], found, strict=True):
        operator.update(origin)
    return profile


def _summed(method: str, names: Names, calls: Sequence[Call], call_ns: Sequence[int]) -> dict[str, Any]:
    # A mean keeps the parts adding up to the whole, and leaving out the slower half keeps a stall out of it.
    median = statistics.median(call_ns)
    typical = [(call, ns) for call, ns in zip(calls, call_ns, strict=True) if ns <= median]
    total_ns = sum(ns for _, ns in typical)

    operators = _operators([call for call, _ in typical], names)
    each_call = [_operators([call], names) for call in calls]
    between_ns = [max(0, ns - sum(each.values())) for each, ns in zip(each_call, call_ns, strict=True)]
    delegates: dict[Place, float] = defaultdict(float)
    for step in (step for call, _ in typical for step in call.steps if step.kind == etdump.DELEGATE):
        delegates[step.place] += step.ticks

    def described(key: Key) -> dict[str, Any]:
        place, name, delegate = key
        median_ms = parse.ms(statistics.median(each.get(key, 0) for each in each_call))
        figures = timed(place, operators[key]) | {"median_ms": median_ms}
        kind = qnn.kind(name) if delegate == qnn.DELEGATE else _type(name)
        return {"name": name, "type": kind, "delegate": delegate} | figures

    def timed(place: Place, ticks: float) -> dict[str, Any]:
        return {"instruction": place[1], "time_ms": parse.ms(ticks / len(typical)), "share": ticks / total_ns}

    return {
        "method": method,
        "calls": len(calls),
        "call_ms": parse.ms(total_ns / len(typical)),
        "between_ms": parse.ms(statistics.median(between_ns)),
        "accounted": sum(operators.values()) / total_ns,
        "operators": [described(key) for key in operators],
        "delegates": [
            {"name": names[etdump.DELEGATE, place]} | timed(place, ticks)
            for place, ticks in delegates.items()
        ],
        "not_delegated": sorted({name for _, name, delegate in operators if delegate is None}),
    }


def _operators(calls: Sequence[Call], names: Names) -> dict[Key, float]:
    """The ticks of each operator in these calls together, in the order that they ran."""
    operators: dict[Key, float] = defaultdict(float)
    for step in (step for call in calls for step in call.steps):
        name = names[step.kind, step.place]
        if step.kind == etdump.KERNEL:
            operators[step.place, name, None] += step.ticks
            continue
        inside = qnn.operators(step.inner, step.ticks) if name == qnn.DELEGATE else _inside(step)
        for inner, ticks in inside or [(f"{name} (not broken down)", step.ticks)]:
            operators[step.place, inner, name] += ticks
    return operators


def _type(name: str) -> str:
    """XNNPACK has no name for the table into which it turns elementwise work on 8-bit values."""
    return re.sub(r" #\d+$", "", name).replace("Invalid Unary Op", "Look-up Table")


def _method(methods: Mapping[str, Names], calls: Sequence[Call]) -> tuple[str, Names]:
    """The dump does not name the method, so take the one whose steps are those that ran."""
    steps = {(step.kind, step.place): step.kernel for call in calls for step in call.steps}
    fitting = [name for name, names in methods.items() if steps.keys() <= names.keys()]
    if not steps or not fitting:
        raise Malformed("its steps are not this model's" if steps else "it times no operator")

    def fit(name: str) -> tuple[int, int, bool]:
        named = sum(bool(kernel and methods[name][key].endswith(kernel)) for key, kernel in steps.items())
        return named, -len(methods[name]), name == "forward"

    best = max(fitting, key=fit)
    return best, methods[best]


def _inside(step: Step) -> list[tuple[str, float]]:
    """A delegate's operators, within the time that the delegate took."""
    seen: Counter[str] = Counter()
    inner: list[tuple[str, float]] = []
    for name, ticks in step.inner:
        if name.startswith("ETVK_"):  # Vulkan's phases, which enclose its shaders.
            continue
        if shader := re.search(r'"kernel_name": ?"([^"]+)"', name):
            seen[shader[1]] += 1
            name = f"{shader[1]} #{seen[shader[1]]}"
        inner.append((name, ticks))
    # A GPU's operators may overlap, and Core ML's times are estimates.
    scale = min(1.0, step.ticks / (sum(ticks for _, ticks in inner) or 1))
    return [(name, ticks * scale) for name, ticks in inner]
