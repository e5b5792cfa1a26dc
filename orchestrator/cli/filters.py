"""The flags of every command that reads result files or the history."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from orchestrator.cli.common import given
from orchestrator.options import Declared, declared

DbFlag = Annotated[
    str | None,
    typer.Option("--db", metavar="URL", help="A SQLite file or a postgresql:// URL (or POCKETBENCH_DB)."),
]
DeviceLabelFlag = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Take all the rows for those of one device, whose id kept changing."),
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
