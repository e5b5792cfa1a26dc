"""A .litertlm under LiteRT-LM. The flags are those of its runtime/engine/shared_flags.cc."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.devices import Completed
from orchestrator.options import Options
from orchestrator.runners.base import IN_A_SHELL
from orchestrator.runners.tools.base import EVERY_TOOL, Launch, Tool, check_start, token_counts


class LitertLm(Tool):
    name = "litert-lm"
    program = "litert_lm_advanced_main"
    published = (
        "Google publishes it for Android, with its libraries, in "
        "gs://litert/binaries/latest/android_arm64/litert_lm/. The plainer litert_lm_main will not do, since "
        "it ignores token counts."
    )
    generates = True
    takes = EVERY_TOOL | {"prompt_tokens", "max_new_tokens", "context_length", "cold"}
    reports = (
        metrics.TOKENS_PER_S, metrics.PREFILL_TOKENS_PER_S, metrics.MODEL_LOAD_TIME, metrics.PEAK_MEMORY,
    )  # fmt: skip
    too_coarse = (metrics.TIME_TO_FIRST_TOKEN,)  # In hundredths of a second.
    definitions: ClassVar[Mapping[str, str]] = {
        "process": IN_A_SHELL,
        "load": "the engine's whole start, its tokenizer included",
        "memory": "polled, after the load",
        "sampling": "the model's own, and timed as part of each decode step",
        "tokenizing": "not timed",
    }
    own_flags: ClassVar[Mapping[str, str]] = {
        "model_path": "Give the model as the argument",
        "num_cpu_threads": "Use --threads",
        "benchmark_prefill_tokens": "Use --prompt-tokens",
        "benchmark_decode_tokens": "Use --max-new-tokens",
        "max_num_tokens": "Use --context-length",
        "benchmark nobenchmark log_sink_file num_output_candidates": "Leave it out",
    }
    may_omit = ("threads",)

    def launches(self, model: str, threads: int) -> list[Launch]:
        # Its prefill makes no token, so it takes a decode step for each of them, the first included.
        arguments = [
            f"--model_path={model}",
            "--backend=cpu",  # Its default varies by release. A later one, the user's, replaces this.
            f"--num_cpu_threads={threads}",
            "--benchmark=true",
            f"--benchmark_prefill_tokens={self.prompt_tokens}",
            f"--benchmark_decode_tokens={self.new_tokens}",
            # It would write a cache beside the model, so the first round's load would be unlike the rest.
            "--disable_cache=true",
            *([f"--max_num_tokens={self.options.context_length}"] if self.options.context_length else []),
        ]
        counts = {
            "threads": threads,
            "prompt_tokens": self.prompt_tokens,
            "generated_tokens": self.new_tokens,
        }
        return [Launch([*arguments, *self.users_arguments], metrics.TOKENS_PER_S, counts)]

    def log(self, done: Completed) -> str:
        return done.stderr  # Its standard output is the text that the model wrote.

    @classmethod
    def check_options(cls, options: Options) -> None:
        super().check_options(options)
        prompt, new = token_counts(options)
        if options.context_length and prompt + new > options.context_length:
            raise UsageError(
                "context-exceeded",
                f"The prompt's {prompt:,} tokens and {new:,} new tokens do not fit a context of "
                f"{options.context_length:,}. Ask for fewer, or raise --context-length.",
            )

    @classmethod
    def check_model(cls, path: Path) -> None:
        check_start(path, b"LITERTLM", "a LiteRT-LM file")
