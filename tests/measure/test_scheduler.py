"""The real scheduler, with a simulated runner on a virtual clock."""

from dataclasses import replace

import numpy as np
import pytest

from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, DeviceLostError, TransientError
from orchestrator.options import Options
from orchestrator.report import run as run_report
from orchestrator.results import comparison, rounds, summary, sweeps
from tests import simulated

LATENCY = "inference_latency(ms)"


class Bench:
    def __init__(self):
        self.clock, self.log = simulated.VirtualClock(), []
        self.random = np.random.default_rng(0)
        self.conditions = Conditions()
        self.device = simulated.SimulatedDevice(read=lambda: self.conditions)

    def case(self, name="m", call_s=0.01, cv=0.0, on_round=None, **options):
        def calls(count):
            self.log.append(name)
            factor = (on_round(len(self.log)) if on_round else None) or 1
            return [call_s * factor * (1 + cv * self.random.normal())] * count

        return simulated.case(name, Options(**options), simulated.SimulatedRunner(self.clock, calls))

    def run(self, *cases, **more):
        self.record = simulated.measure(list(cases), self.clock, self.device, **more)
        self.results = summary.summarize(self.record)
        self.problems = {problem.id: problem for problem in self.results.problems}
        self.rows = {(row.model, row.metric): row for row in self.results.rows}
        return self.record.cases[0]


@pytest.fixture
def bench():
    return Bench()


def test_steady_model_stops_early_with_the_right_figure(bench):
    case = bench.run(bench.case(cv=0.002))
    assert len(rounds.timed(case)) == 15
    assert bench.rows["m", LATENCY].value == pytest.approx(10, rel=0.003)
    assert bench.clock.now() < 20


def test_noisy_model_runs_for_half_a_minute_and_says_what_would_reach_the_precision(bench):
    bench.random = np.random.default_rng(2)  # Its draws do not happen to look correlated.
    bench.run(bench.case(cv=0.2))
    assert 27 < bench.clock.now() <= 30.5
    assert "--rounds" in bench.problems["precision-not-reached"].message
    assert "noisy" in bench.problems


def test_advice_never_names_a_flag_in_use(bench):
    bench.run(bench.case(cv=0.2, rounds=12, precision=0.5, fixed_performance=True, threads=2))
    assert {"precision-not-reached", "noisy"} <= set(bench.problems)
    for flag in ("--rounds", "--precision", "--fixed-performance", "--threads"):
        assert not any(flag in problem.message for problem in bench.problems.values())


def test_number_of_rounds_is_fixed_once_from_the_first_stage(bench):
    case = bench.run(bench.case(cv=0.05, precision=1, max_time=1000))
    assert len(rounds.timed(case)) == case.planned_rounds > 100
    assert (bench.rows["m", LATENCY].high / bench.rows["m", LATENCY].value) < 1.01


def test_counts_that_the_user_gives_are_used_with_no_pilot(bench):
    case = bench.run(bench.case(rounds=3, iter=7, warmup=2))
    assert [(r.role, len(r.reply.warmup_ns), len(r.reply.samples_ns)) for r in case.rounds] == [
        ("timed", 2, 7)
    ] * 3


def test_short_calls_are_batched_and_get_no_percentile(bench):
    case = bench.run(bench.case(call_s=3e-6, rounds=3))
    assert case.settings["batch"] == 34
    assert bench.rows["m", LATENCY].value == pytest.approx(0.003)
    assert ("m", "inference_latency_p90(ms)") not in bench.rows


def test_slow_model_is_bounded_in_time(bench):
    case = bench.run(bench.case(call_s=3))
    assert len(rounds.timed(case)) == 6
    assert bench.clock.now() < 60


def test_pilot_that_uses_up_the_time_is_the_first_round(bench):
    case = bench.run(bench.case(call_s=3, max_time=1))
    assert [entry.role for entry in case.rounds] == ["timed"]
    assert bench.rows["m", LATENCY].low is None
    assert "no-warmup" in bench.problems


def test_warmup_lasts_until_the_times_settle(bench):
    runner = simulated.SimulatedRunner(bench.clock, lambda count: ([0.004] * 60 + [0.001] * count)[:count])
    case = bench.run(simulated.case("m", Options(rounds=3), runner))
    assert 59 <= case.settings["warmup"] < 120
    assert bench.rows["m", LATENCY].value == pytest.approx(1)
    assert bench.rows["m", LATENCY].settings["warmup_ms"] > 230


def test_times_that_keep_falling_are_unsettled():
    assert not rounds.settling(np.linspace(2, 1, 100).tolist()).settled
    assert rounds.settling(np.linspace(1, 2, 100).tolist()) == rounds.Settling(0, True)


def test_comparison_is_balanced_in_every_two_turns_and_randomized(bench):
    bench.run(bench.case("a"), bench.case("b"), paired=True)
    blocks = ["".join(bench.log[start : start + 4]) for start in range(2, 62, 4)]
    assert len(bench.log) == 62
    assert set(blocks) == {"abba", "baab"}


def test_comparison_shortens_rounds_before_it_cuts_pairs(bench):
    case = bench.run(bench.case("a", max_time=54), bench.case("b", max_time=54), paired=True)
    assert len(rounds.timed(case)) == 30
    assert case.settings["iter"] < 15
    assert bench.clock.now() <= 54


def test_comparison_cuts_pairs_beforehand_when_it_must(bench):
    case = bench.run(bench.case("a", max_time=20), bench.case("b", max_time=20), paired=True)
    assert len(rounds.timed(case)) == case.planned_rounds == 10


def heats_in(bench, hot_rounds):
    """The phone is hot, and twice as slow, in these rounds; it takes five seconds to cool."""
    cool_at = [0.0]

    def on_round(number):
        if number in hot_rounds:
            cool_at[0] = bench.clock.now() + 5
            return 2

    bench.device.read = lambda: Conditions(thermal_status=int(bench.clock.now() < cool_at[0]))
    return on_round


def test_throttled_round_is_kept_left_out_and_run_again(bench):
    case = bench.run(bench.case(rounds=5, on_round=heats_in(bench, {3})))
    assert [entry.throttled for entry in rounds.timed(case)] == [False, True, False, False, False, False]
    assert rounds.timed(case)[2].waited_s == 4
    row = bench.rows["m", LATENCY]
    assert (row.rounds, row.high, row.throttled) == (5, pytest.approx(10), False)


def test_one_hot_round_takes_its_whole_pair_out(bench):
    heat = heats_in(bench, {6})
    bench.run(bench.case("a", rounds=6, on_round=heat), bench.case("b", rounds=6, on_round=heat), paired=True)
    a, b = bench.record.cases
    assert [r.turn for r in (*a.rounds, *b.rounds) if r.throttled] == [1]
    (found,) = [one for one in comparison.compare(a, b, 1.5, interleaved=True) if one.headline]
    assert (found.pairs, found.verdict) == (6, "same")


def test_phone_that_never_cools_is_waited_for_once_and_marked(bench):
    bench.conditions = Conditions(thermal_status=2, temperatures={"skin": 45})
    case = bench.run(bench.case(rounds=4, cool_timeout=60, strict=True))
    assert sum(entry.waited_s for entry in case.rounds) == 60
    assert len(rounds.timed(case)) == 6
    assert bench.rows["m", LATENCY].throttled
    assert bench.problems["thermal-throttled"].severity == "error"


def test_cool_phone_is_never_waited_for(bench):
    bench.conditions = Conditions(
        thermal_status=0, temperatures={"skin": 30, "cpu": 70}, clock_caps={"big": 0.85}
    )
    case = bench.run(bench.case(rounds=4))
    assert not any(entry.waited_s or entry.throttled for entry in case.rounds)
    assert not bench.problems


def test_falling_clock_cap_is_throttling_where_there_is_no_status(bench):
    def on_round(number):
        bench.conditions = Conditions(clock_caps={"little": 0.6, "big": 0.6 if number == 3 else 1.0})

    case = bench.run(bench.case(rounds=4, cool_timeout=0, on_round=on_round))
    assert [entry.throttled for entry in rounds.timed(case)][:4] == [False, True, True, False]


@pytest.mark.parametrize(
    ("reading", "environment", "expected"),
    [
        ({"battery_percent": 12}, {}, "low-battery"),
        ({"power_saving": True}, {}, "power-saving"),
        ({"clock_caps": {"big": 0.5}}, {}, "clocks-capped"),
        ({}, {"debuggable": True}, "debuggable-build"),
        ({}, {"in_front": False}, "app-not-in-front"),
        ({}, {"cpuset": "/background"}, "app-not-in-front"),
        ({}, {"cpuset": "/restricted"}, "app-not-in-front"),
        ({}, {"cpuset": "/foreground"}, "app-not-in-front"),
        ({}, {"cpuset": "/a-makers-own"}, "app-not-in-front"),
        ({}, {"major_faults": 4000}, "memory-pressure"),
    ],
)
def test_bad_conditions_are_named_and_fail_under_strict(bench, reading, environment, expected):
    bench.conditions = Conditions(**reading)
    case = bench.run(bench.case(rounds=3))
    for entry in case.rounds:
        entry.reply.environment = entry.reply.environment.model_copy(update=environment)
    assert [(p.id, p.severity) for p in summary.summarize(bench.record).problems] == [(expected, "warning")]
    case.options["strict"] = True
    assert summary.summarize(bench.record).failed


def problems_with(bench, environment, **labels):
    case = bench.run(bench.case(rounds=3))
    for name, value in labels.items():
        setattr(case, name, value)
    for entry in case.rounds:
        entry.reply.environment = entry.reply.environment.model_copy(update=environment)
    return {problem.id: problem.message for problem in summary.summarize(bench.record).problems}


@pytest.mark.parametrize(
    ("runner", "emulated", "environment", "warned"),
    [
        ("app", False, {"cpuset": "/top-app"}, False),
        ("app", False, {"cpuset": "/top-app/main"}, False),
        ("app", False, {"cpuset": "/"}, False),
        ("app", False, {"cpuset": None}, False),
        ("app", True, {"cpuset": "/docker/3f2a"}, False),
        ("app", True, {"cpuset": "/restricted"}, True),
        ("shell", False, {"cpuset": "/foreground", "in_front": False}, False),
    ],
)
def test_only_an_app_in_a_lesser_cpuset_is_not_in_front(bench, runner, emulated, environment, warned):
    found = problems_with(bench, environment, runner=runner, emulated=emulated)
    assert ("app-not-in-front" in found) == warned


@pytest.mark.parametrize(("device_name", "advised"), [("host", True), ("Pixel 8", False)])
def test_locking_the_model_in_memory_is_advised_only_on_the_host(bench, device_name, advised):
    found = problems_with(bench, {"major_faults": 4000}, device_name=device_name)
    assert ("mlock" in found["memory-pressure"]) == advised


def test_drift_is_named_and_widens_the_interval(bench):
    bench.run(bench.case(rounds=20, cv=0.005, on_round=lambda number: 1 + number / 100))
    assert {"drifting", "rounds-correlated"} <= set(bench.problems)


def wandering(number):
    return 1 + 0.2 * np.sin(number / 3)


def test_correlated_rounds_go_on_for_up_to_four_times_the_limit(bench):
    bench.run(bench.case(on_round=wandering))
    assert 100 < bench.clock.now() <= 121


@pytest.mark.parametrize("limit", [{"max_time": 30}, {"rounds": 25}])
def test_correlated_rounds_keep_to_a_limit_that_the_user_set(bench, limit):
    bench.run(bench.case(on_round=wandering, **limit))
    assert bench.clock.now() <= 30.5


def test_a_deadline_that_comes_while_a_run_goes_on_skips_nothing(bench):
    case = bench.run(bench.case(on_round=wandering), deadline=50)
    assert (case.state, 45 < bench.clock.now() <= 50) == ("measured", True)


def raising(error, when):
    def on_round(number):
        if when(number):
            raise error

    return on_round


def test_transient_fault_is_retried_a_bounded_number_of_times(bench):
    fault = TransientError("reply-stale", "Stale.")
    bench.run(bench.case(rounds=2, on_round=raising(fault, lambda number: number == 2)))
    assert bench.problems["retried"].severity == "warning"
    assert bench.rows["m", LATENCY].rounds == 2

    bench.log.clear()
    bench.run(bench.case(rounds=2, on_round=raising(fault, lambda number: True)))
    assert (len(bench.log), bench.rows, bench.problems["reply-stale"].severity) == (3, {}, "error")


def test_one_failure_ends_one_case_of_a_sweep_but_a_whole_comparison(bench):
    crash = raising(DeviceError("app-crashed", "Crashed."), lambda number: True)
    bench.run(bench.case("a", rounds=2, on_round=crash), bench.case("b", rounds=2))
    assert [case.state for case in bench.record.cases] == ["failed", "measured"]
    bench.run(bench.case("a", rounds=2, on_round=crash), bench.case("b", rounds=2), paired=True)
    assert [case.state for case in bench.record.cases] == ["failed", "skipped"]


def test_lost_device_leaves_the_case_to_go_on_without_repeating_rounds(bench):
    case = bench.case(rounds=5, on_round=raising(DeviceLostError("device-lost", "Lost."), lambda n: n == 4))
    with pytest.raises(DeviceLostError):
        bench.run(case)
    assert (case.pending, len(rounds.timed(case.record))) == (True, 2)
    bench.run(case)
    assert [(r.role, r.turn) for r in case.record.rounds] == [("pilot", 0), *(("timed", n) for n in range(5))]


def test_rounds_from_another_phone_are_kept_but_not_pooled(bench):
    case = bench.case(rounds=3, on_round=raising(DeviceLostError("device-lost", "Lost."), lambda n: n == 4))
    with pytest.raises(DeviceLostError):
        bench.run(case)
    bench.device.info = replace(bench.device.info, identity="another")
    bench.run(case)
    assert [r.role for r in case.record.rounds] == ["superseded"] * 3 + ["pilot"] + ["timed"] * 3


def test_deadline_skips_the_rest(bench):
    case = bench.run(bench.case(rounds=100), deadline=8)
    assert (case.state, bench.problems["deadline"].severity) == ("skipped", "skipped")
    assert bench.clock.now() <= 8


@pytest.mark.parametrize(("calls", "best"), [((0.02, 0.01, 0.015), [2]), ((0.02, 0.01, 0.01001), [2, 4])])
def test_sweep_names_the_best_or_a_tie(bench, calls, best):
    cases = [
        bench.case(call_s=s, cv=0.003, threads=n, rounds=8) for n, s in zip((1, 2, 4), calls, strict=True)
    ]
    bench.run(*cases)
    (sweep,) = sweeps.sweeps(bench.record)
    assert sorted(sweep.best) == best


@pytest.mark.parametrize(
    ("slower_s", "cv", "count", "words"),
    [(0.03, 0, 3, "too few rounds"), (0.01, 0.2, 6, "cannot tell"), (0.01, 0.003, 8, "tie for the best")],
)
def test_only_counts_that_are_shown_to_be_as_fast_tie(bench, slower_s, cv, count, words):
    bench.run(*(bench.case(call_s=s, cv=cv, threads=n, rounds=count) for n, s in ((1, slower_s), (2, 0.01))))
    assert words in run_report.verdict(bench.results.sweeps[0])


def test_a_failed_case_does_not_win_a_sweep(bench):
    bench.run(*(bench.case(call_s=0.04 / n, threads=n, rounds=6) for n in (1, 2, 4)))
    bench.record.cases[2].state = "failed"
    assert sweeps.sweeps(bench.record)[0].best == [2]


def test_baseline_ratio_is_a_speed_with_its_own_series(bench):
    case, baseline = bench.case("new", call_s=0.02, rounds=6), bench.case("old", rounds=6)
    case.record.baseline, baseline.record.settings["baseline_name"] = 1, "old"
    bench.run(case, baseline)
    row = bench.rows["new", "speed_vs_baseline(ratio)"]
    assert (row.value, row.series) == (pytest.approx(0.5), "new|baseline=old|speed_vs_baseline(ratio)")


def test_sustained_round_gives_final_to_peak_speed_and_time_to_throttle(bench):
    runner = simulated.SimulatedRunner(bench.clock, lambda n: ([0.01] * 1000 + [0.02] * 2000)[:n])
    case = bench.run(simulated.case("m", Options(sustained=20), runner))
    (entry,) = rounds.timed(case)
    assert entry.duration_s == pytest.approx(20.7, abs=0.3)
    entry.during = [(5.7, Conditions(thermal_status=0)), (10.7, Conditions(thermal_status=2))]
    found = {row.metric: row for row in summary.summarize(bench.record).rows}
    assert found["final_to_peak_speed(ratio)"].value == pytest.approx(0.5)
    assert found["time_to_throttle(ms)"].value == pytest.approx(10_000, abs=200)
    assert not found[LATENCY].throttled


def test_extra_cooling_ends_when_the_phone_gets_no_cooler(bench):
    def on_round(number):
        hot_until[0] = bench.clock.now() + 1.5 * (number == 2)

    hot_until = [0.0]
    bench.device.read = lambda: Conditions(
        thermal_status=int(bench.clock.now() < hot_until[0]), temperatures={"skin": 30}
    )
    case = bench.run(bench.case(rounds=3, on_round=on_round))
    assert [entry.waited_s for entry in rounds.timed(case)] == [0, pytest.approx(20), 0, 0]
    assert "still-warm" not in bench.problems


def test_a_cap_that_one_model_caused_still_throttles_the_next():
    clock, caps, seen = simulated.VirtualClock(), {"big": 1.0}, {}
    device = simulated.SimulatedDevice(read=lambda: Conditions(clock_caps=dict(caps)))
    hot = []
    for name in "ab":
        runner = simulated.SimulatedRunner(clock, lambda count: [0.01] * count)
        case = simulated.case(name, Options(rounds=3, cool_timeout=0), runner)
        run = simulated.measure([case], clock, device, highest_caps=seen)
        hot.append(summary.summarize(run).rows[0].throttled)
        caps["big"] = 0.82
    assert hot == [False, True]


def test_a_sustained_round_that_starts_under_a_fallen_cap_is_throttled_and_has_no_time_to_throttle():
    clock, caps = simulated.VirtualClock(), {"big": 0.8}
    device = simulated.SimulatedDevice(read=lambda: Conditions(thermal_status=0, clock_caps=dict(caps)))
    runner = simulated.SimulatedRunner(clock, lambda count: [0.01] * count)
    case = simulated.case("m", Options(sustained=5, cool_timeout=0), runner)
    run = simulated.measure([case], clock, device, highest_caps={device: {"big": 1.0}})
    (entry,) = rounds.timed(case.record)
    entry.after = Conditions(thermal_status=0, clock_caps={"big": 0.5})
    results = summary.summarize(run)
    assert all(row.throttled for row in results.rows)
    assert "time_to_throttle(ms)" not in [row.metric for row in results.rows]
    assert "thermal-throttled" in [problem.id for problem in results.problems]
