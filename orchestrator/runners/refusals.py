"""What our runner cannot do on a device. None of it needs the exported file, so it can cost no export."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import get_args

from orchestrator.base.errors import UnsupportedError
from orchestrator.devices import Device, ModelKind, Support
from orchestrator.options import Backend, BinaryOptions, Options, declared, flag, given, quality
from orchestrator.runners import executable, npu

_REFUSED = {"cold": "cold-refused", "fixed_performance": "fixed-performance-refused"}


def check(options: Options, kind: ModelKind, device: Device) -> Support:
    """Raise if this kind of model cannot run here with these options, and else return what can."""
    name = device.info.name
    if options.runner == "shell" and device.info.platform != "android":
        raise UnsupportedError(
            "option-unsupported", f"--runner shell is for Android phones, and not for {name}. Leave it out."
        )
    support = device.support(options, kind)
    for backend in kind.backends:
        if backend != "portable" and backend not in support.delegates:
            runs = ", ".join(sorted({*support.delegates, "portable"}))
            raise UnsupportedError(
                "backend-unsupported",
                f"The {backend} backend cannot run on {name}, which has {runs}. "
                + _way_to(backend, options, device),
            )
    npu.check(kind.npu, device.info)
    if options.runner == "shell":
        executable.check_variables(options.env, reserved=("CLASSPATH",))
    scored = replace(options, quality=quality.wanted(options, kind.is_llm))
    _check_options(scored, kind.backends, support, name)
    check_settings(options, device)
    device.check_can_run(options, kind)
    return support


def _way_to(backend: str, options: Options, device: Device) -> str:
    """No stock runtime has a delegate that is still named by its id."""
    is_stock, on_android = backend in get_args(Backend), device.info.platform == "android"
    if on_android and (options.aar or options.apk) and backend != "coreml":
        given_runtime = flag("aar" if options.aar else "apk")
        other = ", or leave it out" if is_stock else ""
        return f"That {given_runtime} does not register it: pass one that does{other}."
    if not is_stock:
        return "Build ExecuTorch's AAR with that delegate, and pass it with --aar for an Android phone."
    if backend == "qnn":
        return "It needs an Android phone with a Snapdragon, and a file without Vulkan or Core ML parts."
    return "Choose one of those, or another device."


def check_settings(options: Options, device: Device) -> None:
    """Raise if the device lacks a setting that was asked for. This holds for every runner."""
    for name, reason in device.settings_lacked().items():
        if getattr(options, name):
            raise UnsupportedError(
                _REFUSED[name], f"{flag(name)} cannot be used on {device.info.name}: {reason}. Leave it out."
            )


def _check_options(options: Options, backends: Collection[str], support: Support, device: str) -> None:
    asked = given(options) | ({"profile": True} if options.trace else {})
    refused = dict(support.refused)
    if (options.calling_threads or 1) > 1 and (serial := support.one_call_at_a_time & set(backends)):
        refused.setdefault(
            "calling_threads",
            f"its {min(serial)} backend runs one call at a time in a process, so the callers would only take "
            "turns. Use --threads to give one caller more cores",
        )
    for name, reason in refused.items():
        if name in asked:
            raise UnsupportedError(
                "option-unsupported", f"{flag(name)} cannot be used on {device}: {reason.rstrip('.')}."
            )
    if "env" in asked and options.runner != "shell":
        raise UnsupportedError(
            "option-unsupported",
            "--env is for --runner shell or binary, or for a .gguf and its like. Add that runner, or "
            "leave it out.",
        )
    if stray := [name for name in declared(BinaryOptions) if name in asked and name != "env"]:
        raise UnsupportedError(
            "option-unsupported",
            f"{flag(stray[0])} is for --runner binary, or for a .gguf and its like. Add that runner, or "
            "leave it out.",
        )
