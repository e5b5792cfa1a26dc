"""`init`: a starter suite, and what runs it every night or for each pull request."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import common, compare_base, completion


class Scheduler(StrEnum):
    github = "github"
    cron = "cron"


class Forge(StrEnum):
    github = "github"


def register(app: typer.Typer) -> None:
    app.command()(init)
    compare_base.register(app)  # The workflow for pull requests calls it.


def init(
    suite: Annotated[Path, typer.Argument(metavar="[FILE]", help="Write the suite to this file.")] = Path(
        "pocketbench.toml"
    ),
    nightly: Annotated[
        Scheduler | None,
        typer.Option(
            metavar="github|cron", help="Also write a nightly GitHub workflow, or print a line for cron."
        ),
    ] = None,
    farm: Annotated[bool, typer.Option("--farm", help="Run the nights on AWS Device Farm.")] = False,
    pull_request: Annotated[
        Forge | None,
        typer.Option(
            metavar="github", help="Also write a workflow that compares each pull request with its base."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="Let --pull-request compare this model, in place of a suite.",
            autocompletion=completion.models,
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
) -> None:
    """Write a commented starter suite, and what runs it every night or for each pull request."""
    with common.command() as progress:
        from orchestrator.commands import init as init_command

        outcome = init_command.init(suite, nightly, farm, force, pull_request, model)
        for path in outcome.written:
            progress.note(f"Wrote {path}")
        if outcome.cron:
            common.print_text(outcome.cron + "\n")
        for line in outcome.advice:
            progress.note(line)
