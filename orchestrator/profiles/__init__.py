"""The per-operator profile, from the runtime's ETDump. docs/profiling.md describes its fields."""

from orchestrator.profiles.summary import read
from orchestrator.profiles.trace import write_trace

__all__ = ["read", "write_trace"]
