"""`pocketbench clean`."""

from typing import Annotated

import typer

from orchestrator.cli import common
from orchestrator.cli.common import DevicesFlag, Format, FormatFlag, command


def register(app: typer.Typer) -> None:
    app.command()(clean)


def clean(
    device: DevicesFlag = None,
    keep_cache: Annotated[
        bool, typer.Option("--keep-cache", help="Clean only the phone, and leave this computer's cache.")
    ] = False,
    format: FormatFlag = Format.table,
) -> None:
    """Remove pocketbench's files from a phone, and empty the cache. Runs, the history and the app stay."""
    with command(format, ["removed"]) as progress:
        from orchestrator.commands import clean as clean_command
        from orchestrator.report import devices as show

        result = clean_command.clean(device or [], progress, keep_cache)
        if format is Format.json:
            removed = [
                {"from": place, "what": what} for place, each in result.removed.items() for what in each
            ]
            common.print_json({"removed": removed}, result.problems)
        else:
            common.print_text(show.removed(result.removed))
            common.print_problems(result.problems)
    raise typer.Exit(common.EXIT_FAILED if any(p.severity == "error" for p in result.problems) else 0)
