"""The search as a policy of the scheduler: it names each turn's cases, and hands on their figures."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.commands.bisect import metric
from orchestrator.commands.bisect.inquiry import Inquiry
from orchestrator.measure.cases import Case, Group, Policy
from orchestrator.measure.policies import REPEATS_IN_A_ROW
from orchestrator.results import conditions, memory, rounds
from orchestrator.results.record import RoundRecord

STEP_NAMES = {"ends": "the ends", "confirm": "confirming", "rest": "the rest"}


class BisectPolicy(Policy):
    """The search is always run from its start. A stored turn is used once, in place of a new one."""

    def __init__(self, inquiry: Inquiry, group: Group, tell_user: Callable[[str], None]) -> None:
        super().__init__(group, tell_user)
        self._inquiry, self._roster = inquiry, inquiry.roster
        self._wanted: tuple[int, ...] | None = None
        self._unused: dict[frozenset[int], deque[Mapping[int, float]]] = defaultdict(deque)
        self._this_turn: dict[Case, RoundRecord] = {}
        self._spoiled_in_a_row = self._steps_told = 0

    def start(self) -> None:
        """The turns of a case that has since failed count too: they led the search to where it was."""
        turns: dict[int, dict[Case, RoundRecord]] = defaultdict(dict)
        for case in self.group.cases:
            self.spent_s += sum(entry.charged_s for entry in rounds.pilots(case.record))
            for entry in rounds.timed(case.record):
                turns[entry.turn][case] = entry
        for number in sorted(turns):
            self._this_turn = turns[number]
            self.count(list(self._this_turn.values()))
        self.turn = max(self.turn, 0)
        self._inquiry.start_again()
        self._search = self._inquiry.search
        self._turns = self._search.run()
        self._wanted = next(self._turns, None)

    def note_round(self, case: Case, entry: RoundRecord) -> None:
        self._this_turn[case] = entry

    def count(self, turn: Sequence[RoundRecord]) -> None:
        super().count(turn)
        entries, self._this_turn = self._this_turn, {}
        self._inquiry.round_s = fmean(entry.duration_s + entry.waited_s for entry in turn)
        # A turn that ran hot, or under unlike conditions, is run again. If that goes on, the turns stand.
        unlike = len({conditions.of_round(case.record, entry) for case, entry in entries.items()}) > 1
        spoiled = unlike or any(entry.throttled for entry in turn)
        self._spoiled_in_a_row = self._spoiled_in_a_row + 1 if spoiled else 0
        if not 0 < self._spoiled_in_a_row <= REPEATS_IN_A_ROW:
            costs = {
                build: self._cost(case, entries[case])
                for build, case in self._roster.cases.items()
                if case in entries
            }
            known = {build: cost for build, cost in costs.items() if cost}
            self._unused[frozenset(known)].append(known)

    def next_turn(self) -> Sequence[Case]:
        while self._wanted:
            if stored := self._unused[frozenset(self._wanted)]:
                self._advance(stored.popleft())
                continue
            if self.spent_s >= (self.group.cases[0].options.max_time or math.inf):
                break
            if self._steps_told != len(self._search.steps):
                self._steps_told = len(self._search.steps)
                self._inquiry.tell_of_step()
            cases = {build: self._roster.case(build, self.group) for build in self._wanted}
            if all(case.pending for case in cases.values()):
                return list(cases.values())
            self._advance({build: math.nan for build, case in cases.items() if case.pending})
        return []

    def end_needless_cases(self) -> None:
        if any(case.error for case in self.group.cases[:2]):
            self.group.end(UnsupportedError("partner-failed", "An end of the search could not be measured."))

    def label(self) -> str:
        step, (first, last) = self._search.steps[-1], self._search.span
        return f"{STEP_NAMES.get(step.kind, f'{last - first} left')}, turn {len(step.trial.turns) + 1}"

    def _advance(self, costs: Mapping[int, float]) -> None:
        try:
            self._wanted = self._turns.send(costs)
        except StopIteration:
            self._wanted = None

    def _cost(self, case: Case, entry: RoundRecord) -> float | None:
        """A case whose round lacks the metric, or a part of it, is ended."""
        values = metric.of_round(entry)
        name = self._inquiry.metric = self._inquiry.metric or rounds.headline(values)
        if name and memory.is_partial(case.record, name):
            lack = f"Its {name} lacks {memory.lacks(case.record)}, so it is only a lower bound."
            case.end(UsageError("metric-missing", lack, "Use --metric model_size instead."))
            return None
        if name in values:
            return 1 / values[name] if metric.higher_is_better(name) else values[name]
        case.end(
            UsageError(
                "metric-missing", f"Its rounds give no {name}, only {', '.join(values)}. Choose a --metric."
            )
        )
        return None
