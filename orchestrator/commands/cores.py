"""`cores`: a CPU's layout, from the device that the user means or from a saved snapshot."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator import platforms
from orchestrator.base import storage
from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.platforms import cores, selection

SHOWN_DOUBTS = 4


@dataclass(frozen=True)
class Found:
    layout: cores.Layout
    device: str | None
    problems: list[Problem]


def find_cores(named: str | None, file: Path | None, save: Path | None, progress: Progress) -> Found:
    if named and file:
        raise UsageError("bad-option", "--snapshot cannot go with --device. Leave one out.")
    with progress.task("Reading the CPUs"):
        device, snapshot, problems = (None, cores.load_snapshot(file), []) if file else _read(named)
    if save:
        storage.write_text(save, json.dumps(snapshot, indent=1) + "\n")
    layout = cores.analyze(snapshot)
    if layout.doubts:
        message = (
            f"The count is a guess: {'; '.join(layout.doubts[:SHOWN_DOUBTS])}. A sweep finds the best number "
            "of threads: pocketbench run MODEL --threads 1,2,4"
        )
        problems.append(Problem("cores-guessed", "warning", message, device=device))
    return Found(layout, device, problems)


def _read(named: str | None) -> tuple[str, dict[str, Any], list[Problem]]:
    finder = selection.Finder()
    device, *others = finder.choose(named)
    if others:
        raise UsageError("several-devices", "`cores` reads one device at a time. Name one with -d.")
    snapshot = device.cpu_snapshot()
    if snapshot is None:
        raise UnsupportedError(
            "option-unsupported",
            f"{device.info.name} does not describe its CPU. Name an Android phone, or -d {platforms.HOST}.",
        )
    return device.info.id, snapshot, finder.problems
