"""--runner litert."""

from collections.abc import Mapping
from typing import ClassVar

from orchestrator.options import BinaryOptions, declared
from orchestrator.runners import third_party
from orchestrator.runners.binary import BinaryRunner


class Litert(BinaryRunner):
    name = "litert"
    takes = third_party.EVERY_RUNNER.union(declared(BinaryOptions), {"cold", "threads", "iter", "warmup"})
    definitions: ClassVar[Mapping[str, str]] = {
        **BinaryRunner.definitions,
        "inputs": "random",
        "latency": "the mean call of a round",
    }
