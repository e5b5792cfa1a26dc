"""Two cases side by side: for each metric a ratio, its interval and a verdict."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.options import PER_SIDE, flag
from orchestrator.results import ratios, rounds, statistics
from orchestrator.results.record import CaseRecord
from orchestrator.results.rows import LAUNCH_HOLD

MUST_MATCH = {
    "device": "devices",
    "runner": "runners",
    "headline": "kinds of result",
    "input_dims": "input shapes",
    "prompt_tokens": "prompt token counts",
    "generated_tokens": "generated token counts",
    "launch_hold": "launch holds",
    "default_threads": "default thread counts",
}


@dataclass(frozen=True)
class Comparison:
    model_a: str
    model_b: str
    device: str | None
    metric: str
    ratio: float
    """B over A."""
    low: float | None
    high: float | None
    verdict: ratios.Verdict
    value_a: float
    value_b: float
    pairs: int
    headline: bool
    interleaved: bool
    differences: str
    """The options in which A and B differ, as in `--threads 1 and 2`."""
    threads: int | None = None
    """The count that both sides ran with. None if they differ in it, or if it is unknown."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def compare(a: CaseRecord, b: CaseRecord, threshold: float, *, interleaved: bool) -> list[Comparison]:
    if interleaved:
        values = rounds.pairs(a, b)
    else:
        first, second = rounds.counted_values(a), rounds.counted_values(b)
        values = {m: (first[m], second[m]) for m in first if m in second and min(first[m] + second[m]) > 0}
    headline, differences = rounds.headline(values), _differences(a, b)
    threads_a, threads_b = (rounds.settings(case).get("threads") for case in (a, b))
    comparisons = []
    for metric in metrics.ordered(values):
        side_a, side_b = values[metric]
        ratio = (ratios.paired if interleaved else ratios.unpaired)(side_a, side_b)
        better = metrics.direction(metric)
        comparisons.append(
            Comparison(
                model_a=a.model,
                model_b=b.model,
                device=a.device if a.device == b.device else f"{a.device} and {b.device}",
                metric=metric,
                ratio=ratio.value,
                low=ratio.low,
                high=ratio.high,
                verdict=ratios.verdict(ratio, better, threshold) if better else "inconclusive",
                value_a=statistics.estimate(side_a).value,
                value_b=statistics.estimate(side_b).value,
                pairs=ratio.count,
                headline=metric == headline,
                interleaved=interleaved,
                differences=differences,
                threads=threads_a if threads_a == threads_b else None,
            )
        )
    return comparisons


def _differences(a: CaseRecord, b: CaseRecord) -> str:
    values = {name: [case.options.get(name, "unset") for case in (a, b)] for name in PER_SIDE}
    return ", ".join(
        f"{flag(name)} {x} and {y}" for name, (x, y) in values.items() if x != y and name != "name"
    )


def check_alike(a: dict[str, Any], b: dict[str, Any], force: bool) -> list[Problem]:
    """Refuse unlike things, naming both values; if forced, warn instead."""
    unequal = [
        f"{words} ({a[name]} and {b[name]})"
        for name, words in MUST_MATCH.items()
        if a.get(name) is not None and b.get(name) is not None and a[name] != b[name]
    ]
    if not unequal:
        return []
    fact = f"A and B have unequal {', '.join(unequal)}, so a ratio would not be about the models alone."
    if not force:
        raise UsageError("not-comparable", f"{fact} Make them equal, or pass --force.")
    return [Problem("not-comparable", "warning", fact)]


def facts(case: CaseRecord) -> dict[str, Any]:
    """What `check_alike` looks at."""
    headline = rounds.headline(rounds.values(case.rounds))
    return rounds.settings(case) | {
        "device": case.device,
        "runner": case.runner,
        "headline": headline,
        "launch_hold": f"{case.provenance.get(LAUNCH_HOLD, 0)} s",
        "default_threads": None if "threads" in case.options else case.settings.get("threads"),
    }


def runtime_version(case: CaseRecord) -> str | None:
    """As the runner reported it or, failing that, as its build recorded it."""
    reported = (entry.reply.runtime_version for entry in reversed(rounds.timed(case)) if entry.reply)
    return next(reported, None) or case.provenance.get("runtime_version")
