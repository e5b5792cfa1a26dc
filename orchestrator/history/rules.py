"""What counts as a change, and which way is worse."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.base.metrics import Direction
from orchestrator.history.filters import matches_metric
from orchestrator.options import declared
from orchestrator.options.reading import RuleOptions
from orchestrator.results.rows import Row


@dataclass(frozen=True)
class Rules(RuleOptions):
    def __post_init__(self) -> None:
        if not 0 <= self.min_change < math.inf:
            raise UsageError("bad-option", f"--min-change cannot be {self.min_change}. Give 0 or more.")

    @classmethod
    def take(cls, options: dict[str, Any]) -> Rules:
        """Move the rules out of a command's options, which leaves its filters."""
        return cls(**{name: options.pop(name) for name in declared(RuleOptions) if name in options})

    def direction(self, row: Row) -> Direction | None:
        if self.higher_is_better and matches_metric(self.higher_is_better, row.metric):
            return "higher"
        if self.lower_is_better and matches_metric(self.lower_is_better, row.metric):
            return "lower"
        return metrics.direction(row.metric, row.unit or None)
