"""The profiled rounds of a comparison, with simulated runners."""

from orchestrator.base.errors import DeviceError
from orchestrator.commands import outcome
from orchestrator.measure import profile_turns
from orchestrator.measure.policies import ComparePolicy
from orchestrator.options import Options
from orchestrator.results import profile_changes, summary
from orchestrator.runners.base import Findings
from tests import simulated


def measure(**sides):
    """Each side is the seconds that a profiled round takes, an error, or None if it has no profile."""
    clock, log, cases = simulated.VirtualClock(), [], []
    for name, cost in sides.items():

        def profile(progress, name=name, cost=cost):
            log.append(name)
            if isinstance(cost, Exception):
                raise cost
            clock.pause(cost)
            return Findings(
                profile={"calls": 1, "call_ms": 1.0, "between_ms": 1.0, "operators": [], "delegates": []}
            )

        runner = simulated.SimulatedRunner(clock, lambda count: [0.01] * count)
        if cost:
            runner.profile = profile
        cases.append(simulated.case(name, Options(rounds=8), runner))

    def policy(group, tell_user):
        group.profiled = True
        return ComparePolicy(group, tell_user)

    return simulated.measure(cases, clock, policy=policy), "".join(log)


def test_the_sides_take_turns_in_a_balanced_order_and_slow_ones_take_fewer():
    _, order = measure(a=0.1, b=0.1)
    assert len(order) == 2 * profile_turns.TURNS
    assert {order[at : at + 4] for at in range(0, len(order), 4)} <= {"abba", "baab"}
    assert len(measure(a=100, b=100)[1]) == 2 * profile_turns.FEWEST_TURNS


def test_a_side_that_cannot_be_profiled_says_so_and_stays_measured():
    run, _ = measure(a=0.1, b=None, c=DeviceError("run-failed", "It crashed."), d=0.1)
    result = summary.summarize(run)
    assert [case.state for case in run.cases] == ["measured"] * 4
    assert [p.model for p in result.problems if p.id == "profile-unavailable"] == ["b", "c"]
    assert [change.side for change in profile_changes.against_first(run.cases)] == ["D"]
    assert outcome.exit_code(result) == 0


def test_no_time_goes_to_profiles_that_have_nothing_to_be_held_against():
    run, order = measure(a=None, b=0.1)
    assert (order, run.cases[1].profile) == ("b", None)
