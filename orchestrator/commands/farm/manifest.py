"""What a package says of itself. The job returns a copy, so a run can be fetched by its ARN alone."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.revision import Revision

NAME = "pocketbench-package.json"
RESULTS_FOLDER = "pocketbench"
"""Where a job keeps its run, inside the farm's log folder."""
MAX_BYTES = 16 << 20
SHORTEST_JOB_MINUTES, LONGEST_JOB_MINUTES = 5, 150


class Manifest(BaseModel):
    format_version: Literal[1] = 1
    platform: Literal["android", "ios"]
    timeout_minutes: int = Field(ge=SHORTEST_JOB_MINUTES, le=LONGEST_JOB_MINUTES)
    cases: int
    revision: Revision = Revision()
    problems: list[Problem] = []
    """Of the benchmarks that were left out, and of the exports."""


def read(path: Path) -> Manifest:
    try:
        with path.open("rb") as file:
            return Manifest.model_validate_json(file.read(MAX_BYTES))
    except (OSError, ValidationError):
        raise UsageError(
            "bad-file", f"{path} is missing, damaged or from a newer release. Run `farm package` again."
        ) from None
