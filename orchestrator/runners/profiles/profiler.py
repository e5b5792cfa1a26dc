"""The profiled round of our own runner: one for a tensor model, and two for an LLM."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from orchestrator import parse
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.protocol import Input, Job, LlmJob, Reply
from orchestrator.devices import Support
from orchestrator.export.model import Model
from orchestrator.options import Options
from orchestrator.runners import inputs
from orchestrator.runners.base import Findings
from orchestrator.runners.profiles import by_operator, trace

CALLS, WARMUP = 10, 3
BUDGET_S = 2.0
STOCK_RUNTIME = (
    "This runtime was built without profiling, as the stock AAR is. Build ExecuTorch with "
    "`EXECUTORCH_ANDROID_PROFILING=ON scripts/build_android_library.sh`, and pass that AAR with "
    "--aar. With -d host you get the host's profile, which is not the phone's."
)


class Profiler:
    def __init__(self, options: Options, model: Model, support: Support) -> None:
        self._options, self._model, self._support = options, model, support

    def take(self, job: Job, execute: Callable[..., Reply], put: Callable[[Path], str]) -> Findings:
        """`job` is that of the timed rounds. Where no profile can be had, a problem says why."""
        try:
            if reason := self._support.refused.get("profile"):
                raise _unavailable(f"This device gives no profile: {reason.rstrip('.')}.")
            profile = self._phases(job, job.llm, execute, put) if job.llm else self._round(execute)
        except UnsupportedError as error:
            return Findings(problems=[error.problem()])
        if self._options.trace:
            trace.write_trace(profile, self._options.trace)
        return Findings(profile=profile)

    def _round(self, execute: Callable[..., Reply], **changes: Any) -> dict[str, Any]:
        pause_s = self._options.sleep_between_net_and_operator
        with tempfile.TemporaryDirectory() as scratch:
            reply = execute(
                Path(scratch),
                pause_s,
                timed=True,
                profile=True,
                warmup=WARMUP,
                warmup_budget_ns=parse.ns(BUDGET_S),
                iterations=self._options.iter or CALLS,
                budget_ns=parse.ns(BUDGET_S),
                sleep_before_profile_ns=parse.ns(pause_s),
                **changes,
            )
            if reply.profile_file is None:
                raise _unavailable(STOCK_RUNTIME)
            return by_operator.read(Path(scratch, reply.profile_file), self._model.path, reply.samples_ns)

    def _phases(
        self, job: Job, llm: LlmJob, execute: Callable[..., Reply], put: Callable[[Path], str]
    ) -> dict[str, Any]:
        """The LLM runner takes no tracer, so `forward` is called as that runner would call it."""
        method, constants = self._model.program.methods.get("forward"), self._model.program.llm
        specs = list(method.inputs) if method else []
        plain = [(spec.dtype, len(spec.shape)) for spec in specs] == [("int64", 2), ("int64", 1)]
        if not (plain and (specs[0].dynamic or specs[0].shape == (1, 1)) and constants):
            raise _unavailable(
                "Only an LLM whose `forward` takes any number of tokens, or one, and their position can be "
                "profiled. Export it with a KV cache."
            )
        if not (prompt := llm.prompt_tokens):
            raise _unavailable("This runtime does not count the prompt's tokens, which the profile needs.")
        # A prompt that is too long for one call is read in pieces, and the middle one stands for them.
        piece = min(prompt, specs[0].shape[1])
        calls = {"prefill": (piece, (prompt - piece) // 2)}
        if llm.max_new_tokens > 1:  # The first token comes of the prefill.
            calls["decode"] = (1, prompt + (llm.max_new_tokens - 2) // 2)
        phases = []
        for phase, (count, position) in calls.items():
            tokens = np.random.default_rng(0).integers(constants.vocab_size or 1, size=(1, count))
            # Some exports take the position of every token, and not only that of the first.
            positions = np.arange(position, position + min(count, specs[1].shape[0]))
            made = inputs.Inputs([tokens, positions], specs, False)
            given = [
                Input(dtype="int64", shape=list(tensor.shape), file=put(file))
                for tensor, file in zip(made.tensors, made.raw_files(), strict=True)
            ]
            mode = job.load_mode or "mmap"
            profile = self._round(execute, kind="tensor", llm=None, inputs=given, load_mode=mode)
            phases.append({"phase": phase, "tokens": count, "position": position} | profile)
        return {"phases": phases}


def _unavailable(message: str) -> UnsupportedError:
    return UnsupportedError("profile-unavailable", message)
