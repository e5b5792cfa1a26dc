"""The verdicts of one branch, from all its series together.

Among hundreds of series some look worse by chance, so a lone step needs more evidence the more series there
are. Steps that come together need less: this is Benjamini and Hochberg's rule, among the steps of one week.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orchestrator.history.change_points import FAINT_Z, evidence_of
from orchestrator.history.changes import Verdict
from orchestrator.history.findings import Finding, Judged, coinciding, grouped
from orchestrator.history.nights import DAY_S
from orchestrator.results.rows import SeriesKey

FREE_SERIES = 10
"""While there are no more series than this for each step of a week, a step's own tests are enough."""
TAIL = 2.0
"""In simulated flat series, this much more evidence makes a false step e times as rare."""
CLEAR, NEW_NIGHTS = 1.5, 7
"""A step that is not sure is suspected if it has this much evidence, or is no older than this."""
WEEK_S = 7 * DAY_S
PHONE_SHARE, PHONE_SERIES = 1 / 3, 3
"""When this share of a phone's series step at once, and at least this many, the phone has moved."""
CHANCE_OF_AGREEMENT = 0.004
"""Bad nights on several phones are suspected if hot nights would coincide like that less often than this."""
BEYOND_OUTLIERS = 1.1
"""One bad night is suspected if it is this many times as bad as 99 in 100 of the past ones."""


def weigh(findings: Sequence[Finding], judged: Sequence[Judged]) -> list[Finding]:
    """The findings that are reported, with their verdicts."""
    steps = [finding for finding in findings if finding.kind in ("step", "faint")]
    worse, better = ([step for step in steps if (step.size > 0) == way] for way in (True, False))
    sure = {*_sure(worse, judged), *_sure(better, judged)}
    sure = {step for step in sure if not step.accepted}
    kept = [finding for finding in findings if finding.kind == "settled" or finding in sure]
    unsure = [step for step in worse if step.kind == "step" and step not in sure and not step.accepted]
    kept += [_as(step, "suspected") for step in unsure if step.evidence > CLEAR or step.nights <= NEW_NIGHTS]
    explained = {step.change.series for step in sure if step.kind == "faint"}
    newest = [f for f in findings if f.kind == "newest" and f.change.series not in explained]
    suspected = _suspected(newest, judged) if newest else set()
    return kept + [finding if finding in suspected else _as(finding, "bad-night") for finding in newest]


def on_any_phone(key: SeriesKey) -> SeriesKey:
    return replace(key, device=None)


def is_whole_phone(findings: Sequence[Finding], series_on_it: int) -> bool:
    """Whether these findings on one phone are so many that the phone itself may have moved."""
    several_models = len({finding.key.model for finding in findings}) > 1
    return several_models and len(findings) >= max(PHONE_SERIES, PHONE_SHARE * series_on_it)


def _as(finding: Finding, verdict: Verdict) -> Finding:
    finding.change = replace(finding.change, verdict=verdict, command=None)
    return finding


def _sure(steps: Sequence[Finding], judged: Sequence[Judged]) -> set[Finding]:
    """Of steps that all go one way."""
    counts = Counter(each.key.device for each in judged)
    of_phones: dict[Finding, list[Finding]] = {}
    for device, own in grouped(steps, lambda step: step.key.device).items():
        for group in coinciding(own, lambda step: step.when):
            if is_whole_phone([step for step in group if step.kind == "step"], counts[device]):
                of_phones |= dict.fromkeys(group, group)
    # The series of one phone share its nights. So when it moves, that is one change, which says nothing of
    # other phones.
    support = _support_from_other_phones([step for step in steps if step not in of_phones], judged)
    steps = sorted(steps, key=lambda step: step.when[1])
    shares = np.array([1 / len(of_phones.get(step, [step])) for step in steps])
    evidence = np.array([step.evidence + support.get(step, 0) for step in steps])
    moments = np.array([step.when[1] for step in steps])
    firsts, lasts = moments.searchsorted(moments - WEEK_S), moments.searchsorted(moments + WEEK_S, "right")
    passing = evidence > 0
    while True:
        so_far = np.concatenate([[0], np.cumsum(passing * shares)])
        together = np.maximum(so_far[lasts] - so_far[firsts], 1)
        needed = TAIL * np.log(len(judged) / FREE_SERIES / together)
        still = passing & (evidence > needed)
        if (still == passing).all():
            sure = (step for step, passed in zip(steps, passing, strict=True) if passed)
            return {each for step in sure for each in of_phones.get(step, [step])}
        passing = still


def _support_from_other_phones(steps: Sequence[Finding], judged: Sequence[Judged]) -> dict[Finding, float]:
    """The evidence that a step gains if the same model steps at the same time on most of its phones.

    Each of those is tested at a place that is already known, so it pays for no search. But it says no more
    than how rare such a coincidence is among the other models' series.
    """
    phones = Counter(on_any_phone(each.key) for each in judged)
    spans = np.array([step.when for step in steps])
    found: dict[Finding, float] = {}
    for model, own in grouped(steps, lambda step: on_any_phone(step.key)).items():
        for group in coinciding(own, lambda step: step.when):
            for step in group:
                # A far larger step elsewhere is not the same step.
                alike = [other for other in group if other is not step and other.size / step.size <= 2]
                agreeing = len({each.key.device for each in (step, *alike)})
                if agreeing < 2 or 2 * agreeing <= phones[model]:
                    continue
                low, _, high = step.when
                others = int(np.count_nonzero((spans[:, 0] <= high) & (low <= spans[:, 2]))) - len(group)
                rarity = -math.log(min(1, (max(others, 0) + 0.1) / (len(judged) - phones[model] + 5)))
                gain = sum(min(each.evidence - evidence_of(FAINT_Z, each.points), rarity) for each in alike)
                found[step] = max(0, gain - math.log(math.comb(phones[model] - 1, agreeing - 1)))
    return found


def _suspected(newest: Sequence[Finding], judged: Sequence[Judged]) -> set[Finding]:
    """Two bad nights, a drop beyond the usual outliers, or like drops of one model on several phones."""
    odd = [size for each in judged for size in each.odd_nights]
    beyond = BEYOND_OUTLIERS * float(np.quantile(odd, 0.99, method="higher")) if odd else 0
    share = (len(odd) + 1) / (sum(each.points for each in judged) + 50)
    phones = Counter(on_any_phone(each.key) for each in judged)
    of_a_phone = _bad_nights_of_a_phone(newest, judged)
    found = {f for f in newest if f.nights >= 2 or (f.size > beyond and f not in of_a_phone)}
    for model, own in grouped(newest, lambda finding: on_any_phone(finding.key)).items():
        for group in coinciding(own, lambda finding: finding.when):
            usual = float(np.median([finding.size for finding in group]))
            alike = [f for f in group if abs(f.size - usual) < max(2 * f.noise, usual / 4)]
            if len(alike) >= 2 and _at_least(len(alike), phones[model], share) < CHANCE_OF_AGREEMENT:
                found.update(alike)
    return found


def _bad_nights_of_a_phone(newest: Sequence[Finding], judged: Sequence[Judged]) -> set[Finding]:
    """Where several models had a bad night on one phone, and other phones run them too."""
    counts = Counter(each.key.device for each in judged)
    found: set[Finding] = set()
    for device, own in grouped(newest, lambda finding: finding.key.device).items():
        if len(counts) > 1 and is_whole_phone(own, counts[device]):
            found.update(own)
    return found


def _at_least(hits: int, tries: int, chance: float) -> float:
    """An upper bound on the chance of that many hits."""
    return math.exp(min(0, math.log(math.comb(tries, hits)) + hits * math.log(chance)))
