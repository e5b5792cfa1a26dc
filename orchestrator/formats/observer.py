"""`PyTorchObserver` and `Caffe2Observer` lines: an ExecuTorch LLM's stats, or FAI-PEP's samples."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats import json_text, limits
from orchestrator.formats.cells import unix_time
from orchestrator.formats.collector import CaseLabels, Number, RowCollector, Text

RUNNER = "observer"

_MARKER = re.compile(r"(?:PyTorch|Caffe2)Observer:?\s*(?=\{)")

_Whole = Annotated[int, Field(ge=0, lt=2**63)]


class _Stats(BaseModel):
    """Wall-clock stamps, not durations. A stamp of 0 was never taken."""

    prompt_tokens: _Whole
    generated_tokens: _Whole
    """Leaves out the first token, which prefill produces."""
    model_load_start_ms: _Whole = 0
    model_load_end_ms: _Whole = 0
    inference_start_ms: _Whole
    prompt_eval_end_ms: _Whole
    first_token_ms: _Whole = 0
    inference_end_ms: _Whole
    SCALING_FACTOR_UNITS_PER_SECOND: Annotated[int, Field(gt=0, le=10**9)] = 1000


class _Summary(BaseModel):
    p50: Number | None = None
    mean: Number | None = None


class _Sample(BaseModel):
    type: Text
    metric: Text
    unit: Text | None = None
    value: Number | None = None
    summary: _Summary | list[Number] | None = None
    info_string: Any = None


def is_stats(document: Mapping[str, Any]) -> bool:
    return "generated_tokens" in document and "inference_end_ms" in document


def read_stats(collector: RowCollector, document: Mapping[str, Any], place: str) -> None:
    """The same object without its marker, as an app gets it from the runtime."""
    _add_stats(collector, collector.checked(_Stats, document, place), place)


def _add_stats(collector: RowCollector, stats: _Stats, place: int | str) -> None:
    def between(start: int, end: int) -> float:
        return parse.ms_from_ticks(end - start, stats.SCALING_FACTOR_UNITS_PER_SECOND)

    start, prefilled, end = stats.inference_start_ms, stats.prompt_eval_end_ms, stats.inference_end_ms
    tokens = stats.generated_tokens
    labels = CaseLabels(
        runner=RUNNER,
        time=unix_time(start),
        workload={"prompt_tokens": stats.prompt_tokens},
        # How many tokens come before an end-of-text varies from run to run, so it cannot name the series.
        settings={"generated_tokens": tokens + 1},
        provenance={"generated_tokens": str(tokens + 1)},
    )

    def add(metric: metrics.Metric, value: float) -> None:
        collector.add(labels, metric.name, value, place)

    if stats.model_load_end_ms > stats.model_load_start_ms > 0:
        add(metrics.MODEL_LOAD_TIME, between(stats.model_load_start_ms, stats.model_load_end_ms))
    if not start <= prefilled <= end or not end or (unix_time(end) and not start):
        what = "the generation's stamps are out of order: it failed, or the clock was set meanwhile."
        collector.fail(labels, "measurement-failed", place, f"{what} Run it again.")
        return
    if end > start:
        add(metrics.GENERATE_TIME, between(start, end))
    if start < stats.first_token_ms <= end:
        add(metrics.TIME_TO_FIRST_TOKEN, between(start, stats.first_token_ms))
    if prefilled > start and stats.prompt_tokens:
        add(metrics.PREFILL_TOKENS_PER_S, parse.per_second(stats.prompt_tokens, between(start, prefilled)))
    if not tokens:
        add(metrics.TOKENS_PER_S, 0.0)
    elif end > prefilled:
        add(metrics.TOKENS_PER_S, parse.per_second(tokens, between(prefilled, end)))
        add(metrics.OVERALL_TOKENS_PER_S, parse.per_second(tokens, between(start, end)))
    else:
        collector.note("too-short", place, "decoding took under one tick of the clock. Generate more tokens.")


def _samples(payload: dict[str, Any]) -> Iterator[_Sample]:
    if "metric" in payload or "type" in payload:
        yield _Sample.model_validate(payload)
        return
    # The two older forms: {"NET": {"latency": {"value": 1.2, "unit": "ms"}}}, and bare numbers.
    for kind, figures in payload.items():
        if not isinstance(figures, dict):
            raise ValueError(kind)
        for metric, figure in figures.items():
            if not isinstance(figure, dict):
                if figure == -1:
                    continue  # Not measured.
                figure = {"value": figure, "unit": "ms" if metric == "latency" else None}
            yield _Sample.model_validate({**figure, "type": kind, "metric": metric})


def _label(sample: _Sample) -> str:
    if sample.type.rstrip("_") != "NET":
        return f"{sample.type} {sample.metric}"
    timed = sample.metric == "latency" and parse.normalize("latency", sample.unit).unit == "ms"
    return metrics.INFERENCE_LATENCY.stem if timed else f"NET {sample.metric}"


class LogReader:
    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector
        self._generations: set[tuple[int, ...]] = set()
        self._samples: dict[tuple[str, str | None], tuple[int, array[float]]] = {}

    def markers(self, block: str) -> tuple[str, ...]:
        return ("PyTorchObserver", "Caffe2Observer")

    def line(self, text: str, number: int) -> None:
        for piece in _MARKER.split(text)[1:]:
            try:
                # In a log that is itself JSON, such as Android Studio's export, the quotes are escaped.
                plain = piece.replace('\\"', '"') if piece.startswith('{\\"') else piece
                self._payload(json_text.value_at(plain)[0], number)
            except ValueError:
                self._collector.damaged(number, "an observer line")

    def _payload(self, payload: dict[str, Any], number: int) -> None:
        if "prompt_tokens" in payload or "generated_tokens" in payload:
            stats = _Stats.model_validate(payload)
            # One generation may be logged twice, as by a tool that copies its output to logcat.
            if (stamps := tuple(vars(stats).values())) not in self._generations:
                self._generations.add(stamps)
                _add_stats(self._collector, stats, number)
            return
        for sample in list(_samples(payload)):
            value = sample.value if sample.value is not None else _middle(sample.summary)
            if value is None:
                if sample.info_string is None:
                    raise ValueError("no value")
                continue
            conversion = parse.normalize(_label(sample), sample.unit)
            if parse.must_be_positive(conversion) and not 0 < value < float("inf"):
                self._collector.note(
                    "measurement-failed",
                    number,
                    f"a latency of {value:g} is no measurement, so it is left out.",
                    "error",
                )
                continue
            key = conversion.metric, conversion.unit
            if key not in self._samples:
                if len(self._samples) >= limits.FILES:
                    raise limits.exceeded(f"{self._collector.name} names more than {limits.FILES:,} metrics")
                self._samples[key] = number, array("d")
            self._samples[key][1].append(conversion(value))

    def end(self) -> None:
        for (metric, unit), (number, values) in self._samples.items():
            import numpy

            labels = CaseLabels(runner=RUNNER, provenance={"samples": str(len(values))})
            with numpy.errstate(all="ignore"):
                median = float(numpy.median(numpy.frombuffer(values), overwrite_input=True))
            self._collector.add(labels, metric, median, number, unit, "median")


def _middle(summary: _Summary | list[float] | None) -> float | None:
    if isinstance(summary, list):
        return summary[2] if len(summary) == 8 else None  # p0, p10, p50, p90, p100, mean, stdev, MAD.
    return summary.p50 if summary else None
