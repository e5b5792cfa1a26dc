"""Refuses an output that would take the place of an input, of the history, or of another output."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.options import flag, validation
from orchestrator.results import run_folder

INPUTS = (
    "model", "baseline", "reference", "weights", "tokenizer", "prompt_file", "input_file", "binary",
    "library", "apk", "aar", "ipa", "quality_text", "quality_inputs", "quality_reference", "calibration",
    "image", "audio",
)  # fmt: skip


def check(values: Iterable[Mapping[str, Any]], out: Path | None = None, inputs: Iterable[Any] = ()) -> None:
    """`values` are sets of options by declared name, checked or not. `inputs` are other files to spare."""
    values = list(values)
    outputs = [(name, path) for name in ("junit", "trace") for path in _paths(values, name)]
    if out:
        outputs.append(("out", out))
    # A pipe or /dev/null holds nothing that could be lost.
    outputs = [(name, path) for name, path in outputs if path.is_file() or not path.exists()]
    if not outputs:
        return
    read = [*(path for name in INPUTS for path in _paths(values, name)), *map(Path, filter(None, inputs))]
    taken = {_identity(file): "is an input" for path in read for file in _files(path)}
    taken |= {_identity(path): "is the history" for path in _history(values)}
    taken |= {_identity(path / run_folder.RESULT): "holds the run" for path in _paths(values, "run_dir")}
    for name, path in outputs:
        if what := taken.get(_identity(path)) or _foreign_content(name, path):
            message = f"{path} {what}, and would be lost. Give {flag(name)} a file of its own."
            raise UsageError("bad-option", message)
        taken[_identity(path)] = f"is the file of {flag(name)}"


def _paths(values: Iterable[Mapping[str, Any]], name: str) -> list[Path]:
    items = (item for each in values if name in each for item in validation.listed(name, each[name]))
    names = dict.fromkeys(os.fspath(item) for item in items if isinstance(item, str | os.PathLike))
    return [Path(name) for name in names if "\0" not in name]


def _files(path: Path) -> Iterator[Path]:
    """The files that an input may stand for."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises on an unknown ~user)
    yield path
    yield Path(str(path).rpartition(":")[0])  # FILE.py:FUNCTION
    # A folder may hold earlier outputs too, so only what a model, a tokenizer or a saved run needs is spared.
    for name in (run_folder.RESULT, "config.json", "tokenizer.json", "tokenizer_config.json"):
        if os.path.isfile(path / name):  # noqa: PTH113  Never raises.
            yield path / name


def _history(values: Iterable[Mapping[str, Any]]) -> Iterator[Path]:
    from orchestrator.history import database

    named = [str(db) for each in values for db in validation.listed("db", each.get("db"))]
    for db in (None, *named):
        with suppress(PocketbenchError):  # The history reports a bad address itself.
            if (url := database.address(db)).drivername == "sqlite":
                yield Path(str(url.database))


def _identity(path: Path) -> object:
    """Equal for two names of one file, even of one that does not exist yet."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def _foreign_content(option: str, path: Path) -> str | None:
    """What shows that a file is no earlier output, whether or not this command reads it."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(1024)
    if b"\0" in start:
        return "is not text"
    if option == "junit" and path.suffix.lower() != ".xml" and start.strip()[:1] not in (b"", b"<"):
        return "is not a JUnit report"
    return None
