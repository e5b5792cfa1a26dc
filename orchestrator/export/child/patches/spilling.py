"""Keeps lowering from holding an LLM's weights in memory more than once."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable
from typing import Any

import torch

LEAST_BYTES = 1 << 20


def to_files(add_named_data: Callable[..., None]) -> Callable[..., None]:
    """The backend's copy waits in temporary files until the .pte is written."""
    from executorch.exir._serialize._cord import FileBackedData

    def adding(store: Any, key: str, data: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(data, bytes) and len(data) >= LEAST_BYTES:
            with tempfile.NamedTemporaryFile(delete=False) as file:
                file.write(data)
            data = FileBackedData(file.name, cleanup=True, sha256=hashlib.sha256(data).digest())
        add_named_data(store, key, data, *args, **kwargs)

    return adding


def sharing_data(weight: torch.nn.Parameter, memo: dict[int, Any]) -> torch.nn.Parameter:
    """Each partition is deep-copied, and lingers until a full collection. No pass writes to a weight."""
    shared: torch.nn.Parameter = memo.setdefault(id(weight), type(weight)(weight.data, weight.requires_grad))
    return shared
