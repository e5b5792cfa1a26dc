"""Stores once a table that a .pte would hold twice: for its embedding, and for the layer that is tied to it.

The runtime's own operators read the constant segment, and a delegate reads segments of its own. A segment is
only an offset and a size, so a delegate's can be made to point at the same bytes inside the constant segment.
"""

from __future__ import annotations

import mmap
import struct
from pathlib import Path

from orchestrator.base import storage
from orchestrator.export import pte
from orchestrator.export.flatbuffer import Reader, Table

MIN_BYTES, PREFIX = 4096, 256
CONSTANT_SEGMENT, MUTABLE_SEGMENTS = 5, 6
"""Fields of Program."""
OFFSET, SIZE = 0, 1
"""Fields of DataSegment."""
BASE_AT, DATA_SIZE_AT, HEADER_END = 24, 32, 40
"""Places in the file's extended header."""
ALIGNMENT = 128
"""What the exporter aligns segments to."""


def store_once(path: Path) -> bool:
    """Returns whether the file had such a table."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        pieces = _without_copies(Reader(data))
    if pieces:
        with storage.replacing(path) as part, part.open("wb") as out:
            out.writelines(pieces)
    return bool(pieces)


def _without_copies(reader: Reader) -> list[bytes]:
    data, root = reader.data, reader.root()
    if data[8:12] != b"eh00" or 8 + reader.unpack("I", 12)[0] != HEADER_END:
        return []
    (base,) = reader.unpack("Q", BASE_AT)
    segments = list(root.tables(pte.SEGMENTS))
    spans = [(table.number(OFFSET, "Q"), table.number(SIZE, "Q")) for table in segments]
    # A field that is 0 is left out of the file, and so cannot be changed in place.
    if not all(all(span) for span in spans[1:]) or not (copies := _copies(reader, root, base, spans)):
        return []
    head = bytearray(data[:base])
    pieces, end, moved = [data[base : base + spans[0][1]]], spans[0][1], {}
    for index, (start, size) in list(enumerate(spans))[1:]:
        if index in copies:
            moved[index] = copies[index]
        else:
            pieces += [bytes(-end % ALIGNMENT), data[base + start : base + start + size]]
            moved[index] = end + -end % ALIGNMENT
            end = moved[index] + size
    # The format lists segments by their offsets, so all but the constant segment get new numbers.
    numbers = {old: new for new, old in enumerate(sorted(moved, key=moved.__getitem__), 1)}
    for old, new in numbers.items():
        struct.pack_into("<Q", head, segments[new].locate(OFFSET), moved[old])
        struct.pack_into("<Q", head, segments[new].locate(SIZE), spans[old][1])
    for table, field in _references(root):
        if old := table.number(field, "I"):
            struct.pack_into("<I", head, table.locate(field), numbers[old])
    struct.pack_into("<Q", head, DATA_SIZE_AT, end)
    return [bytes(head), *pieces]


def _copies(reader: Reader, root: Table, base: int, spans: list[tuple[int, int]]) -> dict[int, int]:
    """For each named segment that repeats a constant, the constant's offset."""
    constants = root.table(CONSTANT_SEGMENT)
    if not constants or constants.number(0, "I") or not spans or spans[0][0]:
        return {}

    def read(start: int, size: int) -> bytes:
        return reader.data[base + start : base + start + size]

    starts: dict[bytes, list[int]] = {}
    for offset in constants.numbers(1, "Q"):
        starts.setdefault(read(offset, PREFIX), []).append(offset)
    copies = {}
    for index in {table.number(1, "I") for table in root.tables(pte.NAMED_DATA)}:
        start, size = spans[index]
        for offset in starts.get(read(start, PREFIX), []) if index and size >= MIN_BYTES else []:
            if offset + size <= spans[0][1] and read(offset, size) == read(start, size):
                copies[index] = offset
    return copies


def _references(root: Table) -> list[tuple[Table, int]]:
    """Each table that holds the number of a segment, with the field that does."""
    delegates = [each.table(1) for plan in root.tables(pte.PLANS) for each in plan.tables(pte.DELEGATES)]
    return [
        *((table, 1) for table in root.tables(pte.NAMED_DATA)),
        *((table, 0) for table in root.tables(MUTABLE_SEGMENTS)),
        *((table, 1) for table in delegates if table and table.number(0, "b")),  # Others are inline.
    ]
