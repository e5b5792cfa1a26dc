"""Our runner on an Android phone without an install: the app's own code, in a process of the adb shell."""

from __future__ import annotations

from orchestrator.runners.app import AppRunner


class ShellRunner(AppRunner):
    """The device picks its way in by `Options.runner`. Android schedules such a process differently from the
    app in front, so the name keeps the two series apart."""

    name = "shell"
