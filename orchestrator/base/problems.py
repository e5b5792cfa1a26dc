"""What went wrong or deserves doubt, as data."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

from orchestrator.base.redaction import redact

Severity = Literal["warning", "skipped", "error"]


@dataclass(frozen=True)
class Problem:
    """`id` is stable: see docs/reference/problems.md. `message` gives the cause and the next step."""

    id: str
    severity: Severity
    message: str
    model: str | None = None
    device: str | None = None
    file: str | None = None
    # Set where a problem belongs to a dated run, so that the history can show a failed night.
    time: str | None = None
    run_id: str | None = None
    case: str | None = None
    """`rows.case_key` of the case concerned: its series, less the metric."""

    def __post_init__(self) -> None:
        for name in ("message", "model", "file"):
            if text := getattr(self, name):
                object.__setattr__(self, name, redact(text))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
