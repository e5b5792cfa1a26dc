"""What is commonly wrong with a model's file, whatever its format."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypeVar

from orchestrator.base.errors import UsageError

LFS_POINTER = b"version https://git-lfs"
MAX_JSON_BYTES = 16 << 20

Json = TypeVar("Json", dict[str, Any], list[Any])


def head(path: Path, problem_id: str, length: int = 64) -> bytes:
    """The first bytes of a file that exists, is not empty and is more than a pointer to the real one."""
    try:
        if not path.is_file():
            state = "is not a regular file" if path.exists() else "does not exist"
            raise UsageError("file-missing", f"{path} {state}. Check the path.")
        with path.open("rb") as file:
            found = file.read(length)
    except OSError as error:
        raise UsageError(
            "file-missing", f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from None
    if not found:
        raise UsageError(problem_id, f"{path} is empty. Copy, download or export it again.")
    if found.startswith(LFS_POINTER):
        raise UsageError(problem_id, f"{path} is a Git LFS pointer, not the file. Fetch it: git lfs pull")
    return found


def json_file(path: Path, kind: type[Json]) -> Json:
    """One of the JSON files that describe a checkpoint."""
    content = head(path, "checkpoint-invalid", MAX_JSON_BYTES + 1)
    try:
        found = json.loads(content) if len(content) <= MAX_JSON_BYTES else None
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, kind):
        what = "a JSON object" if kind is dict else "a JSON list"
        raise damaged(path, f"expected {what} of at most {MAX_JSON_BYTES >> 20} MB")
    return found


def damaged(path: Path, cause: str) -> UsageError:
    return UsageError("checkpoint-invalid", f"{path}: {cause}. Download or save the model again.")
