"""The log of LiteRT's (TensorFlow Lite's) `benchmark_model`, in its three wordings."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats import limits
from orchestrator.formats.collector import CaseLabels, RowCollector, model_name

RUNNER = "litert"

_NUMBER = r"(-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?)"
_LOAD, _FIRST = metrics.MODEL_LOAD_TIME.stem, metrics.FIRST_INFERENCE_LATENCY.stem
_WARMUP, _LATENCY = "warmup_latency", metrics.INFERENCE_LATENCY.stem

_TIMINGS = re.compile(r"[Ii]nference timings in us: (.*)")
_TIMING = re.compile(rf"(Init|First inference|Warmup|Inference|no stats)(?: \(avg\))?: {_NUMBER}(?![^\s,\"])")
_TIMING_NAMES = {
    "Init": _LOAD,
    "First inference": _FIRST,
    "Warmup": _WARMUP,
    "Inference": _LATENCY,
    "no stats": _LATENCY,
}

# One to a line, under the BENCHMARK RESULTS banner.
_ITEMS = {
    "Model initialization:": _LOAD,
    "Warmup (first):": _FIRST,
    "Warmup (avg):": _WARMUP,
    "Inference (avg):": _LATENCY,
    "Init footprint:": "init_footprint",
    "Overall footprint:": "overall_footprint",
    "Peak memory:": metrics.PEAK_MEMORY.stem,
}
_ITEM = re.compile(rf"({'|'.join(map(re.escape, _ITEMS))}) *(?:{_NUMBER} (ms|MB))?")
_FOOTPRINTS = re.compile(rf"from the start of the tool \(MB\): init={_NUMBER} overall={_NUMBER}")
_PEAK = re.compile(rf"via periodic monitoring: {_NUMBER}")
_SIZE = re.compile(rf"The input model file size \(MB\): {_NUMBER}")
_GRAPH = re.compile(r"\bGraph: \[(.*)\]")
_THREADS = re.compile(r"(?:Num threads|#threads used for CPU inference): \[([0-9]{1,4})\]")
_DELEGATE = re.compile(r"(?:Explicitly applied (\w+) delegate|Use (gpu|NNAPI|xnnpack|Hexagon|CoreML): \[1\])")


@dataclass
class _Run:
    model: str | None = None
    backend: str | None = None
    work: dict[str, int] = field(default_factory=dict)
    figures: dict[str, tuple[float, str, int]] = field(default_factory=dict)
    timings: str | None = None
    banner: bool = False


class LogReader:
    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector
        self._run = _Run()

    def markers(self, block: str) -> tuple[str, ...]:
        return (
            "nference timings in us", "BENCHMARK RESULTS", "STARTING!", "Benchmarking failed", "Graph: [",
            "Num threads: [", "#threads used", "Explicitly applied ", ": [1]", " (MB)",
            *(_ITEMS if self._run.banner or "BENCHMARK RESULTS" in block else ()),
        )  # fmt: skip

    def line(self, text: str, number: int) -> None:
        text = text[: limits.TEXT_CHARS]
        if found := _TIMINGS.search(text):
            self._timings(found[1].strip(), number)
        elif "BENCHMARK RESULTS" in text:
            if self._run.banner:
                self._next_run(keep_names=True)
            self._run.banner = True
        elif found := _ITEM.search(text):
            if self._run.banner and found[2]:
                self._figure(_ITEMS[found[1]], found[2], found[3], number)
            elif self._run.banner:
                self._collector.damaged(number, "a line of LiteRT's results")
        elif found := _FOOTPRINTS.search(text):
            self._figure("init_footprint", found[1], "mb", number)
            self._figure("overall_footprint", found[2], "mb", number)
        elif found := _PEAK.search(text):
            self._figure(metrics.PEAK_MEMORY.stem, found[1], "mb", number)
        elif "Benchmarking failed" in text and (self._run.model or self._run.figures):
            what = "benchmark_model failed. The lines before this one have the cause."
            self._collector.fail(self._labels(), "measurement-failed", number, what)
            self._run = _Run()
        else:
            self._preamble(text, number)

    def _preamble(self, text: str, number: int) -> None:
        graph, threads, delegate, size = (
            shape.search(text) for shape in (_GRAPH, _THREADS, _DELEGATE, _SIZE)
        )
        if "STARTING!" in text or (_LATENCY in self._run.figures and (graph or threads or delegate or size)):
            self._next_run(keep_names=False)
        if graph:
            self._run.model = model_name(graph[1])
        elif threads:
            self._run.work = {"threads": int(threads[1])}
        elif delegate:
            self._run.backend = (delegate[1] or delegate[2]).lower()
        elif size:
            self._run.figures[metrics.MODEL_SIZE.stem] = (
                parse.mb_from_decimal_mb(float(size[1])),
                "mb",
                number,
            )

    def _timings(self, text: str, number: int) -> None:
        if text == self._run.timings:
            return  # The Android app logs its result twice.
        if self._run.timings:
            self._next_run(keep_names=True)
        timings = {_TIMING_NAMES[name]: value for name, value in _TIMING.findall(text)}
        if _LATENCY not in timings:
            self._collector.damaged(number, "LiteRT's line of timings")
            return
        self._run.timings = text
        for stem, value in timings.items():
            if float(value) > 0 or stem == _LATENCY:  # Without warm-up runs, their figures are 0 or -1.
                self._figure(stem, value, "us", number)

    def _figure(self, stem: str, value: str, unit: str, number: int) -> None:
        self._run.figures.setdefault(stem, (float(value), unit.lower(), number))

    def _labels(self) -> CaseLabels:
        return CaseLabels(
            runner=RUNNER, model=self._run.model, backend=self._run.backend, workload=self._run.work
        )

    def _next_run(self, keep_names: bool) -> None:
        run = self._run
        if _LATENCY in run.figures:
            for stem, (value, unit, number) in run.figures.items():
                statistic = "mean" if stem in (_WARMUP, _LATENCY) else None
                self._collector.add(self._labels(), f"{stem}({unit})", value, number, statistic=statistic)
        elif run.banner and run.figures:
            self._collector.damaged(
                max(number for _, _, number in run.figures.values()), "LiteRT's list of results"
            )
        self._run = _Run(run.model, run.backend, run.work) if keep_names else _Run()

    def end(self) -> None:
        self._next_run(keep_names=False)
