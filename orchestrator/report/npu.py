"""What each side of a comparison ran on, where its file was compiled for one chip."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from orchestrator.base import chips
from orchestrator.base.provenance import DEVICE_CHIP, ON_THE_CPU
from orchestrator.report import wording
from orchestrator.results.summary import CaseSummary


def lines(cases: Sequence[CaseSummary]) -> Iterator[str]:
    for record in (case.record for case in cases if ON_THE_CPU in case.record.provenance):
        where = record.provenance.get(DEVICE_CHIP) or record.device
        built_for = wording.settings(record.settings, chips.SERIES)
        yield f"{record.model} ({built_for}) on {where}: {record.provenance[ON_THE_CPU]}."
