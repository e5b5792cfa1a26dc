"""What is commonly wrong with a model's file, whatever its format."""

from __future__ import annotations

from pathlib import Path

from orchestrator.base.errors import UsageError

LFS_POINTER = b"version https://git-lfs"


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
