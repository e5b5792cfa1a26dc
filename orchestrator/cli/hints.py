"""The flags of every command that reads result files."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import typer

from orchestrator.cli.common import Command, given, with_parameters

if TYPE_CHECKING:
    from orchestrator.formats.hints import Hints

_LACKING = {
    "model": ("NAME", "The model."),
    "backend": ("NAME", "The backend."),
    "quant": ("NAME", "The quantization."),
    "device": ("NAME", "The device."),
    "time": ("TIME", "When it was measured, such as 2026-03-04T21:30Z."),
    "commit": ("SHA", "The commit."),
    "branch": ("NAME", "The branch."),
    "tag": ("TEXT", "A label to filter the history by."),
}
SPELLING = {
    "date_order": ("ORDER", "day-first or month-first, for dates like 03/04/2026."),
    "decimal": ("MARK", "point or comma, for numbers like 1.234."),
    "encoding": ("NAME", "Such as cp1252, if it is not UTF-8 or UTF-16."),
}
_FLAGS = _LACKING | SPELLING


def with_hints(names: Iterable[str] = tuple(_FLAGS)) -> Callable[[Command], Command]:
    """Give a command these flags, by default all. They arrive in its `**values`, for `hints_from`."""
    return with_parameters(map(_parameter, names))


def _parameter(name: str) -> inspect.Parameter:
    metavar, help = _FLAGS[name]
    flag = typer.Option(
        None,
        "--" + name.replace("_", "-"),
        *(["-d"] if name == "device" else []),
        metavar=metavar,
        help=help,
        rich_help_panel="How a file is written" if name in SPELLING else "What a file lacks",
        show_default=False,
    )
    kind: Any = list[str] | None if name == "tag" else str | None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=flag, annotation=kind)


def hints_from(values: Mapping[str, Any]) -> Hints:
    from orchestrator.formats.hints import Hints

    chosen = {name: value for name, value in given(values).items() if name in _FLAGS}
    chosen["tag"] = tuple(chosen.get("tag", ()))
    return Hints(**chosen)
