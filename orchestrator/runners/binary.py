"""--runner binary: any executable whose output `parse` reads, started afresh for each round."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from orchestrator.base import digests, downloads
from orchestrator.base.errors import DeviceError, UnsupportedError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.devices import Device
from orchestrator.export.model import Model
from orchestrator.options import BinaryOptions, Options, declared, flag, given
from orchestrator.results.rows import Row
from orchestrator.runners import outputs, refusals, third_party
from orchestrator.runners.base import (
    IN_A_SHELL,
    Counts,
    Findings,
    Outcome,
    Runner,
    drop_cache,
    model_findings,
    pushing,
)
from orchestrator.runners.binary_args import PLACEHOLDERS, Template
from orchestrator.runners.executable import Executable, tail

_OPTION_PLACEHOLDERS = {name: name for name in PLACEHOLDERS} | {"prompt_file": "prompt"}
_COUNTS = ("prompt_tokens", "max_new_tokens", "context_length", "iter", "warmup")


class BinaryRunner(Runner):
    name = "binary"
    takes = third_party.EVERY_RUNNER.union(
        third_party.OF_THE_EXPORT, declared(BinaryOptions), _OPTION_PLACEHOLDERS, {"cold"}
    )
    definitions: ClassVar[Mapping[str, str]] = {"process": IN_A_SHELL}
    takes_counts = False
    needs_program = False

    def __init__(self, options: Options, device: Device, model: Model | None) -> None:
        self.check_options(options)
        self._options, self._device, self._model = options, device, model
        self._executable = Executable(options, device)
        self._template = Template(options.args or "")
        self._refuse_options()
        refusals.check_settings(options, device)
        self._values = self._given_values()
        self._reader = third_party.Reader(self._executable.name)
        self._loaded: list[str] = []
        self._watch = digests.Watch()
        self._last: list[Row] = []

    @classmethod
    def check_options(cls, options: Options) -> None:
        if options.binary is None or options.args is None:
            raise UsageError(
                "bad-option",
                "--runner binary needs --binary and --args, as in: --binary llama-bench --args '-m {model} "
                "-o json'",
            )

    def _refuse_options(self) -> None:
        options, names = self._options, self._template.names
        if "model" not in names:
            raise UsageError(
                "bad-args", "--args has no {model}, so the program would not get the model. Add it."
            )
        honoured = {*declared(BinaryOptions), "cold", *third_party.OF_THE_EXPORT} | {
            o for o, name in _OPTION_PLACEHOLDERS.items() if name in names
        }
        advice = {
            o: f"Put {{{name}}} in --args, where the program takes it."
            for o, name in _OPTION_PLACEHOLDERS.items()
        }
        third_party.refuse_others(options, honoured, advice)
        for name in ("context_length", "compute_units", "calibration"):
            if self._model is None and name in given(options) and name not in names:
                raise UnsupportedError(
                    "option-unsupported",
                    f"{flag(name)} applies to an export, and this model is used as it is. Set it in --args.",
                )
        if self._model and self._model.weights and "weights" not in names:
            raise UsageError("bad-args", "The model's weights are in another file. Put {weights} in --args.")

    def _given_values(self) -> dict[str, Any]:
        """For each placeholder but the model and the threads: a number, a text, or local files."""
        options, model, names = self._options, self._model, self._template.names
        tokenizer = (model and model.tokenizer) or options.tokenizer
        values: dict[str, Any] = {name: getattr(options, name) for name in (*_COUNTS, "method")}
        values["tokenizer"] = (tokenizer,) if tokenizer else None
        values["weights"] = (model.weights if model else options.weights) or None
        values["prompt"] = third_party.prompt(options, model) if "prompt" in names else None
        if model and model.program.llm:
            values["context_length"] = model.program.llm.max_context_len
        for name in sorted(names & values.keys()):
            if values[name] is None:
                raise UsageError(
                    "bad-args", f"--args holds {{{name}}}, but {flag(name)} is not given. Add it."
                )
        if isinstance(tokenizer, str) and not downloads.is_url(tokenizer) and not Path(tokenizer).is_file():
            raise UsageError("bad-option", f"--tokenizer {tokenizer} is not a file. Name the file itself.")
        return {name: value for name, value in values.items() if name in names}

    def prepare(self, progress: Progress) -> Findings:
        options, device = self._options, self._device
        values = {"model": (self._model.path if self._model else options.model,), **self._values}
        settings = {name: value for name, value in values.items() if name in _COUNTS}
        if "threads" in self._template.names:
            self.default_threads = None if options.threads else device.default_threads()
            settings["threads"] = options.threads or self.default_threads or 1
        local = {
            name: [downloads.local_path(str(source), progress) for source in values.get(name, ())]
            for name in ("model", "weights", "tokenizer")
        }
        model_files, program = [*local["model"], *local["weights"]], self._executable.files
        with pushing([*model_files, *local["tokenizer"], *program], self._model, device) as self._watch:
            self._loaded = []
            for name, paths in local.items():
                pushed = [device.put(path, progress) for path in paths]
                values[name] = ",".join(pushed)
                self._loaded += pushed
            self._executable.push(progress)
            findings = model_findings(model_files, self._model)
            findings.provenance["binary_hash"] = digests.combined(program)
        self._filling = values | {"threads": settings.get("threads")}
        findings.problems += outputs.failed_export(self._model)
        findings.settings |= settings
        findings.refused = sorted(device.settings_lacked())
        return findings

    def round(self, counts: Counts) -> Outcome:
        drop_cache(self._options, self._device, self._loaded)
        threads = self.default_threads or self._filling["threads"]
        arguments = self._template.fill(self._filling | {"threads": threads})
        with self._watch.unchanged():
            done = self._executable.run(arguments, counts.timeout_s)
        # Some programs print their result, and others log it.
        if not (rows := self._reader.rows([done.stdout, done.stderr])):
            raise DeviceError(
                "output-unreadable",
                f"{self._executable.name} printed no result that `pocketbench parse` reads. Check --args; "
                f"your own program can print a CSV with the columns metric and value.{tail(done)}",
            )
        self._last = rows
        return Outcome(samples=third_party.samples(rows), problems=self._reader.new_problems())

    def finish(self, folder: Path, progress: Progress) -> Findings:
        return third_party.reported(self._last)
