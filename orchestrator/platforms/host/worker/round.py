"""One round inside a worker process, in the steps of `base.protocol`."""

from __future__ import annotations

import gc
import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter_ns
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import ValidationError

from orchestrator import parse
from orchestrator.base import protocol
from orchestrator.base.protocol import Caller, Failure, Job, Reply
from orchestrator.platforms.host import memory
from orchestrator.platforms.host.logs import last_lines
from orchestrator.platforms.host.worker import outputs, runtime, scoring, timing, windows

T = TypeVar("T")
WIPE_STRIDE = 32


def answer(text: bytes, build_id: str, folder: Path, log: runtime.Log, barrier: Callable[[], int]) -> Reply:
    """Do the job in `text`. A calling thread waits at `barrier`, which returns the time of its release."""
    gc.disable()
    fields = json.loads(text)
    blank = Reply(
        version=protocol.VERSION,
        job_id=fields["id"],
        build_id=build_id,
        status="ok",
        runtime_version=runtime.VERSION,
        backends=runtime.backends(),
    )
    round_ = Round(blank.model_copy(deep=True), folder, log, barrier)
    try:
        with runtime.failures():
            return round_.run(_read_job(fields))
    except (runtime.RuntimeFailure, OSError, MemoryError) as error:
        message = "; ".join(filter(None, (str(error) or "out of memory", last_lines(log.since(0)))))
        blank.status = "error"
        blank.error = Failure(stage=round_.stage, message=message, code=getattr(error, "code", None))
        return blank


def _read_job(fields: dict[str, Any]) -> Job:
    if (version := fields.get("version", protocol.VERSION)) != protocol.VERSION:
        raise runtime.RuntimeFailure(f"the job has version {version}, and this runner {protocol.VERSION}")
    try:
        return Job.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise runtime.RuntimeFailure(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


class Round:
    job: Job

    def __init__(self, reply: Reply, folder: Path, log: runtime.Log, barrier: Callable[[], int]) -> None:
        self.reply, self.folder, self.log, self.barrier = reply, folder, log, barrier
        self.stage: Literal["job", "load", "run", "profile", "save"] = "job"
        self.started_ns = perf_counter_ns()

    def run(self, job: Job) -> Reply:
        self.job = job
        self.reply.environment.cpus_allowed = memory.status_field("Cpus_allowed_list")
        self.reply.honoured = sorted(job.model_fields_set)
        timing.wait_until(self.started_ns + job.launch_hold_ns)
        if job.kind == "probe":
            self.reply.phases = windows.run(job.windows)
            return self.reply
        self.reply.threads = runtime.set_threads(job.threads)
        _rehearse()
        self.log.clear()
        self.meter = memory.Meter()
        self.wipe = np.ones(job.wipe_cache_bytes, np.uint8)[::WIPE_STRIDE]
        if job.kind == "llm":
            self._llm()
        elif job.kind == "score":
            self._score()
        else:
            self._tensors()
            self.meter.report(self.reply)
        return self.reply

    def _tensors(self) -> None:
        job, reply = self.job, self.reply
        inputs = [scoring.read_input(each) for each in job.inputs]
        program, method = self._load_method()
        if not job.iterations:
            return
        self.stage = "run"
        calls = timing.Calls(method, inputs)
        reply.first_ns = calls.time()
        reply.first_outputs = outputs.summarize(calls.outputs)
        self._warm_up(calls.time)
        released = self._pause()
        start = perf_counter_ns()
        samples = self._sample(lambda: calls.time(job.batch))
        end = perf_counter_ns()
        self._note_run_memory()
        reply.phases += windows.run(job.windows, partial(windows.calling, calls, job.batch))
        reply.batch = job.batch
        if job.calling_threads:
            reply.callers = [Caller(samples_ns=samples, start_ns=start - released, end_ns=end - released)]
        else:
            reply.samples_ns = samples
        self.stage = "save"
        reply.last_outputs = outputs.summarize(
            calls.outputs, self.folder if job.save_outputs else None, job.id
        )
        self.stage = "profile"
        if job.profile and program.write_etdump(self.folder / f"{job.id}.etdump"):
            reply.profile_file = f"{job.id}.etdump"

    def _score(self) -> None:
        job = self.job
        if job.score is None:
            raise runtime.RuntimeFailure("a score job needs its `score` settings")
        _program, method = self._load_method()  # The method borrows the program's bytes.
        self.stage = "run"
        values, self.reply.samples_ns = scoring.run(method, job.inputs, job.score)
        self.stage = "save"
        self.reply.last_outputs = outputs.summarize(values, self.folder, job.id)

    def _load_method(self) -> tuple[runtime.Program, Any]:
        job = self.job
        # Here `file` keeps a whole copy of the model in memory, unlike a phone's, so the default is to map.
        mode = job.load_mode or "mmap"

        def load() -> tuple[runtime.Program, Any]:
            program = runtime.Program(job.model, job.data_files, mode, etdump=job.profile)
            return program, program.native.load_method(job.method)

        return self._load(load, mode)

    def _llm(self) -> None:
        job, settings = self.job, self.job.llm
        if settings is None:
            raise runtime.RuntimeFailure("an LLM job needs its `llm` settings")
        if job.calling_threads:
            raise runtime.RuntimeFailure("--calling-threads is for tensor models; leave it out")
        if job.media and job.load_mode not in (None, "file"):
            raise runtime.RuntimeFailure("the host always reads a multimodal LLM; use --load-mode file")
        if job.load_mode == "file" and not job.media:
            raise runtime.RuntimeFailure("the host always maps an LLM; use --load-mode mmap or mlock")
        leading = _leading_inputs(job.media) if job.media else []

        def load() -> tuple[runtime.Llm, Callable[[], None]]:
            runner = runtime.MultimodalLlm if job.media else runtime.Llm
            llm = runner(job.model, settings.tokenizer, job.data_files)
            return llm, llm.load(self.log)

        llm, confirm = self._load(load, job.load_mode or "mmap")
        if isinstance(llm, runtime.MultimodalLlm):
            llm.leading = leading
        confirm()
        time.sleep(0.002)  # A load that the runtime has put off must fall into a later millisecond.
        self.stage = "run"
        if job.iterations:
            self._warm_up(lambda: timing.generate(llm, settings).end_ns)
            self._pause()
            self.reply.generations = self._sample(lambda: timing.generate(llm, settings))
            self._note_run_memory()
            self.reply.phases += windows.run(job.windows, partial(windows.generating, llm, settings))
        self.meter.report(self.reply)
        # Only a generation gives the runtime's stats, so a round that only loads makes one token, unrecorded.
        one_token = settings.model_copy(update={"max_new_tokens": 1})
        generations = self.reply.generations or [timing.generate(llm, one_token)]
        self.stage = "load"
        llm.check_load_time(generations[0].stats or {})

    def _load(self, load: Callable[[], T], mode: str) -> T:
        self.stage = "load"
        runtime.prepare_mode(mode, [self.job.model, *self.job.data_files])
        before = self.meter.resident()
        start = perf_counter_ns()
        loaded = load()
        self.reply.load_ns = perf_counter_ns() - start
        self.reply.phases = [windows.load(self.reply.load_ns)] if self.job.windows else []
        self.reply.launch_to_load_ns = start - self.started_ns
        self.resident_after_load = self.meter.resident()
        if self.job.measure_memory:
            self.reply.load_memory_bytes = self.resident_after_load - before
        return loaded

    def _note_run_memory(self) -> None:
        resident = self.meter.resident()
        if self.job.measure_memory:
            self.reply.run_memory_bytes = resident - self.resident_after_load

    def _warm_up(self, once: Callable[[], int]) -> None:
        start = perf_counter_ns()
        for _ in range(self.job.warmup):
            if _spent(start, self.job.warmup_budget_ns):
                return
            self.reply.warmup_ns.append(once())

    def _pause(self) -> int:
        """Wait for the other calling threads and then as the job asks. Returns the time of the release."""
        job = self.job
        pause = job.sleep_before_run_ns + (job.sleep_before_profile_ns if job.profile else 0)
        released = pause + (self.barrier() if job.calling_threads else perf_counter_ns())
        timing.wait_until(released)
        return released

    def _sample(self, once: Callable[[], T]) -> list[T]:
        job, samples = self.job, []
        faults = memory.major_faults()
        start = perf_counter_ns()
        while True:
            if self.wipe.size:
                self.wipe += 1
            samples.append(once())
            if len(samples) == job.iterations or _spent(start, job.budget_ns):
                break
            if job.sleep_between_iterations_ns:
                time.sleep(parse.seconds(job.sleep_between_iterations_ns))
                if _spent(start, job.budget_ns):
                    break
        if faults is not None:
            self.reply.environment.major_faults = (memory.major_faults() or 0) - faults
        return samples


def _leading_inputs(media: protocol.Media) -> list[Any]:
    text = [runtime.multimodal_input("text", media.text_before)] if media.text_before else []
    return [*text, runtime.multimodal_input(media.kind, scoring.read_input(media.tensor))]


def _rehearse() -> None:
    """Page in the code of Python, NumPy and PyTorch that a round uses, lest it count as the model's.

    Loading an LLM ends in a C++ exception, and a process's first one is slow. So one is thrown here.
    """
    outputs.summarize([runtime.tensor(bytes(4), "float32", [1])])
    with suppress(RuntimeError):
        runtime.Program("", (), "mmap")


def _spent(start: int, budget_ns: int | None) -> bool:
    return budget_ns is not None and perf_counter_ns() - start >= budget_ns
