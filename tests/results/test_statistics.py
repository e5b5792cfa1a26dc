import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orchestrator.results import ratios, statistics

times = st.lists(st.floats(1e-6, 1e6), min_size=1, max_size=60)


@given(times)
def test_estimate_lies_within_the_rounds_and_its_interval(values):
    found = statistics.estimate(values)
    assert min(values) <= found.value <= max(values)
    assert (found.low is None) == (len(values) == 1) or 1 < len(values) < 5
    if found.low is not None:
        assert 0 < found.low <= found.value <= found.high < np.inf


@given(times, st.sampled_from([2.0**-10, 4.0, 2.0**20]))
def test_estimate_does_not_depend_on_the_unit(values, factor):
    found, scaled = statistics.estimate(values), statistics.estimate([v * factor for v in values])
    assert scaled.value == pytest.approx(found.value * factor)
    assert scaled.precision == pytest.approx(found.precision, abs=1e-9)


def test_estimate_is_the_trimmed_mean_and_ignores_a_wild_round():
    values = [10.0, 10.2, 9.9, 10.1, 500.0, 9.8, 10.0, 10.3, 9.7, 10.1]
    found = statistics.estimate(values)
    assert found.value == pytest.approx(stats.trim_mean(values, 0.2))
    assert found.high < 10.4


def test_few_rounds_give_the_median():
    found = statistics.estimate([1.0, 9.0, 2.0])
    assert (found.value, found.statistic) == (2.0, "median")


@pytest.mark.parametrize("values", [[2.0, 9.0], [2.0, 2.1, 90.0], [2.0, 2.0, 2.1, 90.0]])
def test_a_few_rounds_far_apart_have_no_interval_but_show_their_spread(values):
    found = statistics.estimate(values)
    assert (found.low, found.high, found.spread > 0.5) == (None, None, True)


def test_a_few_rounds_that_agree_have_an_interval():
    assert 2.1 < statistics.estimate([2.0, 2.1, 2.05]).high < 2.2


def test_wild_rounds_do_not_blow_an_interval_up():
    assert 100 < statistics.estimate([1.0, 1.0, 1.0, 100.0, 100.0]).high < 1000


def test_equal_rounds_give_exactly_their_value():
    found = statistics.estimate([0.1] * 12)
    assert (found.value, found.correlation, found.drift) == (0.1, None, None)
    assert found.precision == pytest.approx(0, abs=1e-12)


def test_interval_of_independent_rounds_holds_about_95_percent():
    random = np.random.default_rng(0)
    found = [statistics.estimate(random.normal(100, 5, 20)) for _ in range(600)]
    assert 0.93 <= np.mean([one.low <= 100 <= one.high for one in found]) <= 0.98


def test_drift_widens_the_interval_to_cover_both_ends():
    values = (np.linspace(100, 120, 30) + np.random.default_rng(0).normal(0, 1, 30)).tolist()
    found = statistics.estimate(values)
    assert found.drift == pytest.approx(0.18, abs=0.03)
    assert found.correlation > 0.5
    assert found.low < 101 and found.high > 119
    assert statistics.estimate(values, widen=False).high < 114


@pytest.mark.parametrize(("count", "percent", "given"), [(99, 90, False), (100, 90, True), (999, 99, False)])
def test_percentile_needs_ten_samples_beyond_it(count, percent, given):
    assert (statistics.percentile([list(range(count))], percent) is not None) == given


def test_percentile_interval_reflects_rounds_not_samples():
    random = np.random.default_rng(0)
    rounds = [random.normal(level, 0.1, 500) for level in random.normal(100, 5, 12)]
    found = statistics.percentile(rounds, 90)
    assert found.value == pytest.approx(np.quantile(np.concatenate(rounds), 0.9))
    assert found.high - found.low > 1


def test_rounds_needed_grows_with_the_square_of_the_precision():
    first = statistics.estimate(np.random.default_rng(1).normal(100, 10, 10), widen=False)
    assert statistics.rounds_needed(first, 0.01) == pytest.approx(
        4 * statistics.rounds_needed(first, 0.02), abs=4
    )


@given(st.lists(st.tuples(st.floats(0.1, 10), st.floats(0.1, 10)), min_size=6, max_size=40))
def test_swapping_the_sides_inverts_the_ratio(pairs):
    a, b = zip(*pairs, strict=True)
    forward, back = ratios.paired(a, b), ratios.paired(b, a).inverse()
    assert (forward.value, forward.low, forward.high) == pytest.approx((back.value, back.low, back.high))
    assert forward.low <= forward.value <= forward.high


@pytest.mark.parametrize("count", [6, 11, 30])
def test_paired_interval_excludes_one_exactly_when_wilcoxon_rejects(count):
    random = np.random.default_rng(count)
    for _ in range(40):
        logs = random.normal(0.5, 1, count)
        ratio = ratios.paired(np.ones(count), np.exp(logs))
        assert (ratio.low > 1 or ratio.high < 1) == (stats.wilcoxon(logs, method="exact").pvalue <= 0.05)


@pytest.mark.parametrize(
    ("value", "low", "high", "better", "expected"),
    [
        (1.05, 1.02, 1.08, "lower", "worse"),
        (1.05, 1.02, 1.08, "higher", "better"),
        (0.95, 0.92, 0.98, "higher", "worse"),
        (1.01, 1.005, 1.015, "lower", "same"),
        (1.02, 0.999, 1.029, "lower", "same"),
        (1.01, 0.98, 1.04, "lower", "inconclusive"),
        (1.012, 1.001, 1.031, "lower", "inconclusive"),
    ],
)
def test_verdict(value, low, high, better, expected):
    assert ratios.verdict(statistics.Estimate(value, low, high, "hodges_lehmann", 30), better) == expected


def test_five_pairs_are_inconclusive_however_large_the_difference():
    assert ratios.verdict(ratios.paired([1] * 5, [9] * 5), "lower") == "inconclusive"
    assert ratios.verdict(ratios.paired([1] * 6, [9] * 6), "lower") == "worse"
