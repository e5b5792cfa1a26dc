"""The per-operator profile, from the runtime's ETDump. docs/reference/profiling.md lists its fields."""

from orchestrator.runners.profiles.by_operator import read
from orchestrator.runners.profiles.trace import write_trace

__all__ = ["read", "write_trace"]
