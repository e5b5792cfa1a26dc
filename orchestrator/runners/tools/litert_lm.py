"""--runner litert-lm."""

from collections.abc import Mapping
from typing import ClassVar

from orchestrator.options import BinaryOptions, declared
from orchestrator.runners import third_party
from orchestrator.runners.binary import BinaryRunner


class LitertLm(BinaryRunner):
    name = "litert-lm"
    takes = third_party.EVERY_RUNNER.union(
        declared(BinaryOptions), {"cold", "threads", "prompt_tokens", "max_new_tokens", "context_length"}
    )
    definitions: ClassVar[Mapping[str, str]] = {
        **BinaryRunner.definitions,
        "sampling": "the model's own, and timed",
        "tokenizing": "not timed",
    }
