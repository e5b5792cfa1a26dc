"""A CPU snapshot, `{"files": {path: text}, "props": {name: value}}`: taking one here, and loading one."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError

CPUS = "/sys/devices/system/cpu"
ATOMS = "/sys/devices/cpu_atom/cpus"
"""The efficiency cores of a hybrid Intel chip."""

_PER_CPU = (
    "cpu_capacity", "cpufreq/cpuinfo_max_freq", "cpufreq/related_cpus", "regs/identification/midr_el1",
    "topology/core_siblings_list", "topology/thread_siblings_list",
)  # fmt: skip
SNAPSHOT_GLOBS = (
    "/proc/cpuinfo",
    ATOMS,
    *(f"{CPUS}/{name}" for name in ("possible", "present", "online")),
    *(f"{CPUS}/cpu[0-9]*/{name}" for name in _PER_CPU),
)
MAX_SNAPSHOT_BYTES = 16 << 20


def local_snapshot() -> dict[str, Any]:
    """This machine's. macOS describes its cores by sysctl; elsewhere than Linux only their count is known."""
    files, props = {}, {"hw.ncpu": str(os.cpu_count() or 1)}
    if sys.platform == "linux":
        for path in (path for pattern in SNAPSHOT_GLOBS for path in Path("/").glob(pattern[1:])):
            with suppress(OSError):
                files[str(path)] = path.read_text("utf-8", "replace")
    elif sys.platform == "darwin":
        with suppress(OSError, subprocess.SubprocessError):
            output = subprocess.check_output(["/usr/sbin/sysctl", "hw"], encoding="utf-8", timeout=10)
            props |= {line.partition(": ")[0]: line.partition(": ")[2] for line in output.splitlines()}
    return {"files": files, "props": props}


def load_snapshot(path: Path) -> dict[str, Any]:
    def refusal(cause: str) -> UsageError:
        return UsageError(
            "bad-snapshot",
            f'{path} is not a CPU snapshot: {cause}. It should be JSON like {{"files": {{PATH: TEXT}}, '
            '"props": {}}, as `pocketbench cores --save FILE` writes.',
        )

    try:
        with path.open("rb") as file:
            data = file.read(MAX_SNAPSHOT_BYTES + 1)
    except OSError as error:
        raise UsageError("bad-snapshot", f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_SNAPSHOT_BYTES:
        raise refusal(f"it is larger than {MAX_SNAPSHOT_BYTES >> 20} MiB")
    try:
        snapshot = json.loads(data)
    except RecursionError:
        raise refusal("it is nested too deeply") from None
    except ValueError as error:
        raise refusal(str(error)) from None
    if not isinstance(snapshot, dict) or not isinstance(snapshot.get("files"), dict):
        raise refusal('it has no "files" object')
    props = snapshot.get("props") or {}
    if not isinstance(props, dict):
        raise refusal('"props" is not an object')
    # A null stands for a file that could not be read.
    files = {name: text for name, text in snapshot["files"].items() if text is not None}
    if wrong := [name for name, text in files.items() if not isinstance(text, str)]:
        raise refusal(f"the content of {wrong[0][:200]} is not text")
    return {"files": files, "props": props}
