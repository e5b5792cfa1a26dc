"""Run folders. Each round is on disk as soon as it ends."""

from __future__ import annotations

import json
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.results import record
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord

RESULT = "result.json"
JOURNAL = "rounds.jsonl"
MAX_RESULT_BYTES = 1 << 30
REWRITE_SHARE = 0.02
"""Rewriting result.json after every round grows quadratically. Past this share of the run's time, rounds
go to the journal, which the next rewrite absorbs."""
HELD_ROUNDS = 100
"""A case's later rounds wait in the journal alone, so that memory does not grow while it is measured."""


class _Entry(BaseModel):
    case: int
    index: int
    round: RoundRecord


class Folder:
    """Writes one run, from any thread."""

    def __init__(self, run: RunRecord, path: Path | None = None) -> None:
        self.run = run
        self.path = path or root() / run.run_id
        self._lock = threading.RLock()
        self._rewrite_at = 0.0
        self._journaled: set[int] = set()
        self._shelved: dict[int, range] = {}

    def save(self) -> None:
        with self._lock:
            started = time.thread_time()
            self._unshelve()
            storage.write_text(self.path / RESULT, self.run.model_dump_json())
            (self.path / JOURNAL).unlink(missing_ok=True)
            self._rewrite_at = time.monotonic() + (time.thread_time() - started) / REWRITE_SHARE

    def discard(self) -> None:
        """Forget a run that measured nothing."""
        for name in (RESULT, JOURNAL):
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):  # The user's own --run-dir may hold more.
            self.path.rmdir()

    def add_round(self, case: CaseRecord, finished: RoundRecord) -> None:
        """Until the next `save`, a long case's `rounds` holds only its first ones and its newest."""
        with self._lock:
            case.rounds.append(finished)
            long = len(case.rounds) > HELD_ROUNDS
            if time.monotonic() >= self._rewrite_at and not (long or self._shelved):
                self.save()
                return
            place = next(index for index, other in enumerate(self.run.cases) if other is case)
            shelved = self._shelved.get(place, range(0))
            entry = _Entry(case=place, index=len(case.rounds) - 1 + len(shelved), round=finished)
            with (self.path / JOURNAL).open("ab") as journal:
                # It starts a line too, so that one cut short spoils only itself.
                journal.write(f"\n{entry.model_dump_json()}\n".encode())
            if long and place in self._journaled:
                del case.rounds[-2]
                self._shelved[place] = range(shelved.start if shelved else entry.index - 1, entry.index)
            self._journaled.add(place)

    def _unshelve(self) -> None:
        for entry in _journal(self.path / JOURNAL) if self._shelved else ():
            if entry.index in self._shelved.get(entry.case, ()):
                self.run.cases[entry.case].rounds.insert(entry.index, entry.round)
        self._shelved.clear()
        self._journaled.clear()


def _journal(file: Path) -> Iterator[_Entry]:
    with suppress(FileNotFoundError), file.open("rb") as journal:
        for line in journal:
            with suppress(ValidationError):  # A kill or a full disk can cut a line short.
                yield _Entry.model_validate_json(line)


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
        for entry in _journal(file.with_name(JOURNAL)):
            with suppress(IndexError):
                if entry.index == len(run.cases[entry.case].rounds):
                    run.cases[entry.case].rounds.append(entry.round)
    return run


def newest_first() -> Iterator[Path]:
    files = sorted(root().glob(f"*/{RESULT}"), key=lambda f: (f.parent.name[:15], f.stat().st_mtime_ns))
    return (file.parent for file in reversed(files))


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
