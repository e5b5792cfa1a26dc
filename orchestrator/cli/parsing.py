"""What every command does differently from typer: its help, its repeated flags and its refusals."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption
from typer.main import get_command_name

from orchestrator.base.errors import UsageError
from orchestrator.base.problems import Problem
from orchestrator.cli import common, help


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(help.render(ctx, formatter.width))

    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        offers = super().shell_complete(ctx, incomplete)
        for offer in offers:
            offer.help = offer.help and help.first_sentence(offer.help)
        return offers

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # The Tab key was pressed, which must print no warning and write no file.
            return super().parse_args(ctx, args)
        # typer keeps no count of the flags, and no values once it refuses one. This first reading gives both.
        lenient = self.context_class(self, ctx.parent, resilient_parsing=True, ignore_unknown_options=True)
        values, _, given = self.make_parser(lenient).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                message = (
                    f"{option.opts[0]} was given {count} times, and only the last is used. Give it once."
                )
                common.print_problems([Problem("flag-repeated", "warning", message)])
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # typer has no public name for the type of its refusals.
            refused = getattr(error, "exit_code", None) == UsageError.exit_code
            if refused and any(parameter.name == "junit" for parameter in self.params):
                _replace_junit(values, error)
            raise


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(help.render(ctx, formatter.width))


def _replace_junit(values: Mapping[str, Any], refusal: Any) -> None:
    """A command line that typer refuses must not leave yesterday's JUnit file standing."""
    from orchestrator.commands import outcome

    suite = Path(values["suite"]) if values.get("suite") else None
    with suppress(UsageError, OSError), outcome.reporting_failure(values, suite, None):
        raise UsageError("bad-option", refusal.format_message())


def apply(app: typer.Typer) -> None:
    """Make this app and each of its groups a `Group`, and each of their commands a `Command`."""
    for group in _groups(app):
        group.info.cls = Group
        for command in group.registered_commands:
            command.cls = Command


def drop_unused_flags(app: typer.Typer, words: Collection[str]) -> None:
    """Leave only a name and a help text to the commands that this command line does not name.

    Otherwise typer converts the hundreds of flags of all commands, at every start.
    """
    named = set(map(get_command_name, words))
    for command in (command for group in _groups(app) for command in group.registered_commands):
        assert command.callback
        command.name = command.name or get_command_name(command.callback.__name__)
        if command.name not in named:
            command.help = command.help or inspect.getdoc(command.callback)
            command.callback = lambda: None


def _groups(app: typer.Typer) -> Iterator[typer.Typer]:
    yield app
    for group in app.registered_groups:
        if group.typer_instance:
            yield from _groups(group.typer_instance)
