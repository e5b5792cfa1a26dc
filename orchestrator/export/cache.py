"""The export cache. An entry is a folder that appears whole, by one rename, or not at all."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base import digests, storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Task

RECORD = "entry.json"


@dataclass(frozen=True)
class Entry:
    pte: Path
    provenance: dict[str, str]
    problems: tuple[Problem, ...]


def file_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]", "_", name).lstrip(".-")[:80] + ".pte"


def find(key: str) -> Entry | None:
    """None too if a file of the entry has since gone or changed: it is then made again."""
    folder = _folder(key)
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if any(digests.digest(folder / name) != value for name, value in record["sha256"].items()):
            return None
        problems = tuple(Problem(**problem) for problem in record["problems"])
        return Entry(folder / record["pte"], record["provenance"], problems)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, PocketbenchError):
        return None


@contextmanager
def claimed(key: str, task: Task, title: str) -> Iterator[Path]:
    """An empty folder in which to make the entry, while no other process makes the same one."""
    lock, draft = storage.cache() / "locks" / f"export-{key}.lock", _folder(f".{key}.part")
    with storage.locked(
        lock, lambda: task.describe(f"{title}: waiting for the same export in another process")
    ):
        try:
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def publish(key: str, draft: Entry) -> Entry:
    made, folder = draft.pte.parent, _folder(key)
    hashes = {file.name: digests.digest(file) for file in made.iterdir() if file.is_file()}
    record = {
        "pte": draft.pte.name,
        "sha256": hashes,
        "provenance": draft.provenance,
        "problems": [problem.to_json() for problem in draft.problems],
    }
    storage.write_text(made / RECORD, json.dumps(record, indent=2))
    shutil.rmtree(folder, ignore_errors=True)
    made.rename(folder)
    for name, value in hashes.items():
        digests.remember(folder / name, value)
    return Entry(folder / draft.pte.name, draft.provenance, draft.problems)


def _folder(key: str) -> Path:
    return storage.cache() / "exports" / key
