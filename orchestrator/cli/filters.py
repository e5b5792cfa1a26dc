"""The flags of every command that reads the history."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from orchestrator.cli.common import Command, with_parameters

DbFlag = Annotated[
    str | None,
    typer.Option("--db", metavar="URL", help="A SQLite file or a postgresql:// URL (or POCKETBENCH_DB)."),
]

_Flags = Mapping[str, tuple[Any, str, str]]
_MANY, _ONE = list[str] | None, str | None

FILTERS: _Flags = {
    "model": (_MANY, "NAME", "The model."),
    "device": (_MANY, "NAME", "The device's id or name."),
    "metric": (_MANY, "NAME", "The metric, with or without its unit."),
    "backend": (_MANY, "NAME", "The backend."),
    "quant": (_MANY, "NAME", "The quantization."),
    "series": (_MANY, "NAME", "The series' whole name, as JSON and CSV give it."),
    "run": (_MANY, "ID", "The run."),
    "commit": (_MANY, "SHA", "The commit, or its start."),
    "branch": (_MANY, "NAME", "The branch."),
    "tag": (_MANY, "TEXT", "One of the run's tags."),
    "since": (_ONE, "TIME", "From this date or time (UTC) on, or such as 30d ago."),
    "until": (_ONE, "TIME", "Up to and including this date or time."),
}
RULES: _Flags = {
    "min_change": (float | None, "PCT", "Ignore steps smaller than this percentage (default 1)."),
    "lower_is_better": (_MANY, "METRIC", "Judge this metric as a cost."),
    "higher_is_better": (_MANY, "METRIC", "Judge this metric as a speed or a score."),
}


def with_flags(flags: _Flags) -> Callable[[Command], Command]:
    """Give a command `FILTERS`, `RULES` or both. They arrive in its `**values`, for `chosen`."""
    return with_parameters(_parameter(name, *flag) for name, flag in flags.items())


def _parameter(name: str, kind: Any, metavar: str, help: str) -> inspect.Parameter:
    flag = typer.Option(
        None,
        "--" + name.replace("_", "-"),
        *(["-d"] if name == "device" else []),
        metavar=metavar,
        help=help,
        rich_help_panel="Judging" if name in RULES else "Filters (each may repeat; * matches any text)",
        show_default=False,
    )
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=flag, annotation=kind)


def chosen(values: Mapping[str, Any], flags: _Flags) -> dict[str, Any]:
    return {name: values[name] for name in flags if values[name] not in (None, [])}
