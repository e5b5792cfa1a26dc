"""Branches are judged apart. This tells which one a run belongs to, and which of them set the exit code."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from itertools import pairwise
from statistics import median

from orchestrator.base import ci, revision
from orchestrator.history.filters import matches
from orchestrator.history.nights import MIN_NIGHTS, in_future
from orchestrator.history.sources import Run
from orchestrator.results.rows import Row, timestamp

ABANDONED_AFTER = timedelta(days=14)
"""A branch whose last run is this much older than the trunk's is left out, unless it is asked for."""
NEVER_TRUNKS = ("pull/", "detached/", "checkout/")
"""`revision` names a run that is off the trunk with one of these prefixes."""
STRAY_NIGHTS = 2
"""A name that was given up may still get this many, from a job that is run again."""


class Branches:
    def __init__(self, runs: Sequence[Run], asked: Sequence[str] = ()) -> None:
        """`asked` holds the patterns of --branch."""
        self._asked = asked
        self._times: dict[str, list[str]] = {}
        """Runs with no branch are under the empty name."""
        for run in sorted(runs, key=lambda run: run.time):
            self._times.setdefault(run.branch or "", []).append(run.time)
        self.trunk = self._choose_trunk()
        """None if its runs have no branch."""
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

    def _run_times(self, name: str) -> list[str]:
        """A trunk with no runs under its own name has the runs with no branch."""
        return self._times.get(name) or self._times[""]

    def _days(self, name: str) -> list[int]:
        """The days on which this branch ran, as ordinals."""
        days = dict.fromkeys(time[:10] for time in self._run_times(name))
        return [date.fromisoformat(day).toordinal() for day in days]

    def _choose_trunk(self) -> str | None:
        if len(self._times) < 2:
            return next(iter(self._times), None) or None
        nights = {name: len(self._days(name)) for name in self._times}
        # A few runs of a branch do not take over many runs that have none.
        enough = min(MIN_NIGHTS, nights.get("", 0))
        names = [name for name in nights if name and not name.startswith(NEVER_TRUNKS)]
        names = [name for name in names if name in ci.USUAL_TRUNKS or nights[name] >= enough]
        names.sort(key=lambda name: (nights[name], name in ci.USUAL_TRUNKS), reverse=True)
        default = revision.default_branch()
        most_have_none = nights.get("", 0) > max((nights[name] for name in names), default=0)
        if default and (default in nights or most_have_none):
            trunk = default
        elif names:
            trunk = names[0]
        elif "" in nights:
            trunk = ""
        else:  # Only pull requests and detached commits have run.
            trunk = max(nights, key=nights.__getitem__)
        while trunk and (heir := next((n for n in names if self._took_over(n, trunk, default)), None)):
            trunk = heir
        return trunk or None

    def _took_over(self, new: str, old: str, default: str | None) -> bool:
        """Whether the trunk goes on under a new name. A clone still names the old one as the default."""
        if new == old or not self._has_ended(old, new):
            return False
        if new == "main" and (old == "master" or old != default):
            return True
        return len(self._days(new)) >= MIN_NIGHTS and self._missed_runs(old, new) >= MIN_NIGHTS / 2

    def _has_ended(self, old: str, new: str) -> bool:
        """Whether the runs of one name stopped when those of the other began."""
        began = self._times[new][0]
        times = self._run_times(old)
        strays = len({time[:10] for time in times if time >= began})
        if not strays:
            return True
        return times[0] < began and strays <= min(STRAY_NIGHTS, self._missed_runs(old, new) / 4 - 1)

    def _missed_runs(self, old: str, new: str) -> float:
        """How many runs the old name would have had, at its usual pace, while the new one ran."""
        gaps = [later - earlier for earlier, later in pairwise(self._days(old))]
        days = self._days(new)
        return (days[-1] - days[0] + 1) / median(gaps or [1])

    def _earlier_names(self) -> list[str]:
        """A trunk that was renamed has its older runs under a name that had most nights, and then ended."""
        names: list[str] = []
        name = self.trunk
        while name and name in self._times:
            began = self._times[name][0]
            before = {
                other: len({time[:10] for time in times if time < began})
                for other, times in self._times.items()
                if other and not other.startswith(NEVER_TRUNKS)
            }
            old = max(before, key=before.__getitem__, default=name)
            if before.get(old, 0) < 3 or not self._has_ended(old, name):
                break
            names.append(old)
            name = old
        return names
