"""What a module remembers from one call to the next."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from torch.export import ExportedProgram

Attribute = tuple[torch.nn.Module, str]


@contextmanager
def restored(module: torch.nn.Module, but: Collection[torch.nn.Module] = ()) -> Iterator[list[Attribute]]:
    """Undo what the block does to the module. The list then holds the plain tensors that it changed."""
    spared = set(but)
    parts = [(part, dict(vars(part)), dict(part._buffers)) for part in module.modules() if part not in spared]
    tensors = [
        (value, value._version, value.detach().clone())
        for _, attributes, buffers in parts
        for value in (*attributes.values(), *buffers.values())
        if _is_ordinary(value)
    ]
    changed: list[Attribute] = []
    yield changed
    # A change by way of `.data` leaves the version as it was.
    written = {
        id(now) for now, version, before in tensors if now._version != version or not now.equal(before)
    }
    with torch.no_grad():
        for tensor, _, before in tensors:
            if id(tensor) in written:
                tensor.copy_(before)
    for part, attributes, buffers in parts:
        changed += [
            (part, name)
            for name, value in attributes.items()
            if isinstance(value, torch.Tensor) and (id(value) in written or vars(part).get(name) is not value)
        ]
        vars(part).update(attributes)
        part._buffers.update(buffers)


def _is_ordinary(value: object) -> bool:
    if not (isinstance(value, torch.Tensor) and type(value) in (torch.Tensor, torch.nn.Parameter)):
        return False
    return bool(value.is_cpu and value.layout == torch.strided and not value.is_inference())


def make_buffers(changed: list[Attribute], program: ExportedProgram) -> bool:
    """Only a buffer is state to the tracer. A plain tensor that a call both reads and changes becomes one."""
    read = {value.data_ptr() for value in program.constants.values() if isinstance(value, torch.Tensor)}
    state = [(part, name) for part, name in changed if vars(part)[name].data_ptr() in read]
    for part, name in state:
        part.register_buffer(name, vars(part).pop(name))
    return bool(state)
