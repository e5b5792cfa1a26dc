"""The layout of --help and --help-all.

typer's boxes leave a sentence some 25 of a terminal's 80 columns, and can neither order nor shorten groups.
"""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Any

import typer

from orchestrator import options
from orchestrator.cli import guide

MAIN, OUTPUT, FARM, HELP = "Main flags", "Output", "AWS Device Farm", "Help"
ORDER = (MAIN, FARM, *options.GROUPS)
"""Other groups follow these, and `OUTPUT` and `HELP` come last."""
MOST_DESCRIBED = 25
"""The --help of a command with more flags describes only the main ones, and names the others."""
TERM_WIDTH = 24
_WHOLE = "pocketbench.help_all"


@dataclass(frozen=True)
class Entry:
    """A flag or an argument, as --help and the reference page show it."""

    names: tuple[str, ...]
    value: str
    text: str
    default: str
    group: str

    @property
    def term(self) -> str:
        return f"{', '.join(self.names)} {self.value}".strip()


def _show_all(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        context.meta[_WHOLE] = True
        typer.echo(context.get_help())
        raise typer.Exit


HelpAllFlag = Annotated[
    bool, typer.Option("--help-all", help="Describe every flag in full.", callback=_show_all, is_eager=True)
]


def first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) (?=[A-Z`])", " ".join(text.split()), maxsplit=1)[0]


def arguments(command: Any) -> list[Entry]:
    return [
        Entry((each.metavar.strip("[]") + "..." * (each.nargs == -1),), "", each.help, _default(each), "")
        for each in command.params
        if each.param_type_name == "argument"
    ]


def flags(parameters: Iterable[Any]) -> list[Entry]:
    return [
        Entry(
            tuple(each.opts),
            "" if each.is_flag else each.metavar,
            each.help,
            _default(each),
            HELP if each.opts[0].startswith("--help") else each.rich_help_panel or MAIN,
        )
        for each in parameters
        if each.param_type_name == "option"
    ]


def _default(parameter: Any) -> str:
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    value = parameter.default
    return str(value.value if isinstance(value, Enum) else value or "")


def grouped(entries: Iterable[Entry], main: Iterable[str] = ()) -> dict[str, list[Entry]]:
    """In the order in which they are shown. The flags that `main` names move to the first group."""
    left = {entry.names[0]: entry for entry in entries}
    moved = [left.pop(name) for name in main]
    groups: dict[str, list[Entry]] = {title: [] for title in ORDER}
    for entry in sorted(left.values(), key=lambda entry: (entry.group == HELP, entry.group == OUTPUT)):
        groups.setdefault(entry.group, []).append(entry)
    groups[MAIN] += moved
    return {title: members for title, members in groups.items() if members}


def paragraphs(text: str | None) -> list[str]:
    return [" ".join(each.split()) for each in inspect.cleandoc(text or "").split("\n\n") if each]


def usage(path: str, command: Any) -> str:
    required = (each.required for each in command.params if each.param_type_name == "argument")
    given = [
        e.term if needed else f"[{e.term}]" for e, needed in zip(arguments(command), required, strict=True)
    ]
    words = ["COMMAND"] if hasattr(command, "commands") else given
    return " ".join(filter(None, ("pocketbench", path, *words, "[FLAGS]")))


def render(context: Any, width: int) -> str:
    return "\n\n".join(_blocks(context, width)) + "\n"


def _blocks(context: Any, width: int) -> Iterator[str]:
    command, path = context.command, _path(context)
    page = guide.GUIDES[path]
    entries = flags(command.get_params(context))
    brief = any("--help-all" in entry.names for entry in entries) and not context.meta.get(_WHOLE)

    yield f"Usage: {usage(path, command)}"
    yield from (_fill(each, width) for each in paragraphs(command.help))
    yield _heading("Examples") + "\n".join(f"  {line}" for line in guide.examples(path))
    if commands := getattr(command, "commands", None):
        for title, names in ({"Commands": tuple(commands)} if path else guide.TASKS).items():
            summaries = [(name, first_sentence(commands[name].help)) for name in names]
            yield _table(title, summaries, width, max(map(len, commands)))
    if given := arguments(command):
        yield _table("Arguments", [_row(entry, brief=False) for entry in given], width)
    if page.shows_models:
        yield _table("Built-in models", guide.MODELS.items(), width, max(map(len, guide.MODELS)))

    groups = grouped(entries, page.main.split())
    only_named = brief and len(entries) > MOST_DESCRIBED
    rare = [title for title in groups if only_named and title not in (MAIN, OUTPUT, HELP)]
    for title, members in groups.items():
        if title not in rare:
            yield _table(title, [_row(entry, brief) for entry in members], width)
    if rare:
        named = [(title, " ".join(entry.names[0] for entry in groups[title])) for title in rare]
        yield _table("More flags, which --help-all describes", named, width)
    if commands:
        yield "Add --help to a command to see its flags and examples."
    if not brief:
        yield from (_fill(each, width) for each in paragraphs(command.epilog))


def _path(context: Any) -> str:
    return f"{_path(context.parent)} {context.command.name}".strip() if context.parent else ""


def _row(entry: Entry, brief: bool) -> tuple[str, str]:
    text = first_sentence(entry.text) if brief else entry.text
    return entry.term, f"{text} [default: {entry.default}]" if entry.default else text


def _heading(title: str) -> str:
    return typer.style(f"{title}:", bold=True) + "\n"


def _table(title: str, rows: Iterable[tuple[str, str]], width: int, term_width: int = TERM_WIDTH) -> str:
    indent = " " * (term_width + 4)
    lines = []
    for term, text in rows:
        start = f"  {term:{term_width}}  "
        if len(start) > len(indent):
            lines.append(start.rstrip())
            start = indent
        lines.append(_fill(text, width, start, indent))
    return _heading(title) + "\n".join(lines)


def _fill(text: str, width: int, first: str = "", rest: str = "") -> str:
    """Never breaks inside a flag's name."""
    return textwrap.fill(
        text,
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
        break_long_words=False,
    )
