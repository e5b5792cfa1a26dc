"""What our runner cannot do on a device. None of it needs the exported file, so it can cost no export."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from orchestrator.base.errors import UnsupportedError
from orchestrator.devices import Device, ModelKind, Support
from orchestrator.options import BinaryOptions, Options, declared, flag, given, quality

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
                f"The {backend} backend cannot run on {name}, which has {runs}. Choose one of those, or "
                "another device.",
            )
    scored = replace(options, quality=quality.wanted(options, kind.is_llm))
    _check_options(scored, kind.backends, support, name)
    check_settings(options, device)
    device.check_can_run(options, kind)
    return support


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
    if stray := [name for name in declared(BinaryOptions) if name in asked]:
        raise UnsupportedError(
            "option-unsupported",
            f"{flag(stray[0])} is for --runner binary, or for a .gguf and its like. Add that runner, or "
            "leave it out.",
        )
