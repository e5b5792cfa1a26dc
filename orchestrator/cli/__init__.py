"""The command line: flags in, one library call, output. Each module imports the library late."""

from __future__ import annotations

import io
import sys
from importlib import import_module

import typer

COMMAND_MODULES = (
    "run", "compare", "export", "devices", "cores", "parse", "history", "operators", "init", "app", "farm",
)  # fmt: skip


def build() -> typer.Typer:
    app = typer.Typer(
        help="How fast a PyTorch model runs on a phone, and how far to trust the number.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"token_normalize_func": lambda token: token.replace("_", "-")},
    )
    app.callback()(lambda: None)
    for name in COMMAND_MODULES:
        import_module(f"{__name__}.{name}").register(app)
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A pipe carries data, so it is UTF-8 on every host. A console keeps its own encoding.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    build()(prog_name="pocketbench")
