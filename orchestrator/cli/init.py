"""`init`: a starter suite, and its nightly schedule."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import common


class Scheduler(StrEnum):
    github = "github"
    cron = "cron"


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    suite: Annotated[Path, typer.Argument(metavar="[FILE]", help="The suite's file.")] = Path(
        "pocketbench.toml"
    ),
    nightly: Annotated[
        Scheduler | None, typer.Option(help="Also write a GitHub workflow, or print a cron line.")
    ] = None,
    farm: Annotated[bool, typer.Option("--farm", help="Run the nights on AWS Device Farm.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
) -> None:
    """Write a commented starter suite, and with --nightly what runs it every night."""
    with common.command() as progress:
        from orchestrator.commands import init as init_command

        outcome = init_command.init(suite, nightly, farm, force)
        for path in outcome.written:
            progress.note(f"Wrote {path}")
        if outcome.cron:
            common.print_text(outcome.cron + "\n")
        for line in outcome.advice:
            progress.note(line)
