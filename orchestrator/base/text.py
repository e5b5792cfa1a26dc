"""Bytes to text, for every file that a person may have saved."""

from __future__ import annotations

import json
from pathlib import Path


def encoding_of(start: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. PowerShell's `>` writes UTF-16."""
    return json.detect_encoding(start)


def read(path: Path, max_bytes: int) -> str:
    """A small file's text, with its own line endings. Raises `ValueError`, whose message is the cause."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise ValueError(f"it is over {max_bytes >> 20} MB")
        return data.decode(encoding_of(data))
    except OSError as error:
        raise ValueError(error.strerror) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"it is not UTF-8 text at line {line}") from None
