"""A whole history. Each series is read in turn, so that memory holds only one, and then all are weighed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestrator.base import metrics
from orchestrator.history import adapters, doubts, events, nights, staleness, unlabelled, weighing
from orchestrator.history.branches import Branches
from orchestrator.history.changes import VERDICTS, Change, CheckResult
from orchestrator.history.commit_order import CommitOrder
from orchestrator.history.findings import Finding, Judged
from orchestrator.history.judging import Judgement
from orchestrator.history.rules import Rules
from orchestrator.history.series import Series
from orchestrator.history.sources import Acceptance, Source, nothing_matched
from orchestrator.results.rows import Row, SeriesKey


def check(
    source: Source, rules: Rules, asked: Sequence[str] = (), each: Callable[[Judgement], None] | None = None
) -> CheckResult:
    """`source` holds every branch, and `asked` the patterns of --branch. `each` is shown every series."""
    checker = _Checker(source, rules, asked)
    for name, rows in unlabelled.carried_on(source.names, adapters.carried_on(source)):
        if rows[0].metric == metrics.FIRST_LOAD_TIME.name:
            continue  # It is a compile only on a phone's first run of a model, so it steps by design.
        for branch, own in checker.branches.split(checker.without_misdated(rows)).items():
            judgement = checker.judge(name, own, branch)
            if each:
                each(judgement)
    return checker.finish(filtered=bool(asked) or not source.filters.empty)


class _Checker:
    def __init__(self, source: Source, rules: Rules, asked: Sequence[str]) -> None:
        runs = source.runs()
        self.branches, self._order = Branches(runs, asked), CommitOrder(runs)
        self._rules, self._now = rules, source.now()
        self._result = CheckResult(problems=source.reading_problems(), trunk=self.branches.trunk)
        failed = [(problem, self.branches.of(branch)) for problem, branch in source.failures()]
        names = {self.branches.of(run.branch) for run in runs} | {name for _, name in failed} or {None}
        self._result.branches = sorted(filter(self.branches.sets_exit_code, names), key=str)
        self._failures = {
            name: nights.Failures(problem for problem, branch in failed if branch == name)
            for name in self._result.branches
        }
        self._acceptances: dict[tuple[str, str | None], list[Acceptance]] = {}
        for accepted in source.acceptances():
            key = accepted.series, self.branches.of(accepted.branch)
            self._acceptances.setdefault(key, []).append(accepted)
        self._findings: dict[str | None, list[Finding]] = {}
        self._judged: dict[str | None, list[Judged]] = {}
        self._short: list[doubts.Short] = []

    def without_misdated(self, rows: Sequence[Row]) -> Sequence[Row]:
        misdated = nights.misdated(rows)
        if nights.in_future(rows[-1].time):
            self._result.problems.append(doubts.of_future_rows(rows, left_out=bool(misdated)))
        return rows[: len(rows) - misdated]

    def judge(self, name: str, rows: Sequence[Row], branch: str | None) -> Judgement:
        """Some of the rows may have an earlier name, whose failures and accepted levels count too."""
        result, places = self._result, self._order.places
        names = dict.fromkeys([*(row.series for row in rows), name])
        accepted = [one for each in names for one in self._acceptances.get((each, branch), ())]
        if len(names) > 1:
            model = SeriesKey.parse(name).model
            rows = [replace(row, series=name, model=model) for row in rows]
        failed = self._failures[branch].of(rows, names) if branch in self._failures else []
        series = Series(rows, self._rules.direction(rows[-1]), self._rules.min_change, places)
        judgement = Judgement(series, branch, places, accepted, failed)
        if judgement.judged:
            self._findings.setdefault(branch, []).extend(judgement.findings)
            self._judged.setdefault(branch, []).append(judgement.judged)
        if branch not in result.branches:
            return judgement  # Most other branches are short, and then fall silent.
        result.judged += judgement.judged is not None
        result.unjudged += judgement.judged is None
        if stale := staleness.change(series, failed, self._now):
            result.changes.append(replace(stale, branch=branch))
        result.problems += doubts.of_series(judgement, stale is not None, self._order.known)
        if series.fit is None:
            self._short.append(doubts.too_short(judgement))
        return judgement

    def finish(self, filtered: bool) -> CheckResult:
        result = self._result
        for branch, judged in self._judged.items():
            findings = weighing.weigh(self._findings[branch], judged)
            result.events += events.group(findings, judged)
            for change in (finding.change for finding in findings):
                (result.bad_nights if change.verdict == "bad-night" else result.changes).append(change)
        for branch, failures in self._failures.items():
            for case, errors in failures.unclaimed().items():
                if stale := staleness.never_measured(case, errors, self._now):
                    result.changes.append(replace(stale, branch=branch))
        result.problems += doubts.of_short_series(self._short)
        if result.empty:
            result.problems.append(nothing_matched(filtered))
        result.problems = list(dict.fromkeys(result.problems))
        result.changes.sort(key=self._gravest_first)
        result.bad_nights.sort(key=lambda change: (-abs(change.percent or 0), change.series))
        result.events.sort(key=lambda event: (event.branch not in result.branches, events.worst_first(event)))
        return result

    def _gravest_first(self, change: Change) -> tuple[bool, int, float, str]:
        elsewhere = change.branch not in self._result.branches
        return elsewhere, VERDICTS.index(change.verdict), -nights.seconds(change.time), change.series
