"""The files that a case was given, as its provenance names them, so that a row can lead back to a command.

A path is recorded from the top of the repository. One outside it, and any URL, is only a word in capitals:
a history is shared, and those may hold a user's name or a secret.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.options import Options

FILE_OPTIONS = (
    "model", "weights", "tokenizer", "aar", "apk", "binary", "library", "prompt_file", "input_file",
    "calibration", "image", "audio",
)  # fmt: skip
SUFFIX = "_argument"


def as_provenance(options: Options) -> dict[str, str]:
    """Nothing outside a git repository, where no commit can be looked for."""
    here = Path.cwd()
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)
    if top is None:
        return {}
    return {
        name + SUFFIX: shlex.join(_public(name, text, top) for text in given)
        for name in FILE_OPTIONS
        if (given := listed(options, name))
    }


def from_provenance(provenance: Mapping[str, str]) -> dict[str, list[str]]:
    found = {}
    for name in FILE_OPTIONS:
        with suppress(KeyError, ValueError):  # An imported row may hold anything.
            found[name] = shlex.split(str(provenance[name + SUFFIX]))
    return found


def listed(options: Options, name: str) -> list[str]:
    """The values of an option that takes one file or several."""
    value = getattr(options, name)
    return [str(each) for each in (value if isinstance(value, tuple) else [value]) if each]


def split_function(model: str) -> tuple[str, str]:
    """FILE.py and `:FUNCTION`; or, for any other model, itself and nothing."""
    file, colon, function = model.rpartition(":")
    return (file, colon + function) if file.endswith(".py") and function.isidentifier() else (model, "")


def _public(name: str, text: str, top: Path) -> str:
    if name == "model" and text.startswith("hf:"):
        return text
    file, function = split_function(text)
    path = Path(os.path.abspath(os.path.expanduser(file)))  # noqa: PTH100, PTH111  A link keeps its name.
    if not os.path.exists(path):  # noqa: PTH110  Never raises.
        return text if name == "model" and text.replace("-", "").isalnum() else name.upper()  # A built-in.
    if not path.is_relative_to(top):
        return name.upper()
    relative = path.relative_to(top).as_posix()
    return ("./" if relative.startswith(("-", "~")) else "") + relative + function
