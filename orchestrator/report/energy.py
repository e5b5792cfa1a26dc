"""Where a case's energy figures come from and what they mean for a battery, in words for every output."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.results import energy, power
from orchestrator.results.summary import CaseSummary

SOURCES = {"rails": "the power rails", "gauge": "the battery's gauge", "rapl": "the CPU's RAPL counters"}
GROUPS = {"cpu": "the CPU", "gpu": "the GPU", "memory": "the memory"}
EACH = {metrics.ENERGY_PER_TOKEN.name: "tokens", metrics.ENERGY_PER_INFERENCE.name: "calls"}


def lines(cases: Sequence[CaseSummary]) -> list[str]:
    found = [(case, facts) for case in cases if (facts := to_json(case))]
    sources = list(dict.fromkeys(_source(facts) for _, facts in found))
    if len(cases) == 1:
        return [f"{source} {_figures(*found[0])}" for source in sources]
    each = (f"{c.label} on {c.record.device}: {_figures(c, f)}" for c, f in found)
    return [*sources, *each]


def to_json(case: CaseSummary) -> dict[str, Any] | None:
    if metrics.POWER.name not in case.rows:
        return None
    records, total_w = energy.records(case.record), case.rows[metrics.POWER.name].value
    each = next((case.rows[name].value for name in EACH if name in case.rows), 0)
    battery_wh = records[-1].battery_wh
    return {
        "source": records[-1].source,
        "refresh_period_s": records[-1].period_s,
        "idle_power_w": fmean(watts for record in records for watts in record.idle_w),
        "shares": {
            group: case.rows[metric.name].value / total_w
            for group, metric in power.GROUPS.items()
            if metric.name in case.rows
        },
        "battery_wh": battery_wh,
        "battery_share_per_1000": parse.wh_from_mj(1000 * each) / battery_wh
        if battery_wh and each > 0
        else None,
    }


def _source(facts: dict[str, Any]) -> str:
    source = SOURCES.get(facts["source"], facts["source"])
    return f"Energy is from {source}. No meter has checked that source, so compare it only on one device."


def _figures(case: CaseSummary, facts: dict[str, Any]) -> str:
    sentences = [f"The idle power is {facts['idle_power_w']:.2f} W."]
    if shares := [f"{GROUPS[group]} {share:.0%}" for group, share in facts["shares"].items()]:
        sentences.append(f"The shares of the working power are: {', '.join(shares)}.")
    if share := facts["battery_share_per_1000"]:
        what = next(words for name, words in EACH.items() if name in case.rows)
        percent = f"{float(f'{100 * share:.2g}'):f}".rstrip("0").rstrip(".")
        amount = f"about {percent}%" if share >= 1e-6 else "under 0.0001%"
        if facts["source"] != "gauge":  # Counters see only a part of what the battery gives.
            amount = f"at least {percent}%" if share >= 1e-6 else "a tiny share"
        sentences.append(f"1,000 {what} take {amount} of this {facts['battery_wh']:.0f} Wh battery.")
    return " ".join(sentences)
