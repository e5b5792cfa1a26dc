"""What follows from one case's options: its series, its fingerprint, and its baseline's options."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from orchestrator import export, runners
from orchestrator.base import digests, downloads
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.redaction import redact, redact_variable
from orchestrator.export import arrays, calibration, samples, tokenizer
from orchestrator.options import (
    OUR_RUNNERS,
    BinaryOptions,
    ExportOptions,
    Options,
    QualityOptions,
    declared,
    given,
    only,
    runner_choice,
)
from orchestrator.runners import inputs, prompts
from orchestrator.runners.llm_work import TENSOR_OPTIONS, prompt_hash
from orchestrator.runners.media import files as media_files
from orchestrator.runners.tensor_work import LLM_OPTIONS

NOT_FOR_A_BASELINE = (
    "weights", "baseline", "baseline_name", "output", "output_folder", "text_output", "trace",
    "profile", "check_outputs", "reference", "tolerance", "measure_memory", "require", "calibration",
    "energy", *declared(QualityOptions),
)  # fmt: skip
SET_AT_EXPORT = ("backend", "quant", "context_length", "compute_units", "calibration")
IN_A_FOLDER = ("config.json", "*.safetensors", "*.bin", "*.so", "*.so.*")
"""The files of a checkpoint, or of a folder of libraries, that decide the work."""


def work(options: Options) -> dict[str, Any]:
    """The options that the user set and that change the work."""
    workload = {name: value for name, value in given(options).items() if declared(Options)[name].opt.work}
    if options.input_dims:
        workload["input_dims"] = "".join(options.input_dims.split()).rstrip(";")
    if options.binary:
        workload["binary"] = Path(public(str(options.binary))).name
    if options.args:
        workload["args"] = redact(options.args)
    if options.calibration:
        workload["calibration"] = "unreadable"
        with suppress(UsageError):  # The export's check reports it.
            workload["calibration"] = calibration.given(options.calibration).label
    if len(options.weights) > 1:  # One file is part of its model. Among several, one may be any adapter.
        workload["weights"] = "+".join(sorted(Path(public(str(file))).stem for file in options.weights))
    if options.image or options.audio:
        kind = "image" if options.image else "audio"
        workload[kind] = "unreadable"
        with suppress(UsageError):  # Planning reports it.
            workload[kind] = (file := media_files.given(options)) and file.size
    if options.env:
        workload["env"] = shlex.join(sorted(map(redact_variable, options.env)))
    with suppress(UsageError):  # The runner reports an unreadable file.
        if (prompt := prompts.given(options)) is not None:
            workload["prompt"] = prompt_hash(prompt)
        if options.input_file and not options.input_dims:
            shapes = [array.shape for path in options.input_file for array in arrays.load(path).values()]
            workload["input_dims"] = inputs.dims_text(shapes)
    return workload


def stored(options: Options) -> dict[str, Any]:
    """The options that the user set, as JSON, with no secret that a URL may hold."""
    return {name: _plain(name, value) for name, value in given(options).items()}


def public(location: str) -> str:
    """A path as it is, or a URL of any scheme without its password and its query."""
    return redact(downloads.public(location))


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def file_of(location: str) -> str:
    """The file of FILE.py:FUNCTION. Any other location is returned as it is."""
    return location.rpartition(":")[0] if ".py:" in location else location


def files_hash(options: Options) -> str:
    """Of the user's files that decide the work. A URL carries its own checksum."""
    programs = (file_of(options.model), options.aar, options.apk, options.binary)
    named = filter(None, (*programs, *options.weights, *options.library))
    paths = [Path(os.path.expanduser(each)) for each in named]  # noqa: PTH111  It never raises.
    for folder in filter(os.path.isdir, paths.copy()):
        paths += sorted(file for pattern in IN_A_FOLDER for file in folder.glob(pattern))
    paths += [*options.input_file, *filter(None, (options.quality_text, options.quality_inputs))]
    paths += filter(None, (options.image, options.audio))
    if options.quality_inputs and options.quality_inputs.is_dir():
        paths += samples.files(options.quality_inputs)
    if options.tokenizer and not downloads.is_url(options.tokenizer):
        given_path = Path(options.tokenizer).expanduser()
        paths += [given_path, *(given_path / name for name in tokenizer.NAMES)]
    files = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113  It never raises.
    return digests.combined(files) if files else ""


def without(options: Options, names: Iterable[str]) -> Options:
    return replace(options, **{name: declared(Options)[name].default for name in names})


def anywhere(options: Options) -> Options:
    """What is to be measured, apart from where, and from the limits that its figures are held to."""
    return replace(options, device=None, require=())


def forbids_fallback(options: Options) -> bool:
    """Whether the host, standing in for a missing phone, would pass its gate or join its series."""
    return bool(options.strict or options.require or options.device_label)


def baseline_of(options: Options) -> Options:
    """The same settings on the baseline's model. A ready .pte has its own backend and quantization."""
    source = options.baseline or ""
    place = source.partition("@" if source.startswith("hf:") else "#")[0]
    ready = place.partition("?")[0].lower().endswith(".pte")
    dropped = (*NOT_FOR_A_BASELINE, *(SET_AT_EXPORT if ready else ()))
    return replace(without(options, dropped), model=source, name=options.baseline_name)


def in_parts(requests: Sequence[Options]) -> list[Options]:
    """A model that stands for several programs, as Whisper does, gives a case for each."""
    parts = cache(export.parts)

    def part_of(options: Options, part: str) -> Options:
        models = {
            name: getattr(options, name) for name in ("model", "baseline", "reference", "quality_reference")
        }
        named: dict[str, Any] = {
            name: f"{model}:{part}" for name, model in models.items() if model and part in parts(model)
        }
        return replace(options, name=options.name and f"{options.name}:{part}", **named)

    split = ([part_of(options, part) for part in parts(options.model)] or [options] for options in requests)
    return [options for each in split for options in each]


def fitted(requests: Sequence[Options]) -> list[Options]:
    """Where LLMs and tensor models run together, each kind sheds the other's options.

    Where only one kind runs they stay, and the runner refuses them. A model is split into its parts first.
    """
    requests = in_parts(requests)
    if any(runner_choice.runner_of(options.model) for options in requests):  # --binary is meant for those.
        shed = {name: declared(BinaryOptions).keys() - runners.kind(name).takes for name in OUR_RUNNERS}
        requests = [without(options, shed.get(options.runner, ())) for options in requests]
    is_llm: dict[tuple[str, str | None], bool] = {}
    for options in requests:
        if (options.model, options.method) not in is_llm:
            with suppress(PocketbenchError):
                is_llm[options.model, options.method] = export.describe(options).llm
    if len(set(is_llm.values())) < 2:
        return list(requests)
    foreign = {True: TENSOR_OPTIONS, False: (*LLM_OPTIONS, "tokenizer", "context_length"), None: ()}
    return [without(options, foreign[is_llm.get((options.model, options.method))]) for options in requests]


def calibrated_where_it_applies(requests: Sequence[Options]) -> list[Options]:
    """Of the cases that share a --calibration, those with no use for it shed it: `--quant none,int8`.

    Where none has a use for it, it stays, and the export refuses it.
    """
    takes = cache(export.takes_calibration)
    using = [bool(each.calibration) and takes(only(ExportOptions, each)) for each in requests]
    used = {each.calibration for each, uses in zip(requests, using, strict=True) if uses}
    return [
        replace(each, calibration=None) if each.calibration in used and not uses else each
        for each, uses in zip(requests, using, strict=True)
    ]


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(name, item) for item in value]
    if not isinstance(value, Path | str):
        return value
    text = str(value)
    if name == "env":
        text = redact_variable(text)
    elif name == "args":  # A command line, in which any word may be a URL.
        text = redact(text)
    elif name != "prompt":  # A prompt is text, whatever it looks like.
        text = public(text)
    return text.encode(errors="backslashreplace").decode()
