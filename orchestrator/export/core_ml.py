"""Whether this machine can export for Core ML. ExecuTorch brings coremltools only to some."""

from __future__ import annotations

from importlib import metadata
from importlib.util import find_spec

from orchestrator.base import installation


def obstacle() -> tuple[str, str] | None:
    """Why an installed exporter cannot make a Core ML model, and what to do. None if it can."""
    if find_spec("coremltools") is not None:
        return None
    from packaging.requirements import Requirement

    needs = [Requirement(line) for line in metadata.requires("executorch") or ()]
    if any(need.name == "coremltools" and (not need.marker or need.marker.evaluate()) for need in needs):
        return "coremltools is not installed", f"Install it with: {installation.install_command('export')}"
    return (
        "ExecuTorch has no coremltools for this platform and Python",
        "Export on macOS or x86-64 Linux with Python 3.13 or older, and bring the .pte.",
    )
