"""llama.cpp's `llama-bench`: its JSON, JSON lines, CSV and Markdown. MNN's `llm_bench` has the same table."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, TextIO

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from orchestrator.base import metrics
from orchestrator.formats import json_text, limits, tables
from orchestrator.formats.collector import CaseLabels, Number, RowCollector, Text, folder_of, model_name
from orchestrator.formats.log_runs import CRASH, CRASH_MARKERS, LINE_CHARS, STOPPED, value
from orchestrator.formats.logs import holds

RUNNER, MNN_RUNNER = "llama-bench", "mnn-llm-bench"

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
_NUMBERS = (
    "avg_ts", "avg_ns", "n_threads", "n_prompt", "n_gen", "n_depth", "model_n_params", "n_batch", "n_ubatch",
    "tensor_split", "fit_target", "fit_min_ctx",
)  # fmt: skip
"""The columns of its CSV that a spreadsheet may write in groups of thousands, or with an exponent."""
_MARKDOWN_NAMES = {
    "model": "model_type", "backend": "backends", "threads": "n_threads", "ngl": "n_gpu_layers",
    "fa": "flash_attn", "mmap": "use_mmap", "sm": "split_mode", "nkvo": "no_kv_offload", "embd": "embeddings",
    "ts": "tensor_split", "dev": "devices", "ot": "tensor_buft_overrides", "nopo": "no_op_offload",
    "noh": "no_host", "dio": "use_direct_io", "lm": "load_mode", "fitt": "fit_target",
    "fitc": "fit_min_ctx",
}  # fmt: skip
_NO_SETTINGS = re.compile(
    r"build_\w+|model_?[sS]ize|model_n_params|size|params|test|t/s|(stddev|samples|avg)_\w+|loadingTime.*"
    r"|llm_demo|speed\(tok/s\)|cuda|opencl|vulkan|kompute|metal|sycl|rpc|gpu_blas|blas"
)
_SIZES = ("model_n_params", "params", "modelSize")
"""Two models may have one type, which is all that the Markdown names, or one name in two folders."""
_BAR = re.compile(r"(?<=\s)\||\|(?=\s)|^\||\|$")
"""A bar within a cell, as in the pattern `ffn_(up|down)`, has no space beside it."""
_RATE = re.compile(r"(-?(?:[0-9]+(?:[.,][0-9]+)?|inf|nan)) ?(?:[^\s0-9.,]{1,8} ?-?(?:[0-9][0-9.,]*|nan))?")
"""Whatever stands for `±`, which consoles and editors mangle."""
_BUILD = re.compile(r"\bbuild: (\w+) \([0-9]+\)")
_TEST = re.compile(r"(?:pp ?([0-9]{1,9}))?\+?(?:tg ?([0-9]{1,9}))?(?: @ d([0-9]{1,9}))?")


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


def _spelled(name: str, given: object) -> str:
    """As llama-bench writes it, whatever a spreadsheet or pandas has made of it since."""
    text = str(given).strip()[: limits.TEXT_CHARS]
    if text.lower() in ("true", "false"):
        return str(int(text.lower() == "true"))
    if number := re.fullmatch(r"(-?[0-9]{1,15})(?:[.,]([0-9]+))?", text):
        amount = float(f"{number[1]}.{number[2] or 0}")
        if name == "tensor_split":
            return f"{amount:.2f}"
        return number[1] if amount.is_integer() else text
    return text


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
    # The Markdown has a column only for a setting that was chosen. The other forms list every one, and the
    # default of one that a fork or a later release added is not known here.
    details = {name: _spelled(name, record[name]) for name in _SIZES if name in record}
    details |= folder_of(test.model_filename) if test.model_filename else {}
    for name, given in (test.model_extra or {}).items():
        spelled = _spelled(name, given)
        if name in _DEFAULTS:
            work |= {} if spelled in _DEFAULTS[name] else {name: spelled}
        elif spelled and not _NO_SETTINGS.fullmatch(name) and not isinstance(given, list | dict):
            (work if "test" in record else details)[name] = spelled
    # `qwen2 7B Q4_K - Medium`, `llama ?B all F32`.
    quantization = re.search(r"\b(?:[IT]?Q[0-9]|B?F(?:16|32)|MXFP4).*", test.model_type)
    device = test.gpu_info or test.cpu_info
    labels = CaseLabels(
        runner=MNN_RUNNER if "modelSize" in record else RUNNER,
        model=model_name(test.model_filename) or test.model_type,
        backend=test.backends,
        quantization=quantization[0] if quantization else None,
        device=None if device == "CPU" else device,  # All that it says of an Arm phone.
        time=time,
        workload=work,
        details=details,
        unnamed_run=None if test.model_filename else place,
        settings={"depth": test.n_depth},  # A depth of 0 is not in the series, but it is known.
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
        if record.get("model_filename") == "":
            raise collector.bad(line, "the row names no model", "Remove it, if it holds totals.")
        try:
            for name in filter(record.__contains__, _NUMBERS):
                if "/" not in record[name] or name != "tensor_split":
                    record[name] = collector.cells.number(record[name], line)
        except ValueError as error:
            raise collector.bad(line, error) from None
        read(collector, record, line)


class LogReader:
    """Its JSON among the lines of standard error, and its default output, a Markdown table."""

    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector
        self._columns: list[str] = []
        self._open: tuple[int, dict[str, Any]] | None = None
        self._rows: list[tuple[int, dict[str, Any]]] = []
        """A table's rows wait for the build, which is printed under them."""
        self._running = False
        self._crash: int | None = None
        self._read: set[tuple[str, ...]] = set()

    def markers(self, block: str) -> tuple[str, ...]:
        table = self._running or ("|" in block and holds(block, "t/s |", "t/s|", "speed(tok/s)"))
        json = self._open or holds(block, '"build_commit":')
        return (
            *(("|", "build: ") if table else ()),
            *(('":',) if json else ()),
            *(CRASH_MARKERS if table or json else ()),
        )

    def line(self, text: str, number: int) -> None:
        if '":' in text:
            for piece in re.split(r'\{(?=\s*")', text):
                if '"build_commit":' in piece:
                    self._close_json()
                    self._open = number, {}
                if self._open:
                    self._members(piece[: limits.TEXT_CHARS], *self._open)
        elif built := _BUILD.search(text):
            self._crash = None
            self._close_table(built[1])
        elif CRASH.search(text := text[:LINE_CHARS]):
            self._crash = self._crash or (number if self._running else None)
        elif "|" in text:
            self._markdown(text.rstrip(), number)

    def _members(self, text: str, number: int, record: dict[str, Any]) -> None:
        try:
            for member in re.finditer(r'(?:^|(?<=[\s,]))"(\w+)":\s*', text):
                record[member[1]], end = json_text.value_at(text, member.end())
                if not text[end:].strip():
                    raise ValueError("a number that ends the line may have lost digits")
                if member[1] == "avg_ts":
                    break
            if "avg_ts" in record:
                test = _Test.model_validate(record)
                self._report_crash()
                self._open, self._running = None, True
                self._read.add(_identity(record, test.avg_ts))
                read(self._collector, record, number)
        except ValueError:
            self._open = None
            self._collector.damaged(number, "a llama-bench test")

    def _markdown(self, text: str, number: int) -> None:
        cells = [cell.strip() for cell in text.split("|")[1:-1]]
        if {"test", "t/s"} <= set(cells) or {"llm_demo", "speed(tok/s)"} <= set(cells):
            self._close_table()
            self._columns, self._running = [_MARKDOWN_NAMES.get(cell, cell) for cell in cells], True
            return
        if cells and not "".join(cells).strip("-: "):
            return
        if len(cells) > len(self._columns):
            cells = [cell.strip() for cell in _BAR.split(text)[1:-1]]
        row = dict(zip(self._columns, cells, strict=True)) if len(cells) == len(self._columns) else {}
        if self._columns and (tests := _tests(row)):
            self._rows += [(number, row | test) for test in tests]
        elif self._columns and re.search(r"\|\s*(?:pp|tg|prompt=) ?[0-9]|[0-9] [MG]iB \||[0-9] ±.*\|", text):
            self._collector.damaged(number, "a row of llama-bench's table")

    def _close_table(self, build: str = "") -> None:
        # With -o and -oe, one log holds each test in two forms.
        rows = [
            (number, row) for number, row in self._rows if _identity(row, row["avg_ts"]) not in self._read
        ]
        for number, row in rows:
            read(self._collector, row | {"build_commit": build}, number)
        if rows and not build and not self._crash and "modelSize" not in self._columns:
            self._collector.note(
                "run-unfinished",
                rows[-1][0],
                "llama-bench's table ends without its `build:` line, so the run may have stopped before its "
                "other tests. If it did not, copy that line too.",
            )
        self._report_crash()
        self._rows, self._running = [], False

    def _report_crash(self) -> None:
        if self._crash:
            last = self._rows[-1][1] if self._rows else {}
            runner = MNN_RUNNER if "modelSize" in self._columns else RUNNER
            labels = CaseLabels(runner=runner, model=last.get("model_type"), backend=last.get("backends"))
            self._collector.fail(labels, "measurement-failed", self._crash, f"{runner} {STOPPED}")
        self._crash = None

    def _close_json(self) -> None:
        if self._open and "model_filename" in self._open[1]:
            self._collector.damaged(self._open[0], "a llama-bench test")
        self._open = None

    def end(self) -> None:
        self._close_json()
        self._close_table()


def _identity(record: Mapping[str, Any], rate: float) -> tuple[str, ...]:
    return (*(str(record.get(name)) for name in ("model_type", "n_prompt", "n_gen")), f"{rate:.2f}")


def _tests(row: Mapping[str, str]) -> list[dict[str, Any]]:
    """The counts and the rate of each test in a row of the table. There is none if it is not such a row."""
    if demo := re.fullmatch(r"prompt=([0-9]+)<br>decode=([0-9]+)", row.get("llm_demo", "")):
        # MNN decodes after the prompt here, and gives both rates in one cell.
        names = [f"pp{demo[1]}", f"tg{demo[2]} @ d{demo[1]}"]
        cells = row["speed(tok/s)"].split("<br>")
    else:
        names, cells = [row.get("test", "")], [row.get("t/s", "")]
    tests = []
    for name, cell in zip(names, cells, strict=False):
        test, rate = _TEST.fullmatch(name.strip("*`")), _RATE.fullmatch(cell.strip("*` "))
        if not test or not test[0] or not rate:
            return []
        counts = dict(zip(("n_prompt", "n_gen", "n_depth"), test.groups("0"), strict=True))
        tests.append(counts | {"test": name, "avg_ts": value(rate[1])})
    return tests
