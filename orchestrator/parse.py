"""Raw times, and other tools' labels, to the metrics in ms. The only place where units convert."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING

from orchestrator.base import metrics

if TYPE_CHECKING:
    from orchestrator.base.protocol import Generation, Reply

NS_PER_MS = 1_000_000
NS_PER_S = 1_000_000_000
BYTES_PER_KB = 1 << 10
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


def mb_from_decimal_kb(thousands_of_bytes: float) -> float:
    return mb(thousands_of_bytes * 1000)


def mb_from_decimal_mb(millions_of_bytes: float) -> float:
    return mb(millions_of_bytes * 1_000_000)


def per_second(count: float, duration_ms: float) -> float:
    return count / seconds(duration_ms * NS_PER_MS)


def ms_from_ticks(ticks: float, ticks_per_second: float) -> float:
    return ticks * (NS_PER_S / NS_PER_MS / ticks_per_second)


def gb_per_s(size_bytes: int, duration_ms: float) -> float:
    return size_bytes / BYTES_PER_GB / seconds(duration_ms * NS_PER_MS)


def from_milli(amount: float) -> float:
    return amount / 1000


def from_micro(amount: float) -> float:
    return amount / 1_000_000


def to_milli(amount: float) -> float:
    return amount * 1000


def wh_from_mj(millijoules: float) -> float:
    return from_milli(millijoules) / 3600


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
    if reply.unreclaimable_memory_bytes is not None:
        found[metrics.UNRECLAIMABLE_MEMORY.name] = [mb(reply.unreclaimable_memory_bytes)]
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
        if generation.prompt_tokens and not generation.multimodal:  # Else the encoder's time is in it.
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
        first, last = (generation.stats_start_ns + time - times[0] for time in times[1:])
        if (
            generation.stats_start_ns <= first <= last <= generation.end_ns + 2 * NS_PER_MS
        ):  # Otherwise the wall clock jumped.
            # The first callback cannot precede the first token; within a tick of it, it is that token's.
            if callbacks and callbacks[0] <= first + NS_PER_MS:
                first = callbacks[0]
            return first, last
    return None, generation.end_ns


def _spellings(ours: str, scales: dict[str, Fraction]) -> dict[str, tuple[str, Fraction]]:
    return {name: (ours, scale) for names, scale in scales.items() for name in names.split()}


_TIME_UNITS = _spellings(
    "ms",
    {
        "ns nsec nanosecond nanoseconds": Fraction(1, NS_PER_MS),
        "us \u00b5s \u03bcs usec microsecond microseconds": Fraction(1, 1000),
        "ms msec millisecond milliseconds": Fraction(1),
        "s sec secs second seconds": Fraction(1000),
    },
)
_SIZE_UNITS = _spellings(
    "mb",
    {
        "b bytes": Fraction(1, BYTES_PER_MB),
        "kb kib": Fraction(BYTES_PER_KB, BYTES_PER_MB),
        "mb mib": Fraction(1),
        "gib": Fraction(1024),
    },
)
_TOKEN_RATES = _spellings("tokens/s", {"tokens/s token/s tokens/sec tokens/second tok/s t/s": Fraction(1)})
_UNITS = _TIME_UNITS | _SIZE_UNITS | _TOKEN_RATES

# Other tools' names for what we measure, each with the statistic that it implies.
_STEMS: dict[str, tuple[metrics.Metric, str | None]] = {
    **{metric.stem: (metric, None) for metric in metrics.ALL.values()},
    "avg_inference_latency": (metrics.INFERENCE_LATENCY, "mean"),
    "trimmean_inference_latency": (metrics.INFERENCE_LATENCY, "trimmed_mean"),
    "llm_model_load_time": (metrics.MODEL_LOAD_TIME, None),
    **dict.fromkeys(
        ("token_per_sec", "tokens_per_sec", "tokens_per_second", "decode_token_per_sec", *_TOKEN_RATES),
        (metrics.TOKENS_PER_S, None),
    ),
    "prefill_token_per_sec": (metrics.PREFILL_TOKENS_PER_S, None),
}

_UNIT_IN_LABEL = re.compile(r"(.+)[(\[]([^()\[\]]+)[)\]]|(.+)(?<!_per)_(ns|us|ms)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Conversion:
    """What an outside label becomes here. The label and the value change together, or not at all."""

    metric: str
    unit: str | None
    statistic: str | None = None
    scale: Fraction = Fraction(1)

    def __call__(self, value: float) -> float:
        # Dividing by 1e6 rounds once; multiplying by 1e-6, which no float holds, rounds twice.
        return value * self.scale.numerator / self.scale.denominator


@lru_cache(maxsize=4096)
def normalize(label: str, unit: str | None = None) -> Conversion:
    """Our label for `label`, whose unit may be in it or beside it. Two that differ raise `ValueError`."""
    stem, written = label, None
    if parts := _UNIT_IN_LABEL.fullmatch(label):
        stem, written = (parts[1] or parts[3]).rstrip(), (parts[2] or parts[4]).strip()
    inside, beside = (_UNITS.get((text or "").lower()) for text in (written, unit))
    if inside and unit and inside != beside:
        raise ValueError(f"the metric {label} has the unit {unit}")
    known, statistic = _STEMS.get(re.sub(r"[ -]", "_", stem.lower()), (None, None))
    if known and written and not inside and written.lower() != known.unit:
        known = None  # The brackets hold something else, as in `inference_latency(gpu)`.
    given = written if inside else unit or written
    ours, scale = inside or beside or ((given or "").lower(), Fraction(1))
    if known and (ours == known.unit or (not ours and known.name == known.stem)):
        return Conversion(known.name, known.unit, statistic, scale)
    if ours == "ms":
        return Conversion(f"{(stem if inside else label).rstrip() or 'time'}(ms)", "ms", None, scale)
    return Conversion(label, ours if scale == 1 and ours in _UNITS else given)


_TIME_OR_RATE = re.compile(r"(latency|duration|throughput|fps|/s\)?)$|\b[mun]?s/", re.IGNORECASE)
# Words in the name of a time, a rate or a memory that a healthy run may have below zero, or at zero.
_SIGNED = {
    "overrun", "delta", "diff", "difference", "change", "offset", "slack", "saved", "gain", "operator",
    "growth", "increase", "leak", "physical",
}  # fmt: skip
_MINIBENCH_GROWTH = "ram_pss_usage"
"""It is the difference of two readings, as is XCTest's physical memory."""
_MAY_BE_ZERO = {
    "wait", "pause", "idle", "sleep", "delay", "stall", "queue", "sampling", "overhead", "jitter", "std",
    "stddev", "stdev", "error", "drop", "dropped", "misses", "fault", "gc", "sum", "throttle",
}  # fmt: skip
_TIMED = {"time", "latency", "duration", "ttft", "tpot", "tps", "qps", "fps", "throughput", "speed"}
_MEMORY = {"memory", "mem", "ram", "rss", "pss"}
_OF_THE_WHOLE = {
    "peak", "max", "avg", "average", "mean", "median", "total", "usage", "use", "used", "model", "size",
    "app", "process", "b", "bytes", "kb", "mb", "gb", "kib", "mib", "gib", "ki", "mi", "gi",
}  # fmt: skip
_MINUTE_MS = 60_000
_LONGEST_MS = {
    metrics.INFERENCE_LATENCY.name: 2 * _MINUTE_MS,
    metrics.MODEL_LOAD_TIME.name: 15 * _MINUTE_MS,
    metrics.TIME_TO_THROTTLE.name: 24 * 60 * _MINUTE_MS,
}
_SHORTEST_MS = {
    metrics.INFERENCE_LATENCY.name: 1e-4,
    metrics.MODEL_LOAD_TIME.name: 0.01,
    metrics.TIME_TO_FIRST_TOKEN.name: 0.01,
    metrics.GENERATE_TIME.name: 0.1,
}
_MOST = {"ms": 60 * _MINUTE_MS, "tokens/s": 1e6, "mb": 1 << 20}


@lru_cache(maxsize=4096)
def least_value(conversion: Conversion) -> float:
    """Nothing that works takes no time, has no speed or needs no memory, so less stands for a failure."""
    name, unit = conversion.metric, (conversion.unit or "").lower()
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
    singular = words | {word.removesuffix("s") for word in words}
    named = words & _TIMED and not singular & {"count", "percent", "pct", "share"}
    timed = named or unit == "ms" or unit.endswith("/s") or _TIME_OR_RATE.search(name)
    if singular & _SIGNED or name.startswith(_MINIBENCH_GROWTH):
        return -math.inf
    if timed or name.startswith(metrics.PEAK_MEMORY.stem):
        return 0.0 if singular & _MAY_BE_ZERO else math.ulp(0)
    if not words & _MEMORY and not {"model", "size"} <= words:
        return -math.inf
    # A part of the memory, such as the GPU's or the swap, may be unused.
    return math.ulp(0) if words <= _MEMORY | _OF_THE_WHOLE else 0.0


def plausible_range(conversion: Conversion) -> tuple[float, float]:
    """Outside this range, a converted value is more likely in another unit than its label says."""
    unbounded = float("inf")
    lowest = _SHORTEST_MS.get(conversion.metric, -unbounded) if conversion.scale < 1 else -unbounded
    return lowest, _LONGEST_MS.get(conversion.metric, _MOST.get(conversion.unit or "", unbounded))
