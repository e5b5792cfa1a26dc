"""Planning a case whose file was compiled for one chip: its series, its phones, and the way for an LLM."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from contextlib import suppress

from orchestrator import export
from orchestrator.base import chips
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.export.model import Planned
from orchestrator.measure.cases import Case, Group
from orchestrator.options import Options
from orchestrator.runners import npu

DECODE, PREFILL = "kv_forward", "prefill_forward"
"""The methods of an LLM from ExecuTorch's examples/qualcomm/oss_scripts/llama. It may lack the second."""
SEQUENCE_TOKENS = 128
"""The default of qnn_llama_runner, which counts the prompt's tokens and the new ones together."""


def route(target: chips.Target, group: Group) -> None:
    """Of the phones that share the group's work, keep those that can run the file. Raise if none can."""
    fitting = [device for device in group.devices if not npu.refusal(target, device.info)]
    if not fitting:
        npu.check(target, group.devices[0].info)
    group.devices = fitting


def with_way_on(refusal: PocketbenchError, options: Options) -> PocketbenchError:
    """A QNN LLM fits no round of ours, so the usual advice on its methods or its tokenizer leads nowhere."""
    if (
        refusal.id not in ("method-missing", "tokenizer-missing")
        or options.method
        or options.runner == "binary"
    ):
        return refusal
    with suppress(PocketbenchError):
        program = export.ready_program(options)
        if program and chips.QNN in program.backends and DECODE in program.methods:
            arguments = (
                "--decoder_model_version FAMILY --model_path {model} --tokenizer_path {tokenizer} --prompt "
                f"{{prompt}} --seq_len {SEQUENCE_TOKENS} --eval_mode {int(PREFILL in program.methods)}"
            )
            words = ["--runner", "binary", "--binary", "qnn_llama_runner", "--library", "QNN_LIBRARIES"]
            words += ["--tokenizer", str(options.tokenizer or "TOKENIZER"), "--args", arguments]
            return UsageError(
                "npu-llm-needs-binary",
                f"{options.model} is an LLM for Qualcomm's NPU, which only ExecuTorch's qnn_llama_runner can "
                "generate with. Build that for Android, and run the command below. FAMILY is such as "
                "llama3 or qwen3, and QNN_LIBRARIES is a folder with libqnn_executorch_backend.so and "
                "Qualcomm's libraries."
                f"\n  {shlex.join(['pocketbench', 'run', options.model, *words])}",
            )
    return refusal


def unused_version(cases: list[Case], exports: Mapping[Case, Planned]) -> list[Problem]:
    """An --aar with the delegate takes Qualcomm's libraries whatever the model is."""
    given_to = [case for case in cases if case.options.qnn_version and not case.options.aar]
    backends = [exports[case].backend if case in exports else "unknown" for case in given_to]
    if not backends or any({chips.QNN, "unknown"} & set(backend.split("+")) for backend in backends):
        return []
    message = "--qnn-version has no effect, since no model that it was given for uses QNN. Leave it out."
    return [Problem("option-unused", "warning", message)]
