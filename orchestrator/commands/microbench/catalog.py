"""Operators and their flags, read from the source text, so that a list or a help page runs nothing."""

from __future__ import annotations

import ast
import difflib
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestrator.base.errors import UsageError
from orchestrator.commands.microbench import operators
from orchestrator.export import file_checks
from orchestrator.options import flag

FOLDER = Path(operators.__file__).parent
MAX_SOURCE_BYTES = 1 << 20
MAX_INTEGER = 2**31 - 1
TYPES: dict[str, type] = {"int": int, "PositiveInt": int, "float": float, "str": str, "bool": bool}
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)


@dataclass(frozen=True)
class Parameter:
    name: str
    type: type
    default: Any
    """None if it has to be given."""
    help: str
    choices: tuple[Any, ...]
    positive: bool

    @property
    def metavar(self) -> str:
        names = {int: "N", float: "NUMBER", str: "TEXT", bool: "BOOL"}
        return "|".join(map(str, self.choices)) or names[self.type]

    def read(self, text: str) -> Any:
        with suppress(ValueError, KeyError):
            value = TRUTHS[text.lower()] if self.type is bool else self.type(text)
            if self._allows(value):
                return value
        lowest = 1 if self.positive else -MAX_INTEGER
        kinds = {int: f"a whole number from {lowest} to {MAX_INTEGER}", bool: "True or False"}
        wanted = " or ".join(map(str, self.choices)) or kinds.get(self.type, "a finite number")
        raise UsageError("bad-option", f"{flag(self.name)} cannot be {text!r:.80}. Give {wanted}.")

    def _allows(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        if self.type is int:
            return bool((1 if self.positive else -MAX_INTEGER) <= value <= MAX_INTEGER)
        return self.type is not float or math.isfinite(value)


@dataclass(frozen=True)
class Operator:
    name: str
    path: Path
    function: str
    summary: str
    parameters: tuple[Parameter, ...]
    backend: str | None
    """The one to export for, unless the user names another."""
    rival: str | None
    """The package that has another kernel for the same work."""

    @property
    def built_in(self) -> bool:
        return self.path.parent == FOLDER

    def arguments(self, given: Sequence[tuple[str, str | None]]) -> dict[str, Any]:
        """A value for each parameter, from flags and their texts."""
        known = {flag(parameter.name): parameter for parameter in self.parameters}
        values = {parameter.name: parameter.default for parameter in self.parameters}
        for name, text in given:
            if (parameter := known.get(name.replace("_", "-"))) is None:
                offered = ", ".join(known) or "none"
                raise UsageError(
                    "bad-option",
                    f"{self.name} has no flag {name:.80}. Its own are {offered}; add --help for the others.",
                )
            if text is None and parameter.type is not bool:
                raise UsageError("bad-option", f"{name} needs a value: {name} {parameter.metavar}")
            values[parameter.name] = True if text is None else parameter.read(text)
        if missing := [flag(name) for name, value in values.items() if value is None]:
            raise UsageError("bad-option", f"{self.name} has no default for {missing[0]}. Give it a value.")
        return values


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("[!_.]*.py"))


def split(words: Sequence[str]) -> tuple[str | None, list[tuple[str, str | None]]]:
    """The operator's name, and each flag with its text. A flag takes the next word, unless that is a flag."""
    bare: list[str] = []
    given: list[tuple[str, str | None]] = []
    for word in words:
        if word.startswith("--"):
            name, equals, text = word.partition("=")
            given.append((name, text if equals else None))
        elif given and given[-1][1] is None:
            given[-1] = (given[-1][0], word)
        else:
            bare.append(word)
    if len(bare) > 1:
        raise UsageError("bad-option", f"`op` takes one operator, so {bare[1]!r:.80} is extra. Leave it out.")
    return next(iter(bare), None), given


def find(text: str) -> Operator:
    """A built-in operator, or FILE.py:FUNCTION."""
    if (name := text.replace("-", "_")) in names():
        return _read(name, FOLDER / f"{name}.py", name)
    file, _, function = text.rpartition(":")
    if file.endswith(".py") and function.isidentifier():
        with suppress(RuntimeError):  # An unknown ~user is reported as a missing file.
            file = str(Path(file).expanduser())
        return _read(f"{Path(file).stem}.{function}", Path(file).absolute(), function)
    near = [known for known in names() if name and name in known] or difflib.get_close_matches(
        name[:100], names(), 1
    )
    advice = f"Did you mean '{near[0]}'?" if near else f"Give {', '.join(names())} or FILE.py:FUNCTION."
    raise UsageError("unknown-operator", f"{text!r:.200} is not an operator. {advice}")


def _read(name: str, path: Path, function: str) -> Operator:
    code = file_checks.head(path, "bad-function", MAX_SOURCE_BYTES + 1)
    if len(code) > MAX_SOURCE_BYTES:
        raise UsageError("bad-function", f"{path} is over 1 MB. Load data from other files.")
    try:
        body = ast.parse(code, str(path)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError("bad-function", f"{path} is not valid Python: {error}. Correct it.") from None
    found = {node.name: node for node in body if isinstance(node, ast.FunctionDef)}.get(function)
    if found is None:
        raise UsageError(
            "bad-function",
            f"{path} has no `def {function}` at its top level. Write one that returns a module and a tuple "
            "of inputs.",
        )
    constants = {
        ast.unparse(node.targets[0]): value
        for node in body
        if isinstance(node, ast.Assign) and isinstance(value := _literal(node.value), str)
    }
    own = found.args
    defaults = [*[None] * (len(own.args) - len(own.defaults)), *own.defaults, *own.kw_defaults]
    parameters = map(_parameter, [*own.args, *own.kwonlyargs], defaults)
    return Operator(
        name=name,
        path=path,
        function=function,
        summary=(ast.get_docstring(found) or "").partition("\n")[0],
        parameters=tuple(filter(None, parameters)),
        backend=constants.get("BACKEND"),
        rival=constants.get("RIVAL"),
    )


def _parameter(argument: ast.arg, default_node: ast.expr | None) -> Parameter | None:
    """None for one whose default no flag could give, which then keeps that default."""
    default = _literal(default_node)
    if default_node and default is None:
        return None
    annotation, help = argument.annotation, None
    if parts := _subscripts(annotation, "Annotated"):
        annotation, help = parts[0], _literal(parts[-1])
    choices = tuple(_literal(part) for part in _subscripts(annotation, "Literal"))
    written = ast.unparse(annotation).rpartition(".")[2] if annotation else ""
    kind = TYPES.get(written) or type(choices[0] if choices else default)
    if kind not in TYPES.values():
        raise UsageError(
            "bad-function",
            f"The parameter '{argument.arg}' has no default and no known type. Give it a default, or "
            "annotate it as int, float, str or bool.",
        )
    return Parameter(argument.arg, kind, default, str(help or ""), choices, written == "PositiveInt")


def _subscripts(node: ast.expr | None, generic: str) -> list[ast.expr]:
    if not (isinstance(node, ast.Subscript) and ast.unparse(node.value).rpartition(".")[2] == generic):
        return []
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _literal(node: ast.expr | None) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        if node and type(value := ast.literal_eval(node)) in TYPES.values():
            return value if type(value) is not float or math.isfinite(value) else None
    return None
