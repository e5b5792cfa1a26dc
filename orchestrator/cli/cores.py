"""`cores`."""

from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import common, completion
from orchestrator.cli.common import Format, FormatFlag, command


def cores(
    device: Annotated[
        str | None,
        typer.Option(
            "--device",
            "-d",
            metavar="DEVICE",
            help="Read this device: host (this computer), a phone's serial or UDID, android or ios.",
            autocompletion=completion.one_of(("host", "android", "ios")),
        ),
    ] = None,
    snapshot: Annotated[
        Path | None, typer.Option("--snapshot", metavar="FILE", help="Read a saved snapshot, not a device.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option("--save", metavar="FILE", help="Also save what was read, as a snapshot.")
    ] = None,
    format: FormatFlag = Format.table,
) -> None:
    """Show a CPU's clusters and count its performant cores."""
    with command(format, ["clusters"]) as progress:
        from orchestrator.commands import cores as cores_command
        from orchestrator.report import devices as show
        from orchestrator.report import terminal

        found = cores_command.find_cores(device, snapshot, save, progress)
        if format is Format.json:
            common.print_json({**found.layout.to_json(), "device": found.device}, found.problems)
        else:
            common.print_text(terminal.render(show.clusters(found.layout)))
            common.print_problems(found.problems)


def register(app: typer.Typer) -> None:
    app.command()(cores)
