"""The plan of a search and its likely time, from what is known before any export."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.commands.tune import describing, screening
from orchestrator.commands.tune.contest import Contest, likely_rounds
from orchestrator.devices import Device
from orchestrator.export import passages, recipes, sources
from orchestrator.export.model import Planned
from orchestrator.measure.cases import Case
from orchestrator.measure.planning import EXPORTED, Plan
from orchestrator.options import ExportOptions, Options, only, quality
from orchestrator.results import power
from orchestrator.results.tuning import Forecast, Step
from orchestrator.runners import launch_hold

TENSOR_EXPORT_S = 20.0
LLM_EXPORT_S, LAYER_S, BILLION_WEIGHTS_S = 10.0, 3.0, 60.0
"""Fitted to the exports in docs/reference/benchmarks.md."""
UNKNOWN_LLM_EXPORT_S = 300.0
ROUND_S = 1.5
"""A launch, a load and the calls of a small model."""
TOKENS_IN_A_ROUND = 130
"""A generation to warm up, and a timed one."""
BYTES_PER_S = 10e9
"""Each token reads all the weights, and a phone's cores read memory at about this rate."""
UNKNOWN_LLM_BYTES = 1e9
TENSOR_QUALITY_S = 5.0
QUICK_SOURCE_S = 0.3
"""The refresh period of power rails, and of the quickest gauges."""


def forecast(planned: Plan, contests: Sequence[Contest], deadline_s: float | None) -> Forecast:
    exports = {
        only(ExportOptions, case.options): _export_s(case.options, model)
        for case, model in planned.exports.items()
        if case.pending and model.action == "export"
    }
    # Devices work at the same time, so the slowest one sets the wait.
    work: dict[Device, list[tuple[float, float]]] = {}
    for contest in contests:
        work.setdefault(contest.group.devices[0], []).append(_device_s(contest, planned))
    totals = [(sum(q for q, _ in each), sum(r for _, r in each)) for each in work.values()]
    quality_s, rounds_s = max(totals, key=sum)
    warnings = (p for case in planned.cases if case.pending for p in case.record.problems)
    return Forecast(
        goals=[_goal(contest, planned) for contest in contests],
        steps=[_step(contest, case, planned) for contest in contests for case in contest.group.cases],
        exports=len(exports),
        export_s=round(sum(exports.values())),
        quality_s=round(quality_s),
        rounds_s=round(rounds_s),
        deadline_s=deadline_s,
        problems=[*planned.problems, *dict.fromkeys(warnings)],
    )


def _goal(contest: Contest, planned: Plan) -> str:
    metric = contest.optimized or describing.likely_headline(contest, planned)
    within = f", within {' and '.join(map(str, contest.limits))}" if contest.limits else ""
    best = "highest" if metrics.direction(metric) == "higher" else "lowest"
    count = len(contest.group.pending)
    candidates = f"{count} candidate{'s' * (count != 1)}"
    return f"{describing.subject(contest)}: {candidates} for the {best} {metric}{within}."


def _step(contest: Contest, case: Case, planned: Plan) -> Step:
    labels, model = asdict(describing.candidate(case)), planned.exports.get(case)
    if case.pending:
        return Step(**labels, action=model.action if model else "ready")
    return Step(**labels, action="leave out", reason=contest.left_out.get(case) or str(case.error))


def _export_s(options: Options, model: Planned) -> float:
    source = recipes.resolve(sources.parse(options.model), options).source
    if not model.llm:
        return TENSOR_EXPORT_S
    if not (outline := isinstance(source, sources.Llm) and source.outline()):
        return UNKNOWN_LLM_EXPORT_S
    return LLM_EXPORT_S + LAYER_S * outline.layers + BILLION_WEIGHTS_S * outline.parameters() / 1e9


def _device_s(contest: Contest, planned: Plan) -> tuple[float, float]:
    """The time for the quality, and that for the rounds."""
    quality_s: dict[Options, float] = {}
    round_s = []
    for case in contest.group.pending:
        token_s = _token_s(case.options, planned.exports.get(case))
        hold_s = launch_hold.seconds(case.options, contest.group.devices[0].info)
        round_s.append(ROUND_S + hold_s + TOKENS_IN_A_ROUND * token_s)
        if set(contest.judged) & set(metrics.ENERGY):  # A second process follows each round.
            windows = power.windows(QUICK_SOURCE_S, bool(token_s), None)
            round_s[-1] += round_s[-1] + parse.seconds(sum(window.duration_ns for window in windows))
        if quality.wanted(case.options):
            tokens = case.options.quality_tokens or passages.DEFAULT_TOKENS
            tokens *= 2 if screening.screens_on_host(contest, case) else 1
            quality_s[replace(case.options, threads=None)] = TENSOR_QUALITY_S + tokens * token_s
    count = len(round_s)
    return sum(quality_s.values()), (count + likely_rounds(count, contest.turns)) * sum(round_s) / max(
        1, count
    )


def _token_s(options: Options, model: Planned | None) -> float:
    if not (model and model.llm):
        return 0.0
    needs = screening.needs_of(options) if model.action in EXPORTED else None
    return (model.size_bytes or (needs and needs.file) or UNKNOWN_LLM_BYTES) / BYTES_PER_S
