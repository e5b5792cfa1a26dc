"""Our own runner: the host worker or one of our apps, through the job and reply protocol."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from orchestrator import parse
from orchestrator.base import digests, metrics, runtime_log
from orchestrator.base.errors import DeviceError, TransientError, UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Failure, Job, Reply, Window
from orchestrator.devices import App, Device, ModelKind
from orchestrator.export import joined_weights
from orchestrator.export.model import Model
from orchestrator.options import BinaryOptions, Options, declared, quality
from orchestrator.runners import launch_hold, refusals
from orchestrator.runners.base import (
    IN_A_SHELL,
    IN_AN_APP,
    Counts,
    Findings,
    Outcome,
    Runner,
    drop_cache,
    model_findings,
    pushing,
)
from orchestrator.runners.llm_work import LlmWork
from orchestrator.runners.profiles.profiler import Profiler
from orchestrator.runners.scoring import Scorer
from orchestrator.runners.tensor_work import TensorWork

WIPE_BYTES = 64 << 20
"""More than the last-level cache of any phone, and of most computers."""
FIRST_LOAD_TIMEOUT_S = 1800.0
MEMORY_CALLS = 3
FAILURE_START, FAILURE_END = 500, 2100
"""Characters that are kept of a long failure. Android's ends in 2,048 of log, with the cause last."""

REMEDIES = {
    0x10: "An input's shape may not be one that the model takes.",
    0x12: "The inputs, or the tokenizer and the prompt, may not fit the model.",
    0x14: "The runtime lacks a kernel that the model uses. Export it for another backend, or bring a runtime "
    "that has it.",
    0x20: "The runtime lacks the model's backend, or one of its files. Export it for another backend.",
    0x21: "The device ran out of memory. Close other apps, or use a smaller model or context.",
    0x23: "The runtime cannot read this program. Export it again with this release's ExecuTorch.",
    0x30: "The delegate was made by another ExecuTorch. Export the model again with this release's.",
}


class AppRunner(Runner):
    name = "app"
    takes = frozenset(declared(Options).keys() - declared(BinaryOptions).keys())
    definitions: ClassVar[Mapping[str, str]] = {
        "process": IN_AN_APP,
        "load": "the program, its delegates and an LLM's tokenizer",
        "memory": "the peak resident, swapped and GPU memory of the process",
        "sampling": "greedy, and timed",
        "tokenizing": "timed with the prefill",
        "inputs": "made by pocketbench",
        "latency": "the median call of a round",
    }

    def __init__(self, options: Options, device: Device, model: Model | None) -> None:
        assert model is not None
        self._options, self._device, self._model = options, device, model
        self.generates = model.program.llm is not None
        self._kind = ModelKind(frozenset(model.program.backends), self.generates)
        self._support = refusals.check(options, self._kind, device)
        self._workload = (LlmWork if self.generates else TensorWork)(options, model, self._support)
        self._scorer = Scorer(options, model) if quality.wanted(options, self.generates) else None
        size_mb = parse.mb(sum(path.stat().st_size for path in model.files))
        delegated = bool(set(model.program.backends) - {"portable"})
        # Portable kernels take seconds for a call that a delegate does in milliseconds.
        self.patience_s = (60 + 2 * size_mb) * (1 if delegated else 5) * (1 + self.generates)
        self.hold_s = launch_hold.seconds(options, device.info)
        self._watch = digests.Watch()
        self._app: App
        self._job: Job

    def _weights(self, progress: Progress) -> Sequence[Path]:
        if len(files := self._model.weights) < 2 or not self._support.one_weights_file:
            return files
        with progress.task(f"Joining the weights of {self._model.name}"):
            return [joined_weights.joined(files)]

    def prepare(self, progress: Progress) -> Findings:
        options, model = self._options, self._model
        self._workload.get_ready(progress)
        if self._scorer:
            self._scorer.get_ready(progress)
        self._app = self._device.app(options, progress, self._kind)
        if (self.hold_s or self._scorer) and (options.apk or options.ipa):
            self._refuse_old_app()
        self.default_threads = None if options.threads else self._device.default_threads()
        threads = options.threads or self.default_threads
        files = [*model.files, model.tokenizer] if model.tokenizer else model.files
        with pushing(files, model, self._device) as self._watch:
            self._job = Job(
                model=self._device.put(model.path, progress),
                data_files=[self._device.put(path, progress) for path in self._weights(progress)],
                method=options.method or "forward",
                load_mode=options.load_mode,
                threads=threads,
            )
            send = self._device.lend if options.input_file else self._device.put
            self._job = self._workload.push(self._job, lambda path: send(path, progress))
            findings = model_findings(model.files, model)
        findings.settings["threads"] = threads
        findings.provenance |= {**self._app.provenance, **launch_hold.provenance(self.hold_s)}
        findings.provenance |= self._scorer.provenance if self._scorer else {}
        findings.provenance["app_build"] = self._app.build_id
        findings.refused = sorted({*self._support.refused, *self._device.settings_lacked()})
        if self._support.compiled_on_first_load & set(model.program.backends):
            with progress.task(f"{self._device.info.id}: compiling {model.name} on its first load"):
                timeout_s = max(FIRST_LOAD_TIMEOUT_S, self._timeout_s)
                loaded = self._execute(self._job, timeout_s, timed=True, iterations=0)
            if loaded.load_ns:
                findings.values[metrics.FIRST_LOAD_TIME.name] = parse.ms(loaded.load_ns)
        self._job = self._workload.calibrate(
            self._job, lambda job: self._execute(job, self._timeout_s), findings
        )
        return findings

    def round(self, counts: Counts) -> Outcome:
        options = self._options
        drop_cache(options, self._device, self._workload.loaded_files(self._job))
        reply = self._execute(
            self._job,
            counts.timeout_s,
            timed=True,
            warmup=counts.warmup,
            warmup_budget_ns=counts.warmup_budget_ns,
            iterations=counts.iterations,
            batch=counts.batch,
            budget_ns=counts.budget_ns,
            calling_threads=options.calling_threads,
            wipe_cache_bytes=WIPE_BYTES if options.wipe_cache else 0,
            sleep_before_run_ns=parse.ns(options.sleep_before_run),
            sleep_between_iterations_ns=parse.ns(options.sleep_between_iteration),
        )
        self._check_timed(reply, counts)
        self._workload.check_round(reply)
        if options.wipe_cache:
            # They would be the wiping buffer's as much as the model's.
            reply.peak_memory_bytes = reply.unreclaimable_memory_bytes = None
        if options.threads and reply.threads != options.threads:
            raise UnsupportedError(
                "threads-not-applied",
                f"The runtime did not confirm {options.threads} threads, so it may have used its default.",
                "Leave out --threads, or try another runtime build.",
            )
        return Outcome(reply=reply)

    def check_outputs(self) -> Findings | None:
        return self._workload.check_outputs(self._execute_into)

    def score(self, progress: Progress) -> Findings | None:
        def execute(into: Path, rounds: int, **fields: Any) -> Reply:
            load_mode = self._job.load_mode or ("mmap" if self.generates else None)
            return self._execute(self._job, rounds * self._timeout_s, into, load_mode=load_mode, **fields)

        def send(path: Path, private: bool) -> str:
            return (self._device.lend if private else self._device.put)(path, progress)

        return self._scorer.run(execute, send, progress) if self._scorer else None

    def run_windows(self, windows: Sequence[Window], gauge_every_ns: int, load: bool = True) -> Reply:
        job = self._job if load else Job(kind="probe")
        # The job's one sample warms the model up, and each window may overrun by two calls or generations.
        windows_s = parse.seconds(sum(window.duration_ns for window in windows))
        timeout_s = windows_s + 2 * len(windows) * self._timeout_s
        return self._execute(job, timeout_s, timed=True, windows=windows, gauge_every_ns=gauge_every_ns)

    def finish(self, folder: Path, progress: Progress) -> Findings:
        findings = Findings()
        if self._options.measure_memory:
            calls = 1 if self.generates else MEMORY_CALLS
            reply = self._execute(self._job, self._timeout_s, measure_memory=True, iterations=calls)
            samples = parse.reply_samples(reply)
            wanted = (metrics.LOAD_MEMORY.name, metrics.RUN_MEMORY.name)
            findings.values |= {name: samples[name][0] for name in wanted if name in samples}
        self._workload.finish(self._execute_into, folder, findings, progress)
        if self._options.profile or self._options.trace:
            profiled = self.profile(progress)
            findings.profile, findings.problems = profiled.profile, findings.problems + profiled.problems
        return findings

    def profile(self, progress: Progress) -> Findings:
        profiler = Profiler(self._options, self._model, self._support)
        return profiler.take(self._job, self._execute_into, lambda path: self._device.put(path, progress))

    def _refuse_old_app(self) -> None:
        """A ready app may be an old one. A probe with the shortest hold finds that out before any push."""
        reply = self._execute(Job(kind="probe"), self._timeout_s, launch_hold_ns=1 if self.hold_s else 0)
        if self._scorer and "score" not in reply.honoured:
            raise UnsupportedError(
                "quality-unsupported",
                "This build of the app is too old to measure quality. Use an app that this release built.",
            )

    def _execute_into(self, into: Path, extra_s: float = 0.0, **changes: Any) -> Reply:
        return self._execute(self._job, self._timeout_s + extra_s, into, **changes)

    @property
    def _timeout_s(self) -> float:
        return self._options.round_timeout or self.patience_s

    def _execute(
        self, job: Job, timeout_s: float, into: Path | None = None, *, timed: bool = False, **changes: Any
    ) -> Reply:
        """Only a job whose times are used is `timed`, and waits out the launch hold."""
        hold_s = self.hold_s if timed else 0.0
        own = {"threads": self.default_threads or job.threads, "launch_hold_ns": parse.ns(hold_s)}
        fresh = Job.model_validate(job.model_dump(exclude={"id"}) | own | changes)
        with self._watch.unchanged():
            reply = self._app.execute(fresh, timeout_s + hold_s, into or Path(tempfile.gettempdir()))
        if reply.status != "ok":
            raise explained(reply.error or Failure(stage="run", message="The runner gave no reason"))
        launch_hold.require_honoured(fresh, reply)
        return reply

    def _check_timed(self, reply: Reply, counts: Counts) -> None:
        """A reply that is whole JSON can still lack what was asked for."""
        series = [caller.samples_ns for caller in reply.callers] or [reply.samples_ns]
        taken = [len(reply.generations)] if self.generates else [len(samples) for samples in series]
        fewest = counts.iterations if counts.budget_ns is None else 1
        whole = len(taken) == (self._options.calling_threads or 1) and fewest <= min(taken)
        if not (whole and reply.load_ns and (self.generates or reply.batch == counts.batch)):
            raise TransientError(
                "reply-unreadable", "The runner's reply lacks times that the job asked for. Run again."
            )


class ShellRunner(AppRunner):
    """Our app's own code on an Android phone without an install, in a process of the adb shell.

    The device picks its way in by `Options.runner`. Android schedules such a process differently from the
    app in front, so the name keeps the two series apart.
    """

    name = "shell"
    definitions: ClassVar[Mapping[str, str]] = {**AppRunner.definitions, "process": IN_A_SHELL}


def explained(failure: Failure) -> DeviceError:
    code = f" (ExecuTorch error {failure.code:#x})" if failure.code else ""
    remedy = REMEDIES.get(failure.code or 0, "`pocketbench doctor` checks the device and its app.")
    doing = {"load": "loading the model", "run": "running the model", "job": "reading the job"}
    text = failure.message.strip().rstrip(".")
    if reason := runtime_log.reason(text):  # A phone's app sends the end of its log as it is.
        text = reason
    if runtime_log.KERNEL_FAILED in text:
        remedy = "Change that layer of the model, or what it is given, to a form that the kernel takes."
    if len(text) > FAILURE_START + FAILURE_END:
        text = f"{text[:FAILURE_START]} ... {text[-FAILURE_END:]}"
    return DeviceError(
        f"{failure.stage}-failed",
        f"The runner failed while {doing.get(failure.stage, 'saving its results')}{code}: {text}. {remedy}",
    )
