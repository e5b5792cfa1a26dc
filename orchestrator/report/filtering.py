"""The labels by which a page's filters show or hide its parts."""

from __future__ import annotations

from orchestrator.base.problems import Problem
from orchestrator.report import wording
from orchestrator.report.account import Labels
from orchestrator.results.rows import LABELS, SeriesKey, series_key


def of_series(series: str, metric: str | None = None) -> Labels:
    """Without `metric`, the part stays whichever metric is chosen."""
    key = SeriesKey.parse(series)
    labels = {name: getattr(key, name) or "" for name in LABELS} | ({"metric": metric} if metric else {})
    return {name: wording.printable(value) for name, value in labels.items()}


def of_case(case: str) -> Labels:
    return of_series(series_key(case))


def of_failure(case: str | None, model: str | None, device: str | None) -> Labels:
    """An export fails for every phone, and a lost phone for every model: what is not named matches all."""
    named = {"model": wording.printable(model or ""), "device": wording.printable(device or "")}
    labels = (item for each in (named, of_case(case or "")) for item in each.items())
    return {name: value for name, value in labels if value}


def of_problem(problem: Problem) -> Labels:
    return of_failure(problem.case, problem.model, problem.device)
