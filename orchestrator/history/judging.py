"""One series on one branch: from its levels to what it shows by itself."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.history import change_points, conditions, describing, drift, locating, methods, nights
from orchestrator.history.changes import Change, Verdict
from orchestrator.history.findings import Finding, Judged
from orchestrator.history.nights import MIN_NIGHTS
from orchestrator.history.noise import CONFIRMING, Fit, Level, fitted
from orchestrator.history.series import Series
from orchestrator.history.sources import Acceptance
from orchestrator.results.rows import SeriesKey


class Judgement:
    def __init__(
        self,
        series: Series,
        branch: str | None,
        places: Mapping[str, int],
        acceptances: Sequence[Acceptance] = (),
        failures: Sequence[Problem] = (),
    ) -> None:
        self.series, self.branch, self.failures = series, branch, failures
        self._points, self._places, self._acceptances = series.points, places, acceptances
        self.findings: list[Finding] = []
        self.accepted: dict[int, Acceptance] = {}
        """By the first point of the level."""
        self.judged: Judged | None = None
        """None if it has too few points, or no direction."""
        if series.fit and series.direction:
            self._judge(series.fit)
            self.findings = [each for each in self.findings if _is_worth_a_verdict(each.change)]

    def _judge(self, fit: Fit) -> None:
        series, before = self.series, None
        for span in series.spans:
            if before and span is series.spans[-1]:
                # A condition that came and went leaves nothing to report.
                first = self._points[span.start]
                if first.conditions or first.time > self._points[before.end - 1].time:
                    self._add_change_of_method(fit, before)
            own = replace(fit, levels=[level for level in fit.levels if level.start in span])
            self._judge_span(own, span)
            before = own.levels[-1]
        odd: list[float] = []
        if not series.noiseless:
            tail = change_points.bad_nights(series.y, fit)
            if tail and not self._is_accepted(tail):
                self._add("suspected", fit, fit.levels[-1], tail).kind = "newest"
            self._add_faint_step(fit)
            past = (series.y - fitted(fit.levels))[: tail.start if tail else None]
            odd = past[past > max(fit.min_change, 3 * fit.noise.sigma)].tolist()
        since, until = (nights.seconds(row.time) for row in (series.rows[0], series.rows[-1]))
        self.judged = Judged(SeriesKey.parse(series.rows[-1].series), len(self._points), odd, since, until)

    def _judge_span(self, fit: Fit, span: range) -> None:
        """The levels under one set of conditions."""
        for acceptance in self._acceptances:
            # A drift that goes on after it was accepted is a further regression.
            later = (index for index in span if self._points[index].time > acceptance.until)
            fit = drift.cut(fit, next(later, span.stop))
        levels = fit.levels
        first = max((self._accepted_level(levels, each) for each in self._acceptances), default=0)
        seams = [start for start in self.series.seams if start in span[1:]]
        standing, recoveries = change_points.standing(methods.joined(fit, seams), first, MIN_NIGHTS, seams)
        if self.series.seams:  # Where methods alternate, an accepted step shows in each of them.
            until = max((acceptance.until for acceptance in self._acceptances), default="")
            standing = [index for index in standing if self._points[levels[index].start].time > until]
        too_few = self._has_too_few_nights(span)
        if too_few and span is not self.series.spans[-1]:
            return
        needed = 1 if self.series.noiseless else CONFIRMING
        for index in range(1, len(levels)):
            before, level = levels[index - 1], levels[index]
            if level.start in seams:
                self._add_change_of_method(fit, before)
            elif conditions.overruled(self._points, self._points[level.start]):
                continue
            elif index <= first and level.value > before.value:
                found = self._add("suspected", fit, before, level)
                found.kind, found.accepted = "step", True
            elif index in standing:
                lasted = not too_few and self._nights(level.start, span.stop) >= needed
                if lasted and not self._may_have_been_the_condition(before):
                    self._add("regression", fit, before, level).kind = "step"
                else:
                    self._add("suspected", fit, before, level)
            elif level.value < before.value and self._nights(before.start, before.end) >= CONFIRMING:
                found = self._add("improvement", fit, before, level)
                if index in recoveries:
                    found.change = replace(found.change, recovery=True)
                else:
                    found.kind = "step"

    def _accepted_level(self, levels: Sequence[Level], acceptance: Acceptance) -> int:
        """The level with most points in the accepted time, or a later one that had begun by then."""
        overlaps = [
            sum(acceptance.since <= p.time <= acceptance.until for p in self._points[level.start : level.end])
            for level in levels
        ]
        begun = [
            index
            for index, level in enumerate(levels)
            if any(p.time == acceptance.since for p in self._points[level.start].parts)
        ]
        if not begun and not any(overlaps):
            return 0
        index = max([overlaps.index(max(overlaps)), *begun])
        self.accepted[levels[index].start] = acceptance
        return index

    def _is_accepted(self, level: Level) -> bool:
        parts = self._points[level.start].parts
        return any(each.since <= parts[-1].time and parts[0].time <= each.until for each in self._acceptances)

    def _has_too_few_nights(self, span: range) -> bool:
        """Nights under a condition scatter more than others, so a few of them can raise only a suspicion."""
        return bool(self._points[span.start].conditions) and len(span) < MIN_NIGHTS

    def _add_faint_step(self, fit: Fit) -> None:
        if self._points[-1].conditions or not (levels := change_points.faint_step(self.series.y, fit)):
            return
        before, after = levels
        is_new = all(each.until < self._points[after.earliest].time for each in self._acceptances)
        if self._nights(after.start, after.end) >= CONFIRMING:
            found = self._add("regression", fit, before, after)
            found.kind, found.accepted = "faint", not is_new

    def _may_have_been_the_condition(self, before: Level) -> bool:
        """Whether the condition has ended, and the nights since are no worse than those before the drop."""
        assert self.series.fit is not None
        now = self.series.fit.levels[-1]
        if not self._points[before.start].conditions or self._points[now.start].conditions:
            return False
        return self._nights(now.start, now.end) >= CONFIRMING and not self.series.fit.worse(before, now)

    def _add_change_of_method(self, fit: Fit, before: Level) -> None:
        """At the night after the last of `before`, if the figure moved there."""
        last = self._points[before.end - 1]
        later = range(before.end, fit.levels[-1].end)
        start = next((index for index in later if self._points[index].time > last.time), before.end)
        level = next(level for level in fit.levels if level.start <= start < level.end)
        if not (fit.worse(before, level) or fit.worse(level, before)):
            return
        pair = last.parts[-1], self._points[start].parts[0]
        place = locating.Place(pair, pair, pair)
        change = replace(
            describing.change(self.series, fit, "method", before, replace(level, reached=0), place),
            branch=self.branch,
            points=sum(point.time >= pair[1].time for point in self._points),
            also_changed=describing.differences(
                self._points[max(before.start, before.end - 3) : before.end],
                self._points[start : min(start + 3, level.end)],
            ),
        )
        self.findings.append(Finding(change, "settled"))

    def _nights(self, start: int, end: int) -> int:
        return len({point.night for point in self._points[start:end]})

    def _add(self, verdict: Verdict, fit: Fit, before: Level, after: Level) -> Finding:
        place = locating.by_commits(self.series, before, after, fit.noise)
        change = describing.change(self.series, fit, verdict, before, after, place)
        finding = Finding(
            replace(change, branch=self.branch),
            "settled",
            size=after.value - before.value,
            noise=fit.noise.sigma,
            evidence=after.evidence,
            points=len(self._points),
            nights=self._nights(after.start, after.end),
            when=describing.when(place),
            where=describing.where(place, self._places),
        )
        self.findings.append(finding)
        return finding


def _is_worth_a_verdict(change: Change) -> bool:
    if change.metric in metrics.POWERS:  # A faster model draws more, and may still take less energy.
        return change.verdict == "method"
    return not metrics.is_small_memory_step(change.metric or "", change.before or 0, change.after or 0)
