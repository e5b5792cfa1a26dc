"""Android phones, through the adb server. adbutils is imported only when a phone is looked for."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.devices import Check, Device, Platform

if TYPE_CHECKING:
    from orchestrator.options import Options
    from orchestrator.progress import Progress


class Android(Platform):
    name = "android"
    blocks_when_not_ready = True
    how_to_attach = 'Turn on "USB debugging" in Developer options, and plug it in with a data cable.'

    def discover(self) -> list[Device]:
        from orchestrator.platforms.android import adb, device, discovery

        server = adb.Server.from_environment()
        return [device.AndroidDevice(server, phone) for phone in discovery.find(server)]

    def named_by_environment(self) -> str | None:
        return os.environ.get("ANDROID_SERIAL") or None

    def checks(self) -> list[Check]:
        from orchestrator.platforms.android import checks

        return checks.tools()

    def build_app(self, options: Options, progress: Progress) -> Path:
        from orchestrator.platforms.android import build

        return build.obtain(options, progress)


PLATFORM = Android()
