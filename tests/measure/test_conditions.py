"""A round under other conditions than the rest is taken again, and a condition that stands is on the row."""

from dataclasses import replace

import pytest

from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Environment
from orchestrator.options import Options
from orchestrator.results import comparison, rounds
from orchestrator.results.summary import summarize
from tests import simulated
from tests.measure.test_scheduler import LATENCY, Bench
from tests.report.test_run_report import run_with_every_part

NO_PILOT = {"iter": 3, "warmup": 0}
INSIDE = {
    "app-not-in-front": {"in_front": False},
    "debuggable-build": {"debuggable": True},
    "low-battery": {"battery_percent": 9},
    "memory-pressure": {"major_faults": 4000},
    "power-saving": {"power_saving": True},
}


@pytest.fixture
def bench():
    return Bench()


def held_back(bench, when, condition="power-saving", name="m", **options):
    """A case that is twice as slow, under that condition, in those of its own rounds that `when` names."""

    def is_held():
        return when(bench.log.count(name))

    case = bench.case(name, on_round=lambda number: 1 + is_held(), **NO_PILOT, **options)
    runner = case.make_runner(None)
    plain_round = runner.round

    def round(counts):
        outcome = plain_round(counts)
        if is_held() and condition == "minibench":
            return replace(outcome, problems=(Problem("app-not-in-front", "warning", "Behind."),))
        if is_held():
            outcome.reply.environment = Environment(**INSIDE[condition])
        return outcome

    runner.round = round
    return case


@pytest.mark.parametrize("condition", [*INSIDE, "minibench"])
@pytest.mark.parametrize("odd", [1, 2, 3])
def test_an_odd_round_is_left_out_and_taken_again(bench, condition, odd):
    case = bench.run(held_back(bench, lambda number: number == odd, condition, rounds=3))
    row = bench.rows["m", LATENCY]
    assert (len(case.rounds), row.rounds, row.value, row.conditions) == (4, 3, pytest.approx(10), ())
    assert list(bench.problems) == ["odd-rounds-excluded"]


def test_a_round_is_taken_again_at_most_twice(bench):
    case = bench.run(held_back(bench, lambda number: number >= 8, rounds=8))
    assert (len(case.rounds), bench.rows["m", LATENCY].rounds) == (10, 7)


@pytest.mark.parametrize("condition", INSIDE)
@pytest.mark.parametrize(("first", "taken"), [(1, 6), (2, 7)])
def test_a_condition_that_stands_is_on_the_row(bench, condition, first, taken):
    case = bench.run(held_back(bench, lambda number: number >= first, condition, rounds=6))
    row = bench.rows["m", LATENCY]
    assert (len(case.rounds), row.value, row.conditions) == (taken, pytest.approx(20), (condition,))
    assert condition in bench.problems


@pytest.mark.parametrize("runner", ["shell", "binary"])
def test_a_runner_with_no_window_is_not_held_back_by_being_behind(bench, runner):
    case = held_back(bench, lambda number: number > 1, "app-not-in-front", rounds=3)
    case.record.runner = runner
    assert (len(bench.run(case).rounds), bench.rows["m", LATENCY].conditions) == (3, ())


def verdict(bench):
    (found,) = [one for one in comparison.compare(*bench.record.cases, 1.5, interleaved=True) if one.headline]
    return found.pairs, found.verdict, found.high


def test_an_odd_round_takes_its_pair_out(bench):
    b = held_back(bench, lambda number: number == 3, name="b", rounds=6)
    bench.run(bench.case("a", rounds=6, **NO_PILOT), b, paired=True)
    assert (len(rounds.timed(b.record)), *verdict(bench)) == (7, 6, "same", 1)


def test_a_verdict_stands_under_a_condition_and_names_it(bench):
    bench.run(*(held_back(bench, bool, name=name, rounds=6) for name in "ab"), paired=True)
    assert (verdict(bench), list(bench.problems)) == ((6, "same", 1), ["power-saving"])


def test_a_ratio_has_the_conditions_of_its_baseline_too(bench):
    case, baseline = bench.case("new", rounds=6, **NO_PILOT), held_back(bench, bool, name="old", rounds=6)
    case.record.baseline = 1
    bench.run(case, baseline)
    assert bench.rows["new", LATENCY].conditions == ()
    assert bench.rows["new", "speed_vs_baseline(ratio)"].conditions == ("power-saving",)


def with_baseline(bench):
    case, baseline = (bench.case(name, rounds=6, **NO_PILOT) for name in ("new", "old"))
    case.record.baseline = 1
    bench.run(case, baseline)
    return baseline.record


def ratio_rows(bench):
    return [row for row in summarize(bench.record).rows if row.metric == "speed_vs_baseline(ratio)"]


def test_a_ratio_to_a_throttled_baseline_is_throttled(bench):
    for entry in with_baseline(bench).rounds:
        entry.throttled = True
    assert [row.throttled for row in ratio_rows(bench)] == [True]


def test_a_baseline_whose_outputs_are_wrong_gives_no_ratio(bench):
    with_baseline(bench).problems.append(Problem("output-mismatch", "error", "Wrong."))
    assert ratio_rows(bench) == []


def test_a_figure_with_no_warmup_says_so_on_its_row(bench):
    bench.run(bench.case(call_s=3, max_time=1))
    assert bench.rows["m", LATENCY].conditions == ("no-warmup",)


def test_a_figure_that_is_slow_for_want_of_warmup_says_so_on_its_row(bench):
    runner = simulated.SimulatedRunner(
        bench.clock, lambda count: [0.01 + 0.02 * 0.99**n for n in range(count)]
    )
    bench.run(simulated.case("m", Options(rounds=3), runner))
    row = bench.rows["m", LATENCY]
    assert (row.value > 12, row.conditions) == (True, ("warmup-unsettled",))


def test_an_early_end_is_a_condition_of_the_generate_time_alone():
    run = run_with_every_part()
    run.cases[-1].settings["max_new_tokens"] = 64
    marked = {row.metric: row.conditions for row in summarize(run).rows if row.conditions}
    assert marked == {"generate_time(ms)": ("stopped-early",)}
