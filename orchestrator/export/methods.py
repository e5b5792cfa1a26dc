"""Which method of a program a case calls, and so whether the case generates text or times a call."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from orchestrator.base.errors import UsageError
from orchestrator.export.model import Program
from orchestrator.options import ExportOptions, Options

ENCODERS = {"image": "vision_encoder", "audio": "audio_encoder"}
EMBEDDING, DECODER = "token_embedding", "text_decoder"
"""The methods of a multimodal program, by their names in ExecuTorch's runner."""
TEXT_METHODS = {"forward", "prefill"}
"""The text runner calls `forward`, and falls back to the methods `prefill` and `decode`."""


def left_to_a_binary(options: ExportOptions) -> bool:
    """Only the user's program knows which methods it calls, and whether it needs a tokenizer."""
    return isinstance(options, Options) and options.runner == "binary"


def media_flag(options: ExportOptions) -> str | None:
    given = [kind for kind in ENCODERS if getattr(options, kind, None)]
    return f"--{given[0]}" if given else None


def as_called(path: Path, program: Program, options: ExportOptions) -> Program:
    """The program as this case uses it, or `UsageError` if it lacks the method.

    Under --method it is a tensor model, whatever else it could be, and needs only that method's weights.
    """
    if left_to_a_binary(options):
        return program
    # The options of an export alone do not show whether the case has an image or a sound.
    if isinstance(options, Options) and not options.method:
        _check_multimodal(path, program, media_flag(options))
    wanted = {options.method} if options.method else {*TEXT_METHODS, DECODER} if program.llm else {"forward"}
    if not wanted & program.methods.keys():
        lack = f"{path} has no method '{options.method or 'forward'}'"
        raise UsageError("method-missing", f"{lack}. Choose with --method; it has: {_names(program)}.")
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


def _check_multimodal(path: Path, program: Program, media: str | None) -> None:
    """Refuse a program that cannot generate as this case asks, with each way that is open to it."""
    if TEXT_METHODS & program.methods.keys():
        return
    timing = f"To time single methods, choose with --method; it has: {_names(program)}."
    if media and not (program.llm and DECODER in program.methods):
        lack = f"{path} has no method '{DECODER if program.llm else 'get_max_seq_len'}'"
        raise UsageError("method-missing", f"{lack}, which {media} needs. Leave out {media}. {timing}")
    if not media and program.llm and DECODER in program.methods:
        flags = " or ".join(f"--{kind} FILE" for kind, name in ENCODERS.items() if name in program.methods)
        generating = f"To generate text with it, give {flags} and its --tokenizer. " if flags else ""
        raise UsageError("method-missing", f"{path} is a multimodal program. {generating}{timing}")


def _names(program: Program) -> str:
    return ", ".join(list(program.methods)[:20])[:400] or "none that computes anything"
