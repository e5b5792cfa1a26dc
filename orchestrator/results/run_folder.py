"""Run folders. Each round is appended to a journal as it ends, and a save moves it into result.json."""

from __future__ import annotations

import json
import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.results import record
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord

RESULT = "result.json"
JOURNAL = "rounds.jsonl"
MAX_RESULT_BYTES = 1 << 30
HELD_ROUNDS = 100
"""Between two saves, a case keeps only this many new rounds in memory too, so that memory stays flat."""


class _Entry(BaseModel):
    case: int
    index: int
    round: RoundRecord


class Folder:
    """Writes one run, from any thread."""

    def __init__(self, run: RunRecord, path: Path | None = None) -> None:
        self.run = run
        self.path = path or root() / run.run_id
        self._lock = threading.Lock()
        self._unsaved: Counter[int] = Counter()
        """For each case's index, how many rounds it has had since the last save."""

    def save(self) -> None:
        """Write result.json, with every round, and start the journal afresh."""
        with self._lock:
            if self._unsaved:  # Otherwise any journal is an earlier process's, whose cases may have moved.
                _add_from_journal(self.run, self.path / JOURNAL)
            self._unsaved.clear()
            # A run holds the user's prompts, and what the model made of them.
            self.path.mkdir(storage.PRIVATE_FOLDER, parents=True, exist_ok=True)
            if self.path.parent == root():  # This also closes the runs of earlier releases.
                with suppress(OSError):  # It may be another account's, or on a file system with no modes.
                    root().chmod(storage.PRIVATE_FOLDER)
            with storage.replacing(self.path / RESULT) as temporary:
                temporary.touch(storage.PRIVATE_FILE)
                temporary.write_bytes(self.run.model_dump_json().encode())
            (self.path / JOURNAL).unlink(missing_ok=True)

    def discard(self) -> None:
        """Forget a run that measured nothing."""
        for name in (RESULT, JOURNAL):
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):  # The user's own --run-dir may hold more.
            self.path.rmdir()

    def add_round(self, case: CaseRecord, finished: RoundRecord) -> None:
        """Append the round to the journal of a run that has been saved."""
        with self._lock:
            place = next(index for index, other in enumerate(self.run.cases) if other is case)
            index = len(case.rounds) + max(0, self._unsaved[place] - HELD_ROUNDS)
            if self._unsaved[place] < HELD_ROUNDS:
                case.rounds.append(finished)
            line = _Entry(case=place, index=index, round=finished).model_dump_json()
            (self.path / JOURNAL).touch(storage.PRIVATE_FILE)
            with (self.path / JOURNAL).open("ab") as journal:
                journal.write(f"\n{line}\n".encode())  # With two newlines, a cut line spoils only itself.
            self._unsaved[place] += 1


def _add_from_journal(run: RunRecord, file: Path) -> None:
    """Give each case the rounds that it lacks."""
    with suppress(FileNotFoundError), file.open("rb") as journal:
        for line in journal:
            with suppress(ValidationError, IndexError):  # A kill or a full disk can cut a line short.
                entry = _Entry.model_validate_json(line)
                if entry.index == len(run.cases[entry.case].rounds):
                    run.cases[entry.case].rounds.append(entry.round)


def root() -> Path:
    return storage.home() / "runs"


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"


def save(run: RunRecord) -> Path:
    """Keep a run that was made elsewhere, and return its folder."""
    if not run.run_id.replace("-", "").isalnum():
        raise UsageError("bad-file", f"{run.run_id!r} is not a run's id. Fetch the result again.")
    folder = Folder(run)
    folder.save()
    return folder.path


def load(path: Path) -> RunRecord:
    """Read a run's folder or its result.json, with the rounds that a killed run left in the journal."""
    file = path / RESULT if path.is_dir() else path
    try:
        if file.stat().st_size > MAX_RESULT_BYTES:
            raise ValueError("it is larger than 1 GiB")
        document = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(
            "bad-file", f"Cannot read {file} as a result: {cause}. Name a run's folder or its {RESULT}."
        ) from None
    run = record.from_json(document, str(file))
    if not run.finished and file.name == RESULT:
        _add_from_journal(run, file.with_name(JOURNAL))
    return run


def newest_first() -> Iterator[Path]:
    """A run that is dated in the future had a wrong clock, and comes last."""

    def age(file: Path) -> tuple[bool, str, int]:
        return not _is_from_the_future(file.parent), file.parent.name[:15], file.stat().st_mtime_ns

    return (file.parent for file in sorted(root().glob(f"*/{RESULT}"), key=age, reverse=True))


def misdated_runs() -> list[Problem]:
    """A warning if a run is dated in the future, since either its clock or today's is wrong."""
    latest = max(root().glob("[0-9]*/"), default=None)
    if latest is None or not _is_from_the_future(latest):
        return []
    message = (
        f"Run {latest.name} is dated in the future, so `latest` passes over it. If this computer's clock is "
        f"right, delete that run's folder, and run `pocketbench history remove --run {latest.name}`."
    )
    return [Problem("time-in-future", "warning", message)]


def _is_from_the_future(folder: Path) -> bool:
    """A run's id starts with its date and time."""
    tomorrow = f"{datetime.now(UTC) + timedelta(days=1):%Y%m%d-%H%M%S}"
    return folder.name[:8].isdecimal() and folder.name[:15] > tomorrow


def lookup(reference: str) -> Path | None:
    """The run that a path, an id, the start of one, or `latest` names; None if it names none."""
    path = Path(reference)
    with suppress(OSError):
        if (path / RESULT).is_file() or (path.suffix == ".json" and path.is_file()):
            return path
    if reference == "latest":
        return next(newest_first(), None)
    found = [folder for folder in newest_first() if reference and folder.name.startswith(reference)]
    if len(found) > 1:
        raise UsageError("run-not-found", f"{len(found)} runs start with {reference!r}. Give more of the id.")
    return found[0] if found else None


def find(reference: str) -> Path:
    if (found := lookup(reference)) is None:
        raise UsageError(
            "run-not-found", f"No run is named {reference!r}. Give a run's id, its folder, or `latest`."
        )
    return found
