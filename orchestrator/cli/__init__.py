"""The command line: flags in, one library call, output. Each module imports the library late."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Annotated

import typer

from orchestrator.cli import completion, parsing, streams

COMMAND_MODULES = (
    "run", "compare", "tune", "bisect", "export", "devices", "doctor", "clean", "cores", "parse", "history",
    "microbench", "init", "app", "farm",
)  # fmt: skip


def _show_version(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        from orchestrator.base import installation

        typer.echo(f"pocketbench {installation.version()} (ExecuTorch {installation.executorch_version()})")
        raise typer.Exit


def _common_flags(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def build() -> typer.Typer:
    app = typer.Typer(
        help="Find out how fast a PyTorch model runs on a phone, and how far to trust the number.",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"token_normalize_func": lambda token: token.replace("_", "-")},
    )
    app.callback()(_common_flags)
    for name in COMMAND_MODULES:
        import_module(f"{__name__}.{name}").register(app)
    parsing.apply(app)
    return app


def main() -> None:
    streams.prepare()
    app = build()
    parsing.drop_unused_flags(app, completion.typed_words() or sys.argv[1:])
    app(prog_name="pocketbench")
