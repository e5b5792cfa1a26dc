"""The launch hold, the default thread count and moving clock caps: the real scheduler on a virtual clock."""

from pathlib import Path

import numpy as np
import pytest

from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, DeviceLostError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.results import comparison, rounds, summary
from orchestrator.results.record import CaseRecord
from orchestrator.runners.base import Findings
from tests import simulated

LATENCY = "inference_latency(ms)"


class Notes(Progress):
    def __init__(self):
        self.lines = []

    def note(self, text):
        self.lines.append(text)


class Bench:
    def __init__(self):
        self.clock, self.notes, self.threads_run = simulated.VirtualClock(), Notes(), []
        self.device = simulated.SimulatedDevice()

    def case(self, call_s=lambda threads: 0.04, *, hold_s=0.0, usual=None, launch_s=0.7, **options):
        """`call_s` is asked once in each round, and `usual` is the device's default thread count."""

        def calls(count):
            self.threads_run.append(runner.default_threads)
            return [call_s(runner.default_threads)] * count

        runner = simulated.SimulatedRunner(self.clock, calls, launch_s, hold_s, usual)
        return simulated.case("m", Options(**options), runner)

    def run(self, *cases, **more):
        record = simulated.measure(list(cases), self.clock, self.device, progress=self.notes, **more)
        results = summary.summarize(record)
        self.problems = {problem.id: problem.message for problem in results.problems}
        self.rows = {row.metric: row for row in results.rows}
        return rounds.timed(record.cases[0])


@pytest.fixture
def bench():
    return Bench()


def noisy(cv):
    random = np.random.default_rng(2)  # Its draws do not happen to look correlated.
    return lambda threads: 0.04 * random.lognormal(0, cv)


@pytest.mark.parametrize("cv", [0, 0.2])
@pytest.mark.parametrize(("launch_s", "longest_s"), [(0.1, 62), (0.7, 70), (2.5, 100)])
def test_a_default_held_run_has_fifteen_rounds_or_what_fits_in_a_minute(bench, cv, launch_s, longest_s):
    assert len(bench.run(bench.case(noisy(cv), hold_s=3, launch_s=launch_s))) >= 15
    assert 50 < bench.clock.now() < longest_s


@pytest.mark.parametrize("options", [{"max_time": 8}, {"precision": 0.5}, {"max_time": 1}])
def test_the_hold_costs_no_round_and_no_call_of_a_time_limit(options):
    shapes = []
    for hold_s in (0, 3):
        bench = Bench()
        timed = bench.run(bench.case(noisy(0.1), hold_s=hold_s, **options))
        shapes.append([(len(entry.reply.warmup_ns), len(entry.reply.samples_ns)) for entry in timed])
    assert shapes[0] == shapes[1]


def test_the_deadline_does_count_the_hold(bench):
    bench.run(bench.case(hold_s=3, rounds=100), deadline=20)
    assert "deadline" in bench.problems
    assert 15 < bench.clock.now() <= 20


def test_advice_gives_the_time_for_the_limit_and_the_holds_apart(bench):
    bench.run(bench.case(hold_s=3, rounds=20, max_time=5, iter=4, warmup=0, launch_s=0.68))
    assert "about 18 s, plus 60 s of launch holds" in bench.problems["rounds-cut"]


@pytest.mark.parametrize(("counts", "said"), [({}, "30 pairs"), ({"iter": 6, "warmup": 3}, "29 more pairs")])
def test_a_held_comparison_keeps_its_pairs_and_says_how_long_they_take(bench, counts, said):
    sides = [bench.case(hold_s=10, **counts) for _ in "ab"]
    assert len(bench.run(*sides, paired=True)) == 30
    assert bench.notes.lines == [f"phone: {said} will take about 11 minutes."]
    assert bench.clock.now() == pytest.approx(11 * 60, rel=0.05)


def test_time_to_throttle_counts_from_the_end_of_the_hold(bench):
    case = bench.case(hold_s=3, sustained=20)
    (entry,) = bench.run(case)
    entry.during = [(2.0, Conditions(thermal_status=0)), (13.8, Conditions(thermal_status=2))]
    assert summary.estimates(case.record)["time_to_throttle(ms)"].value == pytest.approx(10_000, abs=200)


def collapsing(factor):
    return lambda threads: 0.01 * (factor if threads > 4 else 1)


@pytest.mark.parametrize("counts", [{}, {"iter": 3, "warmup": 0}])
@pytest.mark.parametrize(("factor", "chosen"), [(0.7, 7), (1.49, 7), (1.51, 4)])
def test_four_threads_are_taken_only_if_half_again_as_fast(bench, counts, factor, chosen):
    bench.run(bench.case(collapsing(factor), usual=7, rounds=3, **counts))
    assert bench.threads_run == [4, 7, chosen, chosen, chosen]
    assert bench.rows[LATENCY].settings["threads"] == chosen
    assert len(bench.notes.lines) == (chosen == 4)


def test_a_default_of_four_needs_no_trial(bench):
    bench.run(bench.case(usual=4, rounds=2, iter=3, warmup=0))
    assert bench.threads_run == [4, 4]


def test_rounds_are_sized_from_the_pilot_of_the_count_that_was_taken(bench):
    timed = bench.run(bench.case(collapsing(20), usual=7, rounds=1))
    assert len(timed[0].reply.samples_ns) == 25


def test_one_side_that_collapses_gives_both_four_threads(bench):
    sides = [bench.case(collapsing(factor), usual=7, rounds=6) for factor in (0.8, 3)]
    bench.run(*sides, paired=True)
    assert bench.threads_run == [4, 7, 4, 7, *[4] * 12]
    assert {one.threads for one in comparison.compare(*(s.record for s in sides), 1.5, interleaved=True)} == {
        4
    }


@pytest.mark.parametrize("lost_in", [2, 3, 5])
def test_the_count_holds_across_a_lost_connection_and_a_stored_run(bench, lost_in):
    def call_s(threads):
        if len(bench.threads_run) == lost_in:
            raise DeviceLostError("device-lost", "Lost.")
        return collapsing(3)(threads)

    case = bench.case(call_s, usual=7, rounds=4)
    with pytest.raises(DeviceLostError):
        bench.run(case)
    case.record = CaseRecord.model_validate_json(case.record.model_dump_json())
    assert [entry.reply.threads for entry in bench.run(case)] == [4] * 4
    assert len(bench.threads_run) == 2 + 4 + 1


@pytest.mark.parametrize(("hung_after_s", "state"), [(60, "measured"), (2, "failed")])
def test_a_collapse_that_outlasts_the_timeout_is_still_a_collapse(bench, hung_after_s, state):
    def call_s(threads):
        if threads > 4:
            bench.clock.pause(hung_after_s)
            raise DeviceError("app-hung", "No reply.")
        return 0.01

    case = bench.case(call_s, usual=7, rounds=2)
    bench.run(case)
    assert case.record.state == state


def test_saved_runs_with_unlike_default_counts_are_not_comparable(bench):
    sides = [bench.case(collapsing(factor), usual=7, rounds=1) for factor in (1, 3)]
    for side in sides:
        bench.run(side)
    (problem,) = comparison.check_alike(*(comparison.facts(side.record) for side in sides), force=True)
    assert "default thread counts (7 and 4)" in problem.message


class Caps:
    """A phone whose cap is `at_rest`, but `after(number)` for `lasts_s` from the start of each round."""

    def __init__(self, bench, at_rest, after, lasts_s, skin=None, slows=False):
        self.bench, self.at_rest, self.after, self.lasts_s, self.slows = bench, at_rest, after, lasts_s, slows
        self.cap, self.until = at_rest, 0.0
        temperatures = {"skin": skin} if skin else {}
        bench.device.read = lambda: Conditions(
            thermal_status=0,
            temperatures=temperatures,
            clock_caps={"big": self.cap if bench.clock.now() < self.until else at_rest},
        )

    def call_s(self, threads):
        self.cap, self.until = self.after(len(self.bench.threads_run)), self.bench.clock.now() + self.lasts_s
        return 0.04 / (self.cap if self.slows else 1)


@pytest.mark.parametrize(
    ("at_rest", "after", "lasts_s", "skin"),
    [
        pytest.param(0.8, lambda number: 1.0, 1.5, 30, id="raised at launch"),
        pytest.param(0.8, lambda number: 1.0 if number % 3 == 1 else 0.8, 5, 36, id="seen raised at times"),
        pytest.param(1.0, lambda number: 0.8, 4, 36, id="lowered under load"),
        pytest.param(1.0, lambda number: 0.8, 4, None, id="lowered, with no temperature"),
        pytest.param(1.0, lambda number: 0.8 if number % 2 == 0 else 1.0, 4, 36, id="seen lowered at times"),
        pytest.param(1.0, lambda number: 0.8, 1000, 30, id="lowered for good by the first load"),
    ],
)
def test_a_cap_that_moves_with_every_launch_or_load_is_no_throttling(bench, at_rest, after, lasts_s, skin):
    phone, known = Caps(bench, at_rest, after, lasts_s, skin), {"highest_caps": {}, "caps_under_load": {}}
    for calls in (5, 100):
        timed = bench.run(bench.case(phone.call_s, rounds=6, iter=calls, warmup=0), **known)
        assert [entry.throttled for entry in timed] == [False] * 6
        assert sum(entry.waited_s for entry in timed) <= 4


@pytest.mark.parametrize(
    ("at_rest", "usual"),
    [(1.0, 1.0), (1.0, 0.8), (0.8, 1.0), (0.5, 1.0)],
    ids=["plain", "low", "high", "asleep"],
)
def test_a_further_fall_that_slows_a_round_is_throttling(bench, at_rest, usual):
    phone = Caps(bench, at_rest, lambda number: 0.6 if number == 4 else usual, 4, 32, slows=True)
    timed = bench.run(bench.case(phone.call_s, rounds=6))
    assert [entry.throttled for entry in timed] == [False, False, True, False, False, False, False]


@pytest.mark.parametrize(("lasts_s", "skin"), [(40, 36), (40, None), (4, 41)])
def test_a_cap_that_heat_may_have_set_in_the_first_round_is_throttling(bench, lasts_s, skin):
    phone = Caps(bench, 1.0, lambda number: 0.6, lasts_s, skin, slows=True)
    bench.run(bench.case(phone.call_s, rounds=3))
    assert bench.rows[LATENCY].throttled


def test_a_cap_that_one_models_heat_set_is_not_the_next_ones_normal(bench):
    phone, known = (
        Caps(bench, 1.0, lambda number: 0.6, 25, 32, slows=True),
        {"highest_caps": {}, "caps_under_load": {}},
    )
    bench.run(bench.case(phone.call_s, rounds=3), **known)
    bench.run(bench.case(lambda threads: 0.04 / bench.device.read().clock_cap), **known)
    assert (bench.rows[LATENCY].value, bench.rows[LATENCY].throttled) == (pytest.approx(40), False)


def test_a_deep_cap_under_load_is_named_and_is_no_time_to_throttle(bench):
    phone = Caps(bench, 1.0, lambda number: 0.7, 4, 36)
    case = bench.case(phone.call_s, sustained=2)
    bench.run(case)
    assert "clocks-capped" in bench.problems
    assert "time_to_throttle(ms)" not in bench.rows


def test_a_trace_is_announced_with_its_case(bench):
    case = bench.case(rounds=1, trace=Path("t-2.json"))
    case.record.key = "m|xnnpack||phone|app|threads=2"
    case.make_runner(None).finish = lambda folder, progress: Findings(profile={"operators": []})
    bench.run(case)
    assert bench.notes.lines == ["phone: the trace of m (xnnpack, threads=2) is in t-2.json"]
