"""The input of github-action-benchmark and of Bencher. Each takes one value of a series per upload."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from orchestrator.base import metrics
from orchestrator.results.rows import Row, SeriesKey

_BENCHMARK_CHARS, _MEASURE_CHARS = 1024, 64


def newest(rows: Sequence[Row]) -> list[Row]:
    latest: dict[str, Row] = {}
    for row in rows:
        if row.series not in latest or (row.time or "") >= (latest[row.series].time or ""):
            latest[row.series] = row
    return list(latest.values())


def github_action(rows: Sequence[Row], better: metrics.Direction) -> list[dict[str, Any]]:
    """The action takes its direction from the file, so a file holds only the metrics that share one."""
    entries = []
    for row in newest(rows):
        if metrics.direction(row.metric, row.unit) == better:
            name, unit = _for_markdown(row.series), _for_markdown(row.unit or row.metric)
            entry: dict[str, Any] = {"name": name, "unit": unit, "value": row.value}
            if row.low is not None and row.high is not None:
                entry["range"] = f"± {row.high / 2 - row.low / 2:.4g}"
            details = {
                "device": row.device_name,
                "statistic": row.statistic,
                "rounds": row.rounds,
                **row.settings,
            }
            if extra := "\n".join(f"{key}: {value}" for key, value in details.items() if value is not None):
                entry["extra"] = extra
            entries.append(entry)
    return entries


def _for_markdown(text: str) -> str:
    """The action puts text unescaped between backticks in a table, where a bar would start a new cell.

    A series already writes its own `%` as `%25`, so two series never get one name.
    """
    return re.sub(r"[¦`\r\n]", lambda found: quote(found[0]), text).replace("|", "¦")


def bencher(rows: Sequence[Row]) -> dict[str, dict[str, dict[str, float]]]:
    """A measure's slug ends in its unit, since Bencher's own `latency` is in nanoseconds."""
    benchmarks: dict[str, dict[str, dict[str, float]]] = {}
    for row in newest(rows):
        case = SeriesKey.parse(row.series).case
        metric = row.series[len(case) + 1 :]  # As it is stored, since Bencher knows a measure by this name.
        measures = benchmarks.setdefault(_fitted(case, _BENCHMARK_CHARS, case), {})
        slug = re.sub(r"[^a-z0-9]+", "-", metric.lower().replace("/", " per ")).strip("-")
        if slug in ("latency", "throughput", "build-time", "file-size"):
            slug += "-reported"
        clash = slug in measures or not slug or not metric.isascii()
        values = {"value": row.value, "lower_value": row.low, "upper_value": row.high}
        measures[_fitted(slug, _MEASURE_CHARS, metric, clash)] = {
            k: v for k, v in values.items() if v is not None
        }
    return benchmarks


def _fitted(name: str, limit: int, identity: str, clash: bool = False) -> str:
    """Shortened if need be, and still apart from every other name."""
    encoded = name.encode("utf-8", "backslashreplace")
    if len(encoded) <= limit and not clash:
        return name
    digest = hashlib.sha256(identity.encode("utf-8", "backslashreplace")).hexdigest()[:8]
    return f"{encoded[: limit - 9].decode(errors='ignore').rstrip('-')}-{digest}".lstrip("-")
