"""One series: from its levels to verdicts, in the metric's own units and direction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.base.metrics import Direction
from orchestrator.base.problems import Problem
from orchestrator.history import change_points, conditions, methods, nights, staleness
from orchestrator.history.changes import Change, Verdict
from orchestrator.history.filters import matches_metric
from orchestrator.history.sources import Acceptance
from orchestrator.options import declared
from orchestrator.options.reading import RuleOptions
from orchestrator.results.rows import Row, timestamp

MIN_POINTS = 8
"""With fewer, a series' noise is a guess."""
MAX_POINTS = 10_000
"""Only the newest are judged."""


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


class Judgement:
    """A series with its levels and its changes. `fit` is None where there are too few points."""

    def __init__(
        self,
        rows: Sequence[Row],
        rules: Rules,
        now: str,
        failures: Sequence[Problem] = (),
        acceptances: Sequence[Acceptance] = (),
    ) -> None:
        self.rows = nights.comparable(rows)
        self.failures = failures
        self.direction = rules.direction(rows[-1])
        by_conditions = conditions.split(nights.points(self.rows, self.direction == "higher")[-MAX_POINTS:])
        by_method = [points for group in by_conditions for points in methods.split(group)]
        self.points = [point for points in by_method for point in points]
        """Those that were measured alike stand together, oldest first. The newest point is the last."""
        self.seams = list(accumulate(map(len, by_method)))[:-1]
        """Where each method but the first begins in `points`."""
        self._spans = [range(*ends) for ends in pairwise(accumulate(map(len, by_conditions), initial=0))]
        """Where each set of conditions lies in `points`."""
        self.changes: list[Change] = []
        self.accepted: dict[int, Acceptance] = {}
        """By the index of the level."""
        self.fit: change_points.Fit | None = None
        if len(self.points) >= MIN_POINTS:
            y = self._rescaled()
            min_change = max(math.log1p(rules.min_change / 100) - 1e-9, 1e-12)
            self.fit = methods.fit(y, self.seams, min_change, MIN_POINTS)
            explained = [start for start in self.seams if methods.explains(self.points, y, self.fit, start)]
            if explained != self.seams:
                self.seams, self.fit = explained, methods.fit(y, explained, min_change, MIN_POINTS)
            if self.direction:
                self._judge(y, self.fit, acceptances)
        if reason := staleness.reason(self.rows, failures, now):
            last = self.points[-1].row if self.points else rows[-1]
            before = last.value if self.points else None
            self.changes.append(
                Change(
                    **self._labels(),
                    time=last.time or "",
                    before=before,
                    after=None,
                    verdict="stale",
                    commit_before=last.commit,
                    reason=reason,
                )
            )

    def value(self, level: change_points.Level) -> float:
        """In the metric's unit."""
        signed = level.value * self._sign
        return float(f"{math.exp(signed) if self._scale is None else signed * self._scale:.12g}")

    def acceptance(self, note: str | None) -> tuple[Acceptance, list[Change]] | None:
        """What would settle the regressions that stand or, if there is none, a suspected one."""
        for verdict in ("regression", "suspected"):
            if self.fit and (changes := [change for change in self.changes if change.verdict == verdict]):
                since = max(*(change.time for change in changes), self.points[self.fit.levels[-1].start].time)
                # Newer points that are suspected of a further drop are not part of this level.
                further = [c.time for c in self.changes if c.verdict == "suspected" and c.time > since]
                until = max(p.time for p in self.points if not further or p.time < further[0])
                return Acceptance(self.rows[-1].series, since, until, timestamp(), note), changes
        return None

    def _rescaled(self) -> change_points.Values:
        """Noise grows with the level, so logarithms even it out. With zero or less, shares of the size do."""
        values = np.array([point.row.value for point in self.points], dtype=float)
        self._sign = -1 if self.direction == "higher" else 1
        self._scale: float | None = None
        if values.min() > 0:
            return np.asarray(self._sign * np.log(values))
        sizes = np.sort(np.abs(values[values != 0]))
        self._scale = float(max(sizes[len(sizes) // 2], sizes[-1] / 1e9)) if len(sizes) else 1.0
        return np.asarray(self._sign * values / self._scale)

    def _judge(
        self, y: change_points.Values, fit: change_points.Fit, acceptances: Sequence[Acceptance]
    ) -> None:
        before = None
        for span in self._spans:
            if before and span is self._spans[-1]:
                # A condition that came and went leaves nothing to report.
                first = self.points[span.start]
                if first.conditions or first.time > self.points[before.end - 1].time:
                    self._add_change_of_method(fit, before)
            offset = next(index for index, level in enumerate(fit.levels) if level.start == span.start)
            own = replace(fit, levels=[level for level in fit.levels if level.start in span])
            self._judge_span(own, span, offset, acceptances)
            before = own.levels[-1]
        if (tail := change_points.suspect(y, fit)) and not any(
            a.since <= self.points[tail.start].time <= a.until for a in acceptances
        ):
            self._add("suspected", fit, fit.levels[-1], tail)

    def _judge_span(
        self, fit: change_points.Fit, span: range, offset: int, acceptances: Sequence[Acceptance]
    ) -> None:
        """The levels under one set of conditions. `offset` is the index of the first among all levels."""
        levels, first = fit.levels, 0
        for acceptance in acceptances:
            overlaps = [
                sum(acceptance.since <= p.time <= acceptance.until for p in self.points[lv.start : lv.end])
                for lv in levels
            ]
            if any(overlaps):
                index = overlaps.index(max(overlaps))
                self.accepted[offset + index] = acceptance
                first = max(first, index)
        seams = [start for start in self.seams if start in span[1:]]
        standing, recoveries = change_points.standing(methods.joined(fit, seams), first, MIN_POINTS, seams)
        if self.seams:  # Where methods alternate, an accepted step shows in each of them.
            until = max((acceptance.until for acceptance in acceptances), default="")
            standing = [index for index in standing if self.points[levels[index].start].time > until]
        # Nights under a condition scatter more than others, so a few of them can raise only a suspicion.
        too_few = bool(self.points[span.start].conditions) and len(span) < MIN_POINTS
        if too_few and span is not self._spans[-1]:
            return
        for index in range(1, len(levels)):
            before, level = levels[index - 1], levels[index]
            if level.start in seams:
                self._add_change_of_method(fit, before)
                continue
            if conditions.overruled(self.points, self.points[level.start]):
                continue
            confirmed = not too_few and self._nights(level.start, span.stop) >= change_points.CONFIRMING
            if index in standing:
                confirmed = confirmed and not self._may_have_been_the_condition(before)
                self._add("regression" if confirmed else "suspected", fit, before, level)
            elif (
                level.value < before.value
                and self._nights(before.start, before.end) >= change_points.CONFIRMING
            ):
                self._add("improvement", fit, before, level, recovery=index in recoveries)

    def _may_have_been_the_condition(self, before: change_points.Level) -> bool:
        """Whether the condition has ended, and the nights since are no worse than those before the drop."""
        assert self.fit is not None
        now = self.fit.levels[-1]
        if not self.points[before.start].conditions or self.points[now.start].conditions:
            return False
        lasted = self._nights(now.start, now.end) >= change_points.CONFIRMING
        return lasted and not self.fit.worse(before, now)

    def _add_change_of_method(self, fit: change_points.Fit, before: change_points.Level) -> None:
        """At the night after the last of `before`, if the figure moved there."""
        last = self.points[before.end - 1]
        later = range(before.end, fit.levels[-1].end)
        start = next((index for index in later if self.points[index].time > last.time), before.end)
        level = next(level for level in fit.levels if level.start <= start < level.end)
        if not (fit.worse(before, level) or fit.worse(level, before)):
            return
        self._add("method", fit, before, level)
        first = self.points[start]
        good, bad = last.row.commit, first.row.commit
        self.changes[-1] = replace(
            self.changes[-1],
            time=first.time,
            earliest=first.time,
            latest=first.time,
            points=sum(point.time >= first.time for point in self.points),
            commit_before=good,
            commit_after=bad,
            commit_range=f"{good}..{bad}" if good and bad else None,
            also_changed=_differences(
                self.points[max(before.start, before.end - 3) : before.end],
                self.points[start : min(start + 3, level.end)],
            ),
        )

    def _nights(self, start: int, end: int) -> int:
        return self.points[end - 1].night - self.points[start].night + 1

    def _add(
        self,
        verdict: Verdict,
        fit: change_points.Fit,
        before: change_points.Level,
        after: change_points.Level,
        recovery: bool = False,
    ) -> None:
        points = self.points[: fit.levels[-1].end]
        old, new = self.value(before), self.value(after)
        good, bad = points[after.earliest - 1].row.commit, points[after.latest].row.commit
        percent = (new - old) / abs(old) * 100 if old else math.inf
        self.changes.append(
            Change(
                **self._labels(),
                time=points[after.start].time,
                before=old,
                after=new,
                verdict=verdict,
                percent=round(percent, 4) if math.isfinite(percent) else None,
                current=new if after.end == len(points) else self.value(fit.levels[-1]),
                newest=points[-1].row.value,
                noise_percent=round(fit.noise.sigma * 100, 4) if self._scale is None else None,
                points=len(points) - after.start,
                commit_before=points[after.start - 1].row.commit,
                commit_after=points[after.start].row.commit,
                earliest=points[after.earliest].time,
                latest=points[after.latest].time,
                commit_range=f"{good}..{bad}" if good and bad else None,
                also_changed=self._also_changed(after),
                recovery=recovery,
                conditions=points[after.start].conditions,
            )
        )

    def _also_changed(self, level: change_points.Level) -> dict[str, list[Any]]:
        before = self.points[max(0, level.earliest - 3) : level.earliest]
        return _differences(before, self.points[level.latest : level.latest + 3])

    def _labels(self) -> dict[str, Any]:
        names = ("series", "model", "device", "metric", "backend", "quantization", "device_name")
        return {name: getattr(self.rows[-1], name) for name in names}


def _differences(earlier: Sequence[nights.Point], later: Sequence[nights.Point]) -> dict[str, list[Any]]:
    before, after = ([point.row for point in side] for side in (earlier, later))
    old, new = before[-1].provenance, after[0].provenance
    found = {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}
    # Some settings, such as the time spent cooling, differ every night, and explain nothing.
    sides = [[_settings(row) for row in side] for side in (before, after)]
    for key in sides[0][-1] | sides[1][0]:
        was, became = ([settings.get(key) for settings in side] for side in sides)
        if was[0] != became[0] and all(side.count(side[0]) == len(side) for side in (was, became)):
            found.setdefault(key, [was[0], became[0]])
    return found


def _settings(row: Row) -> dict[str, Any]:
    more = {"rounds": row.rounds, "statistic": row.statistic, "branch": row.branch}
    return row.settings | more | {"conditions": ", ".join(row.conditions) or None}
