"""The log of LiteRT's (TensorFlow Lite's) `benchmark_model`, in its three wordings."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats.collector import RowCollector
from orchestrator.formats.log_runs import COUNT, NUMBER, RunReader, Setup, value

_LOAD, _FIRST = metrics.MODEL_LOAD_TIME.stem, metrics.FIRST_INFERENCE_LATENCY.stem
_WARMUP, _LATENCY = "warmup_latency", metrics.INFERENCE_LATENCY.stem
_SIZE, _PEAK = metrics.MODEL_SIZE.stem, metrics.PEAK_MEMORY.stem

_TIMING = re.compile(rf"(Init|First inference|Warmup|Inference|no stats)(?: \(avg\))?: {NUMBER}(?![^\s,\"])")
_TIMING_NAMES = {
    "Init": _LOAD, "First inference": _FIRST, "Warmup": _WARMUP, "Inference": _LATENCY, "no stats": _LATENCY,
}  # fmt: skip
# One to a line, under the BENCHMARK RESULTS banner.
_ITEMS = {
    "Model initialization:": _LOAD,
    "Warmup (first):": _FIRST,
    "Warmup (avg):": _WARMUP,
    "Inference (avg):": _LATENCY,
    "Init footprint:": "init_footprint",
    "Overall footprint:": "overall_footprint",
    "Peak memory:": _PEAK,
}
# Each with its name here, and its default.
_PARAMETERS = {
    "Input shapes": ("input_shapes", ""),
    "Allow fp16": ("allow_fp16", "0"),
    "Allow fp16 in NNAPI": ("nnapi_allow_fp16", "0"),
    "Allow lower precision in gpu": ("gpu_precision_loss_allowed", "1"),
    "GPU backend": ("gpu_backend", ""),
    "NNAPI accelerator name": ("nnapi_accelerator_name", ""),
    "NNAPI execution preference": ("nnapi_execution_preference", ""),
    "External delegate path": ("external_delegate_path", ""),
    "External delegate options": ("external_delegate_options", ""),
    "Max number of delegated partitions": ("max_delegated_partitions", "0"),
    "Extra flags for XNNPACK runtime": ("xnnpack_flags", "0"),
    "Enable op profiling": ("op_profiling", "0"),
    "Inter-run delay (seconds)": ("run_delay", "-1"),
}
_ONLY_SIGNATURES = ("", "serving_default", "<placeholder signature>")
_MEAN = rf"\bcount=(?:[0-9]+ .*avg=(?=\S+ std)|[0-9]+ curr=(?=\S+\(all same)|1 curr=){NUMBER}"
"""Samples that are all equal are printed as one."""
_OPTION = r"(cpu w/ [0-9]{1,4} threads(?: \([\w-]+\))?|gpu-\w+|nnapi\([^()]*\)|dsp w/ hexagon|coreml)"


class LogReader(RunReader):
    runner = "litert"
    OPENERS = ("nference timings in us", "BENCHMARK RESULTS", "Graph: [", " curr=")
    MARKERS = (
        ": [", " (MB)", "Benchmarking failed", "delegate", "is unsupported", "ignature", "count=", " failed!",
        "STARTING!", "Loading model from", "Loaded model", "Initialized session", *_ITEMS,
    )  # fmt: skip
    DETAILS = (*(name for name, _ in _PARAMETERS.values()), "delegate")

    def __init__(self, collector: RowCollector) -> None:
        super().__init__(collector)
        self._asked: list[str] = []
        self._applied: list[str] = []
        self._stages: set[str] = set()
        self._averages: list[str] = []
        self._timings = ""
        self._banner = False
        self._reported: set[float] = set()

    def rules(self) -> Sequence[tuple[str, Callable[..., object]]]:
        items, parameters = ("|".join(map(re.escape, names)) for names in (_ITEMS, _PARAMETERS))
        return (
            (r"[Ii]nference timings in us: (.*)", self._timed),
            (r"BENCHMARK RESULTS", self._results),
            (rf"({items})\s*(?:{NUMBER} (ms|MB))?", self._item),
            (rf"from the start of the tool \(MB\): init={NUMBER} overall={NUMBER}", self._footprints),
            (rf"via periodic monitoring: {NUMBER}", lambda size: self._last_size(_PEAK, size)),
            (rf"{_OPTION}: +(?:{_MEAN}|(failed!)|count=)", self._summarized),
            (_MEAN, lambda mean: self._averages.append(mean)),
            (r"Benchmarking failed", self._failed),
            (r"STARTING!", self.next_process),
            (r"(Log parameter values|Loaded model|Initialized session)", self._stage),
            (r"\bGraph: \[(.*)\]", self._graph),
            (r"Loading model from: (.+)", self._file),
            (rf"The input model file size \(MB\): {NUMBER}", self._size),
            (rf"(?:Num threads|#threads used for CPU inference): \[{COUNT}\]", self._threads),
            (r"(?i)\bUse (?:legacy )?(gpu|nnapi|[xy]nnpack|hexagon|coreml) ?: \[1\]", self._asks),
            (r"Though (\w+) delegate is|(\w+) acceleration is unsupported", self._unused),
            (r"(?:Explicitly applied|\bApplied) (\w+) delegate(.*partially)?", self._applies),
            (r"node\(s\) with delegate \((?!TfLiteXNNPack|TfLiteFlex)(\w+)\)", self._replaced),
            (r"Signature to run: \[(.*)\]", lambda name: self._signature(self.setting(), name)),
            (r"Signature name:(.*)", lambda name: self._signature(self.setup, name)),
            (r"Run w/o invoking kernels: \[1\]", lambda: self._stage("dry run")),
            (rf"({parameters}) ?: \[(.*)\]", self._parameter),
        )

    def _stage(self, name: str) -> None:
        if name == "Log parameter values" and self.begun:
            self.next_process()
        self.setting()
        self._stages.add(name)

    def _graph(self, path: str) -> None:
        self.setting().name_model(path)
        self.begun = True

    def _file(self, path: str) -> None:
        self.setting().note_model(path)

    def _size(self, decimal_mb: str) -> None:
        self.setting()
        self._keep(_SIZE, parse.mb_from_decimal_mb(value(decimal_mb)), "mb")
        self.begun, self.measured = True, False

    def _threads(self, count: str) -> None:
        self.setting().work["threads"] = int(count)

    def _parameter(self, label: str, chosen: str) -> None:
        name, default = _PARAMETERS[label]
        if chosen != default:
            self.setting().details[name] = chosen

    def _signature(self, setup: Setup, name: str) -> None:
        if name.strip() not in _ONLY_SIGNATURES:
            setup.work["signature"] = name.strip()

    def _asks(self, delegate: str) -> None:
        self.setting()
        self._asked.append(delegate.lower())

    def _unused(self, *names: str | None) -> None:
        self.setting()
        unused = "".join(filter(None, names)).lower()
        self._asked = [name for name in self._asked if name != unused]

    def _applies(self, delegate: str, partially: str | None) -> None:
        self.setting().provenance["delegated"] = "partially" if partially else ""
        self._applied.append(delegate.lower())

    def _replaced(self, delegate: str) -> None:
        """All that the newer tool says of its accelerator."""
        self.setting().details["delegate"] = delegate

    def _keep(self, name: str, amount: float, unit: str) -> None:
        """The newer tool prints a run in two wordings, of which the first is the more exact."""
        # Without warm-up runs, their figures are 0 or -1.
        if name not in self.figures and (amount > 0 or name not in (_FIRST, _WARMUP)):
            self.figure(name, amount, unit, "mean" if name in (_WARMUP, _LATENCY) else None)

    def _footprints(self, init: str, overall: str) -> None:
        self._keep("init_footprint", value(init), "mb")
        self._last_size("overall_footprint", overall)

    def _last_size(self, name: str, size: str) -> None:
        """It ends its line, so no unit shows that it has all its digits."""
        if size.isdigit() and self.number == self.collector.unended_line:
            self.collector.note(
                "bad-line", self.number, f"the log ends at {size}, which may have lost digits."
            )
        self._keep(name, value(size), "mb")

    def _timed(self, text: str) -> None:
        if text.strip() == self._timings:
            return  # The Android app logs its result twice.
        averages = self._averages
        if self._timings:
            self.next_run()
        timings = {_TIMING_NAMES[name]: amount for name, amount in _TIMING.findall(text)}
        mean = timings.get(_LATENCY)
        # No unit follows the last number, so only the rest of the log can show that it has lost digits.
        if not mean or (mean not in averages and any(other.startswith(mean) for other in averages)):
            self.figures = {}
            self.cut()
            return
        slower = value(timings.get(_WARMUP, "0")) / (value(mean) or 1)
        if mean not in averages and value(mean) > 0 and slower > (1000 if "." in mean else 5):
            what = f"the mean of {mean} us is far below the warm-up's. Check that the line is whole."
            self.collector.note("implausible-value", self.number, what)
        self._timings = text.strip()
        for name, amount in timings.items():
            self._keep(name, value(amount), "us")

    def _results(self) -> None:
        if self._banner:
            self.next_run()
            self.setup.work.pop("signature", None)
        self._banner = True

    def _item(self, label: str, amount: str | None, unit: str) -> None:
        if self._banner and amount:
            # The list rounds to 0.01 ms, which is much of a small model's time. The last count is exact.
            exact = value(self._averages[-1]) if self._averages and _ITEMS[label] == _LATENCY else 0
            if exact > 0 and abs(exact - 1000 * value(amount)) <= 5:
                self._keep(_LATENCY, exact, "us")
            self._keep(_ITEMS[label], value(amount), unit.lower())
        elif self._banner:
            self.cut()

    def _summarized(self, option: str, mean: str | None, failed: str | None) -> None:
        """A line of the table that `benchmark_model_performance_options` ends with."""
        self.next_run()
        labels = replace(self.labels(), backend=None, workload={}, details={}, provenance={})
        if cpu := re.fullmatch(r"cpu w/ ([0-9]+) threads(?: \(([\w-]+)\))?", option):
            labels = replace(labels, backend=cpu[2], workload={"threads": int(cpu[1])})
        else:
            backend = re.split(r"[-(]", option.removeprefix("dsp w/ "))[0]
            labels = replace(labels, backend=backend, workload={"option": option})
        if mean and value(mean) not in self._reported:  # Otherwise the run's own lines have given it.
            self.collector.add(labels, _LATENCY, value(mean), self.number, "us", "mean")
        elif failed:
            self.collector.fail(labels, "measurement-failed", self.number, f"the run on {option} failed.")
        elif not mean:
            self.cut()

    def _failed(self) -> None:
        if self.begun or self.figures:
            self.figures, self.begun, self.measured = {}, True, False
            self.next_process()

    def _settle_backend(self) -> None:
        """Releases that say which delegates they applied are believed in nothing else."""
        told = {"Log parameter values", "Loaded model", "Initialized session"} <= self._stages
        ran = self._applied or ([] if told else self._asked[-1:])
        self.setup.backend = "+".join(dict.fromkeys(ran)) or None

    def unfinished(self) -> None:
        self._settle_backend()
        self.figures = {}
        self.fail()

    def report(self) -> None:
        self._settle_backend()
        if "dry run" in self._stages:
            self.fail("ran no kernel, so its times are not the model's. Leave out --dry_run.")
        elif _LATENCY in self.figures:
            self._reported.add(self.figures[_LATENCY].value)
            self.add(self.labels(), *self.figures)
        elif self._banner or self.begun:
            self.fail()

    def next_run(self) -> None:
        super().next_run()
        self._timings, self._banner, self._averages, self._load = "", False, [], None

    def next_process(self) -> None:
        super().next_process()
        self._asked, self._applied, self._stages = [], [], set()
