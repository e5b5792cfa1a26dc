"""A job's idle and working windows in the host worker, as phases on the boot clock."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from orchestrator import parse
from orchestrator.base.protocol import LlmJob, Phase, Window
from orchestrator.platforms.host.power import boot_clock_ns
from orchestrator.platforms.host.worker import runtime, timing

Work = Callable[[Window, int], list[Phase]]
"""Fills a window until a moment."""


def run(windows: Sequence[Window], work: Work | None = None) -> list[Phase]:
    phases = []
    for index, window in enumerate(windows):
        start = boot_clock_ns()
        if window.kind == "idle" or work is None:
            time.sleep(parse.seconds(window.duration_ns))
            own = [Phase(name="idle", start_ns=start, end_ns=boot_clock_ns())]
        else:
            own = work(window, start + window.duration_ns)
        phases += [phase.model_copy(update={"window": index}) for phase in own]
    return phases


def load(load_ns: int) -> Phase:
    """To be called as the load ends."""
    end = boot_clock_ns()
    return Phase(name="load", start_ns=end - load_ns, end_ns=end)


def calling(calls: timing.Calls, batch: int, window: Window, until: int) -> list[Phase]:
    start, count = boot_clock_ns(), 0
    while count < window.at_least * batch or boot_clock_ns() < until:
        calls.time(batch)
        count += batch
    return [Phase(name="calls", start_ns=start, end_ns=boot_clock_ns(), count=count)]


def generating(llm: runtime.Llm, job: LlmJob, window: Window, until: int) -> list[Phase]:
    job = job.model_copy(update={"max_new_tokens": 1}) if window.kind == "prefill" else job
    phases: list[Phase] = []
    start = boot_clock_ns()
    while len(phases) < 2 * window.at_least or start < until:
        generation = timing.generate(llm, job)
        end, times = boot_clock_ns(), generation.callbacks_ns
        first = end - (times[-1] - times[0] if times else 0)
        phases.append(Phase(name="prefill", start_ns=start, end_ns=first))
        phases.append(Phase(name="decode", start_ns=first, end_ns=end, count=max(0, len(times) - 1)))
        start = end
    return phases
