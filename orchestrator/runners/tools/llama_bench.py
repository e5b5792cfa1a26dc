"""A .gguf under llama.cpp's llama-bench. The flags are those of its tools/llama-bench/llama-bench.cpp."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.devices import Completed
from orchestrator.runners.base import IN_A_SHELL
from orchestrator.runners.tools.base import EVERY_TOOL, Launch, Tool, check_start

_PART = re.compile(r"-[0-9]{5}-of-(?!00001)[0-9]{5}\.gguf$")


class LlamaBench(Tool):
    name = program = "llama-bench"
    published = (
        "Each release at https://github.com/ggml-org/llama.cpp/releases has it. For a phone, unpack "
        "llama-TAG-bin-android-arm64.tar.gz, and give its folder as --library too."
    )
    generates = True
    takes = EVERY_TOOL | {"prompt_tokens", "max_new_tokens", "iter"}
    reports = (metrics.TOKENS_PER_S, metrics.PREFILL_TOKENS_PER_S)
    definitions: ClassVar[Mapping[str, str]] = {
        "process": IN_A_SHELL,
        "sampling": "none (it decodes random tokens)",
        "tokenizing": "none",
    }
    own_flags: ClassVar[Mapping[str, str]] = {
        "m model hf hfr hf_repo hff hf_file": "Give the model as the argument",
        "t threads": "Use --threads",
        "p n_prompt d n_depth pg": "Use --prompt-tokens, which sets the depth too",
        "n n_gen": "Use --max-new-tokens",
        "r repetitions": "Use --iter",
        "o output": "Leave it out",
    }

    def launches(self, model: str, threads: int) -> list[Launch]:
        def test(metric: metrics.Metric, prompt: int, decoded: int, depth: int) -> Launch:
            flags = {"-t": threads, "-p": prompt, "-n": decoded, "-d": depth, "-r": self.options.iter or 1}
            numbers = [str(word) for pair in flags.items() for word in pair]
            return Launch(
                ["-m", model, *numbers, "-o", "json", *self.users_arguments],
                metric,
                {"threads": threads, "prompt_tokens": prompt, "generated_tokens": decoded, "depth": depth},
            )

        # A depth applies to every test of a process, so the prefill, which starts from none, has its own.
        prefill = test(metrics.PREFILL_TOKENS_PER_S, self.prompt_tokens, 0, 0)
        # In a real generation the prefill makes the first token, and each other one takes a decode step.
        decode = test(metrics.TOKENS_PER_S, 0, self.new_tokens - 1, self.prompt_tokens)
        return [prefill, decode] if self.new_tokens > 1 else [prefill]

    def log(self, done: Completed) -> str:
        return done.stdout

    @classmethod
    def check_model(cls, path: Path) -> None:
        check_start(path, b"GGUF", "a GGUF file")
        if _PART.search(path.name):
            raise UsageError(
                "bad-file",
                f"{path.name} is one part of a model, and only that part would be pushed and weighed. Join "
                "the parts with `llama-gguf-split --merge`.",
            )
