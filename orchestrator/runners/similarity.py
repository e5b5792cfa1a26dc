"""How close a tensor model's outputs are to the original's, call by call."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from orchestrator.base import metrics
from orchestrator.base.errors import PocketbenchError
from orchestrator.export.arrays import Array


def of_calls(pairs: Sequence[tuple[Array, Array]], mask: Array | None, classifier: bool) -> dict[str, Array]:
    """Each pair is one output of every call: the device's, and the original's. `mask` is 0 at padding."""
    if any(measured.size != expected.size for measured, expected in pairs):
        raise PocketbenchError(
            "output-mismatch", "The device's outputs have other shapes than the original's. Check the export."
        )
    pairs = [(measured.reshape(expected.shape), expected) for measured, expected in pairs]
    cosines = [_cosines(measured, expected, mask) for measured, expected in pairs]
    found = {metrics.COSINE_SIMILARITY.name: cosines[np.argmin([each.mean() for each in cosines])]}
    if classifier:
        ((measured, expected),) = pairs
        found[metrics.TOP1_AGREEMENT.name] = (measured.argmax(-1) == expected.argmax(-1)).reshape(-1) * 1.0
    return found


def _cosines(measured: Array, expected: Array, mask: Array | None) -> Array:
    if expected[0].size == 1:
        return _across_calls(measured.reshape(-1), expected.reshape(-1))
    if mask is not None and expected.shape[: mask.ndim] == mask.shape and expected.ndim > mask.ndim:
        # Nobody reads what a model says of the padding.
        return np.array(
            [_cosine(x[real != 0], y[real != 0]) for x, y, real in zip(measured, expected, mask, strict=True)]
        )
    return np.array(list(map(_cosine, measured, expected)))


def _across_calls(measured: Array, expected: Array) -> Array:
    """The cosine of two single numbers is only their sign, so all the calls' numbers make one vector.

    Each call gets its share of that cosine, by the jackknife, so that it has an interval like any other.
    """
    without = np.array(
        [_cosine(np.delete(measured, call), np.delete(expected, call)) for call in range(len(expected))]
    )
    return np.asarray(_cosine(measured, expected) + (len(expected) - 1) * (without.mean() - without))


def _cosine(measured: Array, expected: Array) -> float:
    """NaN if the device gave NaN or infinity where the original has a number."""
    finite = np.isfinite(expected)
    x, y = (np.asarray(values)[finite].astype(np.float64) for values in (measured, expected))
    if not np.isfinite(x).all():
        return np.nan
    lengths = np.linalg.norm(x) * np.linalg.norm(y)
    return float(np.clip(x @ y / lengths, -1, 1)) if lengths else float(np.array_equal(x, y))
