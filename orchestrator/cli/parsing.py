"""What every command does differently from typer: how it shows a switch, and a flag that is given twice."""

from __future__ import annotations

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from orchestrator.base.problems import Problem
from orchestrator.cli import common


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)
        for parameter in parameters:
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""  # A switch takes no value, so its help shows no type.
        return parameters

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                message = (
                    f"{option.opts[0]} was given {count} times, and only the last is used. Give it once."
                )
                common.print_problems([Problem("flag-repeated", "warning", message)])
        return super().parse_args(ctx, args)


def apply(app: typer.Typer) -> None:
    """Make each command of this app, and of its groups, a `Command`."""
    for command in app.registered_commands:
        command.cls = Command
    for group in app.registered_groups:
        if group.typer_instance:
            apply(group.typer_instance)
