"""Which cases a limit binds: those that can have its metric, as far as that is known before any export."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from orchestrator import runners
from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.export.model import Planned
from orchestrator.measure.cases import Case
from orchestrator.options import Options, limits
from orchestrator.results import memory
from orchestrator.runners import outputs

_OF_LLMS = (
    metrics.GENERATE_TIME, metrics.TIME_TO_FIRST_TOKEN, metrics.TOKENS_PER_S, metrics.PREFILL_TOKENS_PER_S,
    metrics.KL_DIVERGENCE, metrics.PERPLEXITY, metrics.ENERGY_PER_TOKEN,
)  # fmt: skip
_OF_TENSOR_MODELS = (
    metrics.FIRST_INFERENCE_LATENCY, metrics.INFERENCE_LATENCY, metrics.INFERENCE_LATENCY_P90,
    metrics.INFERENCE_LATENCY_P99, metrics.THROUGHPUT, metrics.OUTPUT_ERROR, metrics.COSINE_SIMILARITY,
    metrics.ENERGY_PER_INFERENCE,
)  # fmt: skip


def add(case: Case, more: Iterable[str]) -> None:
    """Requests that differ only in their limits are one case, and so one series."""
    _set(case, dict.fromkeys((*case.options.require, *more)))


def bind(cases: Sequence[Case], exports: Mapping[Case, Planned]) -> None:
    """Take from each case the limits on metrics that it cannot have. Refuse a limit that no case keeps."""
    needs: dict[str, str] = {}
    for case in (case for case in cases if case.options.require):
        unmet = unmet_needs(case.options, exports.get(case))
        needs |= unmet
        _set(case, dict.fromkeys(text for text in case.options.require if text not in unmet))
    kept = set()
    for case in cases:
        for text in case.options.require:
            # An NPU's case keeps such a limit, so that it does not pass unseen beside a case that meets it.
            if memory.cannot_pass(case.record, limits.parse(text)):
                needs[text] = f"another backend, since the figure lacks {memory.lacks(case.record)}"
            else:
                kept.add(text)
    if unbound := [text for text in needs if text not in kept]:
        lines = (
            f"The limit {text} could never pass: no case that it was given for has that metric, which needs "
            f"{needs[text]}. Change the limit, or the cases."
            for text in unbound
        )
        raise UsageError("bad-option", "\n".join(lines))


def unmet_needs(options: Options, model: Planned | None) -> dict[str, str]:
    """Each limit on a metric that such a case cannot have, with what that metric needs."""
    lacking = lacked(options, model)
    needs = {text: lacking.get(metrics.ALL[limits.parse(text).metric]) for text in options.require}
    return {text: need for text, need in needs.items() if need}


def _set(case: Case, texts: Iterable[str]) -> None:
    case.options = replace(case.options, require=tuple(texts))
    case.record.options.pop("require", None)
    if case.options.require:
        case.record.options["require"] = list(case.options.require)


def lacked(options: Options, model: Planned | None) -> dict[metrics.Metric, str]:
    """The metrics that such a case cannot have, each with what it needs. `model` is None if it is unknown."""
    lacking = {} if options.baseline else {metrics.BASELINE_SPEED: "--baseline"}
    if options.runner == "binary":  # Only its output shows what it measures.
        return lacking

    def unless(has: object, need: str, *those: metrics.Metric) -> None:
        lacking.update({} if has else dict.fromkeys(those, need))

    if reports := runners.kind(options.runner).reports:
        others = set(metrics.ALL.values()) - {*reports, metrics.MODEL_SIZE, metrics.BASELINE_SPEED}
        unless(False, f"another runner than {options.runner}", *others)
        return lacking

    unless(False, "--runner binary", metrics.PROGRAM_LOAD_TIME, metrics.OVERALL_TOKENS_PER_S)
    unless(False, "`pocketbench op` or `overhead`", metrics.OPERATOR_TIME, metrics.BANDWIDTH)
    unless(options.calling_threads, "--calling-threads", metrics.THROUGHPUT)
    unless(options.sustained, "--sustained", metrics.TIME_TO_THROTTLE, metrics.SUSTAINED_SPEED)
    media = options.image or options.audio
    unless(media and not options.sustained, "--image or --audio, without --sustained", metrics.ENCODER_TIME)
    unless(not media, "a run without --image and --audio", metrics.PREFILL_TOKENS_PER_S)
    unless(options.measure_memory, "--measure-memory", metrics.LOAD_MEMORY, metrics.RUN_MEMORY)
    unless(outputs.to_be_checked(options), "--check-outputs", metrics.OUTPUT_ERROR)
    unless(not options.wipe_cache, "a run without --wipe-cache", metrics.PEAK_MEMORY)
    unless(not options.wipe_cache, "a run without --wipe-cache", metrics.UNRECLAIMABLE_MEMORY)
    unless(options.max_new_tokens != 1, "--max-new-tokens 2 or more", metrics.TOKENS_PER_S)
    unless(options.max_new_tokens != 1, "--max-new-tokens 2 or more", metrics.ENERGY_PER_TOKEN)
    if options.rounds and options.iter:
        calls = options.rounds * options.iter * (options.calling_threads or 1)
        unless(calls >= 100, "100 calls (--rounds times --iter)", metrics.INFERENCE_LATENCY_P90)
        unless(calls >= 1000, "1,000 calls (--rounds times --iter)", metrics.INFERENCE_LATENCY_P99)
    if model:
        may_be_core_ml = "coreml" in model.backend or model.backend == "unknown"
        unless(may_be_core_ml, "a Core ML model", metrics.FIRST_LOAD_TIME)
        unless(model.llm, "an LLM", *_OF_LLMS)
        unless(not model.llm, "a model that is no LLM", *_OF_TENSOR_MODELS)
    return lacking
