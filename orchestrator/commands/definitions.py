"""What still differs between two sides' figures once their work is equal, and which metrics it bears on."""

from __future__ import annotations

from dataclasses import replace

from orchestrator import runners
from orchestrator.base import metrics
from orchestrator.options import OUR_RUNNERS
from orchestrator.results import comparison, memory
from orchestrator.results.comparison import Comparison
from orchestrator.results.record import CaseRecord
from orchestrator.results.rows import LAUNCH_HOLD
from orchestrator.runners.base import IN_A_SHELL, IN_AN_APP

UNKNOWN = "not known"

_WHOLE_GENERATION = (metrics.GENERATE_TIME, metrics.OVERALL_TOKENS_PER_S)
_PREFILL = (metrics.TIME_TO_FIRST_TOKEN, metrics.PREFILL_TOKENS_PER_S, *_WHOLE_GENERATION)
_DECODE = (metrics.TOKENS_PER_S, *_WHOLE_GENERATION)
_CALLS = (metrics.FIRST_INFERENCE_LATENCY, metrics.INFERENCE_LATENCY, metrics.THROUGHPUT)
BEARS_ON = {
    "load": (metrics.MODEL_LOAD_TIME, metrics.PROGRAM_LOAD_TIME),
    "memory": (metrics.PEAK_MEMORY, metrics.UNRECLAIMABLE_MEMORY),
    "sampling": (*_PREFILL, *_DECODE),
    "tokenizing": _PREFILL,
    "prompt tokens": _PREFILL,
    "new tokens": _DECODE,
    "context depth": _DECODE,
    "inputs": _CALLS,
    "input shapes": _CALLS,
    "latency": (metrics.INFERENCE_LATENCY,),
}
"""An aspect that is not listed, such as the kind of process, bears on every metric but those of quality."""
_WORK = {
    "threads": "threads",
    "prompt_tokens": "prompt tokens",
    "generated_tokens": "new tokens",
    "depth": "context depth",
    "input_dims": "input shapes",
}


def noted(pair: list[Comparison], a: CaseRecord, b: CaseRecord) -> list[Comparison]:
    """These comparisons, each with the aspects in which its two figures do not mean the same."""
    unlike = _unlike(a, b) if a.runner != b.runner else _unknown_work(a, b)
    return [
        replace(
            one,
            definitions=one.definitions
            | {name: both for name, both in unlike.items() if _bears_on(name, one.metric)},
        )
        for one in pair
    ]


def _unlike(a: CaseRecord, b: CaseRecord) -> dict[str, tuple[str, str]]:
    """Work that a runner does not report is named too, since nothing shows that it was equal."""
    first, second = _definitions(a), _definitions(b)
    both = {name: (first.get(name, UNKNOWN), second.get(name, UNKNOWN)) for name in first | second}
    return {name: (x, y) for name, (x, y) in both.items() if x != y or x == UNKNOWN}


def _unknown_work(a: CaseRecord, b: CaseRecord) -> dict[str, tuple[str, str]]:
    """Under one program, other arguments can change any of the work, and another file its input shapes."""
    if a.runner in OUR_RUNNERS:
        return {}
    if any(a.options.get(name) != b.options.get(name) for name in ("args", "env")):
        open_to_doubt = list(_WORK.values())
    else:
        same_file = a.provenance.get("model_hash") == b.provenance.get("model_hash")
        open_to_doubt = [] if same_file else [_WORK["input_dims"]]
    return {name: both for name, both in _unlike(a, b).items() if name in open_to_doubt and UNKNOWN in both}


def _definitions(case: CaseRecord) -> dict[str, str]:
    found = dict(runners.kind(case.runner).definitions) if case.runner in runners.KINDS else {}
    if case.runner == "app" and "application_id" not in case.provenance:  # A computer has no app.
        found["process"] = IN_A_SHELL
    if case.runner in OUR_RUNNERS:
        found["memory"] = memory.definition(case)
    facts = comparison.facts(case)
    if found.get("process") == IN_AN_APP and LAUNCH_HOLD in case.provenance:
        found["process"] += f", timed from {facts['launch_hold']} after its launch"
    return found | {
        words: str(facts[name]) if facts.get(name) or facts.get(name) == 0 else UNKNOWN
        for name, words in _WORK.items()
    }


def _bears_on(aspect: str, metric: str) -> bool:
    return (
        metrics.ALL.get(metric) in BEARS_ON[aspect] if aspect in BEARS_ON else metric not in metrics.QUALITY
    )
