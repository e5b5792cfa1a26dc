"""A whole history: every series judged in turn, so that memory holds only one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.history import nights, staleness
from orchestrator.history.changes import VERDICTS, CheckResult
from orchestrator.history.judging import MIN_POINTS, Judgement, Rules
from orchestrator.history.sources import Acceptance, Source, nothing_matched
from orchestrator.results.rows import Row


def check(source: Source, rules: Rules, each: Callable[[Judgement], None] | None = None) -> CheckResult:
    findings = CheckResult(problems=source.reading_problems())
    failures, now = nights.Failures(source.failures()), source.now()
    acceptances: dict[str, list[Acceptance]] = {}
    for acceptance in source.acceptances():
        acceptances.setdefault(acceptance.series, []).append(acceptance)
    for rows in source.series():
        if rows[0].metric == metrics.FIRST_LOAD_TIME.name:
            continue  # It is a compile only on a phone's first run of a model, so it steps by design.
        failed = failures.of(rows)
        judgement = Judgement(rows, rules, now, failed, acceptances.get(rows[0].series, ()))
        findings.changes += judgement.changes
        if all(change.verdict != "stale" for change in judgement.changes):
            findings.problems += _doubts(rows[-1], failed)
        if judgement.fit and judgement.direction:
            findings.judged += 1
        else:
            findings.unjudged += 1
            findings.problems.append(_not_judged(judgement))
        if each:
            each(judgement)
    for case, errors in failures.unclaimed().items():
        if change := staleness.never_measured(case, errors, now):
            findings.changes.append(change)
    if findings.empty:
        findings.problems.append(nothing_matched(filtered=not source.filters.empty))
    findings.problems = list(dict.fromkeys(findings.problems))
    findings.changes.sort(key=lambda c: (VERDICTS.index(c.verdict), -nights.seconds(c.time), c.series))
    return findings


def _doubts(newest: Row, failed: Sequence[Problem]) -> Iterator[Problem]:
    """What a verdict on the figures alone would hide."""
    about = partial(Problem, severity="warning", model=newest.model, device=newest.device)
    if failed and (failed[-1].time or "") > (newest.time or ""):
        cause = staleness.cause(failed[-1])
        yield about("newest-run-failed", message=f"Its run of {failed[-1].time} gave no figure: {cause}")
    if nights.seconds(newest.time) > time.time() + nights.DAY_S:
        yield about(
            "time-in-future",
            message=f"It has a row dated {newest.time}, which hides that it may be stale. Correct that date, "
            "or remove the row with `history remove --since`.",
        )


def _not_judged(judgement: Judgement) -> Problem:
    row = judgement.rows[-1]
    if judgement.fit is None:
        return Problem(
            "too-few-points",
            "warning",
            f"Too few points to judge: {len(judgement.points)} of the {MIN_POINTS} that tell a series' "
            "noise. Check again after more nights.",
            model=row.model,
            device=row.device,
        )
    return Problem(
        "direction-unknown",
        "warning",
        f"Which way {row.metric} is better is unknown, so it was not judged. Name it in --lower-is-better or "
        "--higher-is-better.",
    )
