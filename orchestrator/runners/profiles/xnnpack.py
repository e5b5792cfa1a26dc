"""Tells which node of an XNNPACK delegate each of its timed events was.

An event has only a type and a count, such as `Add (ND) #3`. XNNPACK runs the nodes of the .pte in their
order, but first fuses or drops some of the light ones, in ways that depend on the CPU and on its version. So
every way to fit the events to the nodes is worked out, and an event is known only as far as they all agree.

Field numbers follow ExecuTorch's backends/xnnpack/serialization/schema.fbs. The events' names are those of
XNNPACK's src/operator-utils.c, and what may be dropped follows its src/subgraph.c.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.export import pte
from orchestrator.export.flatbuffer import Reader, Table

# XNNGraph; XNode; XNNTensorValue
NODES, VALUES = 1, 2
TYPE, CONTENT, HANDLE, LIMITS = 0, 1, 2, 3
DIMS, CONSTANT, VALUE_ID = 2, 3, 6
QUANTIZED_VALUE = 2
MAX_STATES = 2_000_000
"""Past this many pairs of an event and a node that it may be, the events stay unknown."""

PRODUCT = ("Convolution", "Fully Connected", "Dynamic Fully Connected")
TABLE = ("Unary Elementwise", "Invalid Unary Op")
"""A chain of elementwise nodes on 8-bit values becomes one look-up table."""


@dataclass(frozen=True)
class Kind:
    events: tuple[str, ...]
    output: int
    """The field that holds the id of its output."""
    always_runs: bool = False
    weights: int | None = None


def _unary(*events: str, output: int = 1) -> Kind:
    return Kind((*events, *TABLE), output)


def _binary(*events: str) -> Kind:
    return Kind((*events, *TABLE), 2)


CONVOLUTION, CONCATENATION = Kind(PRODUCT, 18, True, 16), Kind(("Copy",), 5, True)
CLAMP, CONVERT = _unary("Clamp"), _unary("Convert")
KINDS = {
    1: _binary("Add"), 2: Kind(PRODUCT, 3, True, 1), 3: Kind(("Softmax",), 1, True), 4: _unary("Sigmoid"),
    5: Kind(("Transpose",), 3), 6: CLAMP, 7: CONVOLUTION, 8: _binary("Divide"),
    9: Kind(("Resize Bilinear",), 3, True), 10: Kind(("Constant Pad",), 4),
    11: Kind(("Average Pooling",), 11, True), 12: _binary("Minimum", "Clamp"), 13: CONVOLUTION,
    14: Kind(("Max Pooling",), 11, True), 15: _binary("Multiply", "Square"), 16: _binary("Subtract"),
    17: _unary("Floor"), 18: CONVERT, 19: Kind(("Mean", "Mean Squared"), 1, True),
    20: Kind(("Static Reshape", "Copy"), 3), 21: Kind(("ArgMax Pooling",), 7, True),
    22: _unary("Square Root"), 23: _unary("Ceiling"), 24: _unary("HardSwish"),
    25: _unary("LeakyReLU", output=2), 26: _binary("Maximum", "Clamp"), 27: _unary("Negate"),
    28: _unary("Square"), 29: _unary("ELU", output=2), 30: _unary("Abs"), 31: _binary("PReLU"),
    32: CONCATENATION, 33: CONCATENATION, 34: CONCATENATION, 35: Kind(("Slice",), 4),
    37: Kind(("Batch Matrix Multiply",), 2, True), 38: CONCATENATION,
    39: Kind(("Deconvolution",), 18, True, 16), 40: _unary("Reciprocal Square Root"), 41: _unary("Log"),
    42: _unary("GELU", "ApproxGELU"), 43: _unary("TanH"), 44: _unary("Exp"), 45: _unary("Sine"),
    46: Kind(("Copy",), 1), 47: _unary("Cosine"),
}  # fmt: skip
"""By their place in the schema's XNodeUnion."""
UNKNOWN = Kind((), 0, True)


@dataclass(frozen=True)
class Node:
    kind: Kind
    handle: int
    shape: tuple[int, ...] = ()
    """Of its output."""
    weights: str = ""
    """The name of its weights, which is a hash of them."""


def nodes(reader: Reader, start: int) -> list[Node]:
    """Those of the delegate whose data start here. Raises `Malformed`."""
    if reader.data[start + 4 : start + 8] != b"XH00":
        return []
    graph = reader.root(start + reader.unpack("I", start + 10)[0])
    values: dict[int, Table] = {}
    for entry in graph.tables(VALUES):
        value = entry.table(CONTENT)
        if value and (tensor := value.table(0) if entry.number(TYPE, "B") == QUANTIZED_VALUE else value):
            values[tensor.number(VALUE_ID, "I")] = tensor
    found = []
    for entry in graph.tables(NODES):
        node = Node(kind := KINDS.get(entry.number(TYPE, "B"), UNKNOWN), entry.number(HANDLE, "I"))
        if content := entry.table(CONTENT):
            if output := values.get(content.number(kind.output, "I")):
                node = replace(node, shape=output.numbers(DIMS, "I"))
            if kind.weights and (weights := values.get(content.number(kind.weights, "I"))):
                stored = graph.item(pte.CONSTANT_DATA, weights.number(CONSTANT, "I"))
                node = replace(node, weights=stored.text(pte.NAMED_KEY))
        found.append(node)
        if entry.table(LIMITS) and not kind.always_runs:  # An addition's fused ReLU runs by itself after all.
            found.append(replace(node, kind=CLAMP))
    return found


def candidates(events: Sequence[str], graph: Sequence[Node]) -> list[list[Node]] | None:
    """For each event, the nodes that it may have been. None if the events do not fit the graph at all.

    That includes an event that XNNPACK added, such as `Pack LH`, since it then sorts the nodes anew.
    """
    # From each place in the graph, the furthest node that can be the next to run.
    reach = [len(graph)] * (len(graph) + 1)
    for index in reversed(range(len(graph))):
        reach[index] = index if graph[index].kind.always_runs else reach[index + 1]

    fits: list[list[int]] = []
    earlier, states = [-1], 0
    for name in (event.partition(" (")[0].partition(" #")[0] for event in events):
        near: list[int] = []
        for before in earlier:
            near += range(max(before, *near[-1:], -1) + 1, min(reach[before + 1] + 1, len(graph)))
        if (states := states + len(near)) > MAX_STATES:
            return None
        fits.append(earlier := [index for index in near if name in graph[index].kind.events])

    # Backwards, keep the nodes from which the rest of the events fit too.
    later = [len(graph)]
    for place in reversed(range(len(fits))):
        following = (
            (index, later[at]) for index in fits[place] if (at := bisect_right(later, index)) < len(later)
        )
        fits[place] = later = [index for index, after in following if after <= reach[index + 1]]
    return [[graph[index] for index in each] for each in fits] if all(fits) else None
