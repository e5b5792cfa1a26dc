"""The Runner interface and its kinds."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.runners.base import Runner


def kind(name: str) -> type[Runner]:
    """The class for a --runner value: `binary` is `BinaryRunner` in `binary.py`."""
    found: type[Runner] = getattr(import_module(f"{__name__}.{name}"), f"{name.capitalize()}Runner")
    return found
