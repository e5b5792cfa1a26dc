"""What --dry-run prints."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.filesize import decimal

from orchestrator.report import terminal, wording

if TYPE_CHECKING:
    from orchestrator.measure.planning import Plan

ACTIONS = {
    "ready": "push",
    "cached": "push (export cached)",
    "export": "export, push",
    "download": "download, push",
}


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
            "state": case.record.state,
            "source": plan.exports[case].action if case in plan.exports else "ready",
            "size_bytes": plan.exports[case].size_bytes if case in plan.exports else None,
        }
        for group in plan.groups
        for case in group.cases
    ]


def renderable(plan: Plan) -> RenderableType:
    table = terminal.table("model", "device", "settings", "would")
    for case in to_json(plan):
        how = ", ".join(part for part in (case["backend"], case["quantization"]) if part and part != "none")
        size = f" {decimal(case['size_bytes'])}" if case["size_bytes"] else ""
        work = ACTIONS[case["source"]].replace(
            "push", "run" if case["devices"] == ["host"] else "push" + size
        )
        cells = (
            case["model"] + (f" ({how})" if how else ""),
            ", ".join(case["devices"]) or case["device"] or "",
            wording.settings(
                case["settings"], [name for name in case["settings"] if name != "baseline_name"]
            ),
            {"pending": work, "skipped": "skip", "failed": "fail"}[case["state"]],
        )
        table.add_row(*map(terminal.text, cells))
    return table
