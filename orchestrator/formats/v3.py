"""Records of the PyTorch OSS benchmark database, schema v3, in both directions."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.formats import json_text, minibench, own_rows, xctest
from orchestrator.formats.cells import unix_time
from orchestrator.formats.collector import CaseLabels, Number, RowCollector, Text, mean
from orchestrator.results.rows import Results, Row

_OURS = "pocketbench"
_FAILURE = "FAILURE_REPORT"
_APPS = {"ANDROID_APP": minibench.RUNNER, "IOS_APP": xctest.RUNNER}
_CI_KEYS = ("schema_version", "workflow_id", "head_sha", "repo")
_NOT_TEXT = ("low", "high", "rounds", "settings", "tags", "throttled", "provenance", "conditions")
# Of the free-form `extra_info`, these are known to tell one test from another.
_WORK = (
    "device", "arch", "is_dynamic", "compile", "use_compile", "use_torch_compile", "batch_size", "input_len",
    "output_len", "request_rate", "tensor_parallel_size", "quantization", "input_config",
    "operator_name", "method",
)  # fmt: skip


class _Part(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Text | None = None
    type: Text | None = None
    backend: Text | None = None
    mode: Text | None = None
    dtype: Text | None = None
    extra_info: dict[Text, Any] | None = None

    @property
    def extra(self) -> dict[str, Any]:
        return self.extra_info or {}


class _Metric(_Part):
    name: Text = Field(min_length=1)
    benchmark_values: list[Number | None] | None = None


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    timestamp: Number | None = None
    head_branch: Text | None = None
    head_sha: Text | None = None
    workflow_id: Text | None = None
    job_id: Text | None = None
    benchmark: _Part | None = None
    model: _Part | None = None
    metric: _Metric
    runners: list[_Part] | None = None


def is_record(record: Mapping[str, Any]) -> bool:
    return isinstance(record.get("metric"), dict) or sum(key in record for key in _CI_KEYS) > 1


def read(collector: RowCollector, records: Iterable[tuple[str, Any]]) -> None:
    jobs: dict[tuple[str | None, ...], tuple[CaseLabels, list[minibench.Figure]]] = {}
    ours = []
    without_metric = 0
    for place, data in records:
        if isinstance(data, dict) and not data.get("metric"):
            without_metric += 1
            continue
        record = collector.checked(_Record, data, place)
        labels = _labels(record)
        if record.benchmark and record.benchmark.name == _OURS and record.metric.extra:
            if record.metric.name == _FAILURE:
                collector.results.problems.append(collector.checked(Problem, record.metric.extra, place))
            else:
                ours.append((place, _our_row(collector, record, labels, place)))
        elif record.metric.name == _FAILURE:
            collector.fail(
                labels, "failure-report", place, f"the job sent a {_FAILURE}. Its own log has the cause."
            )
        elif values := [value for value in record.metric.benchmark_values or () if value is not None]:
            key = labels.case, labels.time, labels.run_id, labels.commit, labels.provenance["os"]
            jobs.setdefault(key, (labels, []))[1].append(_figure(record.metric, values, labels, place))
        else:
            collector.put(
                collector.template(labels, record.metric.name, place), None, place, labels.time, labels.run_id
            )
    own_rows.read(collector, ours)
    for labels, figures in jobs.values():
        minibench.add_figures(collector, labels, figures)  # ExecuTorch's jobs upload their app's records.
    if without_metric:
        collector.note(
            "no-measurements", None, f"{without_metric} of its records have no metric, and are left out."
        )


def _labels(record: _Record) -> CaseLabels:
    benchmark, model, machine = (
        record.benchmark or _Part(),
        record.model or _Part(),
        (record.runners or [_Part()])[0],
    )
    extra = benchmark.extra | model.extra
    work = {key: _spelled(extra[key]) for key in _WORK if extra.get(key) not in (None, "")}
    app = _APPS.get(str(extra.get("app_type")))
    if app:
        work.pop("method", None)  # The metric's name already says which it was.
    if benchmark.mode not in (None, "", "inference"):
        work["mode"] = benchmark.mode
    device = machine.name or work.pop("device", None)
    return CaseLabels(
        runner=app or benchmark.name,
        model=model.name,
        backend=model.backend,
        quantization=benchmark.dtype,
        device=device,
        device_name=machine.name,
        time=unix_time(record.timestamp or 0),
        run_id="/".join(filter(None, (record.workflow_id, record.job_id))) or None,
        commit=record.head_sha,
        branch=record.head_branch,
        workload=work,
        provenance={"os": machine.type or ""},
    )


def _spelled(value: Any) -> str:
    """As the database holds it, where every `extra_info` value is a string."""
    return value if isinstance(value, str) else json.dumps(value)


def _figure(metric: _Metric, values: list[float], labels: CaseLabels, place: str) -> minibench.Figure:
    label, unit = metric.name, metric.extra.get("unit")
    apple = labels.runner == xctest.RUNNER or labels.provenance["os"].startswith(("iOS", "iPadOS"))
    if label == "token_per_sec" and apple:
        label = metrics.OVERALL_TOKENS_PER_S.name
    statistic = "mean" if len(values) > 1 else None
    # One failed run among several must not pass as a slow mean.
    value = 0.0 if "token" in label and 0 in values else mean(values)
    return minibench.Figure(label, value, place, unit if isinstance(unit, str) else None, statistic)


def _our_row(collector: RowCollector, record: _Record, labels: CaseLabels, place: str) -> dict[str, Any]:
    row = {
        name: getattr(labels, name)
        for name in ("model", "backend", "quantization", "time", "commit", "branch")
    }
    for name, value in record.metric.extra.items():
        try:
            row[name] = json_text.value(value) if name in _NOT_TEXT and isinstance(value, str) else value
        except ValueError:
            raise collector.bad(place, f"metric.extra_info.{name} is not JSON") from None
    return row | {"metric": record.metric.name, "value": (record.metric.benchmark_values or [None])[0]}


def write(results: Results) -> list[dict[str, Any]]:
    """The schema has a place for a failure, but none for a warning."""
    failures = [problem for problem in results.problems if problem.severity == "error"]
    return [*map(_row_record, results.rows), *map(_failure_record, failures)]


def _row_record(row: Row) -> dict[str, Any]:
    placed = ("commit", "branch", "model", "backend", "quantization", "metric", "value")
    extra = {
        name: _spelled(value)
        for name, value in row.to_json().items()
        if name not in placed and value is not None and value is not False and value not in ({}, [])
    }
    return _known(
        _frame(row.time),
        head_branch=row.branch,
        head_sha=row.commit,
        benchmark=_known({"name": _OURS, "mode": "inference"}, dtype=row.quantization),
        model=_known({"type": "OSS model"}, name=row.model, backend=row.backend),
        metric={"name": row.metric, "benchmark_values": [row.value], "extra_info": extra},
        runners=_machines(row.device_name or row.device, row.provenance.get("os")),
    )


def _failure_record(problem: Problem) -> dict[str, Any]:
    return _known(
        _frame(problem.time),
        benchmark={"name": _OURS, "mode": "inference"},
        model=_known({"type": "OSS model"}, name=problem.model),
        metric={"name": _FAILURE, "benchmark_values": [0], "extra_info": _known({}, **problem.to_json())},
        runners=_machines(problem.device, None),
    )


def _frame(time: str | None) -> dict[str, Any]:
    try:
        stamp = max(0, int(datetime.fromisoformat(time or "").timestamp()))
    except (ValueError, OverflowError):
        stamp = None
    return _known({"schema_version": "v3", "name": _OURS}, timestamp=stamp)


def _machines(name: str | None, os: str | None) -> list[dict[str, Any]] | None:
    # Where there is no `runners`, the uploader puts in the machine that it runs on.
    return [_known({"name": name}, type=os)] if name else None


def _known(always: dict[str, Any], /, **optional: Any) -> dict[str, Any]:
    return always | {key: value for key, value in optional.items() if value is not None}
