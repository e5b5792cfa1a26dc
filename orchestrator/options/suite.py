"""Suites: a TOML file of [defaults] and [[benchmark]] tables, read into checked options."""

from __future__ import annotations

import difflib
import itertools
import os
import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from orchestrator.base import text
from orchestrator.base.errors import UsageError
from orchestrator.options import Options, RunOptions, declared, flag, validation

MAX_BYTES = 1 << 20
MAX_FAULTS_SHOWN = 20
MODEL_KEYS = ("model", "baseline", "reference", "quality_reference")
"""Text that may be a built-in's name as well as a path."""
FILE_KEYS = ("tokenizer", "apk", "db")
"""Text that is a path unless it is a URL."""
COMMAND_LINE_ONLY = ("suite", "dry_run", "format", "out", "verbose")
PROMPTS = ("prompt", "prompt_file", "prompt_tokens")
REPLACES = dict.fromkeys(PROMPTS, PROMPTS) | {
    "apk": ("aar", "runtime_commit", "gradle"),
    "gradle": ("apk",),
    "aar": ("apk",),
    "sustained": ("rounds", "iter"),
}
"""Other ways to say the same thing. A table or a flag that sets the key drops these from the layers below."""

_PATH_LIKE = re.compile(r"[/\\]|^[.~]|\.(pte|pt2|npy|npz|py)$|\.py:|:(en|de)coder$", re.IGNORECASE)
_NOT_LOCAL = re.compile(r"hf:|[a-z][a-z0-9+]+://", re.IGNORECASE)
# tomllib has no error for a key such as a.a.a..., and takes memory that grows with the square of its length.
_ENDLESS_KEY = re.compile(
    r"""(?m)(?:^|[\[{,])(?:[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^']*+')[ \t]*+\.){64}"""
)


@dataclass(frozen=True)
class Suite:
    requests: list[Options]
    whole: RunOptions


@dataclass(frozen=True)
class SuiteFile:
    """A suite's file, which is read only once: it may be a pipe, or be replaced while the run begins."""

    path: Path

    @cached_property
    def contents(self) -> tuple[str, dict[str, Any]] | UsageError:
        """Its text and its TOML document, or why it has none."""
        try:
            return _read(self.path)
        except UsageError as error:
            return error
        except RecursionError:
            return _too_deep(self.path)


Source = Path | SuiteFile


@dataclass(frozen=True)
class _Table:
    title: str
    values: dict[str, Any]
    lines: dict[str, int]
    """By key, where that is known."""

    def place(self, key: str) -> str:
        line = f"line {self.lines[key]}, " if key in self.lines else ""
        return f"{line}{self.title}: '{key:.60}'"


def load(source: Source, overrides: Mapping[str, Any], built_in: Collection[str] = ()) -> Suite:
    """Read a suite, or raise with all of its faults. `overrides` are flags, which beat the file.

    `built_in` are the names of models that need no file, and so are never taken for paths.
    """
    flags, run_flags = validation.split(overrides)
    for name, value in (flags | run_flags).items():
        _check(name, value, flag)
    reader = _Reader(source if isinstance(source, SuiteFile) else SuiteFile(Path(source)), built_in)
    try:
        defaults, benchmarks = reader.tables()
    except RecursionError:
        raise _too_deep(reader.path) from None
    requests: dict[Options, None] = {}
    for benchmark in benchmarks:
        with reader.noting():
            requests |= dict.fromkeys(_cases(defaults, benchmark, flags))
        if len(requests) > validation.MAX_CASES:
            reader.faults.append(f"It makes over {validation.MAX_CASES} cases. Split it into several.")
            break
    reader.raise_faults()
    run_values = validation.split(defaults.values)[1] | run_flags
    return Suite(list(requests), validation.run_options(run_values))


def peek(file: SuiteFile) -> list[dict[str, Any]]:
    """The sound values of [defaults], then of each benchmark, even of a suite that `load` refuses."""
    try:
        return _Reader(file, ()).sound_values()
    except (UsageError, RecursionError):
        return [{}]


def _cases(defaults: _Table, benchmark: _Table, flags: Mapping[str, Any]) -> list[Options]:
    values: dict[str, Any] = {}
    for layer in (validation.split(defaults.values)[0], benchmark.values, flags):
        replaced = {other for name in layer for other in REPLACES.get(name, ())}
        if "device" in layer and values.get("device") not in (
            None,
            validation.listed("device", layer["device"]),
        ):
            replaced.add("device_label")  # It was given for another device.
        values = {name: value for name, value in values.items() if name not in replaced} | dict(layer)
    if "model" not in values:
        raise UsageError("bad-suite", f'{benchmark.title} names no model. Add one, as in model = "mv2".')
    try:
        return validation.expand(values, lambda name: flag(name) if name in flags else f"'{name}'")
    except UsageError as error:
        raise UsageError("bad-suite", f"{benchmark.title}: {error.message}") from None


def _check(name: str, value: Any, label: validation.Label) -> None:
    """One value on its own, so that a fault is found even where another layer hides it."""
    if name in declared(RunOptions):
        validation.run_options({name: value}, label)
    else:
        companion = {validation.NEEDS[name]: "*"} if name in validation.NEEDS else {}
        validation.expand({name: value} | companion, label)


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        toml = re.sub(r"\r\n?", "\n", text.read(path, MAX_BYTES))
    except ValueError as cause:
        advice = "Give a TOML file in UTF-8; `pocketbench init` writes one."
        raise UsageError("bad-suite", f"Cannot read the suite {path}: {cause}. {advice}") from None
    if _ENDLESS_KEY.search(toml):
        raise _too_deep(path)
    try:
        document = tomllib.loads(toml)
    except ValueError as error:
        advice = _advice(toml, str(error))
        raise UsageError("bad-suite", f"{path} is not valid TOML: {error!s:.200}. {advice}") from None
    defaults = document.setdefault("defaults", {})
    if "require" in document and isinstance(defaults, dict) and "require" not in defaults:
        defaults["require"] = document.pop("require")  # A budget for the whole suite may stand at its top.
    return toml, document


def _key_lines(toml: str) -> dict[str, dict[str, int]]:
    """For each table's title, the lines of its keys. tomllib keeps none, so only plain layouts get them."""
    if '"""' in toml or "'''" in toml:  # A line of such a string may look like a key or a table.
        return {}
    tables: dict[str, dict[str, int]] = {}
    keys: dict[str, int] = {}
    benchmarks = itertools.count(1)
    for number, line in enumerate(toml.split("\n"), 1):
        bare = re.sub(r"""[\s"']""", "", line)
        if bare.startswith("[[benchmark]]"):
            keys = tables[f"benchmark {next(benchmarks)}"] = {}
        elif bare.startswith("[defaults]"):
            keys = tables["[defaults]"] = {}
        elif key := re.match(r"([\w-]+)=", bare):
            keys.setdefault(key[1], number)
    return tables


def _too_deep(path: Path) -> UsageError:
    return UsageError("bad-suite", f"{path} nests over 8 deep. A suite holds only values and lists.")


def _advice(toml: str, complaint: str) -> str:
    """For what is hard to see. The line itself is not quoted, since it may hold a password."""
    place = re.search(r"at line (\d+), column (\d+)", complaint)
    line = toml.split("\n")[int(place[1]) - 1] if place else ""
    character = line[int(place[2]) - 1 :][:1] if place else ""
    if line.startswith("```"):
        return "Take out the Markdown fences."
    if not character.isascii():
        return f"That character is a {unicodedata.name(character, 'control').lower()}. Type a plain one."
    return "Put Windows paths in 'single quotes'." if "\\" in line else "Correct it; text needs quotes."


class _Reader:
    def __init__(self, file: SuiteFile, built_in: Collection[str]) -> None:
        if isinstance(file.contents, UsageError):
            raise file.contents
        toml, self._document = file.contents
        self._lines = _key_lines(toml)
        self._built_in = built_in
        self.path = file.path
        self.folder = file.path.absolute().parent
        self.faults: list[str] = []

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.faults.append(error.message)

    def raise_faults(self) -> None:
        if len(self.faults) == 1:
            raise UsageError("bad-suite", f"{self.path}: {self.faults[0]}")
        if self.faults:
            more = ["..."] if len(self.faults) > MAX_FAULTS_SHOWN else []
            listed = "".join(f"\n  {fault}" for fault in self.faults[:MAX_FAULTS_SHOWN] + more)
            raise UsageError("bad-suite", f"{self.path} has {len(self.faults)} faults:{listed}")

    def tables(self) -> tuple[_Table, list[_Table]]:
        """[defaults], and those benchmarks whose keys are all sound."""
        document = dict(self._document)
        defaults, listed = document.pop("defaults", {}), document.pop("benchmark", [])
        for key in document:
            near = difflib.get_close_matches(key.lower(), {"defaults", "benchmark"}, 1)
            advice = f"Did you mean '{near[0]}'?" if near else "Keys go under [defaults] or [[benchmark]]."
            self.faults.append(f"the top level: '{key:.60}' does not belong there. {advice}")
        if not isinstance(defaults, dict):
            self.faults.append("'defaults' must be one table. Write [defaults], with single brackets.")
            defaults = {}
        if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
            self.faults.append("'benchmark' must be a list of tables. Write [[benchmark]] above each.")
            listed = []
        if not listed and not self.faults:
            self.faults.append("It has no [[benchmark]] table. `pocketbench init` writes an example.")
        shared = self._table("[defaults]", defaults, shared=True)
        tables = [self._table(f"benchmark {n + 1}", raw) for n, raw in enumerate(listed)]
        if len(shared.values) < len(defaults):  # Whatever else is found would only follow from this.
            return shared, []
        return shared, [t for t, raw in zip(tables, listed, strict=True) if len(t.values) == len(raw)]

    def sound_values(self) -> list[dict[str, Any]]:
        listed = self._document.get("benchmark")
        tables = [self._document.get("defaults"), *(listed if isinstance(listed, list) else [])]
        return [self._table("", raw, shared=True).values if isinstance(raw, dict) else {} for raw in tables]

    def _table(self, title: str, raw: Mapping[str, Any], shared: bool = False) -> _Table:
        table = _Table(title, {}, self._lines.get(title, {}))
        for key, value in raw.items():
            with self.noting():
                self._add(table, key, value, shared)
        return table

    def _add(self, table: _Table, key: str, value: Any, shared: bool) -> None:
        place = table.place(key)
        if key.replace("-", "_") in COMMAND_LINE_ONLY:
            raise UsageError("bad-suite", f"{place} has no place in a suite. Pass {flag(key)} instead.")
        name = validation.canonical(key[:100], lambda _: place)
        if name in table.values:
            raise UsageError("bad-suite", f"{place} sets '{name}' a second time. Leave one out.")
        if name in declared(RunOptions) and not shared:
            raise UsageError("bad-suite", f"{place} applies to the whole run. Move it under [defaults].")
        _check(name, value, lambda _: place)
        items = value if isinstance(value, list) else [value]
        if any("\0" in str(item) for item in items):
            raise UsageError("bad-suite", f"{place} holds a NUL. Take it out.")
        table.values[name] = [located for item in items for located in self._locate(name, item)]

    def _locate(self, name: str, item: Any) -> list[Any]:
        """The item, with a path in it made relative to the suite's file and not to the working folder."""
        option = (declared(Options) | declared(RunOptions))[name]
        if not isinstance(item, str):
            return [item]
        # os.path, because pathlib raises for an unknown ~user and for a name that is too long.
        beside = self.folder / os.path.expanduser(item)  # noqa: PTH111
        exists = os.path.exists(beside)  # noqa: PTH110
        if Path in get_args(option.type):
            if "," in item and "," in (option.opt.metavar or "") and not exists:
                return [found for part in item.split(",") for found in self._locate(name, part.strip())]
            return [beside]
        if _NOT_LOCAL.match(item) or (name in MODEL_KEYS and item in self._built_in):
            return [item]
        if name in FILE_KEYS or (name in MODEL_KEYS and (_PATH_LIKE.search(item) or exists)):
            return [str(beside)]
        return [item]
