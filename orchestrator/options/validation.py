"""From loose values (flags, suite keys, keyword arguments) to checked `Options`."""

from __future__ import annotations

import difflib
import itertools
import math
import os
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from orchestrator.base.errors import UsageError
from orchestrator.options import Declared, Options, RunOptions, declared, flag, limits
from orchestrator.options.runner_choice import for_model

MAX_CASES = 10_000
MAX_LIMITS = 100
MAX_LABEL_LENGTH = 100
CAFFE2_DEFAULT_BACKENDS = ("builtin", "default")
CAFFE2_BACKENDS = {"nnpack": "xnnpack", "eigen": "portable", "mkl": "xnnpack", "cuda": "vulkan"}
EXCLUSIVE = (
    ("prompt", "prompt_file"),
    ("prompt", "prompt_tokens"),
    ("prompt_file", "prompt_tokens"),
    ("chat", "num_bos"),  # A template writes the BOS token itself.
    ("image", "audio"),
    ("image", "method"),
    ("audio", "method"),
    ("apk", "aar"),
    ("apk", "gradle"),
    ("sustained", "rounds"),
    ("sustained", "iter"),
    ("sustained", "baseline"),
    ("sustained", "calling_threads"),
    ("sustained", "sleep_between_iteration"),
    ("sustained", "wipe_cache"),
    ("calling_threads", "wipe_cache"),
    ("calling_threads", "sleep_between_iteration"),
)
NEEDS = {
    "text_output": "output",
    "output_folder": "output",
    "runtime_commit": "aar",
    "baseline_name": "baseline",
}
"""Options that mean nothing without another."""
_NOT_UTF_8 = re.compile("[\ud800-\udfff]")
"""Python holds such a byte of a name or an argument as a lone surrogate."""

Label = Callable[[str], str]
"""Names an option in a message: as a flag, or as a place in a suite."""


def canonical(key: str, label: Label = flag) -> str:
    """The declared name for a key or one of its aliases."""
    name = key.replace("-", "_")
    if name in _names():
        return _names()[name]
    near = difflib.get_close_matches(name, _names(), 1, 0.5)
    advice = f"Did you mean '{near[0]}'?" if near else "`pocketbench run --help-all` lists the options."
    raise UsageError("bad-option", f"{label(key)} is not an option. {advice}")


def split(values: Mapping[str, Any], label: Label = flag) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that belong to cases, and those that belong to the whole run."""
    named = {canonical(key, label): value for key, value in values.items() if value is not None}
    run_values = {name: named.pop(name) for name in declared(RunOptions) if name in named}
    return named, run_values


def recognized(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are given and whose keys are options, by declared name. It refuses nothing."""
    named = {_names().get(key.replace("-", "_")): value for key, value in values.items()}
    return {name: value for name, value in named.items() if name and value is not None}


def expand(values: Mapping[str, Any], label: Label = flag) -> list[Options]:
    """One `Options` for each combination of the axes' values. Keys are declared names."""
    choices = {name: _choices(declared(Options)[name], value, label) for name, value in values.items()}
    if (count := math.prod(map(len, choices.values()))) > MAX_CASES:
        raise UsageError("bad-option", f"These lists make {count} cases, over {MAX_CASES}. Shorten them.")
    combinations = itertools.product(*choices.values())
    cases = [for_model(Options(**dict(zip(choices, each, strict=True)))) for each in combinations]
    for options in cases:
        _check_together(options, label)
    return cases


def single(values: Mapping[str, Any], label: Label = flag) -> Options:
    """As `expand`, for a command that takes one value for each option."""
    cases = expand(values, label)
    for name in values:
        if len({getattr(options, name) for options in cases}) > 1:
            raise UsageError("bad-option", f"{label(name)} takes one value here. Give only one.")
    return cases[0]


def run_options(values: Mapping[str, Any], label: Label = flag) -> RunOptions:
    return RunOptions(**{n: _choices(declared(RunOptions)[n], v, label)[0] for n, v in values.items()})


@cache
def _names() -> dict[str, str]:
    every = [*declared(Options).values(), *declared(RunOptions).values()]
    aliases = {a[2:].replace("-", "_"): d.name for d in every for a in d.opt.aliases if a.startswith("--")}
    return {d.name: d.name for d in every} | aliases


def listed(name: str, value: Any) -> list[Any]:
    """An option's loose value as a list, split at commas where the option takes them."""
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and scalars.
    items = list(value) if isinstance(value, list | tuple | range) else [] if value is None else [value]
    option = declared(Options).get(name) or declared(RunOptions)[name]
    if "," in (option.opt.metavar or "") or name in ("backend", "quant"):
        return [part for item in items for part in _comma_parts(item)]
    return items


def _choices(option: Declared, value: Any, label: Label) -> list[Any]:
    items = listed(option.name, value)
    if option.name == "require":
        return [_limits(items, label)]
    if get_origin(option.type) is tuple:
        return [checked(option, items, label)]
    if not items or (len(items) > 1 and not option.opt.axis):
        wanted = "at least one value" if option.opt.axis else "one value, not a list"
        raise UsageError("bad-option", f"{label(option.name)} takes {wanted}.")
    return list(dict.fromkeys(checked(option, item, label) for item in items))


def _limits(items: list[Any], label: Label) -> tuple[str, ...]:
    """Each limit once, in its one spelling."""
    if len(items) > MAX_LIMITS:
        raise UsageError("bad-option", f"{label('require')} takes at most {MAX_LIMITS} limits. Give fewer.")
    found = []
    for item in items:
        try:
            if not isinstance(item, str):
                raise ValueError(f"a limit is text, {limits.EXAMPLE}")
            found.append(str(limits.parse(item)))
        except ValueError as error:
            reason = str(error) if str(error).endswith("?") else f"{error}."
            raise UsageError("bad-option", f"{label('require')} cannot be {item!r:.80}: {reason}") from None
    return tuple(dict.fromkeys(found))


def _comma_parts(item: Any) -> list[Any]:
    if not isinstance(item, str) or "," not in item or os.path.isfile(item):  # noqa: PTH113  Never raises.
        return [item]
    return [part.strip() for part in item.split(",")]


def checked(option: Declared, value: Any, label: Label = flag) -> Any:
    """One loose value in the option's own type."""
    if option.name == "backend" and value in CAFFE2_DEFAULT_BACKENDS:
        return None
    if isinstance(value, Path) and str in (option.type, *get_args(option.type)):
        value = str(value)
    low, high = option.opt.minimum, option.opt.maximum
    try:
        if isinstance(value, bool) and option.type is not bool:
            raise ValueError("it takes a value, not true or false")
        if any(_NOT_UTF_8.search(str(item)) for item in (value if isinstance(value, list) else [value])):
            raise ValueError("it is not valid UTF-8, so no result could name it. Give it another name")
        typed = _adapter(option.type).validate_python(value)
        if low is not None and not (math.isfinite(typed) and low <= typed <= (high or math.inf)):
            raise ValueError(f"it must lie between {low} and {high}" if high else f"it must be {low} or more")
        if option.name == "device_label":
            typed = typed.strip()
            if len(typed) > MAX_LABEL_LENGTH or len(typed.splitlines()) > 1:
                raise ValueError(f"it must be one line of at most {MAX_LABEL_LENGTH} characters")
        if isinstance(typed, str) and (not typed or "\0" in typed):
            raise ValueError("it must not be empty or hold a NUL")
    except (ValueError, OverflowError) as error:
        reason = (
            error.errors()[0]["msg"].replace("Input", "it") if isinstance(error, ValidationError) else error
        )
        raise UsageError(
            "bad-option",
            f"{label(option.name)} cannot be {value!r:.80}: {reason}.{_suggestion(option, value)}",
        ) from None
    return typed


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _suggestion(option: Declared, value: Any) -> str:
    if option.name == "backend" and str(value) in CAFFE2_BACKENDS:
        return f" That was a Caffe2 backend; the nearest here is '{CAFFE2_BACKENDS[value]}'."
    near = difflib.get_close_matches(str(value).lower(), _literals(option.type), 1)
    return f" Did you mean '{near[0]}'?" if near else ""


def _literals(annotation: Any) -> Collection[str]:
    kinds = (annotation, *get_args(annotation))
    return [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]


def _check_together(options: Options, label: Label) -> None:
    for one, other in EXCLUSIVE:
        if getattr(options, one) and getattr(options, other):
            raise UsageError("bad-option", f"{label(one)} cannot go with {flag(other)}. Leave one out.")
    if options.qnn_version is not None and not re.fullmatch(
        r"[0-9]{1,3}(\.[0-9]{1,3}){2}", options.qnn_version
    ):
        raise UsageError(
            "bad-option",
            f"{label('qnn_version')} cannot be {options.qnn_version!r:.40}. Write it like 2.42.0.",
        )
    for name, needed in NEEDS.items():
        if getattr(options, name) and not getattr(options, needed):
            raise UsageError("bad-option", f"{label(name)} has no effect without {flag(needed)}. Add it.")
