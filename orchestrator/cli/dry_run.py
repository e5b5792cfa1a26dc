"""What --dry-run prints."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.filesize import decimal

from orchestrator.base.errors import UsageError
from orchestrator.cli import common
from orchestrator.commands import outcome
from orchestrator.measure.planning import Plan
from orchestrator.report import terminal, wording

ACTIONS = {
    "ready": "push",
    "cached": "push (export cached)",
    "export": "export, push",
    "download": "download, push",
}


def show(values: Mapping[str, Any], suite: Path | None, format: str, out: Path | None) -> int:
    """Print the plan, and return the exit code."""
    if format not in ("table", "json"):
        message = f"--dry-run has no rows to write as {format}. Use --format table or json."
        raise UsageError("bad-option", message)
    plan, problems, code = outcome.dry_run(values, suite, out)
    if format == "json":
        common.print_json({"rows": [], "cases": to_json(plan)}, problems, out)
    else:
        common.print_text(terminal.render(renderable(plan), plain=out is not None), out)
        common.print_problems(problems)
    return code


def to_json(plan: Plan) -> list[dict[str, Any]]:
    return [
        {
            "case": case.record.key,
            "model": case.record.model,
            "backend": case.record.backend,
            "quantization": case.record.quantization,
            "device": case.record.device,
            "devices": [device.info.id for device in group.devices],
            "runner": case.record.runner,
            "settings": case.record.settings,
            "require": list(case.options.require),
            "state": case.record.state,
            "source": plan.exports[case].action if case in plan.exports else "ready",
            "size_bytes": plan.exports[case].size_bytes if case in plan.exports else None,
        }
        for group in plan.groups
        for case in group.cases
    ]


def renderable(plan: Plan) -> RenderableType:
    table = terminal.table("model", "device", "settings", "would")
    for planned, case in zip(plan.cases, to_json(plan), strict=True):
        size = f" {decimal(case['size_bytes'])}" if case["size_bytes"] else ""
        work = ACTIONS[case["source"]].replace(
            "push", "run" if case["devices"] == ["host"] else "push" + size
        )
        shown = wording.settings(case["settings"], [n for n in case["settings"] if n != "baseline_name"])
        cells = (
            wording.model(planned.record, [case["runner"]] if case["runner"] != "app" else []),
            ", ".join(case["devices"]) or case["device"] or "",
            ", ".join(filter(None, (shown, *case["require"]))),
            {"pending": work, "skipped": "skip", "failed": "fail"}[case["state"]],
        )
        table.add_row(*map(terminal.text, cells))
    return table
