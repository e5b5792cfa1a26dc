"""The KL divergence from a few logits, against the exact one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp

from orchestrator.export import divergence


def measure(reference, measured, next_tokens=None, seed=0):
    next_tokens = np.zeros(len(reference), int) if next_tokens is None else next_tokens
    expected = divergence.expected(reference, next_tokens, np.random.default_rng(seed))
    listed = np.take_along_axis(measured, expected.ids, 1)
    return divergence.positions(expected, logsumexp(measured, 1), measured.argmax(1), listed)


def exact(reference, measured):
    p, q = log_softmax(reference, 1), log_softmax(measured, 1)
    return (np.exp(p) * (p - q)).sum(1).mean()


@given(st.integers(2, 3000), st.floats(0.1, 6), st.floats(0, 3), st.integers(0, 99))
def test_the_figures_are_those_of_whole_logits_within_the_stated_bound(words, sharpness, damage, seed):
    generator = np.random.default_rng(seed)
    reference = sharpness * generator.normal(size=(8, words))
    measured = reference + damage * generator.normal(size=reference.shape) + 30
    tokens = generator.integers(words, size=8)
    found = measure(reference, measured, tokens, seed)
    # The bound is three standard errors, which a few examples in a thousand may pass.
    assert found.kl.mean() == pytest.approx(exact(reference, measured), abs=1.5 * found.kl_bound + 1e-5)
    assert (found.agrees == (reference.argmax(1) == measured.argmax(1))).all()
    surprise = (log_softmax(reference, 1) - log_softmax(measured, 1))[np.arange(8), tokens]
    assert found.extra_surprise == pytest.approx(surprise, abs=1e-4)
    assert (found.kl_bound == 0) >= (words < divergence.EXACT + divergence.DRAWN)


def test_damage_to_unlikely_tokens_alone_is_counted():
    reference = np.tile(-np.log(np.arange(1, 20_001)), (20, 1))  # Half of the probability is in the tail.
    measured = reference.copy()
    measured[:, 500:] += np.random.default_rng(0).normal(0, 2, (20, 19_500)) - 2
    assert measure(reference, measured).kl.mean() == pytest.approx(exact(reference, measured), rel=0.05)


def test_a_token_that_both_rule_out_costs_nothing_and_equal_logits_agree():
    logits = np.zeros((2, 1000))
    logits[:, 100:] = -np.inf
    found = measure(logits, logits)
    assert (found.kl.tolist(), found.agrees.all()) == (pytest.approx([0, 0], abs=1e-6), True)
    flat = np.zeros((1, 1000))
    assert measure(flat, flat).agrees.all()
