"""The profiled rounds of a comparison. They follow the timed ones, and the sides take turns here too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from orchestrator.base import interrupts
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.measure.cases import Case
from orchestrator.measure.executor import Executor
from orchestrator.results import profiles

TURNS = 16
FEWEST_TURNS = 6
TIME_S = 60.0
"""For each side, unless --max-time is less. `FEWEST_TURNS` are taken even so."""
UNLIKE_CALLS = Problem(
    "profile-unavailable",
    "skipped",
    "One call of this side reads another number of tokens than one of A, so the operators of those calls "
    "were not compared. `run --profile` shows each by itself.",
)


def take(executor: Executor, ordered: Callable[[Sequence[Case]], list[Case]]) -> None:
    """Give each measured side a profile of several rounds. A failure here leaves the verdict standing."""
    first, clock = executor.group.cases[0], executor.context.clock
    taken: dict[Case, list[dict[str, Any]]] = {
        case: [] for case in executor.group.cases if case.record.state == "measured"
    }
    end = clock.now() + min(TIME_S * len(taken), first.options.max_time or TIME_S * len(taken))
    for turn in range(TURNS):
        # An order is followed by its reverse, so only an even number of turns is balanced.
        if turn >= FEWEST_TURNS and turn % 2 == 0 and clock.now() > end:
            break
        for place, case in enumerate(ordered(list(taken))):
            interrupts.check()
            executor.cool_down(only_if_throttled=bool(place))
            if profile := _round(executor, case, f"profile {turn + 1}"):
                taken[case].append(profile)
            else:
                del taken[case]
        if first not in taken or len(taken) < 2:
            return
    for case, found in taken.items():
        case.record.profile = profiles.combined(found)
        own, firsts = (set(map(profiles.work, profiles.phases(each[0]))) for each in (found, taken[first]))
        if own != firsts:
            case.report(UNLIKE_CALLS)


def _round(executor: Executor, case: Case, step: str) -> dict[str, Any] | None:
    try:
        findings = executor.profile(case, step)
    except PocketbenchError as error:
        case.report(Problem("profile-unavailable", "skipped", f"The profile failed. {error.message}"))
        return None
    case.report(*findings.problems)
    return findings.profile
