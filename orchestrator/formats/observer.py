"""`PyTorchObserver` and `Caffe2Observer` lines: an ExecuTorch LLM's stats, or FAI-PEP's samples."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats import executorch_llm, json_text, limits
from orchestrator.formats.collector import CaseLabels, Number, RowCollector, Text
from orchestrator.formats.executorch_llm import RUNNER

_MARKER = re.compile(r"(?:PyTorch|Caffe2)Observer:?\s*(?=\{)")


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
        self._llm = executorch_llm.LogReader(collector)
        self._samples: dict[tuple[str, str | None], tuple[int, array[float]]] = {}

    def markers(self, block: str) -> tuple[str, ...]:
        return ("PyTorchObserver", "Caffe2Observer", *self._llm.markers(block))

    def line(self, text: str, number: int) -> None:
        if not (pieces := _MARKER.split(text)[1:]):
            self._llm.line(text, number)
        for piece in pieces:
            try:
                # In a log that is itself JSON, such as Android Studio's export, the quotes are escaped.
                plain = piece.replace('\\"', '"') if piece.startswith('{\\"') else piece
                self._payload(json_text.value_at(plain)[0], number)
            except ValueError:
                self._collector.damaged(number, "an observer line")

    def _payload(self, payload: dict[str, Any], number: int) -> None:
        if "prompt_tokens" in payload or "generated_tokens" in payload:
            self._llm.observed(payload, number)
            return
        for sample in list(_samples(payload)):
            value = sample.value if sample.value is not None else _middle(sample.summary)
            if value is None:
                if sample.info_string is None:
                    raise ValueError("no value")
                continue
            conversion = parse.normalize(_label(sample), sample.unit)
            least = _least(conversion)
            if least >= 0 and not least <= value < float("inf"):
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
        self._llm.end()
        for (metric, unit), (number, values) in self._samples.items():
            import numpy

            labels = CaseLabels(runner=RUNNER, provenance={"samples": str(len(values))})
            with numpy.errstate(all="ignore"):
                median = float(numpy.median(numpy.frombuffer(values), overwrite_input=True))
            series = self._collector.template(labels, metric, number, unit, "median")
            series.least = _least(series.conversion)
            self._collector.put(series, median, number, None)


def _least(conversion: parse.Conversion) -> float:
    """One operator may take less than a tick of the clock."""
    least = parse.least_value(conversion)
    return least if conversion.metric in metrics.ALL else min(least, 0)


def _middle(summary: _Summary | list[float] | None) -> float | None:
    if isinstance(summary, list):
        return summary[2] if len(summary) == 8 else None  # p0, p10, p50, p90, p100, mean, stdev, MAD.
    return summary.p50 if summary else None
