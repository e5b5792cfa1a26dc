"""A .onnx under onnxruntime_perf_test. The flags are those of test/perftest/command_args_parser.cc."""

from __future__ import annotations

import mmap
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

from orchestrator.base import digests, metrics
from orchestrator.base.errors import UsageError
from orchestrator.devices import Completed
from orchestrator.runners.base import IN_A_SHELL
from orchestrator.runners.tools.base import EVERY_TOOL, Launch, Tool, check_start

_EXTERNAL_DATA = b"\x0a\x08location\x12"
"""In the protobuf, the key of the entry that names the file in which a tensor's data lies."""


class OnnxRuntime(Tool):
    name = "onnxruntime"
    program = "onnxruntime_perf_test"
    published = (
        "Microsoft publishes only its source: building https://github.com/microsoft/onnxruntime makes it, "
        "with `build.sh --android` for a phone."
    )
    takes = EVERY_TOOL | {"iter", "cold"}
    reports = (metrics.INFERENCE_LATENCY, metrics.MODEL_LOAD_TIME, metrics.PEAK_MEMORY)
    too_coarse = (metrics.FIRST_INFERENCE_LATENCY,)  # In whole milliseconds.
    definitions: ClassVar[Mapping[str, str]] = {
        "process": IN_A_SHELL,
        "load": "the session, with the optimizing of its graph",
        "memory": "the peak resident memory of the process",
        "inputs": "made by the program, with 1 for a free dimension",
        "latency": "the mean call of a round, after one warm-up call",
    }
    own_flags: ClassVar[Mapping[str, str]] = {
        "x": "Use --threads",
        "m r t": "Use --iter",
        "c n": "Leave it out",
    }

    def launches(self, model: str, threads: int) -> list[Launch]:
        calls = self.options.iter
        length = ["-m", "times", "-r", str(calls)] if calls else ["-m", "duration", "-t", "1"]
        # Without a seed the inputs that -I makes are all zero. Older builds read no flag after the model.
        arguments = ["-I", "-S", "1", "-x", str(threads), *length, *self.users_arguments, model]
        return [Launch(arguments, metrics.INFERENCE_LATENCY, {"threads": threads})]

    def log(self, done: Completed) -> str:
        return done.stdout

    @classmethod
    def check_model(cls, path: Path) -> None:
        if path.suffix.lower() == ".ort":
            check_start(path, b"ORTM", "an ORT file", offset=4)
            return
        check_start(path, b"\x08", "an ONNX file")  # The tag of its first field, the IR version.
        if _has_external_data(path, digests.version(path)):
            raise UsageError(
                "bad-file",
                f"{path.name} keeps its weights in another file, which would be neither pushed nor weighed. "
                "Make it one file, with onnx.save(onnx.load(OLD), NEW).",
            )


@lru_cache(maxsize=32)  # The cases of a sweep share their file. The version tells of a changed one.
def _has_external_data(path: Path, version: tuple[int, ...]) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(_EXTERNAL_DATA) >= 0
