"""Keeps a backend's copy of an LLM's weights in temporary files until the .pte is written."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable
from typing import Any

LEAST_BYTES = 1 << 20


def to_files(add_named_data: Callable[..., None]) -> Callable[..., None]:
    from executorch.exir._serialize._cord import FileBackedData

    def adding(store: Any, key: str, data: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(data, bytes) and len(data) >= LEAST_BYTES:
            with tempfile.NamedTemporaryFile(delete=False) as file:
                file.write(data)
            data = FileBackedData(file.name, cleanup=True, sha256=hashlib.sha256(data).digest())
        add_named_data(store, key, data, *args, **kwargs)

    return adding
