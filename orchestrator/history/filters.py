"""Which part of a history is meant. The same filters apply to the store and to files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.options.reading import FilterOptions
from orchestrator.results.rows import Row, SeriesKey, series_key, timestamp


class Dated(NamedTuple):
    """When a problem happened, and to what code."""

    time: str | None
    run_id: str | None
    commit: str | None
    branch: str | None
    tags: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Filters(FilterOptions):
    """The filters, with `since` and `until` in ISO 8601."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Filters:
        """From flags or keyword arguments, each a text or a list of them."""
        known = [field.name for field in fields(cls)]
        checked: dict[str, Any] = {}
        for name, value in values.items():
            if name not in known:
                raise UsageError("bad-option", f"'{name}' is not a filter. Use {', '.join(known)}.")
            if value is not None and name in ("since", "until"):
                checked[name] = _bound(name, value)
            elif value is not None:
                checked[name] = tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)
                if not all(map(str.strip, checked[name])):  # As an unset shell variable gives.
                    raise UsageError("bad-option", f"--{name} is empty. Give it a value, or leave it out.")
        return cls(**checked)

    @property
    def empty(self) -> bool:
        return self == Filters()

    @property
    def picks_runs(self) -> bool:
        return bool(self.run or self.commit or self.branch or self.tag or self.since or self.until)

    @property
    def on_any_branch(self) -> Filters:
        return replace(self, branch=())

    @property
    def of_any_series(self) -> Filters:
        return replace(self, series=(), model=(), device=(), backend=(), quant=(), metric=())

    def admits_series(self, row: Any) -> bool:
        """For a `Row`, or anything with its labels."""
        return (
            matches(self.series, row.series)
            and matches(self.model, row.model)
            and matches(self.device, row.device, row.device_name)
            and matches(self.backend, row.backend)
            and matches(self.quant, row.quantization)
            and matches_metric(self.metric, row.metric)
        )

    def admits_run(self, row: Row | Dated) -> bool:
        return (
            self._admits_time(row.time)
            and matches(self.run, row.run_id)
            and matches([f"{prefix}*" for prefix in self.commit], row.commit)
            and matches(self.branch, row.branch)
            and matches(self.tag, *row.tags)
        )

    def admits_problem(self, problem: Problem, cases: set[str]) -> bool:
        """A problem has few labels of its own, so it also follows the cases whose series matched."""
        if problem.case in cases:
            return True
        if self.metric:
            return False
        key = SeriesKey.parse(series_key(problem.case or ""))
        return (
            matches(self.series, problem.case, series_key(problem.case or ""))
            and matches(self.model, problem.model)
            and matches(self.device, problem.device)
            and matches(self.backend, key.backend or "")
            and matches(self.quant, key.quantization or "")
        )

    def _admits_time(self, moment: str | None) -> bool:
        if not (self.since or self.until):
            return True
        return moment is not None and (self.since or moment) <= moment <= (self.until or moment)


def matches(patterns: Iterable[str], *texts: str | None) -> bool:
    if not patterns:
        return True
    return any(_pattern(p).fullmatch(text) for p in patterns for text in texts if text is not None)


def matches_metric(patterns: Iterable[str], metric: str) -> bool:
    """The unit may be left off, since a shell wants its brackets quoted."""
    return matches(patterns, metric, metric.partition("(")[0])


@lru_cache(256)
def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, re.split(r"\*+", text))), re.DOTALL)


def _bound(name: str, value: str | date) -> str:
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        if days := re.fullmatch(r"(\d{1,5})d", text):
            return timestamp(datetime.now(UTC) - timedelta(days=int(days[1])))
        moment = datetime.fromisoformat(text)
        if name == "until" and len(text) <= len("2026-01-31"):
            moment = datetime.combine(moment, time.max)
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise UsageError(
            "bad-option",
            f"--{name} cannot be {text!r:.80}. Give a date (2026-01-31), a time (2026-01-31T02:00Z) or a "
            "number of days ago (30d).",
        ) from None
