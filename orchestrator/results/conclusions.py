"""The conclusion of `compare`, `tune` or `bisect`, kept in its run so that `report` can draw it later.

It cannot be worked out again from the rounds, since it also rests on the command's flags, files and commits.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.results import run_folder
from orchestrator.results.bisection import Bisection
from orchestrator.results.comparison import Comparison
from orchestrator.results.profile_changes import ProfileChange
from orchestrator.results.record import RunRecord
from orchestrator.results.tuning import Decision


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    """One of `pairs`, `decisions` and `bisection` is set."""

    pairs: list[list[Comparison]] | None = None
    profile_changes: list[ProfileChange] | None = None
    command: str | None = None
    """The `compare` that repeats it."""
    decisions: list[Decision] | None = None
    bisection: Bisection | None = None
    problems: list[Problem] = field(default_factory=list)


def keep(conclusion: Conclusion, run: RunRecord, run_dir: Path | None) -> None:
    """Add it to a run that has been saved. If that fails, the run's page says that it has no conclusion."""
    run.conclusion = asdict(conclusion)
    if run.saved:
        with suppress(OSError):
            run_folder.Folder(run, run_dir).save()


def of(run: RunRecord) -> Conclusion | None:
    try:
        return TypeAdapter(Conclusion).validate_python(run.conclusion) if run.conclusion else None
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        message = f"The conclusion of run {run.run_id} is damaged at {place}. Copy its result.json again."
        raise UsageError("bad-file", message) from None
