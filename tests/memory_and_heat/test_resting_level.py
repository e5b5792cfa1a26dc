"""Waiting for hot cores and for the thermal headroom, with the real scheduler on a simulated phone."""

import math

import pytest

from orchestrator.base.conditions import Conditions
from orchestrator.measure import cooling, resting
from orchestrator.results import rounds
from tests.measure.test_scheduler import Bench

ROUNDS = {"rounds": 10, "iter": 5, "warmup": 0}


class Phone(Bench):
    """Its status is always 0. `sensors(seconds since a round ended, or None)` gives the rest of a reading."""

    def __init__(self, sensors):
        super().__init__()
        self.ended_at, self.seen_rounds = None, 0
        self.device.read = lambda: Conditions(thermal_status=0, **sensors(self.idle_s()))

    def idle_s(self):
        if len(self.log) > self.seen_rounds:
            self.ended_at, self.seen_rounds = self.clock.now(), len(self.log)
        return None if self.ended_at is None else self.clock.now() - self.ended_at

    def waits(self, *names, paired=False, **context):
        options = ROUNDS | context.pop("options", {})
        self.run(*(self.case(name, **options) for name in names or "m"), paired=paired, **context)
        assert not any(entry.throttled for case in self.record.cases for entry in case.rounds)
        return [entry.waited_s for case in self.record.cases for entry in rounds.timed(case)]


def cores(peak, rest=38.0, fades_s=1.5, **others):
    def sensors(idle_s):
        heat = 0 if idle_s is None else (peak - rest) * math.exp(-idle_s / fades_s)
        return {"cores": {"big": rest + heat, **others}}

    return sensors


@pytest.mark.parametrize(("peak", "each_s"), [(54, 0), (60, 0.5), (92, 2.25)])
def test_cores_cost_only_the_moment_that_they_need(peak, each_s):
    phone = Phone(cores(peak))
    assert (phone.waits(), list(phone.problems)) == ([0] + [pytest.approx(each_s)] * 9, [])


def test_the_level_is_the_phones_own():
    assert not any(Phone(cores(60, rest=47)).waits())


def test_both_sides_of_a_pair_begin_with_cool_cores():
    assert sorted(Phone(cores(92)).waits("a", "b", paired=True))[1] > 1


def test_a_phone_that_is_hot_at_the_start_is_not_taken_to_rest_there():
    phone = Phone(lambda _: {"cores": {"big": max(40, 80 - phone.clock.now())}})
    first, *others = phone.waits()
    assert 80 - resting.HOT_CORE_C <= first <= 17 and not any(others)


def test_a_stuck_sensor_is_ignored_and_hides_no_live_one():
    phone = Phone(cores(92, stuck=105.0))
    first, *others = phone.waits()
    assert resting.STUCK_S <= first <= resting.STUCK_S + cooling.POLL_S
    assert (others, list(phone.problems)) == ([pytest.approx(2.25)] * 9, [])


@pytest.mark.parametrize(
    ("sensors", "state"),
    [
        (cores(80, fades_s=math.inf), "cores at 80 °C"),
        (lambda idle_s: {"headroom": 0.5 if idle_s is None else 0.9}, "thermal headroom 0.90"),
    ],
)
def test_a_level_that_is_out_of_reach_costs_one_bounded_wait_for_all_models(sensors, state):
    phone, of_the_run, waits = Phone(sensors), {}, []
    for model in "abc":
        waits += phone.waits(model, resting=of_the_run)
        assert state in phone.problems["still-warm"].message and not phone.results.failed
    (wait,) = filter(None, waits)
    assert wait <= cooling.STALLED_S + cooling.POLL_S


def test_a_phone_that_cools_too_slowly_is_waited_for_until_the_timeout_once():
    waits = Phone(cores(90, fades_s=600)).waits(options={"cool_timeout": 45})
    assert [wait for wait in waits if wait] == [pytest.approx(45)]


@pytest.mark.parametrize(("rest", "after", "wait_s"), [(0.4, 0.78, 0), (0.4, 0.9, 10), (0.85, 0.93, 0)])
def test_headroom_is_waited_for_near_throttling_and_above_rest(rest, after, wait_s):
    phone = Phone(lambda idle_s: {"headroom": rest if idle_s is None else max(rest, after - idle_s / 100)})
    assert phone.waits()[1:] == [pytest.approx(wait_s, abs=2 if wait_s else 0)] * 9


def test_all_the_waits_for_headroom_share_one_timeout():
    phone = Phone(lambda idle_s: {"headroom": 0.5 if idle_s is None else max(0.5, 0.9 - idle_s / 1000)})
    of_the_run = {}
    waits = [wait for model in "ab" for wait in phone.waits(model, resting=of_the_run)]
    assert sum(waits) == pytest.approx(180) and "headroom" in phone.problems["still-warm"].message


@pytest.mark.parametrize("other", ["headroom", "core"])
def test_giving_up_on_one_sensor_leaves_the_wait_for_the_others(other):
    def sensors(idle_s):
        if other == "core":
            return cores(92, offset=67 + len(phone.log) % 2 * 0.4)(idle_s)
        return cores(92)(idle_s) | {"headroom": 0.5 if idle_s is None else 0.9}

    phone = Phone(sensors)
    assert phone.waits()[2:] == [pytest.approx(2.25)] * 8 and "still-warm" in phone.problems


@pytest.mark.parametrize("deadline_s", range(3, 15))
def test_a_deadline_neither_blames_the_phone_nor_cuts_a_pair(deadline_s):
    phone = Phone(cores(92))
    phone.waits("a", "b", paired=True, deadline=phone.clock.now() + deadline_s)
    first, second = (len(rounds.timed(case)) for case in phone.record.cases)
    assert first == second and "still-warm" not in phone.problems


def test_a_deadline_that_ends_the_wait_for_the_skin_raises_nothing():
    phone = Phone(lambda idle_s: {"temperatures": {"skin": 30 if idle_s is None else 39}})
    phone.waits(deadline=phone.clock.now() + 30)
    assert "still-warm" not in phone.problems


@pytest.mark.parametrize("options", [{"cool_timeout": 0}, {"cool_status": 1}, {"cool_temperature": 80}])
def test_the_users_own_limits_hold(options):
    phone = Phone(cores(92))
    assert not any(phone.waits(options=options)) and not phone.problems
