"""The changes of one branch, grouped by their likely cause.

The cause is `os` if the phone's OS changed and the code cannot explain the step, and `phone` if at least a
third of a phone's series moved while other phones held or the commit stayed. It is `runtime` if the runtime's
version changed, `commit` if the changes share a range of commits, and otherwise `unknown`.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median, mode

from orchestrator.base import metrics
from orchestrator.history.changes import Cause, Event, Verdict
from orchestrator.history.findings import Finding, Judged, coinciding, grouped
from orchestrator.history.nights import DAY_S
from orchestrator.history.weighing import is_whole_phone, on_any_phone
from orchestrator.results.rows import SeriesKey

GRAVITY: tuple[Verdict, ...] = ("regression", "suspected", "bad-night", "improvement")
LONGEST_S = 15 * DAY_S
"""A change that is spread over longer than this did not come from one night's move of a phone."""


def group(findings: Sequence[Finding], judged: Sequence[Judged]) -> list[Event]:
    """A change that the phone or its OS explains loses its `bisect` command."""
    events = []
    placed = [finding for finding in findings if finding.change.verdict in GRAVITY]
    for same_way in grouped(placed, lambda finding: finding.size > 0).values():
        phones = _Phones(same_way, judged)
        taken: set[Finding] = set()
        for cause, members in phones.moves():
            for finding in members:
                finding.change = replace(finding.change, command=None)
            taken.update(members)
            events.append(_event(cause, members))
        left = [f for f in same_way if f not in taken and f.change.verdict != "bad-night"]
        events += [_event(cause, members) for cause, members in _of_code(left)]
    return events


def worst_first(event: Event) -> tuple[int, float, str]:
    """By verdict, and then by how far its series went, all added up."""
    return GRAVITY.index(event.verdict), -(event.percent or 0) * len(event.changes), event.time


class _Phones:
    """Finds the changes that come from a phone, and not from the code that ran on it."""

    def __init__(self, findings: Sequence[Finding], judged: Sequence[Judged]) -> None:
        self._by_device = grouped(findings, lambda finding: finding.key.device)
        self._by_model = grouped(findings, lambda finding: on_any_phone(finding.key))
        self._judged_on: dict[str | None, list[Judged]] = {}
        self._judged_of: dict[SeriesKey, list[Judged]] = {}
        for each in judged:
            self._judged_on.setdefault(each.key.device, []).append(each)
            self._judged_of.setdefault(on_any_phone(each.key), []).append(each)

    def moves(self) -> Iterator[tuple[Cause, list[Finding]]]:
        for own in self._by_device.values():
            left = dict.fromkeys(own)
            steps = [finding for finding in own if finding.when[2] - finding.when[0] < LONGEST_S]
            for group in coinciding(steps, lambda finding: finding.when):
                members = [finding for finding in group if finding in left]
                if not members or not (cause := self._cause(members)):
                    continue
                if self._is_whole_phone(members):
                    members += _stragglers(members, left)
                for finding in members:
                    del left[finding]
                yield cause, members

    def _is_whole_phone(self, members: Sequence[Finding]) -> bool:
        moment = median(finding.when[1] for finding in members)
        there = sum(each.since <= moment <= each.until for each in self._judged_on[members[0].key.device])
        return is_whole_phone(members, there)

    def _cause(self, members: Sequence[Finding]) -> Cause | None:
        changed, device = _mostly_changed(members), members[0].key.device
        if "os" not in changed and not self._is_whole_phone(members):
            return None
        low, moment, high = (median(finding.when[end] for finding in members) for end in range(3))
        models = {on_any_phone(finding.key) for finding in members}
        ran_elsewhere = sum(
            each.key.device != device and each.since < moment < each.until
            for model in models
            for each in self._judged_of[model]
        )
        moved_elsewhere = [
            other
            for model in models
            for other in self._by_model[model]
            if other.key.device != device and other.when[0] <= high and low <= other.when[2]
        ]
        alone = 3 * len(moved_elsewhere) <= ran_elsewhere
        code_changed = "runtime_version" in changed or "model_hash" in changed
        same_commit = all(finding.change.commit_range and not finding.where for finding in members)
        if "os" in changed:
            if alone and ran_elsewhere:
                return "os"
            # Phones often get an update together, so only those that moved without one point to the code.
            without_one = sum("os" not in other.change.also_changed for other in moved_elsewhere)
            explained = not code_changed and 3 * without_one <= ran_elsewhere
            return "os" if explained and (same_commit or self._is_whole_phone(members)) else None
        if code_changed:
            return None
        one_night = all(finding.change.verdict == "bad-night" for finding in members)
        return "phone" if one_night or (alone and (ran_elsewhere or same_commit)) else None


def _stragglers(members: Sequence[Finding], others: Iterable[Finding]) -> list[Finding]:
    """When a whole phone has moved, noise puts the step of a few of its series some nights away."""
    moment, series = median(f.when[1] for f in members), {finding.change.series for finding in members}
    usual = median(abs(finding.size) for finding in members)
    return [
        other
        for other in others
        if other.change.series not in series
        and abs(other.when[1] - moment) < LONGEST_S / 3
        and abs(other.size) < usual + 3 * other.noise
    ]


def _of_code(findings: Sequence[Finding]) -> Iterator[tuple[Cause, list[Finding]]]:
    for (has_commits, _), some in grouped(findings, lambda f: (bool(f.where), f.change.shape)).items():
        for members in coinciding(some, lambda finding: finding.where or finding.when):
            if "runtime_version" in _mostly_changed(members):
                yield "runtime", members
            else:
                yield "commit" if has_commits else "unknown", members


def _mostly_changed(members: Sequence[Finding]) -> dict[str, list[object]]:
    counts = Counter(json.dumps(item) for finding in members for item in finding.change.also_changed.items())
    return dict(json.loads(item) for item, count in counts.items() if 2 * count > len(members))


def _event(cause: Cause, members: Sequence[Finding]) -> Event:
    """Its time is the one that most of its changes give, and its commits those of the clearest among them.

    A change in speed goes first, since a file's size has no noise but may have grown in another commit.
    """
    ranked = sorted(members, key=lambda f: (GRAVITY.index(f.change.verdict), -abs(f.size), f.change.series))
    gravest = [finding for finding in ranked if finding.change.verdict == ranked[0].change.verdict]
    day = mode(finding.change.time[:10] for finding in gravest)
    typical = [finding for finding in gravest if finding.change.time.startswith(day)]
    clearest = max(
        typical, key=lambda f: (f.change.metric in metrics.HEADLINES, abs(f.size) / f.noise)
    ).change
    percents = [abs(finding.change.percent) for finding in members if finding.change.percent is not None]
    return Event(
        cause=cause,
        verdict=clearest.verdict,
        time=clearest.time,
        percent=round(median(percents), 4) if percents else None,
        commit_range=clearest.commit_range,
        also_changed=_mostly_changed(members),
        branch=clearest.branch,
        command=clearest.command,
        changes=[finding.change for finding in ranked],
    )
