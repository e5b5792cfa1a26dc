"""`devices`, `doctor` and `clean`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli import common
from orchestrator.cli.common import Format, FormatFlag, VerboseFlag, command
from orchestrator.options import OUR_RUNNERS

DevicesFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--device", "-d", metavar="DEVICE", help="host, a serial or UDID, a platform's name, or all."
    ),
]


def devices(format: FormatFlag = Format.table) -> None:
    """List every phone, ready or not, and this computer."""
    with command(format, ["devices"]) as progress:
        from orchestrator import platforms, selection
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


@common.with_options(["runner", "apk", "aar", "gradle", "team", "bundle_id", "ipa"])
def doctor(
    device: DevicesFlag = None,
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Run the conformance suite on one device, and write a bundle.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="BUNDLE", help="The bundle (default pocketbench-self-test.zip)."),
    ] = None,
    format: FormatFlag = Format.table,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Check the tools, the phones, the app and the extras, and say how to mend each gap."""
    with command(format, ["checks"], verbose) as progress:
        from orchestrator import doctor, option_values
        from orchestrator.errors import UsageError
        from orchestrator.report import devices as show
        from orchestrator.report import terminal

        options = option_values.single(common.given(values))
        if options.runner not in OUR_RUNNERS:
            raise UsageError("bad-option", "doctor checks only our own runners. Give --runner app or shell.")
        if self_test:
            diagnosis = doctor.self_test(device or [], options, out, progress)
        elif out:
            raise UsageError(
                "bad-option", "-o names the self-test's bundle. Add --self-test, or leave it out."
            )
        else:
            diagnosis = doctor.examine(device or [], options, progress)
        if format is Format.json:
            common.print_json(diagnosis.to_json(), diagnosis.problems)
        else:
            text = show.checks((section.title, section.checks) for section in diagnosis.sections)
            terminal.console().print(text, end="", soft_wrap=True)
        if diagnosis.bundle:
            progress.note(f"Wrote {diagnosis.bundle}, without serials or personal paths, for a bug report.")
    raise typer.Exit(common.EXIT_FAILED if diagnosis.problems else 0)


def clean(
    device: DevicesFlag = None,
    keep_cache: Annotated[bool, typer.Option("--keep-cache", help="Clean only the phone.")] = False,
    format: FormatFlag = Format.table,
) -> None:
    """Remove our files from a phone and empty the cache. Runs, the history and the app stay."""
    with command(format, ["removed"]) as progress:
        from orchestrator import cleaning
        from orchestrator.report import devices as show

        result = cleaning.clean(device or [], progress, keep_cache)
        if format is Format.json:
            removed = [
                {"from": place, "what": what} for place, each in result.removed.items() for what in each
            ]
            common.print_json({"removed": removed}, result.problems)
        else:
            common.print_text(show.removed(result.removed))
            common.print_problems(result.problems)
    raise typer.Exit(common.EXIT_FAILED if any(p.severity == "error" for p in result.problems) else 0)


def register(app: typer.Typer) -> None:
    for function in (devices, doctor, clean):
        app.command()(function)
