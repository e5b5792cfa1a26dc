"""The one table of metric names, units and directions."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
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
    meaning: str = field(kw_only=True, repr=False)
    """Full sentences, for the reference page that `make docs` writes."""

    @property
    def name(self) -> str:
        """The label, derived from the unit. A rate such as `tokens/s` already ends in its own."""
        return self.stem if self.stem.endswith(self.unit) else f"{self.stem}({self.unit})"


FIRST_LOAD_TIME = Metric(
    "first_load_time",
    "ms",
    "lower",
    meaning="This is the one load that compiles a Core ML model. It is made before the rounds.",
)
MODEL_LOAD_TIME = Metric(
    "model_load_time",
    "ms",
    "lower",
    meaning="This is the time from the file's path to a model that is ready to run. It covers the program, "
    "the method, the delegates and an LLM's tokenizer. The file is in the page cache unless you "
    "pass --cold.",
)
PROGRAM_LOAD_TIME = Metric(
    "program_load_time",
    "ms",
    "lower",
    meaning="ExecuTorch's minibench loads an LLM twice, and this is its load as a plain program. It is kept "
    "apart from model_load_time, which covers more.",
)
FIRST_INFERENCE_LATENCY = Metric(
    "first_inference_latency", "ms", "lower", meaning="This is the time of the first call after loading."
)
INFERENCE_LATENCY = Metric(
    "inference_latency", "ms", "lower", meaning="This is the time of one call after the warm-up."
)
INFERENCE_LATENCY_P90 = Metric(
    "inference_latency_p90",
    "ms",
    "lower",
    meaning="This is the 90th percentile of the calls of all rounds. It needs 100 calls, each timed alone "
    "and not in a batch.",
)
INFERENCE_LATENCY_P99 = Metric(
    "inference_latency_p99",
    "ms",
    "lower",
    meaning="This is the 99th percentile of the calls of all rounds. It needs 1,000 calls, each timed alone "
    "and not in a batch.",
)
OPERATOR_TIME = Metric(
    "time_per_operator",
    "ms",
    "lower",
    meaning="`overhead` reports this as what the framework costs for each operator.",
)
THROUGHPUT = Metric(
    "inferences/s",
    "inferences/s",
    "higher",
    meaning="With --calling-threads, this is the number of calls of all threads, divided by the time from "
    "the first start to the last end.",
)
BANDWIDTH = Metric(
    "bandwidth",
    "gb/s",
    "higher",
    meaning="`op` reports this as the bytes that the operator moves, divided by the time of a call.",
)
GENERATE_TIME = Metric(
    "generate_time",
    "ms",
    "lower",
    meaning="This is the time from the start of a generation to its last token. It includes the prefill.",
)
TIME_TO_FIRST_TOKEN = Metric(
    "time_to_first_token",
    "ms",
    "lower",
    meaning="This is the time from the start of a generation to its first token.",
)
ENCODER_TIME = Metric(
    "encoder_time",
    "ms",
    "lower",
    meaning="With --image or --audio, this is the time of the encoder's call. It is also part of the time "
    "to the first token.",
)
TOKENS_PER_S = Metric(
    "tokens/s",
    "tokens/s",
    "higher",
    meaning="This is the speed of decoding alone: (tokens - 1) / (generate time - time to first token).",
)
PREFILL_TOKENS_PER_S = Metric(
    "prefill_tokens/s",
    "tokens/s",
    "higher",
    meaning="This is the number of prompt tokens divided by the time to the first token, which includes "
    "tokenizing. It is absent on iOS, which cannot count them, and with an image or a sound.",
)
OVERALL_TOKENS_PER_S = Metric(
    "overall_tokens/s",
    "tokens/s",
    "higher",
    meaning="This is a count of tokens divided by the time of the whole generation, prefill included. It "
    "comes only from other tools' results, and is not the same as tokens/s.",
)
TIME_TO_THROTTLE = Metric(
    "time_to_throttle",
    "ms",
    "higher",
    meaning="With --sustained, this is the time until the phone first throttled.",
)
SUSTAINED_SPEED = Metric(
    "final_to_peak_speed",
    "ratio",
    "higher",
    meaning="With --sustained, this is the speed of the last window of time, divided by that of the best "
    "one.",
)
BASELINE_SPEED = Metric(
    "speed_vs_baseline",
    "ratio",
    "higher",
    meaning="With --baseline, this is the model's speed divided by the baseline's. Above 1, the model is "
    "the faster.",
)
PEAK_MEMORY = Metric(
    "peak_memory",
    "mb",
    "lower",
    meaning="This is the peak of resident, swapped and GPU memory together. On Android it covers the whole "
    "process: resident pages, zram, Android's runtime, the window's buffers, and the GPU memory "
    "that no mapping shows. On iOS and macOS it is the footprint and the resident pages of files. "
    "On Linux it is resident pages and swap, and on Windows the working set. On the host, the idle "
    "worker's memory is subtracted.",
)
UNRECLAIMABLE_MEMORY = Metric(
    "unreclaimable_memory",
    "mb",
    "lower",
    meaning="This is the peak of the memory that the system cannot drop and read again from a file, which "
    "is what gets an app killed. On Android it is anonymous and shared memory, swap and all GPU "
    "memory, and needs Linux 4.5. On iOS and macOS it is the footprint (dirty, compressed and GPU "
    "memory), which iOS holds against the app's limit. On Linux it leaves out the pages of files, "
    "unless --load-mode mlock locks them. Windows does not give it. On the host, the idle worker's "
    "memory is subtracted.",
)
LOAD_MEMORY = Metric(
    "load_memory_growth",
    "mb",
    "lower",
    meaning="With --measure-memory, this is the resident memory gained while the model loads.",
)
RUN_MEMORY = Metric(
    "run_memory_growth",
    "mb",
    "lower",
    meaning="With --measure-memory, this is the resident memory gained after the load, while the model runs.",
)
MODEL_SIZE = Metric(
    "model_size", "mb", "lower", meaning="This is the size of the .pte and its external weights."
)
OUTPUT_ERROR = Metric(
    "output_error",
    "ratio",
    "lower",
    meaning="With --check-outputs, this is the largest difference in any output, divided by the largest "
    "magnitude in that output's reference.",
)
KL_DIVERGENCE = Metric(
    "kl_divergence",
    "nats",
    "lower",
    "difference",
    0.005,
    meaning="With --quality, this is how far an LLM's probabilities for the next token are from the "
    "unquantized original's. It is the mean over positions of KL(original, measured), and is 0 if "
    "nothing is lost.",
)
TOP1_AGREEMENT = Metric(
    "top1_agreement",
    "ratio",
    "higher",
    "difference",
    0.01,
    meaning="With --quality, this is the share of positions or inputs where an LLM or a classifier gives "
    "the same most likely answer as the original. It is 1 if nothing is lost.",
)
PERPLEXITY = Metric(
    "perplexity_vs_reference",
    "ratio",
    "lower",
    "difference",
    0.01,
    meaning="With --quality, this is an LLM's perplexity on the text, divided by the original's. It is 1 if "
    "nothing is lost.",
)
COSINE_SIMILARITY = Metric(
    "cosine_similarity",
    "ratio",
    "higher",
    "difference",
    0.001,
    meaning="With --quality, this compares a tensor model's outputs with the original's. It is the mean "
    "over calls, in the output where that is lowest, and is 1 if nothing is lost.",
)
ENERGY_PER_TOKEN = Metric(
    "energy_per_token",
    "mj",
    "lower",
    "difference",
    meaning="With --energy, this is the energy above idle for one decoded token. The load and the prefill "
    "are not in it.",
)
ENERGY_PER_INFERENCE = Metric(
    "energy_per_inference",
    "mj",
    "lower",
    "difference",
    meaning="With --energy, this is the energy above idle for one call.",
)
POWER = Metric(
    "power",
    "w",
    "lower",
    "difference",
    0.01,
    meaning="With --energy, this is the mean power that the source of readings sees while the model works. "
    "It includes idle power and the prefill.",
)
CPU_POWER = Metric(
    "cpu_power",
    "w",
    "lower",
    "difference",
    0.01,
    meaning="This is the same as power(w) for the CPU's rails alone, where the source has them.",
)
GPU_POWER = Metric(
    "gpu_power",
    "w",
    "lower",
    "difference",
    0.01,
    meaning="This is the same as power(w) for the GPU's rails alone, where the source has them.",
)
MEMORY_POWER = Metric(
    "memory_power",
    "w",
    "lower",
    "difference",
    0.01,
    meaning="This is the same as power(w) for the memory's rails alone, where the source has them.",
)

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
