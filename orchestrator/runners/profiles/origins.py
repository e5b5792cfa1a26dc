"""Where each operator of a profile came from: its module, and what tells it from others of its type."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from orchestrator.export import operator_names, pte
from orchestrator.export.flatbuffer import Reader, Table
from orchestrator.export.operator_names import MethodNames, enclosing
from orchestrator.runners.profiles import etdump, xnnpack

HASH_SHOWN = 12
CONVERSION = re.compile("quantize_|choose_qparams")
"""A conversion lies between two modules. It has the handle of the first, even if it serves the second."""


def describe(operators: Sequence[Mapping[str, Any]], model: Path, method: str) -> list[dict[str, Any]]:
    """For each operator its `module`, its output's `shape` and its `weights`; None where that is not sure.

    Raises `Malformed`.
    """
    names = operator_names.read(model).get(method, MethodNames())
    found: list[dict[str, Any]] = []
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        reader = Reader(data)
        root = reader.root()
        segments = pte.segment_starts(reader, root)
        plan = next(plan for plan in root.tables(pte.PLANS) if plan.text(pte.NAME) == method)
        for instruction, group in groupby(operators, lambda operator: operator["instruction"]):
            ran = list(group)
            call = plan.item(etdump.CHAINS, 0).item(etdump.INSTRUCTIONS, instruction).table(1)
            assert call  # The profile has named its callee.
            if ran[0]["delegate"] is None:
                module = None if CONVERSION.search(ran[0]["name"]) else names.kernels.get(instruction)
                found += [_origin(module, _output_shape(plan, call))] * len(ran)
                continue
            delegate, graph = plan.item(pte.DELEGATES, call.number(0, "I")), []
            if ran[0]["delegate"] == "XnnpackBackend":
                graph = xnnpack.nodes(reader, pte.delegate_start(root, delegate, segments))
            found += _delegated([each["name"] for each in ran], graph, names.delegates.get(instruction, {}))
    return found


def _delegated(
    events: Sequence[str], graph: Sequence[xnnpack.Node], modules: Mapping[int, str]
) -> Iterator[dict[str, Any]]:
    if (candidates := xnnpack.candidates(events, graph)) is None:
        yield from [_origin(enclosing(modules.values()))] * len(events)
        return
    for nodes in candidates:
        shapes = {node.shape for node in nodes}
        yield _origin(
            enclosing(modules.get(node.handle, "") for node in nodes if node.kind is not xnnpack.CONVERT),
            nodes[0].shape if len(shapes) == 1 else (),
            nodes[0].weights if len(nodes) == 1 else "",
        )


def _output_shape(plan: Table, call: Table) -> tuple[int, ...]:
    """A kernel's last argument is what it returns."""
    for index in call.numbers(1, "i")[-1:]:
        value = plan.item(pte.VALUES, index)
        if pte.KINDS.get(value.number(0, "B")) == "tensor" and (tensor := value.table(1)):
            return tensor.numbers(pte.SIZES, "i")
    return ()


def _origin(module: str | None, shape: Sequence[int] = (), weights: str = "") -> dict[str, Any]:
    return {"module": module or None, "shape": list(shape) or None, "weights": weights[-HASH_SHOWN:] or None}
