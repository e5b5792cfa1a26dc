"""Branches are judged apart. This tells which one a run belongs to, and which of them set the exit code."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta

from orchestrator.base import revision
from orchestrator.history.filters import matches
from orchestrator.history.nights import in_future
from orchestrator.history.sources import Run
from orchestrator.results.rows import Row, timestamp

ABANDONED_AFTER = timedelta(days=14)
"""A branch whose last run is this much older than the trunk's is left out, unless it is asked for."""


class Branches:
    def __init__(self, runs: Sequence[Run], asked: Sequence[str] = ()) -> None:
        """`asked` holds the patterns of --branch."""
        self._asked = asked
        self._times: dict[str, list[str]] = {}
        for run in sorted(runs, key=lambda run: run.time):
            if run.branch:
                self._times.setdefault(run.branch, []).append(run.time)
        self.trunk = self._choose_trunk()
        """None if no run has a branch."""
        self.earlier_names = [] if asked and not matches(asked, self.trunk) else self._earlier_names()
        times = (run.time for run in runs if self.of(run.branch) == self.trunk)
        newest = max((time for time in times if not in_future(time)), default=None)
        self._recent = timestamp(datetime.fromisoformat(newest) - ABANDONED_AFTER) if newest else ""

    def of(self, branch: str | None) -> str | None:
        """The name under which a run on this branch is judged."""
        return self.trunk if not branch or branch in self.earlier_names else branch

    def sets_exit_code(self, name: str | None) -> bool:
        return matches(self._asked, name) if self._asked else name == self.trunk

    def split(self, rows: Sequence[Row]) -> dict[str | None, list[Row]]:
        """A series' rows for each branch that is to be judged."""
        found: dict[str | None, list[Row]] = {}
        for row in rows:
            found.setdefault(self.of(row.branch), []).append(row)
        return {name: own for name, own in found.items() if self._is_judged(name)}

    def _is_judged(self, name: str | None) -> bool:
        if self._asked or name == self.trunk:
            return self.sets_exit_code(name)
        return self._times[name or ""][-1] >= self._recent

    def _nights(self, name: str, before: str = "9") -> int:
        return len({time[:10] for time in self._times[name] if time < before})

    def _choose_trunk(self) -> str | None:
        if len(self._times) > 1 and (default := revision.default_branch()) in self._times:
            return default
        most = max(
            self._times, key=lambda name: (self._nights(name), name in ("main", "master")), default=None
        )
        renamed = most and "main" in self._times and self._times[most][-1] < self._times["main"][0]
        return "main" if renamed else most

    def _earlier_names(self) -> list[str]:
        """A trunk that was renamed has its older runs under a name that had most nights, and then ended."""
        names: list[str] = []
        name = self.trunk
        while name:
            began = self._times[name][0]
            name = max(self._times, key=lambda other: self._nights(other, began))
            if self._times[name][-1] >= began or self._nights(name) < 3:
                break
            names.append(name)
        return names
