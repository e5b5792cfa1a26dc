"""Two cases side by side: for each metric a ratio, its interval and a verdict."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from string import ascii_uppercase
from typing import Any

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.options import OUR_RUNNERS, PER_SIDE, flag
from orchestrator.results import energy, labels, memory, quality, ratios, rounds, statistics
from orchestrator.results.record import CaseRecord
from orchestrator.results.repeating import EQUALIZED
from orchestrator.results.rows import LABELS, LAUNCH_HOLD

SIDES = ascii_uppercase
"""A letter names each side of a comparison, so there are no more sides than these."""
MUST_MATCH = {
    "device": "devices",
    "kind": "kinds of model",
    "headline": "kinds of result",
    "input_dims": "input shapes",
    "prompt_tokens": "prompt token counts",
    "generated_tokens": "generated token counts",
    "depth": "context depths",
    "launch_hold": "launch holds",
    "default_threads": "default thread counts",
    "threads": "thread counts",
}
_NEEDED = ("binary", "library", "tokenizer")


@dataclass(frozen=True)
class Comparison:
    """One metric of A and of one further side. Whatever that side's letter is, its fields end in `_b`."""

    model_a: str
    model_b: str
    device: str | None
    metric: str
    ratio: float | None
    """B over A. A metric that can be zero has a `difference` instead."""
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
    side: str = "B"
    confidence: float = 0.95
    """The level of the interval, which rises with the number of sides."""
    runner_a: str | None = None
    runner_b: str | None = None
    backend_a: str | None = None
    backend_b: str | None = None
    size_mb_a: float | None = None
    size_mb_b: float | None = None
    quantization_a: str | None = None
    quantization_b: str | None = None
    definitions: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each aspect in which the two figures do not mean the same: how it is for A, and for the other."""
    difference: float | None = None
    """B less A."""
    difference_low: float | None = None
    difference_high: float | None = None

    @property
    def is_regression(self) -> bool:
        judged = self.headline or self.metric in (*metrics.QUALITY_HEADLINES, *metrics.ENERGY_HEADLINES)
        return self.verdict == "worse" and judged

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def compare(
    a: CaseRecord, b: CaseRecord, threshold: float, *, interleaved: bool, side: str = "B", sides: int = 2
) -> list[Comparison]:
    """For each metric that both have. `side` is the letter of `b`, and `sides` counts A and all the rest."""
    if interleaved:
        values = rounds.pairs(a, b)
    else:
        first, second = rounds.counted_values(a), rounds.counted_values(b)
        values = {m: (first[m], second[m]) for m in first if m in second and min(first[m] + second[m]) > 0}
    headline, differences = rounds.headline(values), _differences(a, b)
    threads_a, threads_b = (rounds.settings(case).get("threads") for case in (a, b))
    comparisons = []
    for metric in metrics.ordered(name for name in values if name not in metrics.ENERGY):
        side_a, side_b = values[metric]
        ratio = (ratios.paired if interleaved else ratios.unpaired)(side_a, side_b, sides=sides)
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
                side=side,
                confidence=ratios.confidence(sides),
                runner_a=a.runner,
                runner_b=b.runner,
                backend_a=a.provenance.get("backend", a.backend),
                backend_b=b.provenance.get("backend", b.backend),
                size_mb_a=a.values.get(metrics.MODEL_SIZE.name),
                size_mb_b=b.values.get(metrics.MODEL_SIZE.name),
                quantization_a=a.quantization,
                quantization_b=b.quantization,
            )
        )
    comparisons = [_with_counting(_with_least_step(one), a, b) for one in comparisons]
    if not comparisons:
        return []
    return comparisons + _of_quality(comparisons[0], a, b) + _of_energy(comparisons[0], a, b, threshold)


def _with_least_step(one: Comparison) -> Comparison:
    """A small step of memory is judged in megabytes, however large its ratio."""
    small = metrics.is_small_memory_step(one.metric, one.value_a, one.value_b)
    if not small or one.verdict == "same" or one.low is None or one.high is None:
        return one
    widest_mb = one.value_a * max(1 - one.low, one.high - 1)
    return replace(one, verdict="same" if widest_mb <= 2 * metrics.LEAST_MEMORY_STEP_MB else "inconclusive")


def _with_counting(one: Comparison, a: CaseRecord, b: CaseRecord) -> Comparison:
    """Two builds of our runner may count memory differently, which says nothing of the models.

    Neither does a figure that lacks an NPU's or a GPU's buffers, even beside another of its kind.
    """
    if any(memory.is_partial(case, one.metric) for case in (a, b)):
        x, y = (
            f"{lack} are not counted" if (lack := memory.lacks(case)) else "all counted" for case in (a, b)
        )
        return replace(one, verdict="inconclusive", definitions={"buffers": (x, y)})
    if one.metric not in metrics.MEMORY or not {a.runner, b.runner} <= set(OUR_RUNNERS):
        return one
    both = (memory.definition(a), memory.definition(b))
    return one if both[0] == both[1] else replace(one, verdict="inconclusive", definitions={"memory": both})


def _of_quality(timed: Comparison, a: CaseRecord, b: CaseRecord) -> list[Comparison]:
    """`timed` is a comparison of the same two cases, which gives the labels."""
    if not (a.quality and b.quality):
        return []
    first, second = quality.estimates(a), quality.estimates(b)
    originals = (a.quality.reference, b.quality.reference)
    timed = replace(timed, definitions={"the original": originals} if len(set(originals)) > 1 else {})
    return [
        replace(
            _by_difference(timed, name, found, first[name].value, second[name].value),
            verdict=_quality_verdict(metrics.ALL[name], found),
        )
        for name, found in quality.differences(a.quality, b.quality, timed.confidence).items()
    ]


def _quality_verdict(metric: metrics.Metric, difference: statistics.Estimate) -> ratios.Verdict:
    """One sample has no interval, but on that sample its difference is exact."""
    if difference.low is None:
        difference = replace(difference, low=difference.value, high=difference.value)
    return ratios.verdict_by_difference(difference, metric.better or "lower", metric.least_change)


def _of_energy(timed: Comparison, a: CaseRecord, b: CaseRecord, threshold: float) -> list[Comparison]:
    first, second = energy.estimates(a), energy.estimates(b)
    return [
        _by_difference(timed, name, found, first[name].value, second[name].value, threshold)
        for name, found in energy.differences(a, b, timed.interleaved, timed.confidence).items()
    ]


def _by_difference(
    labels: Comparison, name: str, found: statistics.Estimate, a: float, b: float, threshold: float = 0.0
) -> Comparison:
    """`threshold` is in percent of A."""
    least = max(metrics.ALL[name].least_change, abs(a) * threshold / 100)
    return replace(
        labels,
        metric=name,
        ratio=None,
        low=None,
        high=None,
        difference=found.value,
        difference_low=found.low,
        difference_high=found.high,
        verdict=ratios.verdict_by_difference(found, metrics.ALL[name].better or "lower", least),
        value_a=a,
        value_b=b,
        pairs=found.count,
        headline=False,
    )


def _differences(a: CaseRecord, b: CaseRecord) -> str:
    names = [name for name in PER_SIDE if name != "name"]
    if a.runner != b.runner:  # It goes without saying that only one of them may need these.
        names = [name for name in names if name not in _NEEDED or (name in a.options and name in b.options)]
    values = {name: [_option(case, name) for case in (a, b)] for name in names}
    found = [f"{flag(name)} {x} and {y}" for name, (x, y) in values.items() if x != y]
    # The series may differ in more: in what a file was built for, or between saved runs in any option.
    used = [rounds.settings(case) for case in (a, b)]
    further = labels.differences(labels.of_case(case.key) for case in (a, b))
    if "method" in further and used[0].get("input_dims") != used[1].get("input_dims"):
        further["input_dims"] = [own.get("input_dims") for own in used]
    for name, (x, y) in further.items():
        said = name in LABELS or (name in PER_SIDE and len(set(values.get(name, ()))) != 1)
        equalized = name in EQUALIZED and used[0].get(name) == used[1].get(name)
        if not (said or equalized):
            found.append(f"{name.replace('_', ' ')} {x or 'unset'} and {y or 'unset'}")
    return ", ".join(found)


def _option(case: CaseRecord, name: str) -> object:
    value = case.runner if name == "runner" else case.options.get(name, "unset")
    return ",".join(map(str, value)) if isinstance(value, list) else value


def check_alike(a: dict[str, Any], b: dict[str, Any], force: bool, side: str = "B") -> list[Problem]:
    """Refuse unlike things, naming both values; if forced, warn instead."""
    if a.get("runner") == b.get("runner"):
        exempt = {"threads"}  # A runtime's own choice is part of what is compared.
    else:  # Only our app needs a launch hold. Unequal --threads are what the user wants to compare.
        exempt = {"launch_hold", "default_threads"}
        exempt |= {"threads"} if a.get("threads_asked") != b.get("threads_asked") else set()
    if (a.get("method") or "forward") != (b.get("method") or "forward") and a.get("file") == b.get("file"):
        exempt.add("input_dims")  # Each method of a file has shapes of its own.
    if all(each.get("depth") == each.get("prompt_tokens") for each in (a, b)):
        exempt.add("depth")  # The prompts' counts say it already.
    if set(a.get("headlines", ())) & set(b.get("headlines", ())):
        exempt.add("headline")  # With one new token, the rate of the prefill is all that two runners share.
    unequal = [
        f"{words} ({a[name]} and {b[name]})"
        for name, words in MUST_MATCH.items()
        if name not in exempt and a.get(name) is not None and b.get(name) is not None and a[name] != b[name]
    ]
    if not unequal:
        return []
    fact = f"A and {side} have unequal {', '.join(unequal)}, so a ratio would not be about the models alone."
    if not force:
        counts = [each.get("generated_tokens") for each in (a, b)]
        ended_early = None not in counts and counts[0] != counts[1]
        how = " with --max-new-tokens or another prompt" if ended_early else ""
        raise UsageError("not-comparable", f"{fact} Make them equal{how}, or pass --force.")
    return [Problem("not-comparable", "warning", fact)]


def facts(case: CaseRecord) -> dict[str, Any]:
    """What `check_alike` looks at."""
    measured = rounds.values(case.rounds)
    settings = rounds.settings(case)
    if case.runner in OUR_RUNNERS:  # They decode after the prompt, and older results do not say so.
        settings["depth"] = settings.get("prompt_tokens")
    else:  # A program that has not reported yet will generate what it was asked for.
        settings.setdefault("generated_tokens", settings.get("max_new_tokens"))
    return settings | {
        "threads_asked": case.options.get("threads"),
        "file": case.options.get("model"),
        "device": case.device,
        "runner": case.runner,
        "headline": rounds.headline(measured),
        "headlines": [name for name in rounds.MAY_HEAD if name in measured],
        "launch_hold": f"{case.provenance.get(LAUNCH_HOLD, 0)} s",
        "default_threads": None if "threads" in case.options else case.settings.get("threads"),
    }


def runtime_version(case: CaseRecord) -> str | None:
    """As the runner reported it or, failing that, as its build recorded it."""
    reported = (entry.reply.runtime_version for entry in reversed(rounds.timed(case)) if entry.reply)
    return next(reported, None) or case.provenance.get("runtime_version")
