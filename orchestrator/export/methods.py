"""Which method of a program a case calls, and so whether the case generates text or times a call."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from orchestrator.base.errors import UsageError
from orchestrator.export.model import Program
from orchestrator.options import ExportOptions, Options

ENCODERS = {"vision_encoder": "--image", "audio_encoder": "--audio"}
"""A multimodal program has one of these beside its `text_decoder`, by the names in ExecuTorch's runner."""


def left_to_a_binary(options: ExportOptions) -> bool:
    """Only the user's program knows which methods it calls, and whether it needs a tokenizer."""
    return isinstance(options, Options) and options.runner == "binary"


def as_called(path: Path, program: Program, options: ExportOptions) -> Program:
    """The program as this case uses it, or `UsageError` if it lacks the method.

    Under --method it is a tensor model, whatever else it could be, and needs only that method's weights.
    """
    if left_to_a_binary(options):
        return program
    # The LLM runner falls back to the methods `prefill` and `decode`.
    wanted = {options.method} if options.method else {"forward", "prefill"} if program.llm else {"forward"}
    if not wanted & program.methods.keys():
        raise UsageError("method-missing", _missing(path, program, options.method))
    return replace(program, llm=None) if options.method else program


def needed_weights(program: Program, options: ExportOptions) -> frozenset[str]:
    """The tensors that the .ptd files must hold. The runtime looks for a method's when it loads that one."""
    keys = {name: method.external_keys for name, method in program.methods.items()}
    if left_to_a_binary(options) and options.method not in keys:  # Whichever it calls needs these.
        return frozenset.intersection(*keys.values()) if keys else frozenset()
    names = (
        [options.method] if options.method else ["forward", *(("prefill", "decode") if program.llm else ())]
    )
    called = [keys[name] for name in names if name in keys]
    return frozenset().union(*called) if called else program.external_keys


def _missing(path: Path, program: Program, method: str | None) -> str:
    names = ", ".join(list(program.methods)[:20])[:400] or "none that computes anything"
    media = " or ".join(f"{flag} FILE" for name, flag in ENCODERS.items() if name in program.methods)
    if media and not method and program.llm and "text_decoder" in program.methods:
        return (
            f"{path} is a multimodal program. To generate text with it, give {media} and its --tokenizer. "
            f"To time single methods, choose with --method; it has: {names}."
        )
    return f"{path} has no method '{method or 'forward'}'. Choose with --method; it has: {names}."
