"""Running Xcode's tools under a deadline."""

from __future__ import annotations

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.base import programs
from orchestrator.base.errors import UsageError

TIMEOUT_S = 120.0
"""The first command after a phone is attached mounts its developer image, which is slow."""
OLDEST_XCODE = 16
"""For a phone: before it, devicectl has no --console, through which we wait for the app."""
JSON_BYTES = 16 << 20
SELECT = "open it once, and select it with: sudo xcode-select -s /Applications/Xcode.app"


@dataclass(frozen=True)
class Done(programs.Ended):
    document: Any = None
    """What devicectl wrote as JSON, if that could be read."""


def missing(detail: str = "") -> UsageError:
    said = f" ({detail.strip().splitlines()[-1]})" if detail.strip() else ""
    return UsageError(
        "xcode-missing",
        f"iPhones need a Mac with Xcode {OLDEST_XCODE} or newer, which was not found{said}. Install Xcode, "
        f"{SELECT}",
    )


def require_xcode(oldest: int) -> str:
    """Raise unless the selected Xcode is at least this new, and return what it calls itself."""
    done = run(["xcodebuild", "-version"])
    if done.exit_code != 0:
        raise missing(done.output)
    version = re.search(r"^Xcode (\d{1,4})\S*", done.output, re.MULTILINE)
    if version and int(version[1]) < oldest:
        raise UsageError(
            "xcode-too-old",
            f"Running the app needs Xcode {oldest} or newer, and this Mac has {version[0]}. "
            f"Update Xcode, {SELECT}",
        )
    return ", ".join(done.output.strip().splitlines()[-2:])


def locate() -> str:
    path = shutil.which("xcrun")
    # Every Mac has this xcrun; without developer tools it opens a dialog that offers to install them.
    if not path or (path == "/usr/bin/xcrun" and _run(["/usr/bin/xcode-select", "-p"], TIMEOUT_S).exit_code):
        raise missing()
    return path


def run(arguments: Sequence[str], timeout_s: float = TIMEOUT_S) -> Done:
    return _run([locate(), *arguments], timeout_s)


def devicectl(command: str, *flags: str, operands: Sequence[str] = (), timeout_s: float = TIMEOUT_S) -> Done:
    """`operands` go last, since `launch` hands everything after the bundle id to the app."""
    with tempfile.TemporaryDirectory(prefix="pocketbench-") as folder:
        path = Path(folder) / "result.json"
        done = run(["devicectl", *command.split(), *flags, "--json-output", str(path), *operands], timeout_s)
        try:
            with path.open("rb") as file:
                return replace(done, document=json.loads(file.read(JSON_BYTES)))
        except (OSError, ValueError, RecursionError):
            return done


def member(value: Any, path: str) -> Any:
    """The value at a dotted path, or None. Apple publishes no schema, and any field may be missing."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any, *paths: str) -> str:
    """The first of these members that is text, or an empty string."""
    return next((found for path in paths if isinstance(found := member(value, path), str) and found), "")


def items(value: Any, path: str) -> list[Any]:
    found = member(value, path)
    return found if isinstance(found, list) else []


def _run(argv: Sequence[str], timeout_s: float) -> Done:
    """With --console, both devicectl and simctl pass a request to stop on to the app."""
    try:
        ended = programs.run(argv, timeout_s)
    except OSError as error:
        raise missing(str(error)) from None
    return Done(ended.exit_code, ended.output)
