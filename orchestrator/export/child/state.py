"""What a module remembers from one call to the next."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from orchestrator.base.errors import UsageError
from orchestrator.export.child import folding, graphs

Attribute = tuple[torch.nn.Module, str]
_OF_EVERY_MODULE = frozenset(vars(torch.nn.Module()))


@dataclass
class Changes:
    """The attributes and buffers whose tensors a call changed."""

    changed: list[Attribute] = field(default_factory=list)
    reshaped: list[Attribute] = field(default_factory=list)
    """Those that now hold tensors of other shapes, or another number of them."""


@contextmanager
def restored(module: torch.nn.Module, but: Collection[torch.nn.Module] = ()) -> Iterator[Changes]:
    """Undo what the block does to the module. The `Changes` are filled in when it ends."""
    spared = set(but)
    parts = [(part, dict(vars(part)), dict(part._buffers)) for part in module.modules() if part not in spared]
    values = {(part, name): value for part, _, _ in parts for name, value in _own(part).items()}
    held = {attribute: _tensors(value) for attribute, value in values.items()}
    copies = [(t, t._version, t.detach().clone()) for own in held.values() for t in own if _is_ordinary(t)]
    shapes = {attribute: [tensor.shape for tensor in own] for attribute, own in held.items()}
    containers = [(each, each.copy()) for value in values.values() for each in _containers(value)]
    changes = Changes()
    yield changes
    # A change by way of `.data` leaves the version as it was.
    written = {id(now) for now, version, before in copies if now._version != version or not now.equal(before)}
    for part, _, _ in parts:
        for name, value in _own(part).items():
            now, before = _tensors(value), held.get((part, name), [])
            if [tensor.shape for tensor in now] != shapes.get((part, name), []):
                changes.reshaped.append((part, name))
            if list(map(id, now)) != list(map(id, before)) or written.intersection(map(id, before)):
                changes.changed.append((part, name))
    for tensor, _, before in copies:
        if id(tensor) in written:
            tensor.data = tensor.data.copy_(before) if tensor.shape == before.shape else before
    for container, content in containers:
        container.clear()
        (container.extend if isinstance(container, list) else container.update)(content)
    for part, attributes, buffers in parts:
        for place, content in ((vars(part), attributes), (part._buffers, buffers)):
            place.clear()
            place.update(content)


def make_buffers(module: torch.nn.Module, changes: Changes, program: ExportedProgram) -> bool:
    """Only a buffer is state to the tracer, so other tensors that a call reads and changes become buffers."""
    read = _read(program)
    state = [
        (part, name)
        for part, name in changes.changed
        if name not in part._buffers
        and any(t.data_ptr() in read for t in _tensors(getattr(part, name, None)))
    ]
    for part, name in state:
        if isinstance(vars(part)[name], torch.Tensor):
            part.register_buffer(name, vars(part).pop(name))
        else:
            _keep_in_buffers(module, part, name)
    return bool(state)


def refuse_growth(changes: Changes, program: ExportedProgram) -> None:
    read = _read(program)
    for part, name in changes.reshaped:
        if any(tensor.data_ptr() in read for tensor in _tensors(getattr(part, name, None))):
            raise UsageError(
                "state-unsupported",
                f"{type(part).__name__}.{name} changes its size on every call, which a program's state "
                "cannot. Give it its full size from the start, and write into it in place.",
            )


def refuse_unseen_changes(changes: Changes, program: ExportedProgram) -> None:
    """The tracer does not see an assignment to `.data`, so the program would keep the first value."""
    buffers = {part._buffers[name].data_ptr(): (part, name) for part, name in _of_buffers(changes)}
    if not buffers:
        return
    traced = program.module(check_guards=False)
    written = folding.written(traced)
    for node in traced.graph.find_nodes(op="get_attr"):
        tensor = graphs.stored(node)
        if tensor is not None and tensor.data_ptr() in buffers and node.users and node not in written:
            part, name = buffers[tensor.data_ptr()]
            raise UsageError(
                "state-unsupported",
                f"{type(part).__name__}.{name} is changed in a way that PyTorch cannot trace, such as by "
                f"assigning to its .data. Write self.{name}.copy_(value) instead.",
            )


def _of_buffers(changes: Changes) -> list[Attribute]:
    return [(part, name) for part, name in changes.changed if part._buffers.get(name) is not None]


def _keep_in_buffers(module: torch.nn.Module, part: torch.nn.Module, name: str) -> None:
    """For a list, tuple or dict: each call of `module` fills it from buffers, and writes it back to them."""
    original = vars(part)[name]
    leaves, structure = pytree.tree_flatten(original)
    buffers = {i: f"{name}_{i}_kept" for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)}
    for index, buffer in buffers.items():
        part.register_buffer(buffer, leaves[index].detach().clone())

    def fill(*_: Any) -> None:
        now = [getattr(part, buffers[i]).clone() if i in buffers else leaf for i, leaf in enumerate(leaves)]
        vars(part)[name] = pytree.tree_unflatten(now, structure)

    def write_back(*_: Any) -> None:
        for buffer, tensor in zip(buffers.values(), _tensors(vars(part)[name]), strict=True):
            getattr(part, buffer).copy_(tensor)
        vars(part)[name] = original

    module.register_forward_pre_hook(fill)
    module.register_forward_hook(write_back)


def _read(program: ExportedProgram) -> set[int]:
    """Where the tensors lie that the program was traced with."""
    stored = (*program.constants.values(), *program.state_dict.values())
    return {value.data_ptr() for value in stored if _is_ordinary(value) and value.numel()}


def _own(part: torch.nn.Module) -> dict[str, Any]:
    attributes = {name: value for name, value in vars(part).items() if name not in _OF_EVERY_MODULE}
    return attributes | dict(part._buffers)


def _tensors(value: object) -> list[torch.Tensor]:
    """A parameter is left out: a recurrent layer lists its weights, and they are no state."""
    leaves = pytree.tree_leaves(value) if isinstance(value, torch.Tensor | list | tuple | dict) else []
    return [t for t in leaves if isinstance(t, torch.Tensor) and not isinstance(t, torch.nn.Parameter)]


def _containers(value: object) -> Iterator[Any]:
    if type(value) in (list, dict):
        yield value
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers(item)


def _is_ordinary(value: object) -> bool:
    if not (isinstance(value, torch.Tensor) and type(value) is torch.Tensor):
        return False
    return bool(value.is_cpu and value.layout == torch.strided and not value.is_inference())
