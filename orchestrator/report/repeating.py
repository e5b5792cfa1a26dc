"""The commands that repeat a summary's results, for a terminal."""

from __future__ import annotations

from rich.console import RenderableType

from orchestrator.report import terminal
from orchestrator.results.summary import Summary

LONGEST_SHOWN = 2000
"""Characters. A suite's prompt may fill pages."""


def for_terminal(summary: Summary) -> list[RenderableType]:
    if not (commands := summary.commands):
        return []
    shown = [command for command in commands if len(command) <= LONGEST_SHOWN]
    parts: list[RenderableType] = ["", terminal.text(f"To repeat {'each' if commands[1:] else 'it'}:", "dim")]
    parts += [terminal.whole(f"  {command}") for command in shown]
    if len(shown) < len(commands):
        parts.append(terminal.text("  A command that is too long to show is in --format json.", "dim"))
    return parts
