"""What the scheduler is given: cases, in groups that are measured in turn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.devices import Device
from orchestrator.options import Options
from orchestrator.results.record import CaseRecord
from orchestrator.runners.base import Findings, Runner


@dataclass(eq=False)
class Case:
    """A model, a runner and settings. Its device is one of its group's."""

    options: Options
    record: CaseRecord
    make_runner: Callable[[Device], Runner] | None = None
    """None for a case that was refused before a runner could be made."""
    error: PocketbenchError | None = None

    @property
    def pending(self) -> bool:
        return self.record.state == "pending"

    def end(self, error: PocketbenchError) -> None:
        self.error = error
        self.record.state = "skipped" if error.severity == "skipped" else "failed"
        self.report(error.problem())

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
    paired: bool = False
    """A comparison: the number of turns is fixed beforehand, and it ends when either case does."""
    check: Callable[[Group], None] | None = None
    """Called before the first turn, when shapes and token counts are known. It may raise to refuse."""

    @property
    def pending(self) -> list[Case]:
        return [case for case in self.cases if case.pending]

    def end(self, error: PocketbenchError) -> None:
        for case in self.pending:
            case.end(error)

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
