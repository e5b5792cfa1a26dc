"""Taking what a series has become as its new normal."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from orchestrator.history import checking
from orchestrator.history.changes import Change, CheckResult, Verdict
from orchestrator.history.judging import Judgement
from orchestrator.history.rules import Rules
from orchestrator.history.sources import Acceptance, Source
from orchestrator.history.store import Store
from orchestrator.results.rows import timestamp


def accept(
    source: Source,
    store: Store,
    rules: Rules,
    branches: Sequence[str],
    note: str | None,
    only: Collection[str] | None,
) -> tuple[CheckResult, list[Change]]:
    """Check `source`, a view of the store, and settle each series' regressions or else its suspected changes.

    If the user named `only` some series, one bad night of those can be accepted too.
    """
    newest_levels: dict[tuple[str, str | None], tuple[str, list[str]]] = {}
    """When the newest level began, and the times of all points, since methods may alternate."""

    def remember(judgement: Judgement) -> None:
        if (series := judgement.series).fit and judgement.findings:
            began = series.points[series.fit.levels[-1].start].parts[0].time
            times = [part.time for point in series.points for part in point.parts]
            newest_levels[series.rows[-1].series, judgement.branch] = began, times

    result = checking.check(source, rules, branches, remember)
    verdicts: list[Verdict] = ["regression", "suspected"]
    if only is not None:
        verdicts.append("bad-night")
    worse: dict[tuple[str, str | None], list[Change]] = {}
    for change in (change for verdict in verdicts for change in result.having(verdict)):
        if only is None or change.series in only:
            worse.setdefault((change.series, change.branch), []).append(change)
    accepted = []
    for (name, branch), changes in worse.items():
        gravest = [change for change in changes if change.verdict == changes[0].verdict]
        began, times = newest_levels[name, branch]
        since = max(began, *(change.time for change in gravest))
        # Newer points that may be a further drop are not part of this level.
        further = [change.time for change in changes if change.time > since]
        until = max([since, *(time for time in times if not further or time < min(further))])
        store.accept(
            Acceptance(name, since, until, timestamp(), note, None if branch == result.trunk else branch)
        )
        accepted += gravest
    return result, accepted
