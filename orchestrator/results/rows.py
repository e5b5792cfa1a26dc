"""Normalized results: what every command prints, the history stores and the writers export."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from orchestrator.base.metrics import BASELINE_SPEED, ENERGY, QUALITY
from orchestrator.base.problems import Problem

LAUNCH_HOLD = "launch_hold_s"
"""The key in provenance for the seconds that each round waited after its launch. Absent means none."""
COMMIT_TIME = "commit_time"
"""The key in provenance for when the commit was made, in UTC. It orders commits where git is not at hand."""
UNCOMMITTED = "uncommitted_changes"
"""The key in provenance that is `yes` if tracked files differed from the commit."""
SAFE_THREADS = 4
"""A higher default is tried against this count, because some chips decode far more slowly above it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Row:
    """One metric of one case. What is unknown is None; numbers are finite."""

    time: str | None = None
    run_id: str | None = None
    commit: str | None = None
    series: str
    model: str | None = None
    backend: str | None = None
    quantization: str | None = None
    device: str | None = None
    device_name: str | None = None
    runner: str | None = None
    metric: str
    unit: str | None = None
    value: float
    low: float | None = None
    high: float | None = None
    rounds: int | None = None
    statistic: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """What was used, whether the user set it or not: threads, token counts, input shapes."""
    branch: str | None = None
    tags: tuple[str, ...] = ()
    throttled: bool = False
    """Measured on a hot phone: regression checks skip it."""
    provenance: dict[str, str] = field(default_factory=dict)
    """What may change within a series: model_hash, runtime_version, os, app_build, serial, ..."""
    conditions: tuple[str, ...] = ()
    """The sorted ids of the conditions that stood while it was measured, such as `low-battery`."""

    def to_json(self) -> dict[str, Any]:
        lists = {"tags": list(self.tags), "conditions": list(self.conditions)}
        return {name: getattr(self, name) for name in COLUMNS} | lists


COLUMNS = tuple(f.name for f in fields(Row))


@dataclass
class Results:
    rows: list[Row] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)

    def extend(self, other: Results) -> None:
        self.rows += other.rows
        self.problems += other.problems

    def to_json(self) -> dict[str, Any]:
        return {"rows": [r.to_json() for r in self.rows], "problems": [p.to_json() for p in self.problems]}


@dataclass(frozen=True)
class Labels:
    """What every series is named by, in the order of its name. What is unknown is None."""

    model: str | None = None
    backend: str | None = None
    quantization: str | None = None
    device: str | None = None
    runner: str | None = None


LABELS = tuple(f.name for f in fields(Labels))


@dataclass(frozen=True)
class SeriesKey(Labels):
    """A series in parts. `str()` gives its stored name: `mv2|xnnpack|none|R5CT1|app|threads=2|tokens/s`."""

    workload: tuple[str, ...] = ()
    """The options that change the work, each as `name=value`."""
    metric: str = ""
    """With the statistic, where that makes a series of its own. It is empty in the key of a case."""

    @staticmethod
    @lru_cache(4096)
    def parse(series: str) -> SeriesKey:
        """The reverse of `str()`. For the name of a case, pass `series_key(case)`."""
        *parts, metric = (part.replace("%7C", "|").replace("%25", "%") for part in series.split("|"))
        labels = {name: part or None for name, part in zip(LABELS, parts, strict=False)}
        return SeriesKey(**labels, workload=tuple(parts[len(LABELS) :]), metric=metric)

    def __str__(self) -> str:
        return series_key(self.case, self.metric)

    @property
    def case(self) -> str:
        """The name without its metric."""
        parts = [getattr(self, name) or "" for name in LABELS]
        return "|".join(map(_escape, [*parts, *self.workload]))

    @property
    def variant(self) -> list[str]:
        """What tells it from other series of its model and device: its runner, and its options."""
        return [part for part in (self.runner, *self.workload) if part and part != "app"]

    def with_labels(self, other: Labels) -> SeriesKey:
        """Each label that `other` knows takes the place of this key's."""
        return replace(self, **{name: getattr(other, name) for name in LABELS if getattr(other, name)})


def case_key(
    model: str | None,
    backend: str | None,
    quantization: str | None,
    device: str | None,
    runner: str | None,
    work: Mapping[str, Any] | None = None,
) -> str:
    """Name a case, as in `mv2|xnnpack|none|R5CT1|app|threads=2`. `work` holds the user-set options."""
    workload = tuple(
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in sorted((work or {}).items())
    )
    return SeriesKey(model, backend, quantization, device, runner, workload).case


def series_key(case: str, metric: str = "") -> str:
    return f"{case}|{_escape(metric)}"


def is_series(name: str) -> bool:
    """Whether a name has all the parts of ours. Another tool's `series` column may hold anything."""
    return name.count("|") >= len(LABELS)


def case_of(series: str) -> str:
    """The case whose runs feed a series. It may also name a baseline, quality's inputs or energy's source."""
    case, _, metric = series.rpartition("|")
    if metric in ENERGY:
        return re.sub(r"\|energy_source=[^|]*$", "", case)
    if metric in QUALITY:
        return re.sub(r"(\|quality_[a-z]+=[^|]*)+$", "", case)
    return case.rpartition("|baseline=")[0] or case if metric == BASELINE_SPEED.name else case


def _escape(part: str) -> str:
    # macOS may spell a file's accents as two characters, and that must not start another series.
    return unicodedata.normalize("NFC", part).replace("%", "%25").replace("|", "%7C")


def timestamp(moment: datetime | None = None) -> str:
    """An aware moment (by default, now) as ISO 8601 in UTC."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
