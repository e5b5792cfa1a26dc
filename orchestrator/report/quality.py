"""What a run's quality was measured on, or that it was not measured, in sentences for every output."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from orchestrator.base import metrics
from orchestrator.options import OUR_RUNNERS
from orchestrator.results.record import CaseRecord, QualityRecord
from orchestrator.results.summary import CaseSummary

ORIGINS = {
    "default text": "the default text, which is model-written",
    "own text": "your text",
    "own inputs": "your inputs",
}


def lines(cases: Iterable[CaseSummary]) -> list[str]:
    records = [case.record for case in cases if case.rows]
    found = list(dict.fromkeys(_measured(record.quality) for record in records if record.quality))
    if unmeasured := list(dict.fromkeys(str(each.quantization) for each in records if _is_unmeasured(each))):
        costs = "costs" if len(unmeasured) == 1 else "cost"
        found.append(f"What {' and '.join(unmeasured)} {costs} in quality was not measured: add --quality.")
    return found


def to_json(case: CaseSummary) -> dict[str, Any] | None:
    return case.record.quality.model_dump() if case.record.quality else None


def _is_unmeasured(case: CaseRecord) -> bool:
    """A microbenchmark, which names the metrics that it reports, has no answers to speak of."""
    quantized = case.quantization not in (None, "none")
    return quantized and case.quality is None and case.runner in OUR_RUNNERS and not case.reported


def _measured(record: QualityRecord) -> str:
    calls = len(record.samples.get(metrics.COSINE_SIMILARITY.name, ()))
    amount = (
        f"{sum(record.passages):,} positions" if record.passages else f"{calls:,} call{'s' * (calls != 1)}"
    )
    inputs = ORIGINS.get(record.origin, record.origin)
    sentences = [f"Quality is against {record.reference} in PyTorch, unquantized, over {amount} on {inputs}."]
    if record.random_weights:
        sentences.append("Its weights are random, so the figures say nothing of a trained model.")
    elif record.origin == "random inputs":
        sentences.append("Real inputs may give quite other figures: pass them with --quality-inputs.")
    return " ".join(sentences)
