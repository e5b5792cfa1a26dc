"""What a run's page charts for a case: its rounds, their spread and the temperature."""

from __future__ import annotations

from typing import Any

import numpy as np

from orchestrator.results import rounds
from orchestrator.results.summary import CaseSummary

SPREAD = (5, 25, 50, 75, 95)
"""The percentiles of a round's calls that its box shows."""


def chart(case: CaseSummary) -> dict[str, Any] | None:
    """The data that run.js draws, with the headline metric first. None if there is nothing to draw."""
    drawn = [metric for metric in rounds.counted_values(case.record) if metric in case.rows]
    if not drawn:
        return None
    headline = rounds.headline(drawn)
    rows = [case.rows[metric] for metric in sorted(drawn, key=lambda metric: metric != headline)]
    timed, counted = rounds.timed(case.record), set(map(id, rounds.counted(case.record)))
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
        "timeline": case.timeline,
    }


def _spread(samples: list[float] | None) -> list[float] | None:
    return [float(f"{value:.6g}") for value in np.percentile(samples, SPREAD)] if samples else None
