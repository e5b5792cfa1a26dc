"""The metric that a search judges, and its value in one round."""

from __future__ import annotations

import numpy as np

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.results import rounds
from orchestrator.results.record import RoundRecord
from orchestrator.results.summary import PERCENTILES

EXACT = metrics.MODEL_SIZE.name
"""It is read from the files, and needs no round."""
NOT_OF_A_ROUND = (
    metrics.FIRST_LOAD_TIME, metrics.OPERATOR_TIME, metrics.BANDWIDTH, metrics.TIME_TO_THROTTLE,
    metrics.SUSTAINED_SPEED, metrics.BASELINE_SPEED, metrics.LOAD_MEMORY, metrics.RUN_MEMORY,
    metrics.OUTPUT_ERROR, *(metrics.ALL[name] for name in (*metrics.QUALITY, *metrics.ENERGY)),
)  # fmt: skip


def named(text: str, outside_runner: bool) -> str:
    """The label for a name with or without its unit. Another tool's program may have metrics of its own."""
    usable = [metric for metric in metrics.ALL.values() if metric not in NOT_OF_A_ROUND]
    if found := [metric.name for metric in usable if text in (metric.name, metric.stem)]:
        return found[0]
    if outside_runner and text not in metrics.ALL and metrics.direction(text):
        return text
    stems = ", ".join(metric.stem for metric in usable)
    raise UsageError(
        "bad-option", f"--metric {text[:80]} is none that bisect can judge. Choose from {stems}."
    )


def of_round(entry: RoundRecord) -> dict[str, float]:
    """By metric. Only values above zero have a ratio."""
    values = {metric: taken[0] for metric, taken in rounds.values([entry]).items()}
    if (
        entry.reply
        and entry.reply.batch == 1
        and (calls := rounds.samples(entry).get(metrics.INFERENCE_LATENCY.name))
    ):
        values |= zip(PERCENTILES, np.percentile(calls, list(PERCENTILES.values())).tolist(), strict=True)
    return {metric: value for metric, value in values.items() if value > 0}


def higher_is_better(metric: str | None) -> bool:
    return metrics.direction(metric or "") == "higher"
