"""A .pte as a `Model`, whoever exported it; and the reverse, a `Model` as files to hand on."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from orchestrator.base import digests, storage
from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.provenance import CALIBRATION
from orchestrator.export import calibration, delegation, methods, operator_names, pte, tokenizer
from orchestrator.export.model import Model, Program
from orchestrator.options import ExportOptions

INPUTS, OUTPUTS = "inputs.npz", "outputs.npz"


def labels(path: Path, program: Program, options: ExportOptions) -> tuple[str, str | None]:
    """The backend and the quantization, once the options are known to agree with the file."""
    info = program.export_info
    backends = (info.backend,) if info and not program.npu else program.backends or ("portable",)
    facts = {
        "--backend": (options.backend, backends),
        "--quant": (options.quant, (info.quantization,) if info else None),
        "--compute-units": (options.compute_units, (program.compute_units or "no Core ML",)),
        "--context-length": (options.context_length, program.llm and (program.llm.max_context_len,)),
    }
    for flag, (asked, actual) in facts.items():
        if asked and actual and asked not in actual:
            raise UnsupportedError(
                "option-conflict",
                f"{flag} {asked} cannot apply to {path}, which was exported with "
                f"{' and '.join(map(str, actual))}. Leave the option out, or give the source model.",
            )
    if options.calibration and calibration.given(options.calibration).label != (
        info and info.provenance.get(CALIBRATION)
    ):
        raise UnsupportedError(
            "option-conflict",
            f"--calibration cannot apply to {path}, which was exported without {options.calibration}. "
            "Leave the option out, or give the source model.",
        )
    return "+".join(backends), info.quantization if info else options.quant


def load(path: Path, name: str, options: ExportOptions, given_tokenizer: Path | None) -> Model:
    program = pte.read(path)
    backend, quantization = labels(path, program, options)
    program = methods.as_called(path, program, options)
    weights = tuple(file.expanduser() for file in options.weights)
    pte.check_weights(path, program, weights, methods.needed_weights(program, options))
    info, companions = program.export_info, _companions(path, program)
    own_tokenizer = next((companions[name] for name in tokenizer.NAMES if name in companions), None)
    problems: tuple[Problem, ...] = ()
    if program.llm and given_tokenizer:
        own_tokenizer = tokenizer.locate(given_tokenizer)
        problems = tokenizer.check(own_tokenizer, program.llm.vocab_size)
    elif program.llm and not (own_tokenizer or options.tokenizer or methods.left_to_a_binary(options)):
        beside = [path.with_name(name) for name in tokenizer.NAMES if path.with_name(name).is_file()]
        raise UsageError(
            "tokenizer-missing",
            f"{path} is an LLM, so it needs its tokenizer. Add --tokenizer {beside[0] if beside else 'PATH'}",
        )
    return Model(
        name=name,
        path=path,
        program=program,
        backend=backend,
        quantization=quantization,
        weights=weights,
        tokenizer=own_tokenizer,
        default_prompt=info.default_prompt if info else None,
        example_inputs=companions.get(INPUTS),
        example_outputs=companions.get(OUTPUTS),
        provenance=dict(info.provenance) if info else {},
        problems=problems + delegation.problems(program, options.method, options.backend),
    )


def save(model: Model, path: Path) -> Model:
    """Copy the model to `path`, with its tokenizer, examples and weights beside it; return the copy."""

    def copy(source: Path, target: Path) -> Path:
        with storage.replacing(target) as part:
            shutil.copyfile(source, part)
        return target

    def beside(source: Path | None, ending: str) -> Path | None:
        return copy(source, companion(path, ending)) if source else None

    if (names := operator_names.beside(model.path)).is_file():
        copy(names, operator_names.beside(path))
    # The .pte comes last, so that whoever finds it finds the rest.
    return replace(
        model,
        weights=tuple(copy(file, companion(path, f"{i}.ptd")) for i, file in enumerate(model.weights)),
        tokenizer=beside(model.tokenizer, tokenizer_ending(model.tokenizer)) if model.tokenizer else None,
        example_inputs=beside(model.example_inputs, INPUTS),
        example_outputs=beside(model.example_outputs, OUTPUTS),
        path=copy(model.path, path),
    )


def companion(path: Path, ending: str) -> Path:
    return path.with_name(f"{path.stem}.{ending}")


def tokenizer_ending(path: Path) -> str:
    default = "tokenizer.json" if path.suffix == ".json" else "tokenizer.model"
    return next((name for name in tokenizer.NAMES if path.name.endswith(name)), default)


def _companions(path: Path, program: Program) -> dict[str, Path]:
    """The files beside the .pte whose hashes it holds. One left by another export does not count."""
    known = program.export_info.companions if program.export_info else {}
    files = {ending: companion(path, ending) for ending in (INPUTS, OUTPUTS, *tokenizer.NAMES)}
    return {
        ending: file
        for ending, file in files.items()
        if ending in known and file.is_file() and digests.digest(file) == known[ending]
    }
