"""A single run's page: for each case its figures, its rounds, their spread and the temperature."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from orchestrator.report import series_wording as words
from orchestrator.report import wording
from orchestrator.results import rounds, summary, sustained
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.results.rows import Row, case_of, series_key

SPREAD = (5, 25, 50, 75, 95)
"""The percentiles of a round's calls that its box shows."""


def content(run: RunRecord) -> dict[str, Any]:
    results = summary.summarize(run)
    left, cases = deque(results.rows), []
    for case in run.cases:
        # Rows come in the order of the cases, two of which share a key when builds are compared.
        rows: dict[str, Row] = {}
        while rounds.counted(case) and left and case_of(left[0].series) == case.key:
            if left[0].metric in rows:
                break
            rows[left[0].metric] = left[0]
            left.popleft()
        problems = [problem for problem in results.problems if problem.case == case.key]
        cases.append(_case(case, rows) | {"problems": list(dict.fromkeys(problems))})
    return {"cases": cases, "problems": [problem for problem in results.problems if problem.case is None]}


def _case(case: CaseRecord, rows: dict[str, Row]) -> dict[str, Any]:
    names = ("model", "backend", "quantization", "device", "device_name")
    labels = Row(series=series_key(case.key, ""), metric="", value=0, **{n: getattr(case, n) for n in names})
    drawn = [metric for metric in summary.round_values(case) if metric in rows]
    headline = rounds.headline(drawn)
    drawn.sort(key=lambda metric: metric != headline)
    return {
        "record": case,
        "subject": words.subject(labels),
        "variant": words.variant(labels),
        "device": wording.device(labels),
        "rows": list(rows.values()),
        "metrics": drawn,
        "data": _data(case, [rows[metric] for metric in drawn]) if drawn else None,
    }


def _data(case: CaseRecord, rows: list[Row]) -> dict[str, Any]:
    timed, counted = rounds.timed(case), set(map(id, rounds.counted(case)))
    samples = [rounds.samples(entry) for entry in timed]
    return {
        "rounds": [
            {
                "throttled": entry.throttled,
                "counted": id(entry) in counted,
                "before": entry.before.temperature,
                "after": entry.after.temperature,
                "status": entry.after.thermal_status,
            }
            for entry in timed
        ],
        "metrics": [
            {
                "name": row.metric,
                "value": row.value,
                "low": row.low,
                "high": row.high,
                "spread": [_spread(taken.get(row.metric)) for taken in samples],
            }
            for row in rows
        ],
        "timeline": sustained.timeline(case),
    }


def _spread(samples: list[float] | None) -> list[float] | None:
    return [float(f"{value:.6g}") for value in np.percentile(samples, SPREAD)] if samples else None
