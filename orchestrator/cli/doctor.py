"""`pocketbench doctor`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli import common
from orchestrator.cli.common import DevicesFlag, Format, FormatFlag, VerboseFlag, command
from orchestrator.options import OUR_RUNNERS


def register(app: typer.Typer) -> None:
    app.command()(doctor)


@common.with_options(
    ["runner", "apk", "aar", "qnn_version", "gradle", "team", "bundle_id", "ipa"],
    runner=("Check this runner: app, or shell (which installs nothing).", "app"),
)
def doctor(
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE.pte]", help="Give --self-test a file of your own to try, such as one for an NPU."
        ),
    ] = None,
    device: DevicesFlag = None,
    self_test: Annotated[
        bool,
        typer.Option(
            "--self-test",
            help="Test that one device measures correctly, and write a bundle for a bug report.",
        ),
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="BUNDLE",
            help="Write the self-test's bundle to this file.",
            show_default="pocketbench-self-test.zip",
        ),
    ] = None,
    format: FormatFlag = Format.table,
    verbose: VerboseFlag = False,
    **values: Any,
) -> None:
    """Check the tools, the phones, the app and the extras, and say how to mend each gap."""
    with command(format, ["checks"], verbose) as progress:
        from orchestrator.base.errors import UsageError
        from orchestrator.commands import doctor
        from orchestrator.options import validation
        from orchestrator.report import devices as show
        from orchestrator.report import terminal

        options = validation.single(common.given(values))
        if options.runner not in OUR_RUNNERS:
            raise UsageError("bad-option", "doctor checks only our own runners. Give --runner app or shell.")
        if self_test:
            diagnosis = doctor.self_test(device or [], options, out, progress, model)
        elif model:
            raise UsageError(
                "bad-option", "Only the self-test runs a model. Add --self-test, or leave it out."
            )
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
