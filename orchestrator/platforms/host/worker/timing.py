"""The timers of the host worker. Nothing is logged, converted or summarized inside them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from time import perf_counter_ns, sleep
from typing import Any

from orchestrator import parse
from orchestrator.base.protocol import Generation, LlmJob
from orchestrator.platforms.host.worker import runtime


def wait_until(moment_ns: int) -> None:
    while (left := moment_ns - perf_counter_ns()) > 0:
        sleep(parse.seconds(left))


class Calls:
    """Calls of one loaded method."""

    def __init__(self, method: Any, inputs: Sequence[Any]) -> None:
        self._call, self._inputs = method.call, inputs
        self.outputs: Sequence[Any] = ()
        """The last call's, uncopied: they change with the next one."""

    def time(self, batch: int = 1) -> int:
        # As on a phone, a call sets its inputs: the last one may have reused their memory.
        call, inputs, calls = self._call, self._inputs, range(batch)
        start = perf_counter_ns()
        for _ in calls:
            outputs = call(inputs, False)
        elapsed = perf_counter_ns() - start
        self.outputs = outputs
        return elapsed


def generate(llm: runtime.Llm, job: LlmJob) -> Generation:
    config = runtime.config(max_new_tokens=job.max_new_tokens, num_bos=job.num_bos)
    pieces: list[tuple[int, str]] = []
    reports: list[Any] = []

    def on_piece(piece: str) -> None:
        pieces.append((perf_counter_ns(), piece))

    inputs = llm.inputs(job.prompt)
    llm.native.reset()
    with runtime.partial_characters():
        start = perf_counter_ns()
        llm.native.generate(inputs, config, on_piece, reports.append)
        end = perf_counter_ns()
    stats = json.loads(reports[0].to_json_string())
    return Generation(
        callbacks_ns=[time - start for time, _ in pieces],
        end_ns=end - start,
        prompt_tokens=stats["prompt_tokens"],
        generated_tokens=stats["generated_tokens"] + 1,  # The runtime leaves out the one from prefill.
        text=b"".join(runtime.piece_bytes(piece) for _, piece in pieces).decode("utf-8", "replace"),
        stats=stats,
        multimodal=isinstance(llm, runtime.MultimodalLlm),
    )
