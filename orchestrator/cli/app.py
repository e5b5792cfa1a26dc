"""`pocketbench app build`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator.cli import common

OPTIONS = {
    "android": ("backend", "aar", "runtime_commit", "qnn_version", "gradle"),
    "ios": ("device", "team", "bundle_id", "increased_memory"),
}


class Platform(StrEnum):
    android = "android"
    ios = "ios"


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="Build the app that runs models on a phone.", no_args_is_help=True)
    group.command()(build)
    app.add_typer(group, name="app")


@common.with_options(
    [name for names in OPTIONS.values() for name in names],
    backend=("Build the Android app with the runtime for this backend, such as vulkan or qnn.", "xnnpack"),
    device=("Build the iOS app for this iPhone or simulator.", ""),
)
def build(
    platform: Annotated[
        Platform, typer.Option(metavar="NAME", help="Build the app for android or ios.")
    ] = Platform.android,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="FILE", help="Copy the app from the cache to this path."),
    ] = None,
    format: common.FormatFlag = common.Format.table,
    verbose: common.VerboseFlag = False,
    **values: Any,
) -> None:
    """Build the app, or find it in the cache, and print its path."""
    from orchestrator.base import storage

    with common.command(format, ("apps",), verbose) as progress, storage.using_cache():
        import shutil

        from orchestrator import platforms
        from orchestrator.base.errors import UsageError
        from orchestrator.devices import ModelKind
        from orchestrator.options import flag, validation

        given = common.given(values)
        for other, names in OPTIONS.items():
            if other != platform and (name := next((n for n in names if n in given), None)):
                raise UsageError(
                    "bad-option", f"{flag(name)} is for --platform {other}. Add that, or drop it."
                )
        if out and out.is_dir():
            raise UsageError("bad-option", f"{out} is a folder. Give --out a name that is free, or a file.")
        options = validation.single(given)
        if options.backend == "coreml":
            raise UsageError("bad-option", "Core ML does not run on Android. Use --platform ios alone.")
        path = platforms.load(platform).build_app(
            options, progress, ModelKind(frozenset(filter(None, [options.backend])))
        )
        if out and path.is_dir():  # A simulator's app.
            shutil.copytree(path, out, symlinks=True)
        elif out:
            with storage.replacing(out) as part:
                shutil.copyfile(path, part)
        if format is common.Format.json:
            common.print_json({"apps": [{"platform": platform.value, "file": str(out or path)}]}, [])
        else:
            common.print_text(f"{out or path}\n")
