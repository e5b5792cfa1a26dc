"""Android phones, through the adb server. adbutils is imported only when a phone is looked for."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.base.progress import Progress
from orchestrator.devices import ANY_MODEL, Check, Device, ModelKind, Platform

if TYPE_CHECKING:
    from orchestrator.options import Options


class Android(Platform):
    name = "android"
    blocks_when_not_ready = True
    how_to_attach = (
        'An Android phone needs "USB debugging", in Developer options. If that is on and it is plugged in: '
        'try another cable, since many only charge; on a Samsung, turn off "Auto Blocker" in Settings'
        + ("; and install the maker's USB driver." if sys.platform == "win32" else ".")
    )

    def discover(self) -> list[Device]:
        from orchestrator.platforms.android import adb, device, discovery

        server = adb.Server.from_environment()
        return [device.AndroidDevice(server, phone) for phone in discovery.find(server)]

    def named_by_environment(self) -> str | None:
        return os.environ.get("ANDROID_SERIAL") or None

    def checks(self, options: Options) -> list[Check]:
        from orchestrator.platforms.android import build, checks

        return checks.tools(build.Build(options, Progress()))

    def build_app(self, options: Options, progress: Progress, kind: ModelKind = ANY_MODEL) -> Path:
        from orchestrator.platforms.android import build

        return build.Build(options, progress, kind.backends).obtain_for_any_phone()


PLATFORM = Android()
