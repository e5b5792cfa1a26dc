"""The kinds of device. Only code in this package knows adb or xcrun."""

from __future__ import annotations

from importlib import import_module

from orchestrator.devices import Platform

PHONES = ("android", "ios")
HOST = "host"


def load(name: str) -> Platform:
    """The platform of that name. Each is imported on first use, so `-d host` never loads adbutils."""
    platform: Platform = import_module(f"{__name__}.{name}").PLATFORM
    return platform
