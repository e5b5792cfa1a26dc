"""What the scheduler is given: cases, in groups that are measured in turn, each under a policy."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.provenance import REWRITES
from orchestrator.devices import Device
from orchestrator.options import Options
from orchestrator.results import rounds
from orchestrator.results.record import CaseRecord, RoundRecord
from orchestrator.runners.base import Findings, Runner

SUPERSEDED = Problem(
    "rounds-superseded",
    "warning",
    "The phone, its OS, the app, a model or its inputs changed after the first rounds, so the case was "
    "started afresh.",
)


@dataclass(eq=False)
class Case:
    """A model, a runner and settings. Its device is one of its group's."""

    options: Options
    record: CaseRecord
    make_runner: Callable[[Device], Runner] | None = None
    """None for a case that was refused before a runner could be made."""
    error: PocketbenchError | None = None
    losses: int = 0
    """How often the device was lost in one of its steps, since its last whole round."""

    @property
    def pending(self) -> bool:
        return self.record.state == "pending"

    @property
    def starts_again(self) -> bool:
        superseded = any(problem.id == SUPERSEDED.id for problem in self.record.problems)
        return superseded and not rounds.in_turns(self.record)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.record.problems if problem.severity == "error"]

    def end(self, error: PocketbenchError) -> None:
        self.error = error
        self.record.state = "skipped" if error.severity == "skipped" else "failed"
        self.report(error.problem())

    @property
    def wrong_outputs(self) -> list[Problem]:
        return rounds.wrong_outputs(self.record)

    def resume(self, old: CaseRecord) -> None:
        """Take over what an interrupted run stored for this case."""
        new = self.record
        keys = {old.key}
        if REWRITES in old.provenance and not self.options.quant:  # Its export may have changed its label.
            keys.add(old.key.replace(f"|{old.quantization}|", f"|{new.quantization}|", 1))
        if self.pending and new.key not in keys:  # As when the model was exported again, for another backend.
            new.rounds = old.rounds
            self.start_again()
            return
        old.group, old.baseline = new.group, new.baseline
        if old.state != "measured":
            # The rounds stay, and so does the reason why their times are withheld.
            withheld = rounds.wrong_outputs(old) if rounds.in_turns(old) else []
            old.state, old.problems = new.state, new.problems + withheld
        self.record = old

    def start_again(self) -> None:
        """The rounds so far stay in the record, and no longer count."""
        if rounds.in_turns(self.record):
            self.report(SUPERSEDED)
        for entry in self.record.rounds:
            entry.role = "superseded"
        self.record.planned_rounds = None

    def rename(self, name: str) -> None:
        self.record.model = name
        self.record.problems = [replace(problem, model=name) for problem in self.record.problems]

    def report(self, *problems: Problem) -> None:
        for problem in problems:
            stamped = replace(problem, model=self.record.model, device=self.record.device)
            if stamped not in self.record.problems:
                self.record.problems.append(stamped)

    def learn(self, findings: Findings) -> None:
        record = self.record
        record.settings = record.settings | findings.settings
        record.provenance = record.provenance | findings.provenance
        record.values = findings.values | record.values  # After a lost connection, a load is no first load.
        record.quality = findings.quality or record.quality
        record.backend = findings.backend or record.backend
        record.quantization = findings.quantization or record.quantization
        record.profile = findings.profile or record.profile
        record.refused = findings.refused or record.refused
        if findings.stateless is not None:
            record.stateless = findings.stateless
        self.report(*findings.problems)


@dataclass(eq=False)
class Group:
    """Cases that take turns on one device, so that heat and drift hit them alike."""

    cases: list[Case]
    devices: list[Device]
    """Any one of these may take the group."""
    policy: Callable[[Group, Callable[[str], None]], Policy]
    """Makes a new policy each time that a device takes the group, as after a lost connection."""
    check: Callable[[Group], None] | None = None
    """Called before the first turn, when shapes and token counts are known. It may raise to refuse."""
    profiled: bool = False
    """Whether profiled rounds, taken in turn, follow the timed ones."""

    @property
    def pending(self) -> list[Case]:
        return [case for case in self.cases if case.pending]

    def end(self, error: PocketbenchError) -> None:
        for case in self.pending:
            case.end(error)

    def start_again_together(self) -> None:
        """If one case starts again, so do those that it takes turns with: a pair is of one moment."""
        if not any(case.starts_again for case in self.pending):
            return
        for case in self.pending:
            if rounds.in_turns(case.record):
                case.start_again()
        # Cases that have ended keep their rounds, under turn numbers that no new round will have.
        ended = [entry for case in self.cases for entry in rounds.in_turns(case.record)]
        turns = 1 + max((entry.turn for entry in ended), default=0)
        for entry in ended:
            entry.turn -= turns

    def refuse_displaced_apps(self) -> None:
        """Of two builds with one id, only the last installed is on the phone, and would run for both."""
        builds: dict[str, str | None] = {}
        for provenance in (case.record.provenance for case in self.pending):
            app, build = provenance.get("application_id"), provenance.get("app_build")
            if app and builds.setdefault(app, build) != build:
                message = (
                    f"Both builds are the app {app}, and a phone holds only one at a time, so they cannot "
                    "take turns. Give two runtimes as --aar A --aar B; or run each, and compare the two runs."
                )
                self.end(UsageError("same-application-id", message))
                return


class Policy(ABC):
    """Decides which cases of a group get the next turn, in which each has one round.

    It must derive its state from the stored rounds, so that a run can resume. A case's record holds only
    `run_folder.HELD_ROUNDS` new rounds between two saves, whereas `count` is shown every turn.
    """

    untimed_first = False
    """Whether outputs, memory and the profile are taken before a case's timed rounds, and not after them."""

    going_on = False
    """Whether the turns that are left only refine an answer, so that the deadline may end them at no loss."""

    long_turns = False
    """Whether a turn has so many rounds that the device must cool between them, and not only before it."""

    judges_energy = False
    """Whether each round needs an energy figure. Otherwise energy has turns of its own, after the last."""

    role: Literal["timed", "race"] = "timed"
    """What the rounds of the turn that was last named are stored as."""

    def __init__(self, group: Group, tell_user: Callable[[str], None]) -> None:
        self.group, self.tell_user = group, tell_user
        self.turn = 0
        """The number of the next turn."""
        self.spent_s = 0.0
        self.until_deadline_s: Callable[[], float] = lambda: math.inf
        """The scheduler sets it."""

    @abstractmethod
    def next_turn(self) -> Sequence[Case]:
        """Name pending cases, or none to end the run. A new case joins the group; one left out is dropped."""

    def to_prepare(self, cases: Sequence[Case]) -> Iterable[Case]:
        """The order in which these cases are prepared. Each is ready before the next is asked for."""
        return cases

    def start(self) -> None:
        """Count the rounds of an earlier attempt. Only a prepared case knows which of them still hold."""
        turns: dict[int, list[RoundRecord]] = {}
        for case in self.group.pending:
            self.spent_s += sum(entry.charged_s for entry in case.record.rounds if entry.role == "pilot")
            for entry in rounds.in_turns(case.record):
                turns.setdefault(entry.turn, []).append(entry)
        for number in sorted(turns):
            self.count(turns[number])

    def admit(self, case: Case, prepare: Callable[[Case], None], score: Callable[[Case], None]) -> None:
        """Prepare a case, or raise to end it before it gets any round. `score` measures its quality."""
        prepare(case)

    def milestone(self) -> object:
        """The run is saved when this changes, which also brings every round back into its record."""
        return None

    def note_round(self, case: Case, entry: RoundRecord) -> None:  # noqa: B027
        """Learn whose each new round is, before `count` gets its turn."""

    def count(self, turn: Sequence[RoundRecord]) -> None:
        """Take note of a finished turn's rounds."""
        self.turn = turn[0].turn + 1
        self.spent_s += sum(entry.charged_s for entry in turn)

    def end_needless_cases(self) -> None:  # noqa: B027
        """Called before each step, to end the cases that another's failure has made needless."""

    def expect(self, turn_s: float, holds_s: float) -> None:  # noqa: B027
        """Learn from the pilots what a turn will take, and what its launch holds will add."""

    def limit_s(self) -> float | None:
        """The time for the whole group; None if only a count ends it."""
        return None

    def room_s(self) -> float | None:
        """The time that one round should fit in; None if there is no limit."""
        return None

    def label(self) -> str:
        return f"round {self.turn + 1}"
