"""Every format that is read. A new one is a module of this package, and a line in each list that suits it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TextIO

from orchestrator.formats import (
    androidx,
    androidx_console,
    executorch_llm,
    executorch_runner,
    litert,
    litert_lm,
    llama_bench,
    llama_perf,
    logs,
    minibench,
    observer,
    onnx_perf,
    own_csv,
    own_results,
    own_rows,
    tables,
    v3,
    xctest,
)  # fmt: skip
from orchestrator.formats.collector import RowCollector

KNOWN = (
    "pocketbench reads its own results and replies, tables of metrics, minibench, "
    "ExecuTorch's logs, XCTest, database v3, llama.cpp, MNN, LiteRT, LiteRT-LM, ONNX Runtime and AndroidX."
)

Recognizer = Callable[[Mapping[str, Any]], bool]

RECORDS: dict[Recognizer, Callable[[RowCollector, Iterable[tuple[str, Any]]], None]] = {
    minibench.is_record: minibench.read,
    v3.is_record: v3.read,
    own_rows.is_row: own_rows.read,
}
"""JSON objects that are read together, since one can say that the others are void."""

DOCUMENTS: dict[Recognizer, Callable[[RowCollector, Mapping[str, Any], str], None]] = {
    own_results.is_result: own_results.read_result,
    own_rows.is_output: own_rows.read_output,
    own_results.is_reply: own_results.read_reply,
    llama_bench.is_test: llama_bench.read,
    androidx.is_data: androidx.read,
    executorch_llm.is_stats: executorch_llm.read_stats,
    minibench.is_early: minibench.read_early,
}
"""JSON objects that stand alone. The place is empty for one that is the whole file."""

TABLES: dict[Callable[[list[str]], bool], Callable[[RowCollector, TextIO, tables.Header], None]] = {
    own_csv.is_header: own_csv.read,
    llama_bench.is_test: llama_bench.read_table,
    own_csv.is_wide: own_csv.read,
}
"""Delimited text, told by the names of its columns."""

LOGS: list[Callable[[RowCollector], logs.LogReader]] = [
    observer.LogReader, xctest.LogReader, litert.LogReader, llama_bench.LogReader, minibench.LogReader,
    llama_perf.LogReader, litert_lm.LogReader, onnx_perf.LogReader, executorch_runner.LogReader,
    androidx_console.LogReader,
]  # fmt: skip
"""Lines anywhere in a log."""


def read_json(collector: RowCollector, documents: Iterable[Any]) -> bool:
    """Read arrays of records, JSON lines or whole documents, in any mix. False if none is known."""
    records = [record for value in documents for record in (value if isinstance(value, list) else [value])]
    kinds = [_recognizer(record) for record in records]
    if not any(kinds):
        return False
    if None in kinds and v3.is_record not in kinds:
        raise collector.bad(
            f"record {kinds.index(None) + 1}", "it lacks the keys that the file's other records have"
        )
    together: dict[Recognizer, list[tuple[str, Any]]] = {kind: [] for kind in RECORDS}
    for number, (kind, record) in enumerate(zip(kinds, records, strict=True), 1):
        if kind in DOCUMENTS:
            DOCUMENTS[kind](collector, record, f"record {number}" if len(records) > 1 else "")
        else:  # An upload to the database may hold records that have none of its usual keys.
            together[kind or v3.is_record].append((f"record {number}", record))
    for kind, placed in together.items():
        RECORDS[kind](collector, placed)
    return True


def _recognizer(record: Any) -> Recognizer | None:
    known = (*RECORDS, *DOCUMENTS) if isinstance(record, dict) else ()
    return next((recognizes for recognizes in known if recognizes(record)), None)
