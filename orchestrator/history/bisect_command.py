"""The `bisect` command that leads from a regression in the history to its commit."""

from __future__ import annotations

import shlex
from contextlib import suppress
from typing import get_args

from orchestrator.base import metrics, revision
from orchestrator.options import (
    BINARY_RUNNERS,
    Backend,
    Options,
    Quantization,
    compare_options,
    declared,
    flag,
)
from orchestrator.options.runner_choice import BY_ENDING
from orchestrator.results import arguments
from orchestrator.results.rows import Row, SeriesKey

JUDGED_BY = {
    metrics.BASELINE_SPEED.name: None,
    metrics.OPERATOR_TIME.name: None,
    metrics.BANDWIDTH.name: None,
    metrics.FIRST_LOAD_TIME.name: metrics.MODEL_LOAD_TIME.name,
    metrics.LOAD_MEMORY.name: metrics.PEAK_MEMORY.name,
    metrics.RUN_MEMORY.name: metrics.PEAK_MEMORY.name,
}
"""For a metric that a single round does not give, the one that moves with it. None is the headline."""
NOT_BISECTED = (
    metrics.OUTPUT_ERROR.name,
    metrics.TIME_TO_THROTTLE.name,
    metrics.SUSTAINED_SPEED.name,
    *metrics.QUALITY,
    *metrics.ENERGY,
)
"""No metric of a single round moves with these."""


def bisect_command(row: Row, good: str, bad: str, model_changed: bool = False) -> str:
    """A line for a POSIX shell, to be run at the top of the repository.

    What the row cannot tell is a word in capitals, such as MODEL, for the user to replace.
    """
    files = _files(row)
    (model,) = files.pop("model")
    words = ["pocketbench", "bisect", model, "--good", good, "--bad", bad]
    if _needs_a_build(model, files, bad, model_changed):
        words += ["--build", "BUILD_COMMAND"]
    device = "host" if row.device_name == "host" else row.provenance.get("serial") or row.device
    words += ["-d", device or "DEVICE"]
    labelled_by_its_program = row.runner in BY_ENDING.values()
    if row.backend in get_args(Backend) and not labelled_by_its_program:
        words += ["--backend", str(row.backend)]
    if row.quantization in get_args(Quantization) and not labelled_by_its_program:
        words += ["--quant", str(row.quantization)]
    if row.runner != "app" and row.runner in get_args(declared(Options)["runner"].type):
        words += ["--runner", str(row.runner)]
    words += [word for name, paths in files.items() for path in paths for word in (flag(name), path)]
    words += _workload(row, files)
    if metric := JUDGED_BY.get(row.metric, row.metric):
        words += ["--metric", metric]
    return shlex.join(words)


def _files(row: Row) -> dict[str, list[str]]:
    """By option: the model, and the other files that the run was given."""
    files = arguments.from_provenance(row.provenance)
    if len(files.get("model", ())) != 1:
        files["model"] = [str(row.model) if _is_built_in(row.model) else "MODEL"]
    if "aar_sha256" in row.provenance and "apk" not in files:
        files.setdefault("aar", ["AAR"])
    if row.runner in BINARY_RUNNERS:
        files.setdefault("binary", ["BINARY"])
    return files


def _needs_a_build(model: str, files: dict[str, list[str]], commit: str, model_changed: bool) -> bool:
    """Whether the commit holds none of the measured files, or lacks a runtime or a model that changed."""
    own_model = [] if _is_built_in(model) or model.startswith("hf:") else [arguments.split_function(model)[0]]
    runtimes = [path for name in ("aar", "apk", "binary") for path in files.get(name, ())]
    lacked = {
        path: not path.endswith(".py")
        and not revision.git("ls-tree", "--full-tree", "--end-of-options", commit, path)
        for path in (*own_model, *runtimes)
    }
    placeholders = [name.upper() for name in files]
    needed = [path for path in runtimes if path not in placeholders] + (own_model if model_changed else [])
    return any(lacked[path] for path in needed) or set(lacked.values()) == {True}


def _is_built_in(model: str | None) -> bool:
    from orchestrator.export import BUILT_IN  # Late, so that a `check` with nothing to report stays quick.

    return model in BUILT_IN


def _workload(row: Row, files: dict[str, list[str]]) -> list[str]:
    words = []
    for name, _, value in (part.partition("=") for part in SeriesKey.parse(row.series).workload):
        if name not in compare_options() or name not in declared(Options) or name in files:
            continue
        if name == "prompt":  # The series holds only its hash.
            words += [] if "prompt_file" in files else ["--prompt", "PROMPT"]
        elif name in ("calibration", "weights"):
            words += [flag(name), name.upper()]
        elif name == "env":
            with suppress(ValueError):  # An imported row may hold anything.
                words += [f"--env={variable}" for variable in shlex.split(value)]
        elif declared(Options)[name].type is bool:
            words += [flag(name)] if value == "true" else []
        else:
            words += [flag(name), value]
    return words
