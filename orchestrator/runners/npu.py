"""What any runner refuses, doubts and records of a program that was compiled for one chip."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from orchestrator.base.chips import Target
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.problems import Problem
from orchestrator.base.provenance import ON_THE_CPU
from orchestrator.devices import DeviceInfo
from orchestrator.export import npu_specs
from orchestrator.export.model import Method, Model
from orchestrator.options import Options

CONVERSIONS = "quantized_decomposed::"
"""The operators that turn a quantized model's inputs into integers, and its outputs back. Most have them."""
SHOWN_OPERATORS = 5


def refusal(target: Target | None, device: DeviceInfo) -> UnsupportedError | None:
    """Why this device's chip cannot run the program. A chip that we do not know may try."""
    if target is None or (fit := target.fit(device.chip)) not in ("newer", "other maker"):
        return None
    wanted = target.chip or f"{target.maker}'s chips"
    if fit == "newer":
        why, remedy = "is older", f"Compile the model for {device.chip}, or use a phone with {wanted}."
    else:
        why, remedy = f"is not {target.maker}'s", f"Use a phone with {wanted}, or a file for the CPU."
    return UnsupportedError(
        "npu-chip-mismatch",
        f"The file was compiled for {wanted}, and the chip of {device.name}, {device.chip}, {why}.",
        remedy,
    )


def check(target: Target | None, device: DeviceInfo) -> None:
    if error := refusal(target, device):
        raise error


def doubts(model: Model, options: Options, device: DeviceInfo) -> Iterator[Problem]:
    if (target := model.program.npu) is None:
        return
    if target.fit(device.chip) == "older":
        yield Problem(
            "npu-older-chip",
            "warning",
            f"The file was compiled for {target.chip}, and this phone has the newer {device.chip}, so it may "
            f"fail, or be slower than it could be. Compile the model for {device.chip}.",
        )
    if target.profiles:
        yield Problem(
            "npu-profiling-on",
            "warning",
            "The file was compiled with a profile level, so the delegate times itself in every call, which "
            "slows it. Use this file for --profile, and one without a profile level for the times.",
        )
    if target.compiles_on_load:
        yield Problem(
            "npu-compiles-on-load",
            "warning",
            "The file was exported with online_prepare, so each load compiles it, and the load time includes "
            "that. For the load time of a compiled file, export it without.",
        )
    timed = _timed(model, options.method)
    on_cpu = any(not name.startswith(CONVERSIONS) for each in timed for name in each.operators)
    if on_cpu or any(name not in npu_specs.MAKERS for each in timed for name in each.delegates):
        yield Problem(
            "npu-partly-on-cpu",
            "warning",
            f"Not all of the model runs on the {target.processor.upper()}: {_left_on_cpu(timed)}. The times "
            "include that work, and each hand-over. The partitioner's log says why it left those operators.",
        )
    elif options.threads:
        message = f"--threads does not reach the {target.processor.upper()}, which runs all of this model."
        yield Problem("option-unused", "warning", message)


def provenance(model: Model, method: str | None) -> dict[str, str]:
    return {ON_THE_CPU: _left_on_cpu(_timed(model, method))} if model.program.npu else {}


def quantized(model: Model) -> bool:
    """An NPU file has no label of ours, but its compile spec says whether it computes in integers."""
    return bool(model.program.npu and model.program.npu.quantized)


def _timed(model: Model, method: str | None) -> list[Method]:
    """A program with no `forward` is run by the user's binary, which may call all of its methods."""
    methods = model.program.methods
    return [methods[name]] if (name := method or "forward") in methods else list(methods.values())


def _left_on_cpu(methods: list[Method]) -> str:
    """As in `2 parts delegated, 3 operator calls (aten::add) and 1 XnnpackBackend part left on the CPU`."""
    parts = Counter(name for method in methods for name in method.delegates)
    names = sorted({name.partition(".")[0] for method in methods for name in method.operators})
    listed = ", ".join(name[:80] for name in names[:SHOWN_OPERATORS]) + ", ..." * (
        len(names) > SHOWN_OPERATORS
    )
    calls = sum(method.operator_calls for method in methods)
    left = [f"{_count(calls, 'operator call')} ({listed})"] if names else []
    left += [_count(n, f"{name[:80]} part") for name, n in parts.items() if name not in npu_specs.MAKERS]
    taken = sum(n for name, n in parts.items() if name in npu_specs.MAKERS)
    return f"{_count(taken, 'part')} delegated, {' and '.join(left) or 'nothing'} left on the CPU"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
