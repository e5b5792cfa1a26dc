"""Raw times to the metrics in ms. The only place where units convert."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from orchestrator import metrics

if TYPE_CHECKING:
    from orchestrator.protocol import Generation, Reply

NS_PER_MS = 1_000_000
NS_PER_S = 1_000_000_000
BYTES_PER_MB = 1 << 20
BYTES_PER_GB = 1_000_000_000


def ms(nanoseconds: float) -> float:
    return nanoseconds / NS_PER_MS


def seconds(nanoseconds: float) -> float:
    return nanoseconds / NS_PER_S


def ns(duration_s: float) -> int:
    return round(duration_s * NS_PER_S)


def mb(size_bytes: float) -> float:
    return size_bytes / BYTES_PER_MB


def gb_per_s(size_bytes: int, duration_ms: float) -> float:
    return size_bytes / BYTES_PER_GB / seconds(duration_ms * NS_PER_MS)


def reply_samples(reply: Reply) -> dict[str, list[float]]:
    """Each metric's samples in one round. A time of zero is no measurement, and is left out."""
    if reply.status != "ok":
        return {}
    found: dict[str, list[float]] = defaultdict(list)
    calls = reply.samples_ns + [sample for caller in reply.callers for sample in caller.samples_ns]
    found[metrics.MODEL_LOAD_TIME.name] = [ms(reply.load_ns)] if reply.load_ns else []
    found[metrics.FIRST_INFERENCE_LATENCY.name] = [ms(reply.first_ns)] if reply.first_ns else []
    found[metrics.INFERENCE_LATENCY.name] = [ms(sample / reply.batch) for sample in calls if sample]
    if reply.callers:
        span = max(c.end_ns for c in reply.callers) - min(c.start_ns for c in reply.callers)
        found[metrics.THROUGHPUT.name] = [len(calls) * reply.batch / seconds(span)] if span > 0 else []
    for generation in reply.generations:
        for metric, value in generation_values(generation).items():
            found[metric].append(value)
    if reply.peak_memory_bytes:
        found[metrics.PEAK_MEMORY.name] = [mb(reply.peak_memory_bytes)]
    if reply.load_memory_bytes is not None:
        found[metrics.LOAD_MEMORY.name] = [mb(reply.load_memory_bytes)]
    if reply.run_memory_bytes is not None:
        found[metrics.RUN_MEMORY.name] = [mb(reply.run_memory_bytes)]
    return {metric: samples for metric, samples in found.items() if samples}


def token_count(generation: Generation) -> int:
    if generation.generated_tokens is None:
        return len(generation.callbacks_ns)
    return generation.generated_tokens


def generation_values(generation: Generation) -> dict[str, float]:
    tokens = token_count(generation)
    first, last = _token_times(generation, tokens)
    values = {}
    if last:
        values[metrics.GENERATE_TIME.name] = ms(last)
    if first:
        values[metrics.TIME_TO_FIRST_TOKEN.name] = ms(first)
        if generation.prompt_tokens:
            values[metrics.PREFILL_TOKENS_PER_S.name] = generation.prompt_tokens / seconds(first)
    if first is not None and last and tokens > 1 and last > first:
        values[metrics.TOKENS_PER_S.name] = (tokens - 1) / seconds(last - first)
    return values


def _token_times(generation: Generation, tokens: int) -> tuple[int | None, int | None]:
    """When the first and the last token came.

    Android holds pieces back until they are whole UTF-8, so with fewer callbacks than tokens the first
    callback may be a later token's. Then the runtime's stats, in whole wall-clock ms, tell the times.
    """
    callbacks = generation.callbacks_ns
    if not tokens:
        return None, None
    if len(callbacks) == tokens:
        return callbacks[0], callbacks[-1]
    stamps = [
        (generation.stats or {}).get(f"{key}_ms")
        for key in ("inference_start", "first_token", "inference_end")
    ]
    times = [int(stamp) * NS_PER_MS for stamp in stamps if isinstance(stamp, int | float)]
    if len(times) == len(stamps):
        first, last = times[1] - times[0], times[2] - times[0]
        if 0 <= first <= last <= generation.end_ns + 2 * NS_PER_MS:  # Otherwise the wall clock jumped.
            # The first callback cannot precede the first token; within a tick of it, it is that token's.
            if callbacks and callbacks[0] <= first + NS_PER_MS:
                first = callbacks[0]
            return first, last
    return None, generation.end_ns
