"""What the page adds to the account of a run: each case's rounds and settings, and the rankings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orchestrator.report import figures, overview, wording
from orchestrator.report import series_wording as words
from orchestrator.report.account import Block, Chart, PageOnly, Sentence
from orchestrator.results import rounds
from orchestrator.results.comparison import SIDES
from orchestrator.results.ranking import Entry
from orchestrator.results.record import RunRecord
from orchestrator.results.summary import CaseSummary, Summary
from orchestrator.results.sustained import Point

SPREAD = (5, 25, 50, 75, 95)
"""The percentiles of a round's calls that its box shows."""


def origin(run: RunRecord) -> str:
    commit = f"commit {words.short(run.commit)}" if run.commit else ""
    parts = (
        f"Run {run.run_id}",
        words.moment(run.time),
        " on ".join(filter(None, (commit, run.branch))),
        "with uncommitted changes" if run.uncommitted_changes else "",
        *run.tags,
        "" if run.finished else "unfinished",
    )
    return ", ".join(filter(None, parts))


def rankings(summaries: Sequence[Summary]) -> PageOnly:
    return PageOnly(
        lambda: overview.blocks(entry(c) for summary in summaries for c in summary.cases if c.rows)
    )


def entry(case: CaseSummary) -> Entry:
    flaw = "it failed before its last round" if case.record.state == "failed" else ""
    return Entry(case.rows, case.record.emulated, flaw=flaw, record=case.record)


def of_case(case: CaseSummary) -> PageOnly:
    return PageOnly(lambda: [*_rounds(case), _settings(case)])


def of_cases(cases: Sequence[CaseSummary], lettered: bool = False) -> PageOnly:
    """The figures and rounds behind a conclusion. With `lettered`, a group's cases are A, B and so on."""

    def blocks() -> list[Block]:
        found: list[Block] = []
        letters = {case.record.group: iter(SIDES) for case in cases}
        for case in cases:
            letter = f"{next(letters[case.record.group])}: " if lettered else ""
            for section in figures.case_tables([list(case.rows.values())] if case.rows else []):
                parts = [*section.blocks, of_case(case)]
                found.append(replace(section, heading=letter + section.heading, blocks=parts, labels={}))
        return found

    return PageOnly(blocks)


def sustained(points: Sequence[Point]) -> Chart:
    return Chart("sustained", f"{points[0]['metric']} under load", {"points": points})


def _settings(case: CaseSummary) -> Sentence:
    """Those that the line under the case's heading leaves out."""
    row = next(iter(case.rows.values()))
    shown = wording.facts(row)
    facts = [(name, value) for name, value in row.settings.items() if name not in shown]
    facts += row.provenance.items()
    told = [f"{name} {words.short(value)}" for name, value in facts if value is not None]
    return Sentence("; ".join(told), "quiet")


def _rounds(case: CaseSummary) -> list[Block]:
    """With the headline metric first. A sustained case has one round, and a chart of its own."""
    drawn = [metric for metric in rounds.counted_values(case.record) if metric in case.rows]
    if not drawn or case.timeline:
        return []
    headline = rounds.headline(drawn)
    rows = [case.rows[metric] for metric in sorted(drawn, key=lambda metric: metric != headline)]
    timed, counted = rounds.timed(case.record), set(map(id, rounds.counted(case.record)))
    samples = [rounds.samples(entry) for entry in timed]
    data = {
        "rounds": [
            {
                "throttled": entry.throttled,
                "counted": id(entry) in counted,
                "before": entry.before.temperature,
                "after": entry.after.temperature,
                "status": entry.after.thermal_status,
            }
            for entry in timed
        ],
        "metrics": [
            {
                "value": row.value,
                "low": row.low,
                "high": row.high,
                "spread": [_spread(taken.get(row.metric)) for taken in samples],
            }
            for row in rows
        ],
    }
    return [Chart("rounds", "Each round of", data, [row.metric for row in rows])]


def _spread(samples: list[float] | None) -> list[float] | None:
    return [float(f"{value:.6g}") for value in np.percentile(samples, SPREAD)] if samples else None
