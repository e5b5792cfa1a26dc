"""--runner onnxruntime."""

from collections.abc import Mapping
from typing import ClassVar

from orchestrator.options import BinaryOptions, declared
from orchestrator.runners import third_party
from orchestrator.runners.binary import BinaryRunner


class OnnxRuntime(BinaryRunner):
    name = "onnxruntime"
    takes = third_party.EVERY_RUNNER.union(declared(BinaryOptions), {"cold", "threads", "iter"})
    definitions: ClassVar[Mapping[str, str]] = {
        **BinaryRunner.definitions,
        "inputs": "made by the tool",
        "latency": "the mean call of a round",
    }
