"""Options derived from other options: a baseline's, and those that fit a model's kind."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from orchestrator import export
from orchestrator.errors import PocketbenchError
from orchestrator.options import Options, declared
from orchestrator.runners.llm_work import TENSOR_OPTIONS
from orchestrator.runners.tensor_work import LLM_OPTIONS

NOT_FOR_A_BASELINE = (
    "weights", "baseline", "baseline_name", "output", "output_folder", "text_output", "trace",
    "run_individual", "check_outputs", "reference", "tolerance", "measure_memory",
)  # fmt: skip
SET_AT_EXPORT = ("backend", "quant", "context_length", "compute_units")


def without(options: Options, names: Iterable[str]) -> Options:
    return replace(options, **{name: declared(Options)[name].default for name in names})


def baseline_of(options: Options) -> Options:
    """The same settings on the baseline's model. A ready .pte has its own backend and quantization."""
    source = options.baseline or ""
    ready = source.partition("#")[0].partition("?")[0].lower().endswith(".pte")
    dropped = (*NOT_FOR_A_BASELINE, *(SET_AT_EXPORT if ready else ()))
    return replace(without(options, dropped), model=source, name=options.baseline_name)


def fitted(requests: Sequence[Options]) -> list[Options]:
    """Where LLMs and tensor models run together, each kind sheds the other's options.

    Where only one kind runs they stay, and the runner refuses them.
    """
    is_llm: dict[str, bool] = {}
    for options in requests:
        if options.model not in is_llm:
            with suppress(PocketbenchError):
                is_llm[options.model] = export.describe(options).llm
    if len(set(is_llm.values())) < 2:
        return list(requests)
    foreign = {True: TENSOR_OPTIONS, False: (*LLM_OPTIONS, "tokenizer", "context_length"), None: ()}
    return [without(options, foreign[is_llm.get(options.model)]) for options in requests]
