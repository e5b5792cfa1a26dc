"""Several .ptd files as one, for a runtime that takes only one. No torch, and no file is held in memory.

The layout follows ExecuTorch's flat_tensor.fbs and the header that its serializer puts before it.
"""

from __future__ import annotations

import shutil
import struct
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from orchestrator.base import digests, storage
from orchestrator.export import pte

PAGE_BYTES = 1 << 16
"""Each file begins at a multiple of this, so that its tensors lie on their pages as they did."""
HEADER = struct.Struct("<4sI4Q8x")
"""Its magic and length, the flatbuffer's start and size, the segments' start and size, and padding."""
HEADER_LENGTH = 40


def joined(files: Sequence[Path]) -> Path:
    """A file in the cache that holds the tensors of all these, which `pte.check_weights` has passed."""
    target = storage.cache() / "inputs" / digests.combined(files)[:32] / "joined.ptd"
    if not target.is_file():
        storage.make_folder(storage.cache())
        for folder in (target.parent.parent, target.parent):
            folder.mkdir(mode=storage.PRIVATE_FOLDER, exist_ok=True)
        with storage.replacing(target) as part, digests.Watch(files).unchanged():
            write(files, part)
    return target


def write(files: Sequence[Path], target: Path) -> None:
    """A new index, and then each file whole, its own index included."""
    starts, end = [], 0
    for file in files:
        starts.append(_whole_pages(end))
        end = starts[-1] + file.stat().st_size
    index = _index([pte.weights_index(file) for file in files], starts)
    base = _whole_pages(HEADER.size + len(index))
    root = int.from_bytes(index[:4], "little") + HEADER.size
    header = HEADER.pack(b"FH01", HEADER_LENGTH, HEADER.size, len(index), base, end)
    with target.open("wb") as out:
        out.write(root.to_bytes(4, "little") + index[4:8] + header + index[8:])
        for file, start in zip(files, starts, strict=True):
            out.seek(base + start)
            with file.open("rb") as source:
                shutil.copyfileobj(source, out, 1 << 20)


def _index(files: Sequence[pte.WeightsIndex], starts: Sequence[int]) -> bytes:
    import flatbuffers  # It comes with ExecuTorch, whose binding is what needs this file.

    builder = flatbuffers.Builder()
    number, offset = builder.PrependUint64Slot, builder.PrependUOffsetTRelativeSlot

    def table(*fields: tuple[Callable[..., None], int]) -> Any:
        builder.StartObject(len(fields))
        for place, (add, value) in enumerate(fields):
            add(place, value, 0)
        return builder.EndObject()

    def vector(add: Callable[[int], None], item_bytes: int, items: Sequence[int]) -> Any:
        builder.StartVector(item_bytes, len(items), item_bytes)
        for item in reversed(items):
            add(item)
        return builder.EndVector()

    def layout(of: pte.TensorLayout) -> Any:
        sizes, order = vector(builder.PrependInt32, 4, of.sizes), vector(builder.PrependUint8, 1, of.order)
        return table((builder.PrependInt8Slot, of.scalar_type), (offset, sizes), (offset, order))

    segments: list[int] = []
    named: list[int] = []
    for file, start in zip(files, starts, strict=True):
        for key, (segment, shape) in file.tensors.items():
            name, described = builder.CreateString(key), layout(shape) if shape else 0
            place = (builder.PrependUint32Slot, len(segments) + segment)
            named.append(table((offset, name), place, (offset, described)))
        segments += [table((number, start + at), (number, size)) for at, size in file.segments]
    lists = [(offset, vector(builder.PrependUOffsetTRelative, 4, each)) for each in (segments, named)]
    version = (builder.PrependUint32Slot, max(file.version for file in files))
    builder.Finish(table(version, *lists), file_identifier=b"FT01")
    return bytes(builder.Output())


def _whole_pages(size: int) -> int:
    return -(-size // PAGE_BYTES) * PAGE_BYTES
