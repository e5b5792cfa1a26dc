"""The commands that repeat a summary's results."""

from __future__ import annotations

from orchestrator.report.account import Block, Command, Sentence, together
from orchestrator.results.summary import Summary

LONGEST_SHOWN = 2000
"""Characters. A suite's prompt may fill pages."""


def blocks(summary: Summary) -> list[Block]:
    if not (commands := summary.commands):
        return []
    shown = [command for command in commands if len(command) <= LONGEST_SHOWN]
    parts: list[Block] = [Sentence(f"To repeat {'each' if commands[1:] else 'it'}:", "quiet")]
    parts += map(Command, shown)
    if len(shown) < len(commands):
        parts.append(Sentence("A command that is too long to show is in --format json.", "quiet"))
    return together(*parts)
