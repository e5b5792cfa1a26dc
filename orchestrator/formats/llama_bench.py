"""llama.cpp's `llama-bench`: its JSON, JSON lines, CSV and Markdown."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TextIO

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from orchestrator.base import metrics
from orchestrator.formats import json_text, limits, tables
from orchestrator.formats.collector import CaseLabels, Number, RowCollector, Text, model_name

RUNNER = "llama-bench"

# llama-bench can sweep each of these in one run. Any value but the default names the series, so that a
# release that adds a setting does not begin new ones.
_DEFAULTS = {
    "n_batch": ("2048",), "n_ubatch": ("512",), "cpu_mask": ("0x0",), "cpu_strict": ("0",), "poll": ("50",),
    "type_k": ("f16",), "type_v": ("f16",), "n_gpu_layers": ("-1", "99"), "n_cpu_moe": ("0",),
    "split_mode": ("layer",), "main_gpu": ("0",), "no_kv_offload": ("0",), "flash_attn": ("-1",),
    "devices": ("auto",), "tensor_split": ("0.00", "0"), "tensor_buft_overrides": ("none",),
    "use_mmap": ("1",), "use_direct_io": ("0",), "embeddings": ("0",), "no_op_offload": ("0",),
    "no_host": ("0",), "repack": ("1",), "fit_target": ("0",), "fit_min_ctx": ("0",),
    "load_mode": ("auto", "mmap"),
}  # fmt: skip
_MARKDOWN_NAMES = {
    "model": "model_type", "backend": "backends", "threads": "n_threads", "ngl": "n_gpu_layers",
    "fa": "flash_attn", "mmap": "use_mmap", "sm": "split_mode", "nkvo": "no_kv_offload", "embd": "embeddings",
    "ts": "tensor_split", "dev": "devices", "ot": "tensor_buft_overrides", "nopo": "no_op_offload",
    "noh": "no_host", "dio": "use_direct_io", "lm": "load_mode",
}  # fmt: skip
_TEST = re.compile(r"(?:pp ?([0-9]+))?\+?(?:tg ?([0-9]+))?(?: @ d([0-9]+))?")


class _Test(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, protected_namespaces=())

    build_commit: Text = ""
    cpu_info: Text = ""
    gpu_info: Text = ""
    backends: Text = ""
    model_filename: Text = ""
    model_type: Text = ""
    test_time: Text = ""
    n_threads: NonNegativeInt | None = None
    n_prompt: NonNegativeInt
    n_gen: NonNegativeInt
    n_depth: NonNegativeInt = 0
    avg_ns: Number | None = None
    avg_ts: Number


def is_test(record: Mapping[str, Any] | list[str]) -> bool:
    return "avg_ts" in record and "n_gen" in record


def read(collector: RowCollector, record: Mapping[str, Any], place: int | str) -> None:
    test = collector.checked(_Test, record, place)
    try:
        time = collector.cells.time(test.test_time, place)
    except ValueError as error:
        raise collector.bad(place, error) from None
    counts = {
        "threads": test.n_threads,
        "prompt_tokens": test.n_prompt,
        "generated_tokens": test.n_gen,
        "depth": test.n_depth,
    }
    work: dict[str, Any] = {name: count for name, count in counts.items() if count}
    for name, value in (test.model_extra or {}).items():
        whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
        spelled = str(int(value) if whole else value).strip()[: limits.TEXT_CHARS]
        if name in _DEFAULTS and spelled not in _DEFAULTS[name]:
            work[name] = spelled
    # `qwen2 7B Q4_K - Medium`, `llama ?B all F32`.
    quantization = re.search(r"\b(?:[IT]?Q[0-9]|B?F(?:16|32)|MXFP4).*", test.model_type)
    device = test.gpu_info or test.cpu_info
    labels = CaseLabels(
        runner=RUNNER,
        model=model_name(test.model_filename) or test.model_type,
        backend=test.backends,
        quantization=quantization[0] if quantization else None,
        device=None if device == "CPU" else device,  # All that it says of an Arm phone.
        time=time,
        workload=work,
        provenance={"runtime_version": test.build_commit, "cpu": test.cpu_info, "gpu": test.gpu_info},
    )
    if not test.n_gen:
        rate, duration = metrics.PREFILL_TOKENS_PER_S, "prefill_time"
    elif not test.n_prompt:
        rate, duration = metrics.TOKENS_PER_S, "decode_time"
    else:
        rate, duration = metrics.OVERALL_TOKENS_PER_S, metrics.GENERATE_TIME.stem
    collector.add(labels, rate.name, test.avg_ts, place, statistic="mean")
    if test.avg_ns and 0 < test.avg_ts < float("inf"):
        collector.add(labels, duration, test.avg_ns, place, "ns", "mean")


def read_table(collector: RowCollector, stream: TextIO, header: tables.Header) -> None:
    for line, cells in tables.records(stream, header, collector):
        if len(cells) != len(header.names):
            raise collector.bad(line, tables.miscounted(cells, header), "Run llama-bench again with -o json.")
        record: dict[str, Any] = {name: cell.strip() for name, cell in zip(header.names, cells, strict=True)}
        try:
            record |= {
                n: collector.cells.number(record[n], line) for n in ("avg_ts", "avg_ns") if n in record
            }
        except ValueError as error:
            raise collector.bad(line, error) from None
        read(collector, record, line)


class LogReader:
    """Its JSON among the lines of standard error, and its default output, a Markdown table."""

    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector
        self._columns: list[str] = []
        self._open: tuple[int, dict[str, Any]] | None = None

    def markers(self, block: str) -> tuple[str, ...]:
        keys = (*_Test.model_fields, *_DEFAULTS) if self._open or '"build_commit":' in block else ()
        return ("t/s |", "±", *(f'"{key}":' for key in keys))

    def line(self, text: str, number: int) -> None:
        if '":' not in text:
            self._markdown(text, number)
            return
        for piece in re.split(r'\{(?=\s*")', text):
            if '"build_commit":' in piece:
                self.end()
                self._open = number, {}
            if self._open:
                self._members(piece[: limits.TEXT_CHARS], *self._open)

    def _members(self, text: str, number: int, record: dict[str, Any]) -> None:
        try:
            for member in re.finditer(r'"(\w+)":\s*', text):
                record[member[1]], end = json_text.value_at(text, member.end())
                if not text[end:].strip():
                    raise ValueError("a number that ends the line may have lost digits")
            if "avg_ts" in record:
                _Test.model_validate(record)
                self._open = None
                read(self._collector, record, number)
        except ValueError:
            self._open = None
            self._collector.damaged(number, "a llama-bench test")

    def _markdown(self, text: str, number: int) -> None:
        cells = [cell.strip() for cell in text.split("|")[1:-1]]
        if cells[-2:] == ["test", "t/s"]:
            self._columns = [_MARKDOWN_NAMES.get(cell, cell) for cell in cells]
        elif self._columns and cells and "±" in text:
            test = _TEST.fullmatch(cells[-2]) if len(cells) == len(self._columns) else None
            rate = re.match(r"[0-9]+(\.[0-9]+)?(?= )", cells[-1])
            if not test or not test[0] or not rate:
                self._collector.damaged(number, "a row of llama-bench's table")
                return
            counts = dict(zip(("n_prompt", "n_gen", "n_depth"), test.groups("0"), strict=True))
            read(
                self._collector,
                dict(zip(self._columns, cells, strict=True)) | counts | {"avg_ts": rate[0]},
                number,
            )

    def end(self) -> None:
        if self._open and "model_filename" in self._open[1]:
            self._collector.damaged(self._open[0], "a llama-bench test")
        self._open = None
