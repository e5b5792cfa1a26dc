"""Who signs the app, and as what."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from orchestrator.base import storage
from orchestrator.base.errors import UsageError
from orchestrator.options import AppOptions

BUNDLE_ID = "dev.pocketbench.app"


@dataclass(frozen=True)
class Settings:
    team: str | None
    """None builds for the simulator, which needs no team."""
    bundle_id: str
    increased_memory: bool


SIMULATOR = Settings(None, BUNDLE_ID, False)


def choose(options: AppOptions) -> Settings | None:
    """What the options say; without a team, over the settings of the last build. None if there was none."""
    if options.team is not None:
        # A bundle id belongs to the first team that registers it, so the default must differ by team.
        settings = Settings(options.team, f"{BUNDLE_ID}.t{options.team.lower()}", False)
    elif remembered := _remembered():
        settings = remembered
    else:
        return None
    return _checked(
        replace(
            settings,
            bundle_id=settings.bundle_id if options.bundle_id is None else options.bundle_id,
            increased_memory=options.increased_memory or settings.increased_memory,
        )
    )


def remember(settings: Settings) -> None:
    if settings.team and settings != _remembered():
        storage.write_text(_memory(), json.dumps(asdict(settings)))


def team_missing(fact: str) -> UsageError:
    return UsageError(
        "team-missing",
        f"{fact}. Pass --team ID, which is remembered: the ten characters of your Apple team, shown at "
        "developer.apple.com/account or as the Organizational Unit of your certificate in Keychain Access.",
    )


def _checked(settings: Settings) -> Settings:
    """Both values go into the project file."""
    if not re.fullmatch(r"[A-Z0-9]{10}", settings.team or ""):
        raise UsageError(
            "bad-signing-option",
            f"--team is {settings.team!r}, but a team id is ten capital letters or digits, like A1B2C3D4E5.",
        )
    if not re.fullmatch(r"(?=.{,155}$)[A-Za-z][A-Za-z0-9-]*(\.[A-Za-z0-9-]+)+", settings.bundle_id):
        raise UsageError(
            "bad-signing-option",
            f"--bundle-id is {settings.bundle_id!r}, but must be letters, digits and hyphens joined by dots, "
            "like com.example.pocketbench.",
        )
    return settings


def _remembered() -> Settings | None:
    try:
        return _checked(Settings(**json.loads(_memory().read_bytes())))
    except (OSError, ValueError, TypeError, UsageError):
        return None


def _memory() -> Path:
    return storage.cache() / "apps" / "ios-signing.json"
