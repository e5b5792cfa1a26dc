"""Which OS versions a run can use: those that both our app and the farm's test host take."""

from __future__ import annotations

import re

from orchestrator.commands.farm.service import Json
from orchestrator.platforms.ios.failures import OLDEST_IOS

SYSTEMS = {"android": "Android", "ios": "iOS"}
OLDEST = {"android": 8, "ios": OLDEST_IOS}
NEWEST_OF_HOST = {"macos_sequoia": 26, "macos_tahoe": 27}
"""The farm skips a newer phone, but only once everything is uploaded. The host `default` has no limit."""


def of(phone: Json) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", phone.get("os", ""))]


def obstacle(phone: Json, platform: str, test_host: str | None) -> str | None:
    """Why the run cannot use this phone. None if it can, or if the farm does not give its version."""
    version, system = of(phone), SYSTEMS[platform]
    if not version:
        return None
    if version[0] < OLDEST[platform]:
        return f"the app needs {system} {OLDEST[platform]} or later"
    if test_host in NEWEST_OF_HOST and version[0] > NEWEST_OF_HOST[test_host]:
        return (
            f"the test host {test_host} stops at {system} {NEWEST_OF_HOST[test_host]}, where "
            "`--test-host default` has no such limit"
        )
    return None
