"""What the runners of other frameworks share. Each of them describes only its own program."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from orchestrator.base import digests, downloads, metrics
from orchestrator.base.errors import DeviceError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.devices import Completed, Device
from orchestrator.export.model import Model
from orchestrator.options import BinaryOptions, Options, declared, runner_choice
from orchestrator.results.rows import Row
from orchestrator.runners import binary_args, executable, refusals, third_party
from orchestrator.runners.base import Counts, Findings, Outcome, Runner, drop_cache, model_findings, pushing
from orchestrator.runners.llm_request import DEFAULT_NEW_TOKENS

EVERY_TOOL = third_party.EVERY_RUNNER.union(declared(BinaryOptions), {"threads"})
"""The options that all these runners take."""
DEFAULT_PROMPT_TOKENS = 128

_COUNTS = {
    "threads": "threads",
    "prompt_tokens": "prompt tokens",
    "generated_tokens": "decoded tokens",
    "depth": "tokens of context",
}


@dataclass(frozen=True)
class Launch:
    """One process of a round."""

    arguments: Sequence[str]
    metric: metrics.Metric
    """What it is started for."""
    counts: Mapping[str, int]
    """What its output must say that it did, by the names of a row's settings."""


class Tool(Runner):
    takes_counts = False
    needs_program = False

    program: ClassVar[str]
    """Its makers' name for it."""
    published: ClassVar[str]
    """A sentence that says where to get it."""
    own_flags: ClassVar[Mapping[str, str]]
    """The flags that --args may not hold, as names between spaces, each with what to do instead."""
    too_coarse: ClassVar[tuple[metrics.Metric, ...]] = ()
    """It rounds these so much that all rounds could agree on a wrong value, so they are left out."""
    may_omit: ClassVar[tuple[str, ...]] = ()
    """The counts that not every build of it reports."""

    def __init__(self, options: Options, device: Device, model: Model | None) -> None:
        self.check_options(options)
        self._executable = executable.Executable(options, device)
        refusals.check_settings(options, device)
        self.options, self._device = options, device
        self.users_arguments = binary_args.words(options.args or "")
        self.prompt_tokens, self.new_tokens = token_counts(options)
        self._reader = third_party.Reader(self._executable.name)
        self._watch = digests.Watch()
        self._pushed = ""
        self._last: list[Row] = []

    @abstractmethod
    def launches(self, model: str, threads: int) -> list[Launch]:
        """The processes of one round. `model` is the file's path on the device."""

    @abstractmethod
    def log(self, done: Completed) -> str:
        """The part of its output that holds its results."""

    @classmethod
    def check_model(cls, path: Path) -> None:
        """Raise if the file is not a whole model of its kind."""

    @classmethod
    def check_options(cls, options: Options) -> None:
        path, remote = Path(options.model), downloads.is_url(options.model)
        if runner_choice.runner_of(options.model) != cls.name or not (remote or path.is_file()):
            ending = next(ending for ending, name in runner_choice.BY_ENDING.items() if name == cls.name)
            raise UsageError(
                "file-missing" if runner_choice.runner_of(options.model) == cls.name else "bad-option",
                f"--runner {cls.name} needs the path or the URL of a {ending} file, and "
                f"{downloads.public(options.model)} is neither. Check the model.",
            )
        if options.binary is None:
            raise UsageError(
                "binary-missing",
                f"{Path(downloads.public(options.model)).name} runs under {cls.program}. Give --binary a "
                f"build of it for the device. {cls.published}",
            )
        cls._check_arguments(binary_args.words(options.args or ""))
        third_party.refuse_others(options, cls.takes, _ADVICE, instead="")
        executable.check(options)
        if not remote:
            cls.check_model(path)

    @classmethod
    def _check_arguments(cls, words: Sequence[str]) -> None:
        if any(f"{{{name}}}" in word for word in words for name in binary_args.PLACEHOLDERS):
            raise UsageError(
                "bad-args",
                f"--runner {cls.name} writes the program's arguments itself, and --args only adds to them. "
                "Leave the placeholders out, or add --runner binary.",
            )
        for given in (word.partition("=")[0] for word in words if word.startswith("-")):
            for names, remedy in cls.own_flags.items():
                if given.lstrip("-").replace("-", "_") in names.split():
                    raise UsageError(
                        "bad-args", f"--args holds {given}, which --runner {cls.name} decides. {remedy}."
                    )

    def prepare(self, progress: Progress) -> Findings:
        options, device, program = self.options, self._device, self._executable
        self.default_threads = None if options.threads else device.default_threads()
        path = downloads.local_path(options.model, progress)
        if downloads.is_url(options.model):
            self.check_model(path)
        with pushing([path, *program.files], None, device) as self._watch:
            program.push(progress)
            program.check_starts()  # Before the model, which may take minutes to push.
            self._pushed = device.put(path, progress)
            findings = model_findings([path], None)
            findings.provenance["binary_hash"] = digests.combined(program.files)
        findings.settings["threads"] = self._threads
        if self.generates:
            findings.settings |= dict.fromkeys(("prompt_tokens", "depth"), self.prompt_tokens)
            findings.settings |= dict.fromkeys(("max_new_tokens", "generated_tokens"), self.new_tokens)
        findings.refused = sorted(device.settings_lacked())
        return findings

    @property
    def _threads(self) -> int:
        return self.options.threads or self.default_threads or 1

    def round(self, counts: Counts) -> Outcome:
        drop_cache(self.options, self._device, [self._pushed])
        rows = []
        for launch in self.launches(self._pushed, self._threads):
            with self._watch.unchanged():
                done = self._executable.run(launch.arguments, counts.timeout_s)
            found = self._reader.rows([self.log(done)])
            self._check_work(launch, found, done)
            rows += [row for row in found if metrics.ALL.get(row.metric) not in self.too_coarse]
        self._last = rows
        return Outcome(samples=third_party.samples(rows), problems=self._reader.new_problems())

    def _check_work(self, launch: Launch, rows: Sequence[Row], done: Completed) -> None:
        name = self._executable.name
        judged = [row for row in rows if row.metric == launch.metric.name and row.runner == self.name]
        if not judged:
            raise DeviceError(
                "output-unreadable",
                f"{name} printed no {launch.metric.name} as {self.program} does. Check that --binary is that "
                f"program.{executable.tail(done)}",
            )
        for row in judged:
            for count, asked in launch.counts.items():
                reported = row.settings.get(count, 0)
                if reported != asked and (reported or count not in self.may_omit):
                    raise DeviceError(
                        "work-differs",
                        f"{name} was asked for {asked:,} {_COUNTS[count]} and reported {reported or 'none'}, "
                        f"so its figures are of other work. Check that it is a recent {self.program}"
                        + (", and that the model's context holds all the tokens." if self.generates else "."),
                    )

    def finish(self, folder: Path, progress: Progress) -> Findings:
        """The labels and the settings that the program reported. Our names for the counts stay."""
        findings = third_party.reported(self._last)
        findings.settings = {name: value for name, value in findings.settings.items() if name not in _COUNTS}
        findings.backend = next((row.backend for row in self._last if row.backend), None)
        findings.quantization = next((row.quantization for row in self._last if row.quantization), None)
        return findings


def token_counts(options: Options) -> tuple[int, int]:
    """The tokens of the prompt, and the new ones with the first."""
    return options.prompt_tokens or DEFAULT_PROMPT_TOKENS, options.max_new_tokens or DEFAULT_NEW_TOKENS


def check_start(path: Path, magic: bytes, kind: str, offset: int = 0) -> None:
    """Raise unless the file has these bytes near its start, as every file of its kind does."""
    with path.open("rb") as file:
        if file.read(offset + len(magic))[offset:] != magic:
            raise UsageError(
                "bad-file",
                f"{path} does not begin as {kind} does. If it is a Git LFS pointer or a web page, download "
                "the model itself.",
            )


_LABELS = "The file and the program's output give the labels. Choose an accelerator with --args."
_ADVICE = {
    **dict.fromkeys(("backend", "quant"), _LABELS),
    **dict.fromkeys(("prompt", "prompt_file", "chat"), "Leave it out, and give an LLM --prompt-tokens."),
    "quality": "Its program does not return the model's answers. Leave it out.",
}
