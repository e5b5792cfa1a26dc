"""From the models and flags of `compare` to the options of each side."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orchestrator import runners
from orchestrator.base.errors import UsageError
from orchestrator.measure import planning
from orchestrator.options import (
    OUR_RUNNERS,
    PER_SIDE,
    Options,
    QualityOptions,
    declared,
    energy,
    flag,
    quality,
    runner_choice,
    validation,
)
from orchestrator.results.comparison import SIDES
from orchestrator.results.repeating import UNSET
from orchestrator.runners import binary_args, third_party

EQUAL_WORK = (
    "threads", "prompt_tokens", "max_new_tokens", "calling_threads", "cold", "wipe_cache", "sleep_before_run",
    "sleep_between_iteration",
)  # fmt: skip
"""A side without one of these would do other work than the rest, so each side honours it or is refused."""
SEPARATORS = {"weights": ",", "library": ",", "env": r",(?=\w+=)"}
"""Of these options one side can have several values, which this pattern parts."""


def check_count(count: int) -> None:
    if count > len(SIDES):
        raise UsageError(
            "bad-option",
            f"`compare` takes at most {len(SIDES)} sides, and this gives {count}. Compare fewer at a time.",
        )


def options_of_sides(subjects: Sequence[str], settings: Mapping[str, Any]) -> list[list[Options]]:
    """For each device that was named, the options of A, B and so on."""
    values = {name: _values(name, value) for name, value in settings.items() if name != "device"}
    count = len(subjects) if len(subjects) != 1 else max(map(len, values.values()), default=1)
    if count < 2 or (len(subjects) == 1 and all(len(values[name]) < 2 for name in values.keys() - {"name"})):
        raise UsageError(
            "bad-option",
            "Give two or more models or saved runs, or one model with a flag for each side: --aar A --aar B.",
        )
    check_count(count)
    sides: list[dict[str, Any]] = [{"model": subjects[number % len(subjects)]} for number in range(count)]
    # The runner and its arguments decide which of the other flags a side takes.
    for name in sorted(values, key=lambda name: (name != "runner", name != "args")):
        _share_out(name, values[name], sides)
    by_device = [
        [validation.single(side | ({} if device is None else {"device": device})) for side in sides]
        for device in validation.listed("device", settings.get("device")) or [None]
    ]
    return [[_without_limits(first), *others] for first, *others in by_device]


def _without_limits(options: Options) -> Options:
    """Another side may be the change that mends a broken limit. A still measures what a limit turns on."""
    scored = options.quality or (options.runner in OUR_RUNNERS and quality.wanted(options))
    return replace(options, require=(), quality=scored, energy=options.energy or energy.wanted(options))


def _values(name: str, value: Any) -> list[Any]:
    """One value for all the sides, or one for each."""
    listed = validation.listed(name, value)
    if name in PER_SIDE:
        return [parted(name, each) for each in listed] or [value]
    if len(listed) > 1 and declared(Options)[name].default != ():
        raise UsageError(
            "bad-option",
            f"{flag(name)} applies to all sides, so it takes one value. To compare several, `run` with each "
            "and compare the saved runs.",
        )
    return [value]


def parted(name: str, value: Any) -> Any:
    """One side's value, as a list if the option lets a side have several."""
    if name not in SEPARATORS or not isinstance(value, str) or value == UNSET:
        return value
    return [value] if os.path.exists(value) else re.split(SEPARATORS[name], value)  # noqa: PTH110  It never raises.


def _share_out(name: str, values: Sequence[Any], sides: Sequence[dict[str, Any]]) -> None:
    # A flag that no side takes goes to them all, and each runner says why it refuses it.
    takers = [side for side in sides if _takes(side, name, values[0])] or sides
    if len(values) == 1:
        for side in takers:
            side[name] = values[0]
        return
    if len(values) != len(sides) and (len(values) != len(takers) or name == "runner"):
        commas = " Put commas between the values of one side." if name in SEPARATORS else ""
        raise UsageError(
            "bad-option",
            f"{flag(name)} has {len(values)} values for {len(sides)} sides. Give it once, or once for each "
            f"side, with {UNSET} for a side that goes without.{commas}",
        )
    for side, value in zip(sides if len(values) == len(sides) else takers, values, strict=True):
        if value not in (None, UNSET):
            side[name] = value


def _takes(side: Mapping[str, Any], name: str, value: Any) -> bool:
    if name == "runner":  # --runner shell is meant for the .pte files, and not for a .gguf beside them.
        return not (runner_choice.runner_of(side["model"]) and value in ("shell", "minibench"))
    options = validation.single({key: side[key] for key in ("model", "runner", "args") if key in side})
    if name in (*EQUAL_WORK, *declared(QualityOptions), "energy"):
        return True
    if options.runner == "binary":
        if name in third_party.OF_THE_EXPORT and not planning.is_foreign(options):
            return True
        placeholder = "prompt" if name == "prompt_file" else name
        if placeholder in binary_args.PLACEHOLDERS or name in third_party.OF_THE_EXPORT:
            return f"{{{placeholder}}}" in (options.args or "")
    return name in runners.kind(options.runner).takes
