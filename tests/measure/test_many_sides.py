"""The turns, the intervals and the token counts of a comparison with several sides."""

import numpy as np
import pytest
from scipy import stats

from orchestrator.measure.policies import default_turns
from orchestrator.options import Options
from orchestrator.results import ratios, rounds
from orchestrator.runners.base import Findings
from tests import simulated
from tests.measure.test_scheduler import Bench


def test_five_sides_have_the_same_mean_place_in_every_two_turns():
    bench = Bench()
    bench.run(*(bench.case(name, iter=1, warmup=0) for name in "abcde"), paired=True)
    blocks = ["".join(bench.log[start : start + 10]) for start in range(0, len(bench.log), 10)]
    assert (len(bench.log), default_turns(2)) == (5 * 50, 30)
    assert all(block == block[::-1] and set(block) == set("abcde") for block in blocks)
    assert len(set(blocks)) > 15


@pytest.mark.parametrize(("sides", "max_time", "limit_s"), [(2, None, 600), (5, None, 2400), (3, 300, 600)])
def test_the_time_limit_grows_with_the_sides(sides, max_time, limit_s):
    bench = Bench()
    cases = [bench.case(str(number), call_s=9, max_time=max_time) for number in range(sides)]
    turns = len(rounds.timed(bench.run(*cases, paired=True)))
    assert 0.8 * limit_s < bench.clock.now() <= limit_s and turns % 2 == 0


@pytest.mark.parametrize("sides", [3, 5, 26])
def test_an_interval_excludes_one_exactly_when_wilcoxon_rejects_at_its_share_of_5_percent(sides):
    random, fewest = np.random.default_rng(sides), ratios.fewest_pairs(sides)
    for count in random.integers(fewest, 30, 20):
        logs = random.normal(0.7, 1, count)
        ratio = ratios.paired(np.ones(count), np.exp(logs), sides=sides)
        rejects = stats.wilcoxon(logs, method="exact").pvalue <= 0.05 / (sides - 1)
        assert (ratio.low > 1 or ratio.high < 1) == rejects
    assert ratios.paired([1] * fewest, [2] * fewest, sides=sides).low == pytest.approx(2)
    assert ratios.paired([1] * (fewest - 1), [2] * (fewest - 1), sides=sides).low is None


def test_the_intervals_of_saved_runs_widen_too():
    a, b = np.random.default_rng(1).lognormal(0, 0.03, (2, 30))
    two, five = (
        np.log(found.high / found.value) for found in (ratios.unpaired(a, b, sides=n) for n in (2, 5))
    )
    assert five / two == pytest.approx(stats.t.ppf(1 - 0.025 / 4, 17) / stats.t.ppf(0.975, 17))


def llm(bench, name, own_counts, **options):
    """A side that takes these counts unless its options name others."""

    def make_runner(device):
        used = {
            key: getattr(case.options, key) or count for key, count in zip(names, own_counts, strict=True)
        }
        runner = simulated.SimulatedRunner(bench.clock, lambda count: [0.01] * count)
        runner.prepare = lambda progress: Findings(settings=used)
        return runner

    names = ("prompt_tokens", "max_new_tokens")
    case = simulated.case(name, Options(rounds=1, iter=1, warmup=0, **options), make_runner)
    return case


def counts_after_a_run(bench, *cases):
    bench.run(*cases, paired=True)
    return [(case.record.settings["prompt_tokens"], case.record.settings["max_new_tokens"]) for case in cases]


def test_every_llm_gets_the_first_programs_prompt_length_and_the_fewest_new_tokens():
    bench = Bench()
    gguf = llm(bench, "gguf", (512, 128), runner="llama-bench")
    cases = gguf, llm(bench, "long", (12, 64)), llm(bench, "short", (15, 16))
    assert counts_after_a_run(bench, *cases) == [(12, 16)] * 3
    assert gguf.record.key.endswith("max_new_tokens=16|prompt_tokens=12")


def test_a_prompt_that_the_user_wrote_is_never_replaced():
    bench = Bench()
    cases = (llm(bench, name, (count, 64), prompt="Hi") for name, count in (("a", 2), ("b", 3)))
    assert counts_after_a_run(bench, *cases) == [(2, 64), (3, 64)]


def test_without_a_program_of_ours_the_first_side_sets_the_counts():
    bench = Bench()
    cases = llm(bench, "a", (128, 64), runner="llama-bench"), llm(bench, "b", (256, 32), runner="litert-lm")
    assert counts_after_a_run(bench, *cases) == [(128, 64)] * 2
