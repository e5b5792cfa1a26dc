"""Runs a plan's exports at once, as far as cores and memory allow. Each has a thread and a child process."""

from __future__ import annotations

import contextvars
import math
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from orchestrator.base import polling
from orchestrator.base.errors import UsageError
from orchestrator.export import process, recipes, sources
from orchestrator.options import ExportOptions
from orchestrator.platforms.host import machine, memory

JOBS, MOST_JOBS = "POCKETBENCH_EXPORT_JOBS", 64
TENSOR_MODEL_BYTES = 3 << 30
"""For a model whose source cannot say. It covers PyTorch itself and about 100 million parameters."""
STOP_S = 5.0
"""A thread that is in the middle of a download is not waited for beyond this. Its child is idle."""


@dataclass(eq=False)
class Job:
    work: Callable[[], Any]
    memory_bytes: float
    """Infinite for a job that must run alone."""
    outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = field(default_factory=queue.SimpleQueue)


def memory_needed(options: ExportOptions) -> float:
    """An LLM of unknown size runs alone."""
    recipe = recipes.resolve(sources.parse(options.model), options)
    known = recipe.source.export_memory(recipe)
    return known or (math.inf if recipe.source.llm else TENSOR_MODEL_BYTES)


def most_at_once() -> int:
    if not (text := os.environ.get(JOBS)):
        return machine.usable_cpus()
    if text not in map(str, range(1, MOST_JOBS + 1)):
        raise UsageError("bad-option", f"{JOBS} must be a number from 1 to {MOST_JOBS}. Change or unset it.")
    return int(text)


@contextmanager
def running(jobs: Sequence[Job], in_time: Callable[[], bool]) -> Iterator[Callable[[Job], Any]]:
    """Yields a function that waits for a job's result, which is None if the time ran out before it began.

    When the block ends, for any reason, no export is running: the host may be timed next.
    """
    if (workers := min(len(jobs), most_at_once())) < 2:
        yield lambda job: job.work()
        return
    pool = _Pool(jobs, memory.available(), in_time)
    # The first thread takes over the caller's child, which may have imported PyTorch already.
    contexts = [contextvars.copy_context(), *(contextvars.Context() for _ in range(workers - 1))]
    threads = [threading.Thread(target=each.run, args=(pool.serve,), daemon=True) for each in contexts]
    try:
        for thread in threads:
            thread.start()
        with process.another_process():  # The caller may run a reference for --quality meanwhile.
            yield _result
    finally:
        pool.stop.set()
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(STOP_S)


def _result(job: Job) -> Any:
    value, error = polling.wait(job.outcome.get) or (None, None)
    if error:
        raise error
    return value


class _Pool:
    def __init__(self, jobs: Sequence[Job], free_bytes: int, in_time: Callable[[], bool]) -> None:
        self.stop = threading.Event()
        self._waiting, self._free_bytes, self._in_time = deque(jobs), free_bytes, in_time
        self._running: set[Job] = set()
        self._lock = threading.Lock()

    def serve(self) -> None:
        with process.one_process() as child, process.stopped_by(self.stop):
            while job := self._take(child):
                try:
                    job.outcome.put((job.work() if self._in_time() else None, None))
                except BaseException as error:  # noqa: BLE001  Raised again in the caller's thread.
                    if isinstance(error, process.Killed) and job.memory_bytes < math.inf:
                        job.memory_bytes = math.inf  # It may fit when it has the machine to itself.
                        self._waiting.append(job)
                    else:
                        job.outcome.put((None, error))
                with self._lock:
                    self._running.remove(job)

    def _take(self, child: process.Child) -> Job | None:
        """The next job, once there is room for it. One always runs, however large."""
        while not self.stop.is_set():
            with self._lock:
                if not self._waiting:
                    break
                needed = sum(job.memory_bytes for job in (*self._running, self._waiting[0]))
                if not self._running or needed <= self._free_bytes:
                    self._running.add(job := self._waiting.popleft())
                    return job
            child.close()  # It holds its last model, and the room is needed.
            self.stop.wait(polling.POLL_S)
        if self._running:
            child.close()
        return None
