"""The one table of metric names, units and directions."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Direction = Literal["lower", "higher"]


@dataclass(frozen=True)
class Metric:
    stem: str
    unit: str
    better: Direction | None
    compared_by: Literal["ratio", "difference"] = "ratio"
    """A metric that can be zero has no ratio."""
    least_change: float = 0.0
    """For a metric that is compared by difference, the smallest one that is worth a verdict."""

    @property
    def name(self) -> str:
        """The label, derived from the unit. A rate such as `tokens/s` already ends in its own."""
        return self.stem if self.stem.endswith(self.unit) else f"{self.stem}({self.unit})"


FIRST_LOAD_TIME = Metric("first_load_time", "ms", "lower")
MODEL_LOAD_TIME = Metric("model_load_time", "ms", "lower")
PROGRAM_LOAD_TIME = Metric("program_load_time", "ms", "lower")
FIRST_INFERENCE_LATENCY = Metric("first_inference_latency", "ms", "lower")
INFERENCE_LATENCY = Metric("inference_latency", "ms", "lower")
INFERENCE_LATENCY_P90 = Metric("inference_latency_p90", "ms", "lower")
INFERENCE_LATENCY_P99 = Metric("inference_latency_p99", "ms", "lower")
OPERATOR_TIME = Metric("time_per_operator", "ms", "lower")
THROUGHPUT = Metric("inferences/s", "inferences/s", "higher")
BANDWIDTH = Metric("bandwidth", "gb/s", "higher")
GENERATE_TIME = Metric("generate_time", "ms", "lower")
TIME_TO_FIRST_TOKEN = Metric("time_to_first_token", "ms", "lower")
ENCODER_TIME = Metric("encoder_time", "ms", "lower")
TOKENS_PER_S = Metric("tokens/s", "tokens/s", "higher")
PREFILL_TOKENS_PER_S = Metric("prefill_tokens/s", "tokens/s", "higher")
OVERALL_TOKENS_PER_S = Metric("overall_tokens/s", "tokens/s", "higher")
TIME_TO_THROTTLE = Metric("time_to_throttle", "ms", "higher")
SUSTAINED_SPEED = Metric("final_to_peak_speed", "ratio", "higher")
BASELINE_SPEED = Metric("speed_vs_baseline", "ratio", "higher")
PEAK_MEMORY = Metric("peak_memory", "mb", "lower")
UNRECLAIMABLE_MEMORY = Metric("unreclaimable_memory", "mb", "lower")
LOAD_MEMORY = Metric("load_memory_growth", "mb", "lower")
RUN_MEMORY = Metric("run_memory_growth", "mb", "lower")
MODEL_SIZE = Metric("model_size", "mb", "lower")
OUTPUT_ERROR = Metric("output_error", "ratio", "lower")
KL_DIVERGENCE = Metric("kl_divergence", "nats", "lower", "difference", 0.005)
TOP1_AGREEMENT = Metric("top1_agreement", "ratio", "higher", "difference", 0.01)
PERPLEXITY = Metric("perplexity_vs_reference", "ratio", "lower", "difference", 0.01)
COSINE_SIMILARITY = Metric("cosine_similarity", "ratio", "higher", "difference", 0.001)
ENERGY_PER_TOKEN = Metric("energy_per_token", "mj", "lower", "difference")
ENERGY_PER_INFERENCE = Metric("energy_per_inference", "mj", "lower", "difference")
POWER = Metric("power", "w", "lower", "difference", 0.01)
CPU_POWER = Metric("cpu_power", "w", "lower", "difference", 0.01)
GPU_POWER = Metric("gpu_power", "w", "lower", "difference", 0.01)
MEMORY_POWER = Metric("memory_power", "w", "lower", "difference", 0.01)

ALL: dict[str, Metric] = {m.name: m for m in list(globals().values()) if isinstance(m, Metric)}
"""By label, in the order in which rows are printed."""

HEADLINES = (TOKENS_PER_S.name, THROUGHPUT.name, INFERENCE_LATENCY.name)
"""The first of these that a case has is what sizing, sweeps and --fail-on-regression judge."""

MEMORY = (PEAK_MEMORY.name, UNRECLAIMABLE_MEMORY.name)
"""The figures that depend on which kinds of memory a runner counts."""
ANY_MEMORY = (*MEMORY, LOAD_MEMORY.name, RUN_MEMORY.name)
LEAST_MEMORY_STEP_MB = 1.0
"""A heap moves by some pages from run to run, which is a large share of a small figure."""

QUALITY = (KL_DIVERGENCE.name, TOP1_AGREEMENT.name, PERPLEXITY.name, COSINE_SIMILARITY.name)
"""What --quality reports."""
QUALITY_HEADLINES = (KL_DIVERGENCE.name, COSINE_SIMILARITY.name)
"""A case has one of these, and --fail-on-regression judges it too."""

ENERGY_HEADLINES = (ENERGY_PER_TOKEN.name, ENERGY_PER_INFERENCE.name)
"""A case has one of these, and --fail-on-regression judges it too."""
POWERS = (POWER.name, CPU_POWER.name, GPU_POWER.name, MEMORY_POWER.name)
ENERGY = (*ENERGY_HEADLINES, *POWERS)
"""What --energy reports."""

# Other tools' units, and names that have none.
_SPEED = re.compile(r"(.*[_ ])?(fps|throughput)|.*/sec", re.IGNORECASE)
_COST = re.compile(r"([mun]?s|[mu]?j)/\w+|ms|[kmg]i?b|bytes|[mu]?j|m?wh?|(.*[_ ])?latency", re.IGNORECASE)


def unit(metric: str) -> str | None:
    """The unit that a label carries."""
    if metric in ALL:
        return ALL[metric].unit
    if metric.endswith(")") and "(" in metric:
        return metric[:-1].rpartition("(")[2]
    return metric.rpartition("_")[2] if metric.endswith("/s") else None


def direction(metric: str, known_unit: str | None = None) -> Direction | None:
    """Which way is better; for an outside metric it follows from the unit, and may be unknown."""
    if metric in ALL:
        return ALL[metric].better
    measured_in = known_unit or unit(metric) or ""
    if measured_in.endswith("/s") or _SPEED.fullmatch(measured_in or metric):
        return "higher"
    return "lower" if _COST.fullmatch(measured_in or metric) else None


def is_small_memory_step(metric: str, before: float, after: float) -> bool:
    return metric in ANY_MEMORY and abs(after - before) < LEAST_MEMORY_STEP_MB


def ordered(names: Iterable[str]) -> list[str]:
    """Ours in the table's order, then the others as they came."""
    places = {name: place for place, name in enumerate(ALL)}
    return sorted(names, key=lambda name: places.get(name, len(places)))
