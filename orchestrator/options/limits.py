"""A limit on a metric, such as `tokens/s>=20`, read as people type it."""

from __future__ import annotations

import difflib
import math
import re
from dataclasses import dataclass
from typing import Literal

from orchestrator.base import metrics

MAX_LENGTH = 200
EXAMPLE = "as in 'tokens/s>=20' or 'peak_memory<=900'"

_METRICS = {metric.stem: metric for metric in metrics.ALL.values()}
_UNIT_SPELLINGS = {"mib": "mb", "tok/s": "tokens/s", "x": "ratio"}
_SIGN = re.compile(r"=[<>]|[<>]\s*=?|[≤≥]")
_METRIC_AND_UNIT = re.compile(r"(.*?)\s*(?:\(\s*([^()]*?)\s*\))?", re.DOTALL)
_NUMBER_AND_UNIT = re.compile(r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?)\s*([a-zµμ%/]*)")


@dataclass(frozen=True)
class Limit:
    metric: str
    """With its unit, as rows name it."""
    sign: Literal[">=", "<="]
    bound: float

    def __str__(self) -> str:
        """The one spelling that is stored and shown. `parse` reads it back exactly."""
        return f"{self.metric}{self.sign}{repr(self.bound).removesuffix('.0')}"

    def allows(self, value: float) -> bool:
        return value >= self.bound if self.sign == ">=" else value <= self.bound


def parse(text: str) -> Limit:
    """Raises `ValueError` with the cause and the next step, worded to follow a colon."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is over {MAX_LENGTH} characters long. Give one limit, {EXAMPLE}")
    text = text.lower().strip().strip("'\"")  # Windows's cmd.exe passes single quotes on.
    signs = _SIGN.findall(text)
    if not signs:
        unquoted = "" if "=" in text else "Without quotes, a shell takes > and < for files. "
        raise ValueError(f"it has no >= or <=. {unquoted}Write the limit in quotes, {EXAMPLE}")
    if len(signs) > 1:
        raise ValueError(f"it has {len(signs)} comparisons. Give each as a limit of its own, {EXAMPLE}")
    name, number = (side.strip() for side in _SIGN.split(text))
    metric = find_metric(name)
    found = _NUMBER_AND_UNIT.fullmatch(number)
    if not found or not math.isfinite(bound := float(found[1])):
        raise ValueError(f"it must end in a number of 0 or more with no commas, {EXAMPLE}")
    _check_unit(metric, found[2])
    return Limit(metric.name, ">=" if {">", "≥"} & set(signs[0]) else "<=", bound)


def find_metric(text: str) -> metrics.Metric:
    """The metric that a name means, with or without its unit. Raises `ValueError` as `parse` does."""
    parts = _METRIC_AND_UNIT.fullmatch(text.lower().strip())
    assert parts  # Any text matches.
    stem = re.sub(r"[\s-]+", "_", parts[1])
    if metric := _METRICS.get(stem):
        _check_unit(metric, parts[2])
        return metric
    if not re.search("[a-z]", stem):
        raise ValueError(f"it must begin with a metric, {EXAMPLE}")
    # Part of a name, such as `latency`, most likely means the shortest name that holds it.
    holding = sorted((name for name in _METRICS if stem in name), key=len)
    near = holding or difflib.get_close_matches(stem, _METRICS, 1)
    advice = f"Did you mean '{near[0]}'?" if near else f"Use one of {', '.join(_METRICS)}"
    raise ValueError(f"no metric is named {stem!r}. {advice}")


def _check_unit(metric: metrics.Metric, unit: str | None) -> None:
    if unit and _UNIT_SPELLINGS.get(unit, unit) != metric.unit:
        raise ValueError(
            f"the unit of {metric.stem} is {metric.unit}, not {unit!r}. Give the number in that unit"
        )
