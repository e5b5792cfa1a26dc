"""What a policy can ask of the scheduler, on the simulated device."""

from statistics import median

import pytest

from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, DeviceLostError
from orchestrator.base.problems import Problem
from orchestrator.measure.cases import Policy
from orchestrator.measure.policies import ComparePolicy
from orchestrator.results import comparison, rounds, run_folder
from orchestrator.runners.base import Findings
from tests import simulated
from tests.measure.test_scheduler import LATENCY, Bench, raising

NO_PILOT = {"iter": 3, "warmup": 0}
CRASH = DeviceError("app-crashed", "Crashed.")


@pytest.fixture
def bench():
    return Bench()


def knockout(challengers):
    """A policy in which the faster of two cases, after two turns, stays on to meet the next challenger."""

    def latency(case):
        return median(rounds.values(rounds.timed(case.record))[LATENCY])

    class Knockout(Policy):
        def next_turn(self):
            if not self.turn:
                self.playing = self.group.cases[:2]
            elif self.turn % 2 == 0:
                self.playing = [min(self.playing, key=latency), challengers.pop(0)] if challengers else []
            return self.playing

    return Knockout


def turns(case):
    return [entry.turn for entry in rounds.timed(case)]


def states(bench):
    return [(case.state, *(problem.id for problem in case.problems)) for case in bench.record.cases]


def verdict(a, b):
    (found,) = [one for one in comparison.compare(a, b, 1.5, interleaved=True) if one.headline]
    return found.pairs, pytest.approx(found.ratio), pytest.approx(found.high)


def on_disk(*cases):
    return run_folder.Folder(simulated.Memory(cases).run)


def test_a_policy_drops_and_adds_cases_while_it_holds_the_device(bench):
    a, b, c, d = (bench.case(name, s) for name, s in zip("abcd", (0.03, 0.02, 0.01, 0.04), strict=True))
    folder = on_disk(a, b)
    bench.run(a, b, policy=knockout([c, d]), folder=folder)
    stored = run_folder.load(folder.path).cases
    assert {case.model: turns(case) for case in stored} == {
        "a": [0, 1],
        "b": [0, 1, 2, 3],
        "c": [2, 3, 4, 5],
        "d": [4, 5],
    }
    assert {(case.state, len(rounds.pilots(case))) for case in stored} == {("measured", 1)}
    assert bench.rows["d", LATENCY].value == pytest.approx(40)


def test_a_case_that_the_policy_never_names_is_skipped(bench):
    bench.run(*map(bench.case, "abc"), policy=knockout([]))
    assert states(bench) == [("measured",), ("measured",), ("skipped", "not-needed")]


@pytest.mark.parametrize(
    ("failing", "expected"),
    [
        ("b", [("measured",), ("failed", "app-crashed"), ("measured",)]),
        ("a", [("failed", "app-crashed"), ("skipped", "partner-failed"), ("skipped", "partner-failed")]),
        ("bc", [("skipped", "partner-failed"), ("failed", "app-crashed"), ("failed", "app-crashed")]),
    ],
)
def test_a_failed_side_ends_only_its_own_comparisons(bench, failing, expected):
    crash = raising(CRASH, lambda number: number > 6 and bench.log[-1] in failing)
    bench.run(*(bench.case(name, rounds=8, on_round=crash, **NO_PILOT) for name in "abc"), paired=True)
    assert states(bench) == expected
    a, _, c = bench.record.cases
    if failing == "b":
        assert verdict(a, c) == (8, 1, 1)
    else:
        assert len(bench.log) <= 9


def hot_in(bench, name, own_rounds):
    """These rounds of that case are twice as slow, and leave the phone throttled for five seconds."""
    cool_at = [0.0]

    def on_round(number):
        if bench.clock.now() < cool_at[0]:
            return 2
        if bench.log[-1] == name and bench.log.count(name) in own_rounds:
            cool_at[0] = bench.clock.now() + 5
            return 2

    bench.device.read = lambda: Conditions(thermal_status=int(bench.clock.now() < cool_at[0]))
    return on_round


@pytest.mark.parametrize(("hot", "pairs_with_b", "pairs_with_c"), [("a", 6, 6), ("b", 6, 7), ("c", 7, 6)])
def test_a_hot_round_spoils_only_the_pairs_that_hold_it(bench, hot, pairs_with_b, pairs_with_c):
    heat = hot_in(bench, hot, {2})
    bench.run(*(bench.case(name, rounds=6, on_round=heat, **NO_PILOT) for name in "abc"), paired=True)
    a, b, c = cases = bench.record.cases
    assert [(case.model, r.turn) for case in cases for r in case.rounds if r.throttled] == [(hot, 1)]
    assert (verdict(a, b), verdict(a, c)) == ((pairs_with_b, 1, 1), (pairs_with_c, 1, 1))


def test_cool_and_spoiled_pairs_are_never_mixed(bench):
    bench.run(*(bench.case(name, rounds=8, **NO_PILOT) for name in "ab"), paired=True)
    a, b = bench.record.cases
    for entry in (*a.rounds[:6], *b.rounds[:3]):
        entry.throttled = True
    assert verdict(a, b)[0] == 6  # Two cool pairs are too few, so all the spoiled ones are used.
    a.rounds[5].throttled = False
    assert verdict(a, b)[0] == 3


def test_cooling_can_come_between_two_rounds_of_a_turn(bench):
    heat = hot_in(bench, "a", {1, 2})  # Over two turns, it goes first once.
    bench.run(*(bench.case(name, rounds=6, on_round=heat, **NO_PILOT) for name in "ab"), paired=True)
    b = bench.record.cases[1]
    first = 0 if bench.log[0] == "a" else 1
    assert b.rounds[first].waited_s >= 4
    assert not any(entry.throttled for entry in b.rounds)


@pytest.mark.parametrize("first", [True, False])
def test_untimed_jobs_can_come_first_so_that_a_wrong_model_is_never_timed(bench, first):
    class Checking(ComparePolicy):
        untimed_first = first

    def checked(name):
        def finish(folder, progress):
            bench.log.append(name.upper())
            return Findings(problems=[Problem("output-mismatch", "error", "Wrong.")] if name == "b" else [])

        case = bench.case(name, rounds=2, **NO_PILOT)
        case.make_runner(bench.device).finish = finish
        return case

    bench.run(*map(checked, "abc"), policy=Checking)
    assert states(bench) == [("measured",), ("failed", "output-mismatch"), ("measured",)]
    untimed, timed = (bench.log[:3], bench.log[3:]) if first else (bench.log[-3:], bench.log[:-3])
    assert (untimed, sorted(timed)) == (list("ABC"), list("aacc" if first else "aabbcc"))


def test_a_killed_run_keeps_the_number_of_rounds_that_its_first_stage_fixed(bench):
    lost = raising(DeviceLostError("device-lost", "Lost."), lambda number: number == 14)
    case = bench.case(cv=0.05, precision=1, max_time=1000, on_round=lost)
    folder = on_disk(case)
    with pytest.raises(DeviceLostError):
        bench.run(case, folder=folder)
    assert run_folder.load(folder.path).cases == [case.record]
    assert case.record.planned_rounds > 15


def test_two_thousand_rounds_hold_no_more_in_memory_than_a_hundred(bench):
    held = []
    case = bench.case(rounds=2000, on_round=lambda _: held.append(len(case.record.rounds)), **NO_PILOT)
    bench.run(case, folder=on_disk(case))
    assert max(held) == run_folder.HELD_ROUNDS
    assert turns(case.record) == list(range(2000))
