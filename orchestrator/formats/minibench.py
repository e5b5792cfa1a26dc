"""benchmark_results.json of ExecuTorch's Android benchmark app, in each shape that it has had."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from orchestrator.base import metrics
from orchestrator.formats import json_text
from orchestrator.formats.cells import unix_time
from orchestrator.formats.collector import CaseLabels, Number, RowCollector, Text, mean

RUNNER = "minibench"

_STATUS, _LOAD, _LLM_LOAD = "load_status", "model_load_time", "llm_model_load_time"
_GENERATE, _RATE = "generate_time", "token_per_sec"


class _Model(BaseModel):
    name: Text | None = None
    backend: Text | None = None
    quantization: Text | None = None


class _Phone(BaseModel):
    device: Text = ""
    """The brand."""
    arch: Text = ""
    """The phone's model; in the first draft, followed by ` / ` and the Android release."""
    os: Text = ""


class _Record(_Phone):
    model: _Model = Field(default_factory=_Model, validation_alias="benchmarkModel")
    phone: _Phone | None = Field(default=None, validation_alias="deviceInfo")
    metric: Text = Field(min_length=1)
    value: Number = Field(validation_alias=AliasChoices("actualValue", "actual"))


class _Early(BaseModel):
    latency: list[Number] = []
    errorCode: int = 0
    loadStart: Number = 0
    loadEnd: Number = 0
    generateStart: Number = 0
    generateEnd: Number = 0
    tokens: Text | None = None


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    place: int | str
    unit: str | None = None
    statistic: str | None = None

    @property
    def stem(self) -> str:
        return self.label.partition("(")[0].strip().lower()


def is_record(record: Mapping[str, Any]) -> bool:
    return "benchmarkModel" in record or ("metric" in record and "actualValue" in record)


def read(collector: RowCollector, records: Iterable[tuple[int | str, Any]]) -> None:
    cases: dict[tuple[str, str], tuple[CaseLabels, list[Figure]]] = {}
    for place, data in records:
        record = collector.checked(_Record, data, place)
        phone = record.phone or record
        name, _, release = phone.arch.partition(" / ")
        os = phone.os or (f"Android {release}" if release else "")
        labels = CaseLabels(
            runner=RUNNER,
            model=record.model.name,
            backend=record.model.backend,
            quantization=record.model.quantization,
            device=name or phone.device,
            device_name=name,
            provenance={"os": os, "brand": phone.device},
        )
        _, figures = cases.setdefault((labels.case, os), (labels, []))
        figures.append(Figure(record.metric, record.value, place))
    for labels, figures in cases.values():
        add_figures(collector, labels, figures)


def add_figures(collector: RowCollector, labels: CaseLabels, figures: Sequence[Figure]) -> None:
    """One case's records, in the app's order. It writes times after a failure too; those are left out."""
    two_passes = any(figure.stem == _LLM_LOAD for figure in figures)
    for run in _runs(figures, statuses=2 if two_passes else 1):
        statuses = [figure for figure in run if figure.stem == _STATUS]
        for status in statuses:
            if status.value:
                what = f"the model did not load (load_status {status.value:g}), so its figures are left out."
                collector.fail(labels, "load-failed", status.place, f"{what} The phone's log has the cause.")
        generated = all(figure.value > 0 for figure in run if figure.stem == _RATE)
        for figure in run:
            # With a tokenizer, the app runs its generic pass and then its LLM pass, each with a status.
            own_status = statuses[-1:] if figure.stem in (_LLM_LOAD, _GENERATE, _RATE) else statuses[:1]
            if figure.stem == _STATUS or any(status.value for status in own_status):
                continue
            if figure.stem == _GENERATE and not generated:
                continue
            label = figure.label
            if figure.stem == _LOAD and two_passes:
                label = metrics.PROGRAM_LOAD_TIME.stem + label.strip()[len(_LOAD) :]
            collector.add(labels, label, figure.value, figure.place, figure.unit, figure.statistic)


def _runs(figures: Sequence[Figure], statuses: int) -> Iterator[list[Figure]]:
    """Files that were merged hold several runs of a case: the next begins where a metric comes again."""
    run: list[Figure] = []
    seen: dict[str, int] = {}
    for figure in figures:
        if seen.get(figure.stem, 0) >= (statuses if figure.stem == _STATUS else 1):
            yield run
            run, seen = [], {}
        run.append(figure)
        seen[figure.stem] = seen.get(figure.stem, 0) + 1
    yield run


def is_early(document: Mapping[str, Any]) -> bool:
    """The single object that the app wrote until September 2024."""
    return ("latency" in document and "errorCode" in document) or "generateStart" in document


def read_early(collector: RowCollector, document: Mapping[str, Any], place: str) -> None:
    result = collector.checked(_Early, document, place)
    figures = [Figure(_STATUS, float(result.errorCode), place)]
    if result.latency:
        figures.append(Figure("avg_inference_latency(ms)", mean(result.latency), place))
    if result.loadStart and result.loadEnd:
        figures.append(Figure(f"{_LOAD}(ms)", result.loadEnd - result.loadStart, place))
    if result.generateStart and result.generateEnd:
        figures.append(Figure(f"{_GENERATE}(ms)", result.generateEnd - result.generateStart, place))
    if "generateStart" in document:
        # The app formatted this rate for the phone's locale, so its decimal mark may be a comma.
        rate = re.search(r"-?[0-9]+([.,][0-9]+)?", result.tokens or "")
        figures.append(Figure(_RATE, float(rate[0].replace(",", ".")) if rate else 0.0, place))
    add_figures(collector, CaseLabels(runner=RUNNER, time=unix_time(result.loadStart)), figures)


class LogReader:
    """The file's one line inside a log, as when a farm's job prints it."""

    def __init__(self, collector: RowCollector) -> None:
        self._collector = collector

    def markers(self, block: str) -> tuple[str, ...]:
        return ('"benchmarkModel"',)

    def line(self, text: str, number: int) -> None:
        try:
            if not (start := re.search(r'\[\s*\{\s*"', text)):
                raise ValueError("the list has lost its start")
            records, _ = json_text.value_at(text, start.start())
        except ValueError:
            self._collector.damaged(number, "a minibench result")
            return
        read(self._collector, ((number, record) for record in records))

    def end(self) -> None:
        pass
