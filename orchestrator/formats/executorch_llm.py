"""The stats of ExecuTorch's LLM runner: as JSON, and as the block of text that it logs beside that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, Field

from orchestrator import parse
from orchestrator.base import metrics
from orchestrator.formats.cells import unix_time
from orchestrator.formats.collector import CaseLabels, RowCollector
from orchestrator.formats.log_runs import COUNT, NUMBER, RunReader, value

RUNNER = "observer"

_DURATIONS = {
    "Model Load Time": "model_load_end_ms",
    "Total inference time": "inference_end_ms",
    "Prompt evaluation": "prompt_eval_end_ms",
    "Time to first generated token": "first_token_ms",
}
_UPTIME = r"(?:\b([0-9:]{8}\.[0-9]+) executorch.*)?"
_Whole = Annotated[int, Field(ge=0, lt=2**63)]


class _Stats(BaseModel):
    """Wall-clock stamps, not durations. A stamp of 0 was never taken."""

    prompt_tokens: _Whole
    generated_tokens: _Whole
    """Leaves out the first token, which prefill produces."""
    model_load_start_ms: _Whole = 0
    model_load_end_ms: _Whole = 0
    inference_start_ms: _Whole
    prompt_eval_end_ms: _Whole
    first_token_ms: _Whole = 0
    inference_end_ms: _Whole
    SCALING_FACTOR_UNITS_PER_SECOND: Annotated[int, Field(gt=0, le=10**9)] = 1000


def is_stats(document: Mapping[str, Any]) -> bool:
    return "generated_tokens" in document and "inference_end_ms" in document


def read_stats(collector: RowCollector, document: Mapping[str, Any], place: str) -> None:
    """The same object without its marker, as an app gets it from the runtime."""
    _add_stats(collector, collector.checked(_Stats, document, place), place)


def _add_stats(
    collector: RowCollector,
    stats: _Stats,
    place: int | str,
    details: dict[str, str] | None = None,
    process: int = 0,
) -> None:
    def between(start: int, end: int) -> float:
        return parse.ms_from_ticks(end - start, stats.SCALING_FACTOR_UNITS_PER_SECOND)

    start, prefilled, end = stats.inference_start_ms, stats.prompt_eval_end_ms, stats.inference_end_ms
    tokens = stats.generated_tokens
    load = stats.model_load_start_ms, stats.model_load_end_ms
    labels = CaseLabels(
        runner=RUNNER,
        time=unix_time(start),
        workload={"prompt_tokens": stats.prompt_tokens},
        details=details,
        unnamed_run=None if "model" in (details or {}) else (process, load),
        # How many tokens come before an end-of-text varies from run to run, so it cannot name the series.
        settings={"generated_tokens": tokens + 1},
        provenance={"generated_tokens": str(tokens + 1)},
    )

    def add(metric: metrics.Metric, amount: float) -> None:
        collector.add(labels, metric.name, amount, place)

    # Each generation of a process repeats the stamps of its one load.
    if load[1] > load[0] > 0 and collector.is_new((process, load)):
        add(metrics.MODEL_LOAD_TIME, between(*load))
    if not start <= prefilled <= end or not end or (unix_time(end) and not start):
        what = "the generation's stamps are out of order: it failed, or the clock was set meanwhile."
        collector.fail(labels, "measurement-failed", place, f"{what} Run it again.")
        return
    if end > start:
        add(metrics.GENERATE_TIME, between(start, end))
    if start < stats.first_token_ms <= end:
        add(metrics.TIME_TO_FIRST_TOKEN, between(start, stats.first_token_ms))
    if prefilled > start and stats.prompt_tokens:
        add(metrics.PREFILL_TOKENS_PER_S, parse.per_second(stats.prompt_tokens, between(start, prefilled)))
    if not tokens:
        add(metrics.TOKENS_PER_S, 0.0)
    elif end > prefilled:
        add(metrics.TOKENS_PER_S, parse.per_second(tokens, between(prefilled, end)))
        add(metrics.OVERALL_TOKENS_PER_S, parse.per_second(tokens, between(start, end)))
    else:
        collector.note("too-short", place, "decoding took under one tick of the clock. Generate more tokens.")


@dataclass
class _Block:
    line: int
    counts: tuple[int, int]
    details: dict[str, str]
    process: int
    stamps: dict[str, int] = field(default_factory=dict)
    """In ms, as if the load and the generation had each begun at 1."""


class LogReader(RunReader):
    runner = RUNNER
    OPENERS = ("Prompt Tokens: ", "runner: model_path=")
    MARKERS = (*_DURATIONS, "Resetting threadpool")

    def __init__(self, collector: RowCollector) -> None:
        super().__init__(collector)
        self._blocks: list[_Block] = []
        self._observed: set[tuple[int, ...]] = set()
        self._process, self._uptime = 0, ""

    def rules(self) -> Sequence[tuple[str, Callable[..., object]]]:
        return (
            (rf"{_UPTIME}Prompt Tokens: {COUNT}\s+Generated Tokens: {COUNT}", self._begin),
            (rf"({'|'.join(_DURATIONS)}):\s*{NUMBER} \(seconds", self._timed),
            (r"runner: model_path=([^,]+),", self._model),
            (rf"Resetting threadpool with num threads = {COUNT}", self._threads),
        )

    def _threads(self, count: str) -> None:
        self.setting().details["threads"] = count

    def _model(self, path: str) -> None:
        if self.begun:
            self.next_process()
        self.setting().note_model(path)
        self.begun = True

    def observed(self, payload: Mapping[str, Any], number: int) -> None:
        """The JSON of an observer line. Raises `ValueError` if it is malformed."""
        stats = _Stats.model_validate(payload)
        self.measured = True
        # One generation may be logged twice, as by a tool that copies its output to logcat.
        if self.collector.is_new(tuple(vars(stats).values())):
            counts = stats.prompt_tokens, stats.generated_tokens
            self._observed |= {counts, (*counts, stats.inference_end_ms - stats.inference_start_ms + 1)}
            _add_stats(self.collector, stats, number, dict(self.setup.details))

    def _begin(self, uptime: str | None, prompt: str, generated: str) -> None:
        self._process += bool(uptime and uptime <= self._uptime)
        self._uptime, self.measured = uptime or "", True
        counts = int(prompt), int(generated)
        self._blocks.append(_Block(self.number, counts, dict(self.setup.details), self._process))

    def _timed(self, label: str, seconds: str) -> None:
        if self._blocks and abs(value(seconds)) < 1e12:
            self._blocks[-1].stamps.setdefault(_DURATIONS[label], 1 + round(value(seconds) * 1000))

    def end(self) -> None:
        """Standard output is buffered, so a block's observer line may come long after it."""
        super().end()
        for block in self._blocks:
            whole = {"inference_end_ms", "prompt_eval_end_ms"} <= block.stamps.keys()
            if (
                (*block.counts, block.stamps["inference_end_ms"]) if whole else block.counts
            ) in self._observed:
                continue
            if not whole:
                self.collector.damaged(block.line, "a block of ExecuTorch's stats")
                continue
            stamps: dict[str, Any] = block.stamps | {"inference_start_ms": 1, "model_load_start_ms": 1}
            stats = _Stats.model_construct(
                prompt_tokens=block.counts[0], generated_tokens=block.counts[1], **stamps
            )
            _add_stats(self.collector, stats, block.line, block.details, block.process)
