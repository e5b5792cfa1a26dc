"""The flags of every command that reads result files or the history."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from orchestrator.cli.common import given
from orchestrator.options import Declared, RunOptions, declared

DbFlag = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="URL",
        help="Use the history in this SQLite file, or at this postgresql:// URL.",
        show_default=declared(RunOptions)["db"].opt.default,
    ),
]
DeviceLabelFlag = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Treat all the rows as those of one device with this name, if its id kept changing.",
    ),
]


def chosen(values: Mapping[str, Any], *groups: type) -> dict[str, Any]:
    """The flags of these groups that were on the command line, each in its declared type."""
    options = {name: option for group in groups for name, option in declared(group).items()}
    return {name: _typed(options[name], value) for name, value in given(values).items() if name in options}


def _typed(option: Declared, value: str | list[str]) -> Any:
    if option.type is float:
        from orchestrator.options import validation

        return validation.checked(option, value)
    return tuple(value) if isinstance(value, list) else value
