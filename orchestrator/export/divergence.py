"""KL divergence from a few of a vocabulary's logits, so that whole logits never cross the cable.

KL is the sum of p * (log p - log q) over the vocabulary. The reference's likeliest tokens are summed exactly.
The rest of the sum is estimated without bias from tokens that are drawn in proportion to p.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from orchestrator.export.arrays import Array

EXACT = 128
DRAWN = 127
BOUND_SIGMAS = 3


@dataclass(frozen=True)
class Expected:
    """What the reference predicts. Each array has a row for each position."""

    ids: Array
    """The text's real next token, then the likeliest tokens from the top down, and then the drawn ones."""
    weights: Array
    """The probability that each id stands for."""
    log_probabilities: Array


@dataclass(frozen=True)
class Positions:
    """For each position, how the measured model differs."""

    kl: Array
    kl_variance: Array
    """The variance that drawing adds to `kl`."""
    agrees: Array
    extra_surprise: Array
    """The real next token's negative log probability, less the reference's."""

    @property
    def kl_bound(self) -> float:
        """The mean of `kl` lies within this of the exact value, at three standard errors."""
        return BOUND_SIGMAS * float(np.sqrt(self.kl_variance.sum())) / len(self.kl)


def expected(logits: Array, next_tokens: Array, generator: np.random.Generator) -> Expected:
    rows = [_row(row, token, generator) for row, token in zip(logits, next_tokens, strict=True)]
    ids, weights, logs = (np.stack(column) for column in zip(*rows, strict=True))
    return Expected(ids.astype(np.int32), weights.astype(np.float32), logs.astype(np.float32))


def _row(logits: Array, next_token: int, generator: np.random.Generator) -> tuple[Array, Array, Array]:
    shifted = logits.astype(np.float64) - logits.max()
    p = np.exp(shifted)
    log_p, p = shifted - np.log(p.sum()), p / p.sum()
    count = len(p) if len(p) < EXACT + DRAWN else EXACT
    top = np.union1d(np.argpartition(p, -count)[-count:], [p.argmax()])
    top = top[np.argsort(-p[top], kind="stable")][:count]  # Of equal ones the first leads, as in argmax.
    ids, weights = np.append(next_token, top), np.append(0, p[top])
    if count < len(p):
        p[top] = 0
        rest = np.cumsum(p)
        # One draw from each equal share of the rest errs less than as many draws from all of it.
        points = (np.arange(DRAWN) + generator.random(DRAWN)) * rest[-1] / DRAWN
        drawn = np.searchsorted(rest, points, side="right").clip(max=len(p) - 1)
        ids, weights = np.append(ids, drawn), np.append(weights, np.full(DRAWN, rest[-1] / DRAWN))
    return ids, weights, log_p[ids]


def positions(reference: Expected, log_sum_exp: Array, argmax: Array, logits: Array) -> Positions:
    """`logits` are the measured model's, at the reference's ids."""
    with np.errstate(invalid="ignore"):  # A token that both models rule out gives NaN, and has no weight.
        gaps = reference.log_probabilities - (logits.astype(np.float64) - log_sum_exp[:, None])
        terms = np.where(reference.weights > 0, reference.weights * gaps, 0)
        drawn = terms[:, -DRAWN:]
        was_drawn = reference.ids.shape[1] == 1 + EXACT + DRAWN
        variance = DRAWN * drawn.var(axis=1, ddof=1) if was_drawn else np.zeros(len(terms))
    return Positions(terms.sum(axis=1), variance, argmax == reference.ids[:, 1], gaps[:, 0])
