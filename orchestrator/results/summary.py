"""The one account of a run, which every output draws. Statistics are computed here, on reading."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.base.provenance import QUALITY_INPUTS_HASH
from orchestrator.results import (
    advice,
    conditions,
    energy,
    labels,
    memory,
    quality,
    ratios,
    repeating,
    requirements,
    rounds,
    statistics,
    sustained,
    sweeps,
)
from orchestrator.results.comparison import Comparison
from orchestrator.results.profile_changes import ProfileChange
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.results.requirements import Requirement
from orchestrator.results.rows import Results, Row, series_key
from orchestrator.results.statistics import Estimate

PERCENTILES = {metrics.INFERENCE_LATENCY_P90.name: 90, metrics.INFERENCE_LATENCY_P99.name: 99}


@dataclass(frozen=True)
class CaseSummary:
    record: CaseRecord
    """It holds the case's labels, its state and its profile."""
    rows: dict[str, Row]
    """The estimates, by metric."""
    problems: list[Problem]
    requirements: list[Requirement] = field(default_factory=list)
    """The limits that bind it, each with its verdict."""
    variant: list[str] = field(default_factory=list)
    """What tells it from other series of its model and device, those of this run above all."""
    command: str | None = None
    """The `pocketbench run` that measures its series again."""

    @property
    def failed(self) -> bool:
        return self.record.state == "failed" or any(problem.severity == "error" for problem in self.problems)

    @property
    def label(self) -> str:
        """No other series of its device in this run has it: `lora (xnnpack, method=encode)`."""
        return labels.model(self.record, self.variant)

    @property
    def timeline(self) -> list[sustained.Point]:
        return sustained.timeline(self.record)

    @property
    def generated_text(self) -> str:
        replies = (entry.reply for entry in rounds.counted(self.record) if entry.reply)
        return next((generation.text for reply in replies for generation in reply.generations), "")


@dataclass(kw_only=True)
class Summary(Results):
    """Its `rows` and `problems` are those of all the cases, with the problems of the run itself."""

    run: RunRecord
    """Where saved runs are compared, this is B's, and there are no cases."""
    cases: list[CaseSummary] = field(default_factory=list)
    pairs: list[list[Comparison]] = field(default_factory=list)
    """For each side that was set against A, a comparison of each metric."""
    profile_changes: list[ProfileChange] | None = None
    """Set by `compare --profile`."""
    interrupted: int | None = None
    """The exit code of the signal that cut the run short."""
    command: str | None = None
    """Of a comparison: the `pocketbench compare` that repeats it all."""

    @property
    def commands(self) -> list[str]:
        """What to show under the figures: the comparison's command, or else that of each measured case."""
        each = (case.command for case in self.cases if case.rows and case.command)
        return [self.command] if self.command else list(dict.fromkeys(each))

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for pair in self.pairs for comparison in pair]

    @property
    def sweeps(self) -> list[sweeps.Sweep]:
        return sweeps.sweeps(self.run)

    def to_json(self) -> dict[str, Any]:
        judged = [
            {"case": case.record.key, "model": case.record.model, "device": case.record.device}
            | one.to_json()
            for case in self.cases
            for one in case.requirements
        ]
        commands = [
            {"case": case.record.key, "model": case.record.model, "device": case.record.device}
            | {"label": case.label, "command": case.command}
            for case in self.cases
        ]
        whole = {"command": self.command} if self.command else {}
        return super().to_json() | {"requirements": judged, "commands": commands} | whole


def summarize(run: RunRecord) -> Summary:
    cases = _with_requirements(run, [_summarize_case(run, case) for case in run.cases])
    variants = labels.variants(case.key for case in run.cases)
    cases = [
        replace(case, variant=variants[case.record.key], command=repeating.of_case(run, case.record))
        for case in cases
    ]
    problems = [replace(problem, time=run.time, run_id=run.run_id) for problem in run.problems]
    problems += [problem for case in cases for problem in case.problems]
    return Summary([row for case in cases for row in case.rows.values()], problems, run=run, cases=cases)


def _with_requirements(run: RunRecord, cases: list[CaseSummary]) -> list[CaseSummary]:
    judged = [requirements.judge(case.record, case.rows, case.failed) for case in cases]
    # A run that can run no case fails for that, unless it is one job of a farm whose other phones can.
    if any(case.rows or case.record.state == "pending" for case in cases):
        judged = requirements.across_cases(judged)
    for case, found in zip(cases, judged, strict=True):
        case.requirements.extend(found)
        case.problems.extend(_stamped(run, case.record, requirements.problems(case.record, found)))
    return cases


def _stamped(run: RunRecord, case: CaseRecord, problems: Iterable[Problem]) -> list[Problem]:
    about: dict[str, Any] = {"time": run.time, "run_id": run.run_id, "case": case.key}
    return [
        replace(advice.enforced(p, case), model=case.model, device=case.device, **about) for p in problems
    ]


def _summarize_case(run: RunRecord, case: CaseRecord) -> CaseSummary:
    figures = estimates(case)
    problems = _stamped(run, case, (*case.problems, *advice.problems(case, figures), *energy.problems(case)))
    if not has_speed(case):
        name = metrics.OUTPUT_ERROR.name
        explains = name in case.values and rounds.wrong_outputs(case)
        figures = {name: Estimate(case.values[name], None, None, "single", 0)} if explains else {}
    elif case.baseline is not None and 0 <= case.baseline < len(run.cases):
        if has_speed(run.cases[case.baseline]):
            figures |= _against_baseline(case, run.cases[case.baseline])
    elif case.empty_call is not None and 0 <= case.empty_call < len(run.cases):
        figures = _beyond_empty_call(case, run.cases[case.empty_call])
    figures |= quality.estimates(case)
    if case.reported:
        figures = {name: figures[name] for name in case.reported if name in figures}
    return CaseSummary(case, rows_of(run, case, figures), problems)


def has_speed(case: CaseRecord) -> bool:
    """A model that was not timed has none, and neither has one whose outputs are wrong."""
    return bool(rounds.counted(case)) and not rounds.wrong_outputs(case)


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
    found = {name: each for name, each in found.items() if name not in metrics.ENERGY} | energy.estimates(
        case
    )
    return found | _derived(case, found.get(latency))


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
    fixed, loop = rounds.pairs(empty, case).get(metrics.INFERENCE_LATENCY.name, ([], []))
    each = [(b - a) / (case.settings.get("operators") or 1) for a, b in zip(fixed, loop, strict=True)]
    found = statistics.estimate(each) if each else None
    return {metrics.OPERATOR_TIME.name: found} if found and found.value > 0 else {}


def _against_baseline(case: CaseRecord, baseline: CaseRecord) -> dict[str, Estimate]:
    pairs = rounds.pairs(baseline, case)
    if (metric := rounds.headline(pairs)) is None:
        return {}
    ratio = ratios.paired(*pairs[metric])
    speed = ratio if metrics.direction(metric) == "higher" else ratio.inverse()
    # The history tells rows apart by their statistic, so it stays the same however many pairs there are.
    return {metrics.BASELINE_SPEED.name: replace(speed, statistic="hodges_lehmann")}


def rows_of(run: RunRecord, case: CaseRecord, figures: dict[str, Estimate]) -> dict[str, Row]:
    settings, provenance = rounds.settings(case), _provenance(case) | run.provenance
    throttled, counted = _ran_hot(case), rounds.counted(case)
    warmup = _warmup_conditions(case)
    rows = {
        metric: Row(
            time=run.time,
            run_id=run.run_id,
            commit=run.commit,
            branch=run.branch,
            tags=tuple(run.tags),
            series=series_key(_case_key(run, case, metric), metric),
            model=case.model,
            backend=case.backend,
            quantization=case.quantization,
            device=case.device,
            device_name=case.device_name,
            runner=case.runner,
            metric=metric,
            unit=metrics.unit(metric),
            value=figures[metric].value,
            low=figures[metric].low,
            high=figures[metric].high,
            rounds=figures[metric].count or None,
            statistic=figures[metric].statistic,
            settings=settings,
            throttled=throttled,
            conditions=tuple(sorted(conditions.of_figure(case, counted, metric) | warmup)),
            provenance=provenance | memory.provenance(case, metric),
        )
        for metric in metrics.ordered(figures)
    }
    for metric in rows.keys() & set(metrics.QUALITY):
        rows[metric] = _of_quality(rows[metric], case)
    for metric in rows.keys() & set(metrics.ENERGY) if (own := energy.counted(case)) else ():
        standing = conditions.of_round(case, own[0])
        rows[metric] = replace(rows[metric], throttled=own[0].throttled, conditions=standing)
    if (ratio := rows.get(metrics.BASELINE_SPEED.name)) and case.baseline is not None:
        baseline = run.cases[case.baseline]
        of_baseline = conditions.of_figure(baseline, rounds.counted(baseline), ratio.metric)
        of_both = tuple(sorted(of_baseline.union(ratio.conditions, _warmup_conditions(baseline))))
        rows[ratio.metric] = replace(ratio, throttled=throttled or _ran_hot(baseline), conditions=of_both)
    return rows


def _of_quality(row: Row, case: CaseRecord) -> Row:
    """It came from no timed round, and neither heat nor a low battery changes an answer."""
    assert case.quality
    known = {"quality_reference": case.quality.reference, "quality_inputs": case.quality.origin}
    if case.quality.origin != "random inputs":
        known[QUALITY_INPUTS_HASH] = case.quality.inputs_hash
    return replace(row, rounds=None, throttled=False, conditions=(), provenance=row.provenance | known)


def _ran_hot(case: CaseRecord) -> bool:
    return any(entry.throttled for entry in rounds.counted(case)) or sustained.began_hot(case)


def _warmup_conditions(case: CaseRecord) -> set[str]:
    return {"warmup-unsettled"} if rounds.warmup_unsettled(case) else set()


def _case_key(run: RunRecord, case: CaseRecord, metric: str) -> str:
    if metric == metrics.BASELINE_SPEED.name and case.baseline is not None:
        return series_key(case.key, f"baseline={run.cases[case.baseline].settings.get('baseline_name')}")
    if metric in metrics.ENERGY:
        return series_key(case.key, f"{energy.SERIES_PART}={energy.source(case)}")
    if metric in metrics.QUALITY and case.quality:
        return reduce(
            series_key, (f"{name}={value}" for name, value in case.quality.series.items()), case.key
        )
    return case.key


def _provenance(case: CaseRecord) -> dict[str, str]:
    counted = rounds.counted(case)
    reply = counted[-1].reply if counted else None
    seen = {"runtime_version": reply and reply.runtime_version, "cpuset": reply and reply.environment.cpuset}
    return case.provenance | {name: value for name, value in seen.items() if value}
