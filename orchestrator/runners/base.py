"""The Runner interface. A runner is bound to one model on one device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from orchestrator import parse
from orchestrator.base import digests, metrics
from orchestrator.base.errors import UnsupportedError, UsageError
from orchestrator.base.power import unavailable
from orchestrator.base.problems import Problem
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Reply, Window
from orchestrator.devices import Device
from orchestrator.export import pte
from orchestrator.export.model import Model
from orchestrator.options import Options
from orchestrator.platforms import HOST
from orchestrator.results.record import QualityRecord

IN_AN_APP, IN_A_SHELL = "an app in front", "a shell process"
"""The two kinds of `process`. They differ only on a phone."""


@dataclass(frozen=True, kw_only=True)
class Counts:
    """How long one round is. The fields mean what they do in `protocol.Job`."""

    warmup: int = 0
    warmup_budget_ns: int | None = None
    iterations: int = 1
    batch: int = 1
    budget_ns: int | None = None
    timeout_s: float = 600.0


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A round that succeeded: our reply in ns, or an outside program's figures, already normalized."""

    reply: Reply | None = None
    samples: dict[str, list[float]] = field(default_factory=dict)
    """By metric label."""
    problems: tuple[Problem, ...] = ()


@dataclass(kw_only=True)
class Findings:
    """What a runner learns outside the timed rounds."""

    settings: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, str] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    """Metrics that are measured once, by label."""
    quality: QualityRecord | None = None
    backend: str | None = None
    quantization: str | None = None
    """These two label the case's rows, where only a program's output shows them. Its series stays."""
    profile: dict[str, Any] | None = None
    stateless: bool | None = None
    refused: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


class Runner(ABC):
    """Its constructor refuses what it cannot honour, with `UsageError`, and touches no device."""

    name: ClassVar[str]
    takes: ClassVar[frozenset[str]] = frozenset()
    """The names of the options that it honours for some model and device."""
    definitions: ClassVar[Mapping[str, str]] = {}
    """What its figures mean: a phrase for each aspect. Runners that agree in an aspect use the same words.

    The aspects are `process`, `load` and `memory`; `sampling` and `tokenizing` for an LLM; and `inputs` and
    `latency` for a tensor model. A runner leaves out what it does not measure, or cannot know.
    """
    reports: ClassVar[tuple[metrics.Metric, ...] | None] = None
    """The metrics of ours that its program can give, where they are the same for every model."""
    takes_counts: ClassVar[bool] = True
    """Whether the host sizes its rounds from a pilot. If not, only `Counts.timeout_s` applies."""
    needs_program: ClassVar[bool] = True
    """If not, a model file of another framework is passed through as it is."""
    generates = False
    """Whether a sample is a whole generation rather than a call."""
    patience_s = 600.0
    """How long a round may take before any has shown how long one does."""
    hold_s = 0.0
    """How long each round waits after its launch. The runner adds this to `Counts.timeout_s`."""
    default_threads: int | None = None
    """Set by `prepare` where the user named no count. The scheduler may lower it for the later rounds."""

    def __init__(self, options: Options, device: Device, model: Model | None) -> None:  # noqa: B027
        """`model` is None only where `needs_program` is not set."""

    @classmethod  # noqa: B027
    def check_options(cls, options: Options) -> None:
        """Raise for what it would refuse on any device, and whatever an export gave."""

    @abstractmethod
    def prepare(self, progress: Progress) -> Findings:
        """Install and push. Called with the device locked, and again after the device was lost."""

    @abstractmethod
    def round(self, counts: Counts) -> Outcome:
        """One fresh process. A failure raises `DeviceError`, and never gives a number."""

    def check_outputs(self) -> Findings | None:
        """Whether the model computes what it should. None if there is nothing to check that by."""
        return None

    def score(self, progress: Progress) -> Findings | None:
        """Measure the model's quality. None if that was not asked for."""
        return None

    def run_windows(self, windows: Sequence[Window], gauge_every_ns: int, load: bool = True) -> Reply:
        """One fresh process that keeps these windows. Without `load` it has no model, and only idles."""
        raise unavailable(f"--runner {self.name} keeps no idle and working windows", "Use --runner app.")

    def finish(self, folder: Path, progress: Progress) -> Findings:
        """The rounds that must not disturb the timed ones: outputs, memory, the profile."""
        return Findings()

    def profile(self, progress: Progress) -> Findings:
        """One profiled round, or else a problem that says why there is none."""
        message = f"--runner {self.name} does not time single operators. Only our own app and the host do."
        return Findings(problems=[Problem("profile-unavailable", "skipped", message)])


@contextmanager
def pushing(paths: Sequence[Path], model: Model | None, device: Device) -> Iterator[digests.Watch]:
    """Push and hash these files in the block, so that the hashes are of the bytes that will run.

    Yields what each round must still watch: a phone has its own copies, but the host uses the files in place.
    """
    if gone := [path for path in paths if not path.is_file()]:
        raise UsageError("file-missing", f"{gone[0]} is not a file. Check the path.")
    watch = digests.Watch(paths)
    with watch.unchanged():
        # The case got its labels from the file as it was when the run began. As text, a NaN equals itself.
        if model:
            now = pte.read(model.path)
            if repr(now if model.program.llm else replace(now, llm=None)) != repr(model.program):
                raise digests.changed(model.path)
        yield watch if device.info.platform == HOST else digests.Watch()


def model_findings(paths: Sequence[Path], model: Model | None) -> Findings:
    return Findings(
        provenance={**(model.provenance if model else {}), "model_hash": digests.combined(paths)},
        values={metrics.MODEL_SIZE.name: parse.mb(sum(path.stat().st_size for path in paths))},
        problems=list(model.problems if model else ()),
    )


def drop_cache(options: Options, device: Device, paths: Sequence[str]) -> None:
    if options.cold and not device.drop_page_cache(paths):
        advice = (
            "Keep the model in a file of your own on a disk, or leave"
            if device.info.platform == HOST
            else "Leave"
        )
        raise UnsupportedError(
            "cold-refused",
            f"{device.info.name} did not drop its page cache, so the load would be a warm one.",
            f"{advice} out --cold.",
        )
