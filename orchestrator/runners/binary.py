"""--runner binary: any executable whose output `parse` reads, started afresh for each round."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from orchestrator.base import digests, downloads
from orchestrator.base.errors import DeviceError, UnsupportedError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.devices import Completed, Device
from orchestrator.export.model import Model
from orchestrator.formats import detect
from orchestrator.options import BinaryOptions, Options, declared, flag, given
from orchestrator.results.rows import Results, Row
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

MAX_LIBRARIES = 200
SHOWN_LINES = 8

_OPTION_PLACEHOLDERS = {name: name for name in PLACEHOLDERS} | {"prompt_file": "prompt"}
_COUNTS = ("prompt_tokens", "max_new_tokens", "context_length", "iter", "warmup")
_LIBRARY = re.compile(r".+\.so(\.\d+)*")
_UNLINKED = re.compile(r"CANNOT LINK EXECUTABLE|error while loading shared libraries|Library not loaded")
_FOREIGN = re.compile(r"\bsh: .*(not executable: |Exec format error|No such file or directory)")

# On a phone each pushed file has a folder of its own, but programs look for their plug-ins beside themselves.
# The links are made for each round, since cases that take turns may give one program different libraries.
_BESIDE_ITS_LIBRARIES = """folder=${1%/*}; program=$1; shift
for link in "$folder"/*; do [ -L "$link" ] && rm "$link"; done
while [ "$1" != -- ]; do ln -s "$1" "$folder/" || exit; shift; done; shift
LD_LIBRARY_PATH=$folder${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$program" "$@"
"""


class BinaryRunner(Runner):
    name = "binary"
    takes = third_party.EVERY_RUNNER.union(
        third_party.OF_THE_EXPORT, declared(BinaryOptions), _OPTION_PLACEHOLDERS, {"cold"}
    )
    definitions: ClassVar[Mapping[str, str]] = {"process": IN_A_SHELL}
    takes_counts = False
    needs_program = False

    def __init__(self, options: Options, device: Device, model: Model | None) -> None:
        if options.binary is None or options.args is None:
            raise UsageError(
                "bad-option",
                "--runner binary needs --binary and --args, as in: --binary llama-bench --args '-m {model} "
                "-o json'",
            )
        if device.info.platform == "ios":
            raise UnsupportedError(
                "option-unsupported", "iOS cannot run a plain executable. Use --runner app."
            )
        if not options.binary.is_file():
            raise UsageError(
                "bad-option", f"--binary {options.binary} is not a file. Give the executable's path."
            )
        self._options, self._device, self._model, self._binary = options, device, model, options.binary
        self._template = Template(options.args)
        self._refuse_options()
        refusals.check_settings(options, device)
        self._libraries = _libraries(options.library)
        self._values = self._given_values()
        self._argv: list[str] = []
        self._loaded: list[str] = []
        self._watch = digests.Watch()
        self._last: list[Row] = []
        self._warned: set[str] = set()

    def _refuse_options(self) -> None:
        options, names = self._options, self._template.names
        if "model" not in names:
            raise UsageError(
                "bad-args", "--args has no {model}, so the program would not get the model. Add it."
            )
        honoured = {"binary", "args", "cold", *third_party.OF_THE_EXPORT} | {
            o for o, name in _OPTION_PLACEHOLDERS.items() if name in names
        }
        advice = {
            o: f"Put {{{name}}} in --args, where the program takes it."
            for o, name in _OPTION_PLACEHOLDERS.items()
        }
        if self._device.info.platform == "android":
            honoured.add("library")
        advice["library"] = "On the host the program runs in place: set LD_LIBRARY_PATH, or its like."
        third_party.refuse_others(options, honoured, advice)
        for name in ("context_length", "compute_units"):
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
        values: dict[str, Any] = {name: getattr(options, name) for name in _COUNTS}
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
        model_files, program = [*local["model"], *local["weights"]], [self._binary, *self._libraries]
        with pushing([*model_files, *local["tokenizer"], *program], self._model, device) as self._watch:
            self._loaded = []
            for name, paths in local.items():
                pushed = [device.put(path, progress) for path in paths]
                values[name] = ",".join(pushed)
                self._loaded += pushed
            self._argv = [device.put(self._binary, progress, executable=True)]
            if device.info.platform == "android":
                libraries = [device.put(path, progress) for path in self._libraries]
                self._argv = ["sh", "-c", _BESIDE_ITS_LIBRARIES, "sh", *self._argv, *libraries, "--"]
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
        try:
            with self._watch.unchanged():
                done = self._device.command([*self._argv, *arguments], counts.timeout_s)
        except DeviceError as error:
            if error.id != "app-hung":
                raise
            raise DeviceError(  # The device would name the shell that starts it.
                error.id,
                f"{self._binary.name} was killed after {counts.timeout_s:.0f} s on {self._device.info.name}. "
                "Give it less work in --args, or raise --round-timeout.",
            ) from None
        if done.exit_code:
            raise self._failure(done)
        results = self._read(done)
        self._last = third_party.measured(results, self._binary.name)
        problems = [problem for problem in results.problems if problem.id not in self._warned]
        self._warned |= {problem.id for problem in results.problems}
        return Outcome(samples=third_party.samples(self._last), problems=tuple(problems))

    def finish(self, folder: Path, progress: Progress) -> Findings:
        """What the program says that it did."""
        findings = Findings()
        for row in self._last:
            findings.settings = row.settings | findings.settings
            if "runtime_version" in row.provenance:
                findings.provenance["runtime_version"] = row.provenance["runtime_version"]
        return findings

    def _read(self, done: Completed) -> Results:
        """Some programs print their result, and others log it."""
        for text in (done.stdout, done.stderr):
            try:
                return detect.read_text(text, f"the output of {self._binary.name}")
            except UsageError as error:
                if error.id != "format-unknown":
                    raise DeviceError("output-unreadable", error.message) from None
        raise DeviceError(
            "output-unreadable",
            f"{self._binary.name} printed no result that `pocketbench parse` reads. Check --args; your own "
            f"program can print a CSV with the columns metric and value.{_tail(done)}",
        )

    def _failure(self, done: Completed) -> DeviceError:
        name, where = self._binary.name, self._device.info.name
        if _UNLINKED.search(done.stderr):
            remedy = "Give it with --library" if self._device.info.platform == "android" else "Install it"
            return DeviceError(
                "library-missing", f"{name} needs a library that {where} lacks. {remedy}.{_tail(done)}"
            )
        if _FOREIGN.search(done.stderr.partition("\n")[0]):
            return DeviceError(
                "binary-not-executable", f"{where} cannot run {name}. Build it for that device.{_tail(done)}"
            )
        signal = -done.exit_code if done.exit_code < 0 else done.exit_code - 128
        how = f"was ended by signal {signal}" if 0 < signal < 32 else f"ended with code {done.exit_code}"
        remedy = (
            "It may have run out of memory"
            if signal == 9
            else "Check --args, and that it can read this model"
        )
        return DeviceError("binary-failed", f"{name} {how} on {where}. {remedy}.{_tail(done)}")


def _tail(done: Completed) -> str:
    lines = [line for line in (done.stderr.strip() or done.stdout)[-8000:].splitlines() if line.strip()]
    return "".join(f"\n  {line[:300]}" for line in lines[-SHOWN_LINES:])


def _libraries(paths: tuple[Path, ...]) -> list[Path]:
    found: dict[str, Path] = {}
    for path in paths:
        inside = sorted(p for p in path.iterdir() if _LIBRARY.fullmatch(p.name)) if path.is_dir() else [path]
        if not any(library.is_file() for library in inside):
            raise UsageError(
                "bad-option", f"--library {path} is neither a file nor a folder of .so files. Check it."
            )
        found |= {library.name: library for library in inside if library.is_file()}
    if len(found) > MAX_LIBRARIES:
        raise UsageError(
            "bad-option", f"--library names more than {MAX_LIBRARIES} files. Give only those needed."
        )
    return list(found.values())
