"""The calls in an ETDump, and the steps of a .pte's methods that they refer to, read without torch.

Field numbers follow ExecuTorch's etdump_schema_flatcc.fbs and program.fbs.
"""

from __future__ import annotations

import mmap
from dataclasses import dataclass
from pathlib import Path

from orchestrator.export import pte
from orchestrator.export.flatbuffer import Malformed, Reader, Table

MAX_BYTES = 256 << 20
KERNEL, DELEGATE = "OPERATOR_CALL", "DELEGATE_CALL"
WHOLE_CALL, KERNEL_PREFIX = "Method::execute", "native_call_"

# ETDump; RunData; Event
RUN_DATA, BLOCK_NAME, EVENTS, PROFILE_EVENT = 1, 0, 3, 0
# ProfileEvent
NAME, CHAIN, INSTRUCTION, DELEGATE_NUMBER, DELEGATE_NAME, START, END = 0, 1, 2, 3, 4, 6, 7
# ExecutionPlan; Chain; InstructionArguments
CHAINS, INSTRUCTIONS, KERNEL_CALL, DELEGATE_CALL = 5, 2, 1, 2

Place = tuple[int, int]
"""A chain, and an instruction in it."""


@dataclass(frozen=True)
class Step:
    """One kernel or delegate call, as it ran. Times are in the runtime's ticks."""

    kind: str
    place: Place
    ticks: int
    kernel: str | None
    """The kernel's name without its namespace, where it logged one."""
    inner: tuple[tuple[str, int], ...]
    """What a delegate logged of its own work. Only the lengths count: a GPU's stamps are on its own clock."""


@dataclass(frozen=True)
class Call:
    ticks: int
    steps: tuple[Step, ...]


def last_calls(path: Path, count: int) -> list[Call]:
    """The dump also holds the load, the first call and the warm-up. Raises `Malformed`."""
    if path.stat().st_size > MAX_BYTES:
        raise Malformed(f"it is over {MAX_BYTES >> 20} MB")
    data = path.read_bytes()
    if data[8:12] != b"ED00":  # After its size and its root's offset.
        raise Malformed("it is not an ETDump")
    reader = Reader(data)
    if reader.unpack("I", 0)[0] + 4 > len(data):
        raise Malformed("it is cut short")
    blocks = [block for block in reader.root(4).tables(RUN_DATA) if block.text(BLOCK_NAME) == "Execute"]
    if not 0 < count <= len(blocks):
        raise Malformed(f"it holds {len(blocks)} calls, and the round timed {count}")
    return [_call(block) for block in blocks[-count:]]


def _call(block: Table) -> Call:
    """An event is written when it ends, so what happened inside a step comes just before that step."""
    steps: list[Step] = []
    inner: list[tuple[str, int]] = []
    whole, kernel = None, None
    for event in filter(None, (event.table(PROFILE_EVENT) for event in block.tables(EVENTS))):
        name, ticks = event.text(NAME), max(0, event.number(END, "Q") - event.number(START, "Q"))
        if name in (KERNEL, DELEGATE):
            place = event.number(CHAIN, "i"), event.number(INSTRUCTION, "i")
            steps.append(Step(name, place, ticks, kernel, tuple(inner)))
            inner, kernel = [], None
        elif name == WHOLE_CALL:
            whole = ticks
        elif name.startswith(KERNEL_PREFIX):
            kernel = name.removeprefix(KERNEL_PREFIX)
        elif not name:
            inner.append((event.text(DELEGATE_NAME) or f"node #{event.number(DELEGATE_NUMBER, 'i')}", ticks))
    if whole is None:
        raise Malformed("a call has no end")
    if sum(step.ticks for step in steps) > whole:
        raise Malformed("a call's steps outlast it")
    return Call(whole, tuple(steps))


def methods(model: Path) -> dict[str, dict[tuple[str, Place], str]]:
    """For each method, the operator's name or the delegate's id at each step. Raises `Malformed`."""
    described = pte.read(model).methods
    found: dict[str, dict[tuple[str, Place], str]] = {}
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for plan in Reader(data).root().tables(pte.PLANS):
            if (method := described.get(plan.text(pte.NAME))) is None:
                continue
            callees = {KERNEL_CALL: (KERNEL, method.operators), DELEGATE_CALL: (DELEGATE, method.delegates)}
            steps = found[plan.text(pte.NAME)] = {}
            for chain_index, chain in enumerate(plan.tables(CHAINS)):
                for index, instruction in enumerate(chain.tables(INSTRUCTIONS)):
                    kind, names = callees.get(instruction.number(0, "B"), ("", ()))
                    if (arguments := instruction.table(1)) and (callee := arguments.number(0, "I")) < len(
                        names
                    ):
                        steps[kind, (chain_index, index)] = names[callee]
    return found
