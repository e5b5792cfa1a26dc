"""The command line: flags in, one library call, output. Each module imports the library late."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec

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
    )
    app.callback()(lambda: None)
    for name in COMMAND_MODULES:
        if find_spec(f"{__name__}.{name}"):
            import_module(f"{__name__}.{name}").register(app)
    return app


def main() -> None:
    build()(prog_name="pocketbench")
