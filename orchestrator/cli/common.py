"""What the commands share: flags made from the options model, the output formats, and how they end."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_origin

import typer

from orchestrator.base.errors import PocketbenchError, UsageError, from_os_error
from orchestrator.base.problems import Problem
from orchestrator.cli import completion, help
from orchestrator.formats.writers import RowFormat as RowFormat
from orchestrator.options import Declared, Options, RunOptions, declared

if TYPE_CHECKING:
    from orchestrator.base.progress import Progress
    from orchestrator.results.rows import Results

Command = TypeVar("Command", bound=Callable[..., Any])

EXIT_FAILED, EXIT_USAGE = PocketbenchError.exit_code, UsageError.exit_code
SUFFIXES = {".json": "json", ".csv": "csv", ".md": "markdown"}


class Format(StrEnum):
    table = "table"
    json = "json"


def by_suffix(context: typer.Context, chosen: Any) -> Any:
    """For --format: unless it is given, `-o FILE.json` means JSON, and so on."""
    source = context.get_parameter_source("format")
    implied = SUFFIXES.get(Path(context.params.get("out") or "").suffix.lower())
    return type(chosen)(implied) if implied and source and source.name == "DEFAULT" else chosen


def drawn_as(format: str, out: Path | None) -> str:
    """For the commands that have a page: `-o FILE.html` writes it in place of the terminal's tables."""
    return "html" if format == "table" and out and out.suffix.lower() in (".html", ".htm") else format


def format_option(formats: type[StrEnum], callback: Callable[..., Any] | None = None) -> Any:
    """A command's --format. With a callback, the ending of -o chooses it."""
    *most, last = formats
    implied = " Without it, the ending of -o chooses the format." if callback else ""
    return typer.Option(
        "--format",
        metavar="NAME",
        help=f"Print the result as {', '.join(most)} or {last}.{implied}",
        callback=callback,
        rich_help_panel=help.OUTPUT,
    )


FormatFlag = Annotated[Format, format_option(Format)]
RowFormatFlag = Annotated[RowFormat, format_option(RowFormat, by_suffix)]
OutFlag = Annotated[
    Path | None,
    typer.Option(
        "--out",
        "-o",
        metavar="FILE",
        help="Write the result to this file, not to the terminal. A measurement can go to a FILE.html.",
        dir_okay=False,
        rich_help_panel=help.OUTPUT,
    ),
]
DevicesFlag = Annotated[
    list[str] | None,
    typer.Option(
        "--device",
        "-d",
        metavar="DEVICE",
        help="Choose a device: host (this computer), a phone's serial or UDID, android, ios or all.",
        autocompletion=completion.devices,
    ),
]
VerboseFlag = Annotated[
    bool,
    typer.Option(
        "--verbose",
        "-v",
        help="Show details, and the logs of ExecuTorch and other tools.",
        rich_help_panel=help.OUTPUT,
    ),
]


def with_options(
    names: Iterable[str], repeatable: Collection[str] = (), **reworded: tuple[str, str]
) -> Callable[[Command], Command]:
    """Give a command --help-all, and the flags of these options. They arrive unchecked, in its `**values`.

    `reworded` has the help and the default of each option that means something else in this command.
    """
    every = declared(Options) | declared(RunOptions)
    for name, (text, default) in reworded.items():
        every[name] = replace(every[name], opt=replace(every[name].opt, help=text, default=default))
    help_all = inspect.Parameter(
        "help_all", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=help.HelpAllFlag
    )
    return with_parameters([*(_parameter(every[name], name in repeatable) for name in names), help_all])


def with_groups(*groups: type) -> Callable[[Command], Command]:
    """Give a command every flag of these groups of options, likewise."""
    return with_parameters(_parameter(each, False) for group in groups for each in declared(group).values())


def with_parameters(flags: Iterable[inspect.Parameter]) -> Callable[[Command], Command]:
    """Show typer these flags in place of a command's `**values`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command, eval_str=True)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        parameters = [*own, *flags]
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def _parameter(option: Declared, repeatable: bool) -> inspect.Parameter:
    repeats = repeatable or option.opt.axis or get_origin(option.type) is tuple
    kind: Any = bool | None if option.type is bool else list[str] | None if repeats else str | None
    default = f"{option.default:g}" if option.opt.minimum is not None and option.default else ""
    flag = typer.Option(
        None,
        option.flag,
        *option.opt.aliases,
        help=option.opt.help,
        metavar=option.opt.metavar or (None if option.type is bool else "TEXT"),
        rich_help_panel=option.opt.group,
        show_default=option.opt.default or default or False,
        autocompletion=completion.of_option(option),
    )
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=flag, annotation=kind)


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were on the command line, ready for `options.validation`."""
    return {name: value for name, value in values.items() if value not in (None, False, [])}


@contextmanager
def command(
    format: str = "table",
    keys: Iterable[str] = ("rows",),
    verbose: bool = False,
    out: Path | None = None,
    nulls: Iterable[str] = (),
) -> Iterator[Progress]:
    """The frame of every command: live progress, signals, and one clear message for a failure.

    With `--format json`, a failure still prints one object: `keys`, empty, and `problems`. A command that
    measures passes `out`, which gets that object in place of an older result.
    """
    from orchestrator.base import interrupts
    from orchestrator.report.live import LiveProgress

    try:
        with interrupts.handling(), LiveProgress(verbose) as progress:
            yield progress
        return
    except BrokenPipeError:
        raise
    except (PocketbenchError, OSError) as caught:
        error = caught if isinstance(caught, PocketbenchError) else from_os_error(caught)
        problem, code = Problem(error.id, "error", error.message), error.exit_code
    except KeyboardInterrupt as interrupt:
        problem, code = Problem("interrupted", "error", "Interrupted."), getattr(interrupt, "exit_code", 130)
    if format == "json":
        for target in dict.fromkeys((None, out)):
            with suppress(PocketbenchError, OSError):
                if not (target and _holds_something_else(target, keys)):
                    print_json(dict.fromkeys(nulls) | {key: [] for key in keys}, [problem], target)
    print_problems([problem])
    raise typer.Exit(code)


def _holds_something_else(out: Path, keys: Iterable[str]) -> bool:
    """Whether a file is anything but an older result. It may be the very input that was refused as `out`."""
    if not (out.is_file() and out.stat().st_size):
        return False
    _spare_binary(out)
    try:
        older = json.loads(out.read_bytes())
    except (ValueError, RecursionError):
        return True
    return not (isinstance(older, dict) and older.keys() >= {*keys, "problems"})


def print_text(text: str, out: Path | None = None) -> None:
    from orchestrator.base import storage

    if out is None:
        sys.stdout.write(text)
        sys.stdout.flush()
    elif out.exists() and not out.is_file():  # A pipe, or /dev/null.
        out.write_text(text, "utf-8", "backslashreplace")
    else:
        _spare_binary(out)
        storage.write_text(out.resolve(), text)


def spare_inputs(out: Path | None, sources: Iterable[str]) -> None:
    for name in sources:
        with suppress(OSError, ValueError):
            if out and out.samefile(name):
                raise UsageError("bad-option", f"{out} is an input, and would be lost. Give -o another file.")


def _spare_binary(out: Path | None) -> None:
    """A model or a history is never an earlier result."""
    if out and out.is_file():
        with out.open("rb") as file:
            if b"\0" in file.read(1024):
                raise UsageError("bad-option", f"{out} is not text, and would be lost. Give -o another file.")


def print_json(content: Mapping[str, Any], problems: Iterable[Problem], out: Path | None = None) -> None:
    from orchestrator.report import wording

    print_text(wording.as_json(content, problems), out)


def print_problems(problems: Iterable[Problem]) -> None:
    """To standard error."""
    from orchestrator.report import terminal

    terminal.console(stderr=True).print(terminal.problems(problems), end="", soft_wrap=True)


def print_report(text: str, results: Results, format: str, out: Path | None) -> None:
    """The problems go to standard error, unless standard output has just shown them."""
    print_text(text, out)
    if out or format not in ("json", "markdown"):
        print_problems(results.problems)


def print_results(results: Results, format: RowFormat, out: Path | None = None) -> None:
    """Rows in any format."""
    from orchestrator.formats import writers
    from orchestrator.report import markdown, terminal, wording

    if format is RowFormat.table:
        text = terminal.render(terminal.rows(results.rows), plain=out is not None)
    elif format is RowFormat.json:
        text = wording.as_json(results.to_json(), results.problems)
    elif format is RowFormat.markdown:
        text = markdown.results(results)
    else:
        text = writers.write(results, format.value)
        print_problems(writers.left_out(results, format.value))
    print_report(text, results, format, out)
