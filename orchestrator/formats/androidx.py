"""AndroidX Benchmark's `*benchmarkData.json`, from microbenchmarks and macrobenchmarks."""

from __future__ import annotations

import re
import statistics
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.formats.cells import Place
from orchestrator.formats.collector import CaseLabels, Number, RowCollector, Text

RUNNER = "androidx"

_SUFFIX = re.compile(r"(.*[a-z0-9])(Ns|Us|Ms)")


class _Version(BaseModel):
    sdk: int | None = None


class _Build(BaseModel):
    model: Text = ""
    fingerprint: Text = ""
    version: _Version = Field(default_factory=_Version)


class _Context(BaseModel):
    build: _Build = Field(default_factory=_Build)


class _Metric(BaseModel):
    median: Number | None = None
    runs: list[Number] = []


class _Sampled(BaseModel):
    P50: Number
    P90: Number | None = None
    P95: Number | None = None
    P99: Number | None = None


class _Benchmark(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Text
    className: Text = ""
    params: dict[Text, Text] = {}
    metrics: dict[Text, _Metric] = {}
    sampledMetrics: dict[Text, _Sampled] = {}


class _Data(BaseModel):
    context: _Context
    benchmarks: list[_Benchmark]


def is_data(document: Mapping[str, Any]) -> bool:
    """Google Benchmark's JSON has the same two keys at the top, but no `build` in its context."""
    context = document.get("context")
    return "benchmarks" in document and isinstance(context, dict) and "build" in context


def read(collector: RowCollector, document: Mapping[str, Any], place: str) -> None:
    data = collector.checked(_Data, document, place)
    build = data.context.build
    os = f"Android API {build.version.sdk}" if build.version.sdk else ""
    for number, benchmark in enumerate(data.benchmarks, 1):
        labels = CaseLabels(
            runner=RUNNER,
            model=".".join(filter(None, (benchmark.className, benchmark.name))),
            device=build.model,
            device_name=build.model,
            workload=dict(benchmark.params),
            provenance={"os": os, "fingerprint": build.fingerprint},
        )
        figures: list[tuple[str, float | None, str]] = []
        for name, metric in benchmark.metrics.items():
            median = (
                statistics.median(metric.runs) if metric.median is None and metric.runs else metric.median
            )
            figures.append((name, median, "median"))
        for name, sampled in benchmark.sampledMetrics.items():
            figures += [(name, value, "median" if p == "P50" else p.lower()) for p, value in sampled]
        for name, value, statistic in figures:
            if value is not None:
                add(collector, labels, name, value, f"benchmark {number}", statistic)


def add(
    collector: RowCollector, labels: CaseLabels, name: str, value: float, place: Place, statistic: str
) -> None:
    """A time's unit is the end of its name."""
    stem, unit = timed.groups() if (timed := _SUFFIX.fullmatch(name)) else (name, None)
    collector.add(labels, stem, value, place, unit, statistic)
