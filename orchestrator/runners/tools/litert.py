"""A .tflite under LiteRT's benchmark_model. The flags are those of its benchmark_model.cc."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from orchestrator.base import metrics
from orchestrator.devices import Completed
from orchestrator.options import DAY_S
from orchestrator.runners.base import IN_A_SHELL
from orchestrator.runners.tools.base import EVERY_TOOL, Launch, Tool, check_start

FEWEST_CALLS = 3


class Litert(Tool):
    name = "litert"
    program = "benchmark_model"
    published = "Google publishes it for Android as gs://litert/binaries/2.2.0/android_arm64/benchmark_model."
    takes = EVERY_TOOL | {"iter", "warmup", "cold"}
    reports = (
        metrics.INFERENCE_LATENCY, metrics.FIRST_INFERENCE_LATENCY, metrics.MODEL_LOAD_TIME,
        metrics.PEAK_MEMORY,
    )  # fmt: skip
    definitions: ClassVar[Mapping[str, str]] = {
        "process": IN_A_SHELL,
        "load": "the model, its delegates and its tensors",
        "memory": "polled",
        "inputs": "made by the program",
        "latency": "the mean call of a round",
    }
    own_flags: ClassVar[Mapping[str, str]] = {
        "graph": "Give the model as the argument",
        "num_threads": "Use --threads",
        "num_runs min_secs max_secs": "Use --iter",
        "warmup_runs warmup_min_secs": "Use --warmup",
        "dry_run": "Leave it out",
    }

    def launches(self, model: str, threads: int) -> list[Launch]:
        calls, warmup = self.options.iter, self.options.warmup
        # It goes on until it has both the count and the time, and stops at max_secs whatever it has.
        arguments = [
            f"--graph={model}",
            f"--num_threads={threads}",
            f"--num_runs={calls or FEWEST_CALLS}",
            f"--min_secs={0 if calls else 1}",
            f"--max_secs={7 * DAY_S}",
            *([] if warmup is None else [f"--warmup_runs={warmup}", "--warmup_min_secs=0"]),
        ]
        return [Launch([*arguments, *self.users_arguments], metrics.INFERENCE_LATENCY, {"threads": threads})]

    def log(self, done: Completed) -> str:
        if "Inference timings" in done.stdout:
            return done.stdout
        return f"{done.stdout}\n{done.stderr}"  # Newer builds print their settings, and log their results.

    @classmethod
    def check_model(cls, path: Path) -> None:
        check_start(path, b"TFL3", "a LiteRT file", offset=4)
