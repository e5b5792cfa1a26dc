"""`pocketbench devices`."""

import typer

from orchestrator.cli import common
from orchestrator.cli.common import Format, FormatFlag, command


def register(app: typer.Typer) -> None:
    app.command()(devices)


def devices(format: FormatFlag = Format.table) -> None:
    """List every phone, ready or not, and this computer."""
    with command(format, ["devices"]) as progress:
        from orchestrator import platforms
        from orchestrator.platforms import selection
        from orchestrator.report import devices as show
        from orchestrator.report import terminal

        found, problems = selection.discover()
        infos = [device.info for device in found]
        problems = show.device_problems(infos, problems)
        if format is Format.json:
            common.print_json({"devices": [show.device_json(info) for info in infos]}, problems)
        else:
            common.print_text(terminal.render(show.devices(infos)))
            common.print_problems(problems)
            if not problems and all(info.platform == platforms.HOST for info in infos):
                progress.note(f"No phone was found. {platforms.load('android').how_to_attach}")
