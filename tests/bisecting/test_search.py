"""The search alone, and as a policy of the scheduler on the simulated device."""

import math
import random
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, DeviceLostError
from orchestrator.commands.bisect.search import MOST_FAILURES, Search
from orchestrator.results import rounds
from orchestrator.results.bisection import Culprit
from orchestrator.runners.base import Outcome
from tests import simulated
from tests.bisecting.simulation import Simulation
from tests.tuning import simulation as tuning


def step(at, size=0.1):
    return lambda place: 1 + size * (place >= at)


def searched(cost, size=33, obtain=lambda place: place, noise=0.005, seed=0, **settings):
    """`cost(build)` is None for a build that crashes. The search gains `rounds`, their number."""
    search, chance = Search(size, obtain, **settings), random.Random(seed)
    turns, search.rounds = search.run(), 0
    builds = next(turns, None)
    while builds:
        search.rounds += len(builds)
        costs = {
            build: value * math.exp(chance.gauss(0, noise)) for build in builds if (value := cost(build))
        }
        try:
            builds = turns.send(costs)
        except StopIteration:
            break
    return search


@given(st.data())
def test_without_noise_the_answer_is_every_place_that_broken_builds_leave_possible(data):
    size = data.draw(st.integers(2, 200))
    at = data.draw(st.integers(1, size - 1))
    broken = data.draw(st.sets(st.integers(at - 5, at + 5), max_size=8)) - {0, size - 1}
    search = searched(None, size, lambda place: None if place in broken else place, exact=step(at))
    last_good = max(place for place in range(at) if place not in broken)
    first_bad = min(place for place in range(at, size) if place not in broken)
    assert (search.possible(), search.rounds) == (list(range(last_good + 1, first_bad + 1)), 0)
    assert search.outcome == ("found" if first_bad - last_good == 1 else "hidden")


@pytest.mark.parametrize(("seed", "at"), list(enumerate([1, 17, 32, 64])))
def test_a_small_step_is_found_in_noise(seed, at):
    search = searched(step(at, 0.05), 65, noise=0.03, seed=seed)
    assert (search.outcome, search.span) == ("found", (at - 1, at))


def test_one_wrong_step_does_not_decide_the_result():
    calls = count()
    search = searched(lambda place: 1.1 if place == 16 and next(calls) < 4 else step(25)(place), noise=0.03)
    assert (search.steps[1].place, search.steps[1].verdict) == (16, "bad")
    assert (search.outcome, search.span) == ("found", (24, 25))


def test_noise_gets_more_rounds():
    assert searched(step(9, 0.05), noise=0.03).rounds > 1.5 * searched(step(9, 0.05)).rounds


@pytest.mark.parametrize(("size", "outcome"), [(0, "same"), (0.005, "same"), (-0.1, "better")])
def test_ends_with_no_slowdown_end_the_search(size, outcome):
    search = searched(step(9, size))
    assert (search.outcome, len(search.steps)) == (outcome, 1)


def test_ends_that_drown_in_noise_are_not_called_equal():
    assert searched(step(9, 0.02), noise=0.3, most_turns=6).outcome == "unclear"


def test_a_gradual_slowdown_is_blamed_on_no_one():
    search = searched(lambda place: 1 + 0.01 * min(max(place - 8, 0), 16))
    assert search.outcome == "spread"
    assert set(range(9, 25)) <= set(search.possible())


def test_of_two_steps_the_larger_is_named_and_the_other_is_placed():
    search = searched(lambda place: step(5, 0.05)(place) * step(20, 0.1)(place))
    assert (search.span, search.other_ranges()) == ((19, 20), [(0, 19)])


def test_equal_bytes_get_no_rounds():
    search = searched(step(20), obtain=lambda place: 32 * (place >= 20))
    assert search.span == (19, 20)
    assert [each.kind for each in search.steps if each.trial.turns] == ["ends", "confirm"]
    same = searched(None, obtain=lambda place: 0)
    assert (same.outcome, same.rounds) == ("same", 0)


def test_a_build_that_crashes_late_is_stepped_around():
    calls = count()
    search = searched(lambda place: None if place == 16 and next(calls) > 5 else step(20)(place))
    assert (search.outcome, search.span) == ("found", (19, 20))


def test_a_range_in_which_nothing_builds_is_not_built_through():
    search = searched(step(300), 1000, lambda place: place if place in (0, 999) else None)
    assert (search.outcome, len(search.possible()), len(search.builds)) == ("hidden", 999, MOST_FAILURES + 2)


def simulation(seconds, device=None):
    clock = simulated.VirtualClock()

    def runner(place):
        return simulated.SimulatedRunner(clock, lambda calls: [0.1 * seconds(place)] * min(calls, 20))

    return Simulation(9, runner, clock, device)


def timed_rounds(simulated_search):
    return sum(len(rounds.timed(case.record)) for case in simulated_search.group.cases)


def test_after_a_lost_connection_the_stored_turns_are_not_run_again():
    calls, whole = count(), simulation(step(3))

    def dropping(place):
        if next(calls) == 45:
            raise DeviceLostError("device-lost", "Gone.")
        return step(3)(place)

    cut = simulation(dropping)
    with pytest.raises(DeviceLostError):
        cut.run()
    assert cut.run().steps == whole.run().steps
    assert 0 <= timed_rounds(cut) - timed_rounds(whole) < 3


def test_a_hot_turn_is_run_again():
    readings = count()
    device = simulated.SimulatedDevice(read=lambda: Conditions(thermal_status=3 * (next(readings) == 12)))
    hot, cool = simulation(step(3), device), simulation(step(3))
    assert hot.run().culprit == cool.run().culprit
    assert timed_rounds(hot) == timed_rounds(cool) + 2


def test_an_end_that_crashes_is_an_error_that_names_it():
    calls = count()

    def crashing(place):
        if place == 8 and next(calls) > 3:
            raise DeviceError("app-crashed", "Crashed.")
        return step(3)(place)

    result = simulation(crashing).run()
    assert (result.exit_code, result.culprit, len(result.candidates)) == (1, None, 8)
    assert [each.message for each in result.problems] == ["The bad end, 8, cannot be measured. Crashed."]


@pytest.mark.parametrize(("metric", "problems"), [(None, []), ("peak_memory(mb)", ["metric-missing"] * 2)])
def test_a_rate_is_worse_where_it_is_lower_and_keeps_its_own_ratio(metric, problems):
    class Generating(simulated.SimulatedRunner):
        takes_counts = False

        def round(self, counts):
            return Outcome(samples={"tokens/s": [self.calls]})

    clock = simulated.VirtualClock()
    search = Simulation(9, lambda place: Generating(clock, 20 if place < 6 else 16), clock)
    search.inquiry.metric = metric
    result = search.run()
    assert [problem.id for problem in result.problems] == problems
    assert result.culprit == (None if problems else Culprit("5", "6", "tokens/s", *[pytest.approx(0.8)] * 3))


def test_a_memory_figure_that_is_only_a_lower_bound_is_not_bisected():
    phone = tuning.Phone()
    found = Simulation(4, lambda place: tuning.Candidate(phone, 1), phone.clock, phone.device)
    found.inquiry.metric = "peak_memory(mb)"
    for case in found.group.cases:
        case.record.backend = "coreml"
    result = found.run()
    assert result.outcome != "same" and any("Core ML's buffers" in each.message for each in result.problems)
