"""--runner llama-bench."""

from collections.abc import Mapping
from typing import ClassVar

from orchestrator.options import BinaryOptions, declared
from orchestrator.runners import third_party
from orchestrator.runners.binary import BinaryRunner


class LlamaBench(BinaryRunner):
    name = "llama-bench"
    takes = third_party.EVERY_RUNNER.union(
        declared(BinaryOptions), {"cold", "threads", "prompt_tokens", "max_new_tokens", "iter"}
    )
    definitions: ClassVar[Mapping[str, str]] = {
        **BinaryRunner.definitions,
        "sampling": "none, since it decodes random tokens",
        "tokenizing": "none",
    }
