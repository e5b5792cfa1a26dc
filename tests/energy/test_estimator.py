"""The real scheduler and estimator, on simulated phones that draw a known power."""

from dataclasses import replace

import pytest

from orchestrator.base import metrics
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, UnsupportedError
from orchestrator.base.power import Reading
from orchestrator.base.protocol import GaugeReading
from orchestrator.results import energy, power, requirements, summary
from tests import simulated
from tests.energy import simulation
from tests.energy.simulation import GAUGES, Gauge, Load, Phone, measure

TOKEN, CALL, POWER, CPU, GPU, MEMORY = metrics.ENERGY
LATENCY = metrics.INFERENCE_LATENCY.name
QUIET = Gauge(-1e6, 0.35, 1, 0.12, 0.002, averages=True)


def ids(case):
    return {problem.id: problem for problem in case.problems}


def assert_withheld(case, problem, words):
    assert LATENCY in case.rows
    assert not case.rows.keys() & set(metrics.ENERGY)
    assert words in ids(case)[problem].message
    assert not case.failed


@pytest.mark.parametrize("name", GAUGES)
def test_each_phones_unit_sign_and_period_are_found(name):
    [case] = measure(Phone(GAUGES[name]), Load(), max_time=3600)
    assert case.rows[CALL].value == pytest.approx(90, rel=0.05)
    assert energy.records(case.record)[0].period_s == pytest.approx(GAUGES[name].period_s, rel=0.05)
    assert case.rows[CALL].series == f"model0|energy_source=gauge|{CALL}"
    assert CPU not in case.rows


def test_rails_give_their_shares_and_no_group_that_they_lack():
    [case] = measure(Phone(), Load())
    found = {metric: row.value for metric, row in case.rows.items() if metric in metrics.ENERGY}
    assert found == pytest.approx({CALL: 90, POWER: 3.5, CPU: 2.5, MEMORY: 0.6}, rel=0.03)


@pytest.mark.parametrize("gauge", [None, replace(QUIET, period_s=1.45)])
@pytest.mark.parametrize("prefill_s", [0.4, 5])
def test_prefill_is_not_charged_to_decoded_tokens(gauge, prefill_s):
    [case] = measure(Phone(gauge), Load(watts=2, call_s=0.05, prefill_s=prefill_s, prefill_w=7), rounds=4)
    assert case.rows[TOKEN].value == pytest.approx(100, rel=0.04)


def test_a_generation_that_is_all_prefill_has_no_figure():
    [case] = measure(Phone(), Load(prefill_s=5, tokens=3))
    assert_withheld(case, "energy-unclear", "more new tokens")
    assert len(energy.taken(case.record)) == 3


def test_a_gauge_that_may_have_missed_every_prefill_has_a_wide_interval():
    load = Load(watts=2.5, call_s=0.05, prefill_s=0.4)
    [case] = measure(Phone(GAUGES["Nexus 5X"], seed=6), load, max_time=3600, rounds=3)
    assert all(92 < each.values[TOKEN] < 108 for each in energy.records(case.record))  # They agree, and err.
    assert case.rows[TOKEN].low < load.millijoules < case.rows[TOKEN].high
    assert "shorter prompt" in ids(case)["energy-noisy"].message


def test_a_slow_gauge_is_refused_with_a_time_that_is_enough():
    [case] = measure(Phone(GAUGES["Nexus 5X"]), Load(), rounds=None)
    assert_withheld(case, "energy-too-slow", "needs --max-time 1000")
    [case] = measure(Phone(GAUGES["Nexus 5X"]), Load(), max_time=1000)
    assert case.rows[CALL].rounds == 3


@pytest.mark.parametrize(
    ("currents", "voltage", "words"),
    [
        ([-9, -8], 4200, "neither"),
        ([5000, 5100], 4200, "neither"),
        ([-120, 130], 4200, "sign"),
        ([120], 4, "V"),
    ],
)
def test_an_unclear_unit_or_sign_is_refused(currents, voltage, words):
    with pytest.raises(UnsupportedError, match=words):
        power.gauge_scale([GaugeReading(time_ns=0, current=each, voltage=voltage) for each in currents])


def shifted(joules, start):
    """From this share of the readings on, the CPU's counter is off by so much."""

    def spoil(readings):
        return [
            Reading(each.time_s, each.values | {("cpu", "big"): each.values["cpu", "big"] + joules})
            if index >= start * len(readings)
            else each
            for index, each in enumerate(readings)
        ]

    return spoil


def frozen(start, end):
    def spoil(readings):
        first, last = int(start * len(readings)), int(end * len(readings))
        return [
            Reading(each.time_s, readings[first].values) if first < index < last else each
            for index, each in enumerate(readings)
        ]

    return spoil


@pytest.mark.parametrize(
    "spoil",
    [shifted(-4294.967, 0.55), shifted(1e6, 0.55), shifted(7, 0.55), shifted(3, 0.2), frozen(0.5, 0.6)],
    ids=["wrap", "leap", "jump", "idle jump", "short stall"],
)
def test_a_counter_that_wraps_jumps_or_stalls_for_a_moment_still_gives_the_figure(spoil):
    [case] = measure(Phone(spoil=spoil), Load(), rounds=4)
    assert case.rows[CALL].value == pytest.approx(90, rel=0.04)


def during_work(change):
    return lambda readings: change(readings) if len(readings) > 12 else readings


@pytest.mark.parametrize(
    ("gauge", "spoil", "words"),
    [
        (None, during_work(frozen(0.3, 0.8)), "stalled"),
        (None, lambda rs: [Reading(r.time_s, r.values | {("cpu", "big"): 1}) for r in rs], "stood still"),
        (QUIET, during_work(lambda readings: readings[:9]), "stalled"),
        (QUIET, during_work(lambda rs: [r.model_copy(update={"plugged": True}) for r in rs]), "plugged in"),
        (replace(QUIET, lag_s=2), lambda readings: readings, "lags"),
    ],
)
def test_readings_that_bear_no_figure_give_none(gauge, spoil, words):
    assert_withheld(measure(Phone(gauge, spoil=spoil), Load(), rounds=4)[0], "energy-unclear", words)


def test_a_stuck_gauge_is_named():
    [case] = measure(Phone(QUIET, spoil=lambda readings: readings[:1]), Load(), max_time=9000)
    assert_withheld(case, "energy-unavailable", "do not change")


def test_a_load_that_drowns_in_noise_warns():
    [case] = measure(Phone(GAUGES["Pixel 3"]), Load(watts=0.001))
    assert "energy-noisy" in ids(case)


def test_every_time_is_taken_before_any_source_is_read_and_energy_takes_turns():
    phone = Phone()
    measure(phone, Load(), Load(), paired=True)
    assert [kind for _, kind in phone.processes] == ["timed"] * 16 + ["listening"] + ["energy"] * 16
    runners = [runner for runner, kind in phone.processes if kind == "energy"]
    assert all(a is not b for a, b in zip(runners[::2], runners[1::2], strict=True))


def test_a_sustained_run_works_for_its_whole_length_once():
    [case] = measure(Phone(), Load(), sustained=120.0, rounds=None)
    [entry] = energy.taken(case.record)
    assert entry.duration_s > 220
    assert (case.rows[CALL].value, case.rows[CALL].low) == (pytest.approx(90, rel=0.06), None)


class Throttling(Phone):
    """Ten seconds into the work, every power falls by 40%."""

    def show(self, phases, watts, every_s):
        hot_ns = next((each.start_ns for each in phases if each.window == 2), 0) + 10e9
        watts = [each * (0.6 if p.start_ns > hot_ns else 1) for p, each in zip(phases, watts, strict=True)]
        return super().show(phases, watts, every_s)


def test_sustained_work_follows_the_power_of_prefill_or_has_no_figure():
    load = Load(watts=2.5, call_s=0.05, prefill_s=1, tokens=32)
    [case] = measure(Throttling(), load, sustained=600.0, rounds=None)
    assert case.rows[TOKEN].value == pytest.approx(75.8, rel=0.06)
    [case] = measure(Throttling(), load, sustained=30.0, rounds=None)
    assert_withheld(case, "energy-unclear", "longer --sustained")


@pytest.mark.parametrize(
    ("lag_s", "settings"),
    [(3, {"rounds": 1}), (3, {"rounds": 2}), (3, {"rounds": None, "sustained": 60.0}), (0.7, {})],
)
def test_a_filtered_gauge_gives_no_figure_however_few_the_rounds(lag_s, settings):
    [case] = measure(Phone(replace(GAUGES["Pixel 3"], lag_s=lag_s)), Load(), **settings)
    assert_withheld(case, "energy-unclear", "lags")


def test_a_figure_below_zero_meets_no_limit():
    limit = {"require": (f"{CALL}<=1",)}
    [case] = measure(Phone(), Load(watts=-0.05), rounds=1, **limit)
    assert (CALL in case.rows, case.requirements[0].status) == (False, "unjudged")
    [case] = measure(Phone(), Load(), rounds=1, **limit)
    [one] = requirements.judge(case.record, {CALL: replace(case.rows[CALL], value=-1.35)}, failed=False)
    assert one.status == "unjudged"


def big_cluster_stalls(start, steps):
    """From this share of the readings on. The little cluster counts on."""

    def spoil(readings):
        first, big = int(start * len(readings)), ("cpu", "big")
        shown = [readings[first] if 0 < i - first <= steps else each for i, each in enumerate(readings)]
        return [
            Reading(each.time_s, each.values | {big: old.values[big], ("cpu", "little"): 0.1 * each.time_s})
            for each, old in zip(readings, shown, strict=True)
        ]

    return spoil


@pytest.mark.parametrize(("start", "steps"), [(0.47, 1), (0.47, 3), (0.47, 5), (0.55, 5), (0, 99)])
def test_one_stalled_rail_gives_the_right_figure_or_none(start, steps):
    [case] = measure(Phone(spoil=big_cluster_stalls(start, steps)), Load(), rounds=2)
    if CALL in case.rows:
        assert case.rows[CALL].value == pytest.approx(90, rel=0.06)
    else:
        assert_withheld(case, "energy-unclear", "stood still" if steps == 99 else "stalled")


@pytest.mark.parametrize(("call_s", "warns"), [(0.045, True), (0.031, False)])
def test_energy_rounds_at_another_speed_warn(call_s, warns):
    phone = Phone()
    [case] = cases = simulation.cases(phone, Load(), rounds=2)
    case.make_runner(phone).load = Load(call_s=call_s)
    [found] = summary.summarize(simulated.measure(cases, phone.clock, phone)).cases
    assert ("energy-other-speed" in ids(found)) == warns


@pytest.mark.parametrize("fewest_readings", [0, 12], ids=["listening", "rounds"])
def test_a_runner_that_fails_in_its_windows_keeps_its_times(fewest_readings):
    def fail(readings):
        if len(readings) > fewest_readings:
            raise DeviceError("timeout", "No reply came.")
        return readings

    assert_withheld(measure(Phone(spoil=fail), Load())[0], "energy-unclear", "No reply came")


def test_hot_energy_rounds_mark_only_the_energy():
    phone = Phone(read=lambda: Conditions(thermal_status=2 * (len(phone.processes) > 8)))
    [case] = measure(phone, Load(), cool_timeout=0)
    assert (case.rows[CALL].throttled, case.rows[LATENCY].throttled) == (True, False)


def test_a_run_that_its_deadline_cut_short_takes_only_the_rounds_that_are_left():
    phone = Phone()
    [case] = cases = simulation.cases(phone, Load())
    simulated.measure(cases, phone.clock, phone, deadline=400)
    assert (case.record.state, len(energy.taken(case.record))) == ("skipped", 3)
    case.record.state, case.record.problems = "pending", []
    run = simulated.measure(cases, phone.clock, phone)
    assert summary.summarize(run).cases[0].rows[CALL].rounds == 8
    assert [kind for _, kind in phone.processes].count("energy") == 8
