"""`farm status` for a terminal."""

from __future__ import annotations

from collections.abc import Sequence

from orchestrator.commands.farm.follow import State
from orchestrator.report import terminal, wording


def status(run: State, jobs: Sequence[State]) -> str:
    table = terminal.table("phone", "status", "result", "minutes", "message", numbers=["minutes"])
    for job in jobs:
        minutes = "" if job.device_minutes is None else f"{job.device_minutes:.1f}"
        cells = (job.name, job.status.replace("_", " "), job.result or "", minutes, job.message or "")
        table.add_row(*map(terminal.text, cells))
    facts = ", ".join(filter(None, (run.status.replace("_", " "), run.result, run.message)))
    heading = f"{wording.printable(run.arn)}\n{wording.printable(f'{run.name}: {facts}')}\n"
    return heading + (f"\n{terminal.render(table)}" if jobs else "")
