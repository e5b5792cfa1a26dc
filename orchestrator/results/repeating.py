"""The command that repeats a result, made from what its cases stored.

So it is the same for a run from flags, from a suite and from Python, and like the stored options it holds no
URL's password or query.
"""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from orchestrator.options import PER_SIDE, flag
from orchestrator.results import labels
from orchestrator.results.record import CaseRecord, RunRecord

HOST = "host"
UNSET = "-"
"""Among the values that `compare` takes for each side, this leaves one side without the flag."""
EQUALIZED = ("prompt_tokens", "max_new_tokens")
"""A comparison may set these itself. They are then in the series, and not among the stored options."""
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def of_case(run: RunRecord, case: CaseRecord) -> str | None:
    """The `run` that measures this case's series again, on its device. A baseline's is that of its case.

    None for a microbenchmark, which has no model, and for a farm's job, whose paths were the farm's own.
    """
    if "baseline_name" in case.settings:
        case = next((own for own in run.cases if _is_baseline_of(run, case, own)), case)
    if not isinstance(case.options.get("model"), str) or "farm_instance" in case.provenance:
        return None
    given, work = dict(case.options), labels.work(labels.of_case(case.key))
    given |= {name: work[name] for name in EQUALIZED if name in work}
    if case.model not in (given.get("name") or Path(given["model"]).stem, given.get("name", given["model"])):
        given["name"] = case.model  # It may be a name that told two files apart.
    if device := _device(case):
        given["device"] = device
    serial = case.provenance.get("serial")
    if serial and case.device == case.device_name != serial and "device_label" not in given:
        given["shard"] = True  # Its series is that of the phone's model.
    return command("run", given)


def of_comparison(groups: Sequence[Sequence[CaseRecord]], models: int, extra: Mapping[str, Any]) -> str:
    """The `compare` whose sides these are. Each group is one device's, and `models` were named."""
    sides = [case.options for case in groups[0]]
    words = [_argument(side["model"]) for side in sides[:models]]
    for name in dict.fromkeys(name for side in sides for name in side if name not in ("model", "device")):
        values = [side.get(name) for side in sides]
        if name not in PER_SIDE:  # It was given once, and the sides whose runner takes it have it.
            words += flags({name: next(value for value in reversed(values) if value is not None)})
            continue
        each = [UNSET if v is None else ",".join(v) if isinstance(v, list) else v for v in values]
        words += flags({name: each if len(set(each)) > 1 else each[0]})
    devices = [device for group in groups if (device := _device(group[0]))]
    return line(["pocketbench", "compare", *words, *flags({"device": devices, **extra})])


def command(verb: str, given: Mapping[str, Any]) -> str:
    """`given` holds a model and other options, as a case stores them."""
    others = {name: value for name, value in given.items() if name != "model"}
    return line(["pocketbench", verb, _argument(given["model"]), *flags(others)])


def flags(given: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                yield "-d" if name == "device" else flag(name)
                yield from () if item is True else [str(item)]


def line(words: Iterable[str]) -> str:
    """One line for this system's shell."""
    return subprocess.list2cmdline(list(words)) if os.name == "nt" else " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """A prompt's line breaks and the like are spelled out, so that what is shown can be pasted."""
    if not _UNPRINTABLE.search(word):
        return shlex.quote(word)

    def spelled(found: re.Match[str]) -> str:
        return "\\n" if found[0] == "\n" else "".join(f"\\{byte:03o}" for byte in found[0].encode())

    return "$'" + _UNPRINTABLE.sub(spelled, re.sub(r"['\\]", r"\\\g<0>", word)) + "'"


def _argument(model: str) -> str:
    return f"./{model}" if model.startswith("-") else model


def _device(case: CaseRecord) -> str | None:
    """The very device, where the user may have said `all`, or nothing."""
    if case.device_name == HOST:
        return HOST
    return case.provenance.get("serial") or case.options.get("device")


def _is_baseline_of(run: RunRecord, baseline: CaseRecord, case: CaseRecord) -> bool:
    return case.baseline in range(len(run.cases)) and run.cases[case.baseline or 0] is baseline
