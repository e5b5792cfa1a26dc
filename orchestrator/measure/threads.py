"""Whether a default thread count is one at which the phone collapses, judged from two pilot rounds."""

from __future__ import annotations

from collections.abc import Iterable

from orchestrator.results import rounds
from orchestrator.results.record import CaseRecord, RoundRecord
from orchestrator.results.rows import SAFE_THREADS

COLLAPSE = 1.5
"""How many times as fast `SAFE_THREADS` must be. A smaller gain would flip the count from night to night."""


def in_use(cases: Iterable[CaseRecord]) -> int | None:
    """The count that earlier timed rounds of these cases had, which the later ones must keep."""
    timed = (entry for case in cases if "threads" not in case.options for entry in rounds.timed(case))
    counts = (entry.default_threads or (entry.reply and entry.reply.threads) for entry in timed)
    return next((count for count in counts if isinstance(count, int)), None)


def trial(case: CaseRecord, count: int) -> RoundRecord | None:
    """The first pilot that ran with this count."""
    return next((r for r in case.rounds if r.role == "pilot" and r.default_threads == count), None)


def collapses(case: CaseRecord, count: int) -> bool:
    few, many = trial(case, SAFE_THREADS), trial(case, count)
    return few is not None and many is not None and much_faster(few, many)


def much_faster(few: RoundRecord, many: RoundRecord) -> bool:
    if (slow := rounds.speed(many)) is None:  # It did not end within its time.
        return many.charged_s >= COLLAPSE * few.charged_s
    return (rounds.speed(few) or 0) >= COLLAPSE * slow
