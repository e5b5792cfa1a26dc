"""The values that the Tab key offers. Nothing here asks a device, the network or the history.

Where a function offers nothing, the shell completes a file's name.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, get_args, get_origin

from orchestrator.base import metrics
from orchestrator.options import BuiltIn, Declared

Completer = Callable[[str], list[str]]


def typed_words() -> list[str]:
    """The command line that a shell wants completed. typer's scripts pass it in these variables."""
    if "_POCKETBENCH_COMPLETE" not in os.environ:
        return []
    return " ".join(os.environ.get(name, "") for name in ("COMP_WORDS", "_TYPER_COMPLETE_ARGS")).split()


def one_of(choices: Iterable[str], listed: bool = False) -> Completer:
    """With `listed`, several may be given, with commas between them."""

    def complete(incomplete: str) -> list[str]:
        before = incomplete[: incomplete.rfind(",") + 1] if listed else ""
        return [before + choice for choice in choices if (before + choice).startswith(incomplete)]

    return complete


def models(incomplete: str) -> list[str]:
    return _or_files([name.value for name in BuiltIn], incomplete)


def models_or_runs(incomplete: str) -> list[str]:
    return _or_files([*(name.value for name in BuiltIn), "latest"], incomplete)


def runs(incomplete: str) -> list[str]:
    return _or_files(["latest"], incomplete)


def operators(incomplete: str) -> list[str]:
    from orchestrator.commands.microbench import catalog

    return _or_files(catalog.names(), incomplete)


def _or_files(names: Iterable[str], incomplete: str) -> list[str]:
    """A shell lists no files once it is offered a name, so those that begin alike are offered with it."""
    if not (offered := [name for name in names if name.startswith(incomplete)]):
        return []
    # zsh evaluates what is offered. A name that would need quotes is left to the shell's own completion.
    files = (path for path in Path().glob(f"{incomplete}*") if re.fullmatch(r"\w[\w.+-]*", path.name))
    return offered + sorted(path.name + "/" * os.path.isdir(path) for path in files)  # noqa: PTH112


devices = one_of(("host", "android", "ios", "all"))
metric_names = one_of([metric.stem for metric in metrics.ALL.values()])

_BY_METAVAR: dict[str | None, Completer] = {
    "MODEL": models, "PATH|MODEL": models, "DEVICE": devices, "METRIC": metric_names, "LIMIT": metric_names,
}  # fmt: skip


def of_option(option: Declared) -> Completer | None:
    for kind in (option.type, *get_args(option.type)):
        if get_origin(kind) is Literal:
            return one_of(get_args(kind), listed=option.opt.axis)
    return _BY_METAVAR.get(option.opt.metavar)
