"""pocketbench's Python API. These names are public; every submodule is internal.

>>> import orchestrator as pocketbench
>>> frame = pocketbench.run("mv2", device="host", threads=[1, 2])
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.api import (
        bisect,
        check_history,
        compare,
        list_devices,
        read_history,
        read_results,
        run,
        tune,
    )
    from orchestrator.base.errors import PocketbenchError, UsageError

__all__ = [
    "PocketbenchError",
    "UsageError",
    "bisect",
    "check_history",
    "compare",
    "list_devices",
    "read_history",
    "read_results",
    "run",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line does not pay for it."""
    if name in __all__:
        from importlib import import_module

        return getattr(
            import_module(f"{__name__}.{'base.errors' if name.endswith('Error') else 'api'}"), name
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
