"""Series that no longer say anything: silent, failing, or too hot to judge."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from orchestrator.base.problems import Problem
from orchestrator.history import describing, nights
from orchestrator.history.changes import Change
from orchestrator.history.series import Series
from orchestrator.results.rows import Row, SeriesKey, series_key

MISSED = 3
"""Nights in a row without a figure to judge."""


def change(series: Series, failures: Sequence[Problem], now: str) -> Change | None:
    if (reason := _reason(series.rows, failures, now)) is None:
        return None
    last = series.points[-1].parts[-1].row if series.points else series.rows[-1]
    return Change(
        **describing.labels(series.rows[-1]),
        time=last.time or "",
        before=last.value if series.points else None,
        after=None,
        verdict="stale",
        commit_before=last.commit,
        reason=reason,
    )


def _reason(rows: Sequence[Row], failures: Sequence[Problem], now: str) -> str | None:
    """Why a series is stale, if it is."""
    good = [row.time or "" for row in rows if not row.throttled]
    last = good[-1] if good else ""
    hot = [row.time or "" for row in rows if row.throttled and (row.time or "") > last]
    failed = [failure for failure in failures if (failure.time or "") > last]
    missed = sorted([*hot, *(failure.time or "" for failure in failed)])
    if missed and len(set(nights.number_nights([*good, *missed])[len(good) :])) >= MISSED:
        if not failed:
            return f"Throttled in each of its last {len(hot)} runs."
        return _failing(failed, "Failed or throttled" if hot else "Failed", len(missed))
    # A series keeps its own pace: it may be weekly, or rest at weekends. One sitting sets no pace.
    moments = [nights.seconds(row.time) for row in rows]
    gaps = sorted([gap for a, b in pairwise(moments) if (gap := b - a) > nights.PAUSE_S][-30:])
    if len(gaps) < 2 and moments[-1] - moments[0] < nights.DAY_S:
        return None
    usual = gaps or [0.0]
    patience = max(MISSED * nights.DAY_S, MISSED * usual[len(usual) // 2], 1.5 * usual[-1 - len(usual) // 10])
    silence = nights.seconds(now) - moments[-1]
    return f"No result for {int(silence / nights.DAY_S)} days." if silence > patience else None


def never_measured(case: str, failures: Sequence[Problem], now: str) -> Change | None:
    """A case that has only ever failed. Once it is no longer tried, it has been mended or given up."""
    times = [failure.time or "" for failure in failures]
    given_up = nights.seconds(now) - nights.seconds(times[-1]) > 14 * nights.DAY_S
    key = SeriesKey.parse(series_key(case))
    if given_up or key == SeriesKey() or nights.number_nights(times)[-1] + 1 < MISSED:
        return None
    return Change(
        series=series_key(case),
        model=failures[-1].model,
        device=failures[-1].device,
        metric=None,
        time=times[0],
        before=None,
        after=None,
        verdict="stale",
        reason=_failing(failures, "Never measured. Failed", len(failures)),
        backend=key.backend,
        quantization=key.quantization,
    )


def cause(failure: Problem) -> str:
    """Without the log that may follow it."""
    return failure.message.partition("\n")[0][:300]


def _failing(failures: Sequence[Problem], how: str, runs: int) -> str:
    last = failures[-1]
    return f"{how} in each of its last {runs} runs [{last.id}]: {cause(last)}"
