"""Warnings of a check: what its verdicts would hide, and why a series could not be judged."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

from orchestrator.base.problems import Problem
from orchestrator.history import nights, staleness
from orchestrator.history.judging import Judgement
from orchestrator.history.nights import MIN_NIGHTS
from orchestrator.results.rows import Row, SeriesKey, case_of

MIN_NAMES = 4
"""Series that follow each other under this many names are one series whose name keeps changing."""
_REMEDIES = {
    "device": "Give `pocketbench run` a --device-label NAME, so that the device keeps one name. The same "
    "flag on `check`, `report` and `history import` joins the rows that you have.",
    "model": "A series is named after the model's file, so give the file the same name each night.",
    "workload": "Keep the options the same each night. `pocketbench history list` shows them.",
}


@dataclass(frozen=True)
class Short:
    """A series with too few points."""

    key: SeriesKey
    since: str
    until: str
    problem: Problem


def of_series(judgement: Judgement, is_stale: bool, ordered: Collection[str]) -> Iterator[Problem]:
    """`ordered` holds the commits whose order is known."""
    series, failed = judgement.series, judgement.failures
    newest = series.rows[-1]
    about = partial(Problem, severity="warning", model=newest.model, device=newest.device)
    if not is_stale and failed and (failed[-1].time or "") > (newest.time or ""):
        cause = staleness.cause(failed[-1])
        message = f"Its run of {failed[-1].time} gave no figure: {cause}"
        yield about("newest-run-failed", message=message, case=case_of(newest.series))
    if series.fit and series.direction is None:
        yield Problem(
            "direction-unknown",
            "warning",
            f"Which way {newest.metric} is better is unknown, so it was not judged. Name it in "
            "--lower-is-better or --higher-is-better.",
        )
    if speeds := series.two_speeds:
        fast, slow = series.value(speeds.fast), series.value(speeds.slow)
        yield about(
            "series-unsteady",
            message=f"Its {newest.metric} is unsteady: it switched {speeds.switches} times between "
            f"{fast:.4g} and {slow:.4g}, so a spell at either is taken for no change. Pin --threads, and see "
            "`pocketbench cores`; `pocketbench compare` can tell whether the code is the cause.",
        )
    if _rests_on_unknown_order(judgement, ordered):
        yield about(
            "commit-order-unknown",
            message="Its commits were measured in one sitting, and their order is unknown, so they are taken "
            "in the order in which they ran. If the newest ran first, an improvement is really a regression. "
            "Check again in a clone that has these commits, or give the rows a `commit_time` column.",
        )


def of_future_rows(rows: Sequence[Row], left_out: bool) -> Problem:
    first = next(row for row in rows if nights.in_future(row.time))
    effect = "is not judged" if left_out else "may hide that it is stale"
    return Problem(
        "time-in-future",
        "warning",
        f"It has a row dated {first.time}, which {effect}. "
        f"If that date is wrong, remove such rows with `pocketbench history remove --since {first.time}`.",
        first.model,
        first.device,
    )


def _rests_on_unknown_order(judgement: Judgement, ordered: Collection[str]) -> bool:
    """Whether a step lies between commits of one sitting, with no night's run on either side to date them."""
    points = judgement.series.points
    if not judgement.series.fit or not judgement.findings:
        return False
    for level in judgement.series.fit.levels[1:]:
        around = points[max(0, level.start - 3) : level.start + 3]
        moments = [nights.seconds(point.row.time) for point in around]
        commits = {point.row.commit for point in around}
        if max(moments) - min(moments) < nights.PAUSE_S and len(commits - {None, *ordered}) > 1:
            return True
    return False


def too_short(judgement: Judgement) -> Short:
    rows, points = judgement.series.rows, len(judgement.series.points)
    throttled = sum(row.throttled for row in rows)
    why = ""
    if throttled:
        why = f" {throttled} of its {len(rows)} runs were throttled, and do not count."
    elif len(rows) >= MIN_NIGHTS:
        why = f" It has {len(rows)} runs, but those of one night make one point."
    message = (
        f"Too few points to judge: {points} of the {MIN_NIGHTS} that tell a series' noise.{why} "
        "Check again after more nights."
    )
    problem = Problem("too-few-points", "warning", message, rows[-1].model, rows[-1].device)
    return Short(SeriesKey.parse(rows[-1].series), rows[0].time or "", rows[-1].time or "", problem)


def of_short_series(short: Sequence[Short]) -> list[Problem]:
    """One warning for all those that would be a single series, if only one part of their name stayed."""
    found, left = [], list(short)
    for part, remedy in _REMEDIES.items():
        alike: dict[SeriesKey, list[Short]] = {}
        for each in left:
            alike.setdefault(replace(each.key, **{part: None}), []).append(each)  # type: ignore[arg-type]
        left = []
        for key, group in alike.items():
            group.sort(key=lambda each: each.since)
            in_turn = sum(one.until[:10] < other.since[:10] for one, other in pairwise(group))
            if in_turn + 1 < max(MIN_NAMES, len(group) / 2):
                left += group
                continue
            names = " and ".join(_name(each.key, part) for each in group[-2:])
            what = "options" if part == "workload" else part
            message = (
                f"The {what} changed from night to night, as with {names}, "
                f"so {len(group)} series are each too short to judge. {remedy}"
            )
            found.append(Problem("series-keeps-changing", "warning", message, key.model, key.device))
    return found + [each.problem for each in left]


def _name(key: SeriesKey, part: str) -> str:
    return (", ".join(key.workload) if part == "workload" else getattr(key, part)) or "none"
