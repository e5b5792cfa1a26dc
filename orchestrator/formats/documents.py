"""Which format a JSON value is in, told by its keys."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from orchestrator.formats import androidx, llama_bench, minibench, observer, own_results, own_rows, v3
from orchestrator.formats.collector import Sheet


def read(sheet: Sheet, documents: Iterable[Any], path: Path | None = None) -> bool:
    """Read arrays of records, JSON lines or whole documents, in any mix. False if none is known."""
    records = [record for value in documents for record in (value if isinstance(value, list) else [value])]
    # These formats' records are read together, since one can say that the others are void.
    apps: list[tuple[int | str, Any]] = []
    uploads: list[tuple[int, Any]] = []
    rows: list[tuple[int, Any]] = []
    unknown: list[tuple[int, Any]] = []
    for number, record in enumerate(records, 1):
        place = f"record {number}"
        if not isinstance(record, dict):
            unknown.append((number, record))
        elif minibench.is_record(record):
            apps.append((place, record))
        elif v3.is_record(record):
            uploads.append((number, record))
        elif own_rows.is_row(record):
            rows.append((number, record))
        elif own_results.is_result(record):
            own_results.read_result(sheet, record, path if len(records) == 1 else None)
        elif not _read_whole(sheet, record, place if len(records) > 1 else ""):
            unknown.append((number, record))
    if len(unknown) == len(records):
        return False
    if unknown and not uploads:
        raise sheet.bad(f"record {unknown[0][0]}", "it lacks the keys that the file's other records have")
    minibench.read(sheet, apps)
    v3.read(sheet, sorted(uploads + unknown, key=lambda numbered: numbered[0]))
    own_rows.read(sheet, rows)
    return True


def _read_whole(sheet: Sheet, document: dict[str, Any], place: str) -> bool:
    if own_rows.is_output(document):
        own_rows.read_output(sheet, document)
    elif own_results.is_reply(document):
        own_results.read_reply(sheet, document, place)
    elif llama_bench.is_test(document):
        llama_bench.read(sheet, document, place)
    elif androidx.is_data(document):
        androidx.read(sheet, document)
    elif observer.is_stats(document):
        observer.read_stats(sheet, document, place)
    elif minibench.is_early(document):
        minibench.read_early(sheet, document, place)
    else:
        return False
    return True
