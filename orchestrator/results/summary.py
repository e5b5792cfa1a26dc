"""A stored run to rows and problems. Statistics are computed here, on reading."""

from __future__ import annotations

from dataclasses import replace
from statistics import median, median_low
from typing import Any

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.results import advice, ratios, rounds, statistics, sustained
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord
from orchestrator.results.rows import Results, Row, series_key
from orchestrator.results.statistics import Estimate

PERCENTILES = {metrics.INFERENCE_LATENCY_P90.name: 90, metrics.INFERENCE_LATENCY_P99.name: 99}


def summarize(run: RunRecord) -> Results:
    results = Results(problems=[replace(p, time=run.time, run_id=run.run_id) for p in run.problems])
    for case in run.cases:
        found = estimates(case)
        problems = [*case.problems, *advice.problems(case, found)]
        if not has_speed(case):
            found = {name: found[name] for name in found if name == metrics.OUTPUT_ERROR.name}
        elif case.baseline is not None and 0 <= case.baseline < len(run.cases):
            found |= _against_baseline(case, run.cases[case.baseline])
        elif case.empty_call is not None and 0 <= case.empty_call < len(run.cases):
            found = _beyond_empty_call(case, run.cases[case.empty_call])
        if case.reported:
            found = {name: found[name] for name in case.reported if name in found}
        results.rows += _rows(run, case, found)
        stamp: dict[str, Any] = {"time": run.time, "run_id": run.run_id, "case": case.key}
        results.problems += [
            replace(advice.enforced(problem, case), model=case.model, device=case.device, **stamp)
            for problem in problems
        ]
    return results


def has_speed(case: CaseRecord) -> bool:
    """A model that was not timed has none, and neither has one whose outputs are wrong."""
    return bool(rounds.counted(case)) and all(problem.id != "output-mismatch" for problem in case.problems)


def round_values(case: CaseRecord) -> dict[str, list[float]]:
    """For each metric, one value from each round that counts."""
    return rounds.values(rounds.counted(case))


def estimates(case: CaseRecord) -> dict[str, Estimate]:
    """By metric. A case with no round has none: a failure is never a number."""
    counted = rounds.counted(case)
    if not counted:
        return {}
    found = {metric: statistics.estimate(values) for metric, values in rounds.values(counted).items()}
    latency = metrics.INFERENCE_LATENCY.name
    # A batch's mean hides the slow calls that a percentile is there to show.
    calls = [
        rounds.samples(entry).get(latency) for entry in counted if entry.reply and entry.reply.batch == 1
    ]
    if taken := [samples for samples in calls if samples]:
        for metric, percent in PERCENTILES.items():
            if tail := statistics.percentile(taken, percent):
                found[metric] = tail
    for metric, value in (case.values | sustained.values(case)).items():
        found[metric] = Estimate(value, None, None, "single", 0)
    return found | _derived(case, found.get(latency))


def settings(case: CaseRecord) -> dict[str, Any]:
    """What was asked for, overlaid with what the runner says was really used."""
    used = dict(case.settings)
    counted = rounds.counted(case)
    replies = [entry.reply for entry in counted or case.rounds if entry.reply]
    if replies:
        used["threads"] = replies[-1].threads
        used["warmup_ms"] = round(parse.ms(median(sum(reply.warmup_ns) for reply in replies)), 3)
    if generations := [generation for reply in replies for generation in reply.generations]:
        used["prompt_tokens"] = generations[-1].prompt_tokens
        used["generated_tokens"] = median_low(map(parse.token_count, generations))
    if waited := sum(entry.waited_s for entry in case.rounds):
        used["cooling_s"] = round(waited, 1)
    return used


def _derived(case: CaseRecord, latency: Estimate | None) -> dict[str, Estimate]:
    """What follows from the latency, where the case says how much work one call is."""
    found = {}
    if latency and (count := case.settings.get("operators")):
        low, high = (bound and bound / count for bound in (latency.low, latency.high))
        found[metrics.OPERATOR_TIME.name] = replace(latency, value=latency.value / count, low=low, high=high)
    if latency and (size := case.settings.get("bytes_moved")):
        low, high = (bound and parse.gb_per_s(size, bound) for bound in (latency.high, latency.low))
        rate = parse.gb_per_s(size, latency.value)
        found[metrics.BANDWIDTH.name] = replace(latency, value=rate, low=low, high=high)
    return found


def _beyond_empty_call(case: CaseRecord, empty: CaseRecord) -> dict[str, Estimate]:
    """The time per operator, less the fixed cost of a call as measured in the same turn."""
    fixed, whole = rounds.pairs(empty, case).get(metrics.INFERENCE_LATENCY.name, ([], []))
    each = [(b - a) / (case.settings.get("operators") or 1) for a, b in zip(fixed, whole, strict=True)]
    found = statistics.estimate(each) if each else None
    return {metrics.OPERATOR_TIME.name: found} if found and found.value > 0 else {}


def _against_baseline(case: CaseRecord, baseline: CaseRecord) -> dict[str, Estimate]:
    pairs = rounds.pairs(baseline, case)
    if (metric := rounds.headline(pairs)) is None:
        return {}
    ratio = ratios.paired(*pairs[metric])
    speed = ratio if metrics.direction(metric) == "higher" else ratio.inverse()
    found = Estimate(speed.value, speed.low, speed.high, "hodges_lehmann", speed.count)
    return {metrics.BASELINE_SPEED.name: found}


def _rows(run: RunRecord, case: CaseRecord, found: dict[str, Estimate]) -> list[Row]:
    counted = rounds.counted(case)
    shared: dict[str, Any] = {
        "time": run.time,
        "run_id": run.run_id,
        "commit": run.commit,
        "branch": run.branch,
        "tags": tuple(run.tags),
        "model": case.model,
        "backend": case.backend,
        "quantization": case.quantization,
        "device": case.device,
        "device_name": case.device_name,
        "runner": case.runner,
        "settings": settings(case),
        "throttled": any(entry.throttled for entry in counted) or sustained.began_hot(case),
        "provenance": _provenance(case, counted),
    }
    return [
        Row(
            series=series_key(_case_key(run, case, metric), metric),
            metric=metric,
            unit=metrics.unit(metric),
            value=found[metric].value,
            low=found[metric].low,
            high=found[metric].high,
            rounds=found[metric].count or None,
            statistic=found[metric].statistic,
            **shared,
        )
        for metric in metrics.ordered(found)
    ]


def _case_key(run: RunRecord, case: CaseRecord, metric: str) -> str:
    if metric == metrics.BASELINE_SPEED.name and case.baseline is not None:
        return series_key(case.key, f"baseline={run.cases[case.baseline].settings.get('baseline_name')}")
    return case.key


def _provenance(case: CaseRecord, counted: list[RoundRecord]) -> dict[str, str]:
    reply = counted[-1].reply if counted else None
    seen = {"runtime_version": reply and reply.runtime_version, "cpuset": reply and reply.environment.cpuset}
    return case.provenance | {name: value for name, value in seen.items() if value}
