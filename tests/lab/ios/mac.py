"""A test's view of the stand-in Xcode and its devices. All their state is in files, which `xcrun/` reads."""

import json
import os
import plistlib
import shlex
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from orchestrator.base import installation
from orchestrator.platforms.ios import project
from tests.lab.ios.xcrun.state import Device, State

TEAM = "A1B2C3D4E5"


@dataclass(frozen=True)
class Runtime:
    command: list[str]
    socket: str


class Mac(State):
    """Without a `runtime`, everything works except launching the app."""

    def __init__(self, folder, runtime=None):
        super().__init__(folder)
        self.xcrun = folder / "bin" / "xcrun"
        self.xcrun.parent.mkdir(parents=True)
        command = shlex.join([sys.executable, "-SE", str(Path(__file__).parent / "xcrun"), str(folder)])
        self.xcrun.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        self.xcrun.chmod(0o755)
        self.create(
            runtime=runtime and asdict(runtime),
            tools=["devicectl", "simctl", "xcodebuild", "git"],
            xcode="16.4",
            json_version=2,
            listing_fails=False,
            online=True,
            branches=[f"swiftpm-{installation.executorch_version()}"],
            teams=[TEAM],
            may_increase_memory=True,
            taken_bundle_ids=["com.example.taken"],
            keychain_locked=False,
            registered=[],
            profile_days=7,
        )

    @property
    def environment(self):
        return {"PATH": f"{self.xcrun.parent}{os.pathsep}{os.environ['PATH']}"}

    def add_phone(self, app=True, **settings):
        phone = self._add(f"00008130-{len(self.devices()) + 1:016X}", simulated=False, **settings)
        if app:
            self.preinstall(phone)
        return phone

    def add_simulator(self, **settings):
        return self._add(
            f"5E1F0000-0000-4000-8000-{len(self.devices()) + 1:012X}", simulated=True, **settings
        )

    def _add(self, udid, **settings):
        device = Device(self.folder / "devices" / udid)
        device.create(
            **{
                "model": "Virtual iPhone", "os": "18.5", "plugged": True, "paired": True,
                "developer_mode": True, "locked": False, "trusted": True, "booted": False,
                "thermal_state": 0, "low_power": False, "battery_level": 0.8, "charging": True,
                "in_front": True, "memory_limit": 400 << 20, "free_bytes": 1 << 40,
                "links_lookahead": True, "compressed_bytes": 0, "idle_compressed_bytes": 0, "gpu_bytes": 0,
                # Faults. The counts are of times still to strike.
                "damaged_copies": 0, "cut_replies": 0, "job_signal": None,
                "failed_listings": 0, "failed_fetches": 0,
            }
            | settings
        )  # fmt: skip
        return device

    def preinstall(self, phone, bundle_id="dev.pocketbench.lab", build_id=None, name="Pocketbench"):
        info = {
            "CFBundleIdentifier": bundle_id,
            "CFBundleName": name,
            "CFBundleVersion": build_id or project.build_id(False),
            "PocketbenchRuntimeVersion": installation.executorch_version(),
        }
        phone.install({"Info.plist": plistlib.dumps(info)})

    def calls(self, *words):
        """The calls of xcrun so far that hold all these words."""
        log = self.folder / "calls.jsonl"
        lines = log.read_text(encoding="utf-8").splitlines() if log.exists() else []
        return [call for call in map(json.loads, lines) if set(words) <= set(call)]
