"""The order of a history's commits: from git, else from their stored times, else from when each first ran."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from orchestrator.base import revision
from orchestrator.history.sources import Run

SHORTEST_HASH = 7
_HASH = re.compile(rf"[0-9a-fA-F]{{{SHORTEST_HASH},64}}")


class CommitOrder:
    def __init__(self, runs: Iterable[Run] = ()) -> None:
        first_run: dict[str, str] = {}
        made: dict[str, float] = {}
        for run in sorted(runs, key=lambda run: run.time):
            if run.commit:
                first_run.setdefault(run.commit, run.time)
                if (moment := _seconds(run.commit_time)) is not None:
                    made[run.commit] = moment
        in_git = _places_in_git(list(first_run))
        ordered = _sorted_where_known(_sorted_where_known(list(first_run), made), in_git)
        self.places = {commit: place for place, commit in enumerate(ordered)}
        self.known = made.keys() | in_git.keys()
        """The commits whose place rests on more than when they were measured."""


def _sorted_where_known(commits: Sequence[str], keys: Mapping[str, float]) -> list[str]:
    """Each commit with a key moves forward as far as it must to come before those with a greater one."""
    places = {commit: (place, 0) for place, commit in enumerate(commits)}
    earliest = len(commits)
    known = sorted((commit for commit in commits if commit in keys), key=keys.__getitem__)
    for back, commit in enumerate(reversed(known)):
        earliest = min(earliest, places[commit][0])
        places[commit] = (earliest, -back)
    return sorted(commits, key=places.__getitem__)


def _places_in_git(commits: Sequence[str]) -> dict[str, float]:
    """For the commits that the repository of the working folder has. No commit comes before its parents."""
    wanted: dict[str, list[str]] = {}
    for commit in filter(_HASH.fullmatch, commits):
        wanted.setdefault(commit[:SHORTEST_HASH].lower(), []).append(commit)
    newest_first = revision.git("rev-list", "--date-order", "--all") if wanted else []
    return {
        commit: -age
        for age, full in enumerate(newest_first)
        for commit in wanted.get(full[:SHORTEST_HASH], ())
        if full.startswith(commit.lower())
    }


def _seconds(time: str | None) -> float | None:
    try:
        moment = datetime.fromisoformat(time or "")
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
