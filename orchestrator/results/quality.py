"""A case's quality with its intervals, which are taken across passages or inputs, and not across rounds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.results.record import CaseRecord, QualityRecord
from orchestrator.results.statistics import Array, Estimate, t_quantile

KL, TOP1, PERPLEXITY, COSINE = metrics.QUALITY
RANGES = {KL: (0, math.inf), TOP1: (0, 1), PERPLEXITY: (0, math.inf), COSINE: (-1, 1)}
UNQUANTIZED = {KL: 0.05, COSINE: 0.99}
"""Without quantization a model is at least this good, even on a backend that computes in 16 bits."""
RUINED = {KL: 2.0, COSINE: 0.5}
"""Past this, a model has little left in common with its original."""


def estimates(case: CaseRecord) -> dict[str, Estimate]:
    return (
        {metric: _estimate(case.quality, metric) for metric in case.quality.samples} if case.quality else {}
    )


def differences(a: QualityRecord, b: QualityRecord, confidence: float = 0.95) -> dict[str, Estimate]:
    """B less A, sample by sample, since a passage that is hard for one is hard for both.

    Random inputs follow each model's example, and so may differ. Any others must be the same.
    """
    if not _comparable(a, b):
        return {}
    found = {}
    for metric in (metric for metric in a.samples if metric in b.samples):
        first, second = _estimate(a, metric).value, _estimate(b, metric).value
        count = min(len(each.samples[metric]) for each in (a, b))
        if a.inputs_hash == b.inputs_hash:
            half = _half_width(_averaged(b, metric) - _averaged(a, metric), _weights(a, metric), confidence)
        else:
            own = [_half_width(_averaged(one, metric), _weights(one, metric), confidence) for one in (a, b)]
            half = math.hypot(*(each or 0 for each in own)) if count > 1 else None
        low = high = None
        if half is not None and metric == PERPLEXITY:  # Its samples were averaged as logarithms.
            low, high = (second * math.exp(min(change, 100)) - first for change in (-half, half))
        elif half is not None:
            if metric == TOP1 and not a.passages:  # Inputs that all agree leave room for others that do not.
                half = max(half, -math.log(1 - confidence) / count)
            low, high = second - first - half, second - first + half
        found[metric] = Estimate(second - first, low, high, "mean", count)
    return found


def not_compared(a: CaseRecord, b: CaseRecord, side: str) -> list[Problem]:
    if a.quality and b.quality and not _comparable(a.quality, b.quality):
        message = (
            f"The quality of A and {side} was scored on other tokens or inputs, so it has no verdict. Give "
            "both the same text, tokenizer and --context-length, or the same --quality-inputs."
        )
    elif bool(a.quality) != bool(b.quality):
        message = f"Of A and {side}, only one has its quality measured, so that has no verdict. Measure both."
    else:
        return []
    return [Problem("not-compared", "warning", message, b.model, b.device)]


def _comparable(a: QualityRecord, b: QualityRecord) -> bool:
    return a.inputs_hash == b.inputs_hash or a.origin == b.origin == "random inputs"


def problems(record: QualityRecord, quantization: str | None) -> list[Problem]:
    metric = KL if record.passages else COSINE
    value, sign = _estimate(record, metric).value, 1 if metric == KL else -1
    fact = f"Against {record.reference}, {metric} is {value:.3g}"
    if quantization == "none" and sign * value > sign * UNQUANTIZED[metric]:
        message = (
            f"{fact}, though nothing was quantized, so the times are withheld. Either this backend computes "
            "wrongly on this device, or the file was exported from another model. Try -d host to see which."
        )
        return [Problem("output-mismatch", "error", message)]
    if sign * value > sign * RUINED[metric]:
        message = (
            f"{fact}, so its answers have little in common with the original's. Try another quantization or "
            "backend, and check that this is its original."
        )
        return [Problem("quality-lost", "warning", message)]
    return []


def _estimate(record: QualityRecord, metric: str) -> Estimate:
    samples, weights = _averaged(record, metric), _weights(record, metric)
    centre, half = float(np.average(samples, weights=weights)), _half_width(samples, weights)
    figures = [centre] if half is None else [centre, centre - half, centre + half]
    if metric == PERPLEXITY:
        figures = [math.exp(min(figure, 100)) for figure in figures]
    elif metric == TOP1 and not record.passages:
        figures[1:] = _wilson(centre, len(samples))
    value, *bounds = np.clip(figures, *RANGES[metric]).tolist()
    low, high = bounds or (None, None)
    return Estimate(value, low, high, "mean", len(samples))


def _averaged(record: QualityRecord, metric: str) -> Array:
    """The samples on the scale on which their mean is taken."""
    samples = np.array(record.samples[metric], dtype=float)
    return np.log(samples.clip(min=1e-300)) if metric == PERPLEXITY else samples


def _weights(record: QualityRecord, metric: str) -> Sequence[int]:
    return record.passages or [1] * len(record.samples[metric])


def _half_width(samples: Array, weights: Sequence[int], confidence: float = 0.95) -> float | None:
    """Of the interval of a weighted mean. A passage's positions move together, and count as one."""
    if (count := len(samples)) < 2:
        return None
    shares = np.array(weights) / sum(weights)
    residuals = shares * (samples - shares @ samples)
    return t_quantile(count - 1, (1 + confidence) / 2) * math.sqrt(
        float(residuals @ residuals) * count / (count - 1)
    )


def _wilson(share: float, count: int) -> list[float]:
    """An interval that stays honest where every input agrees."""
    spread = t_quantile(math.inf) ** 2 / count
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return [
        min(share, (share + spread / 2 - half) / (1 + spread)),
        max(share, (share + spread / 2 + half) / (1 + spread)),
    ]
