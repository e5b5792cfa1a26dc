"""Checks of a round's shape: counts, budgets, pauses, threads and memory.

They hold on a slow or busy device: a time is only ever compared with a pause that the job asked for.
"""

from __future__ import annotations

import time

import numpy as np

from orchestrator import parse
from orchestrator.base.protocol import Job, Reply
from orchestrator.runners import profiles
from orchestrator.runners.conformance import expected
from orchestrator.runners.conformance.context import Bench, require, same

PAUSE_NS = parse.ns(0.4)
MANY = 1_000_000


def calls_made(reply: Reply) -> float:
    require(reply.last_outputs, "the reply has no last_outputs")
    return reply.last_outputs[0].abs_sum


def probe(bench: Bench) -> str:
    reply = bench.ok(Job(kind="probe"))
    same("a probe's times", (reply.load_ns, reply.first_ns, reply.samples_ns), (None, None, []))
    if reply.backends is not None and "xnnpack" in bench.support.delegates:
        require("XnnpackBackend" in reply.backends, f"XNNPACK is not among the backends {reply.backends}")
    return f"build {reply.build_id}" + (
        f", ExecuTorch {reply.runtime_version}" if reply.runtime_version else ""
    )


def counts(bench: Bench) -> str:
    reply = bench.ok(bench.counter(warmup=3, iterations=5))
    same("warm-up times and samples", (len(reply.warmup_ns), len(reply.samples_ns), reply.batch), (3, 5, 1))
    same("calls made", calls_made(reply), 1 + 3 + 5)
    require(reply.load_ns and reply.first_ns, "load_ns or first_ns is missing or zero")
    require(any(reply.samples_ns), "every sample is zero")
    same("unasked results", (reply.callers, reply.generations, reply.files()), ([], [], []))
    return "the model was called exactly as often as the job said"


def batches(bench: Bench) -> str:
    reply = bench.ok(bench.counter(warmup=2, iterations=3, batch=7))
    same("batch and samples", (reply.batch, len(reply.samples_ns)), (7, 3))
    same("calls made", calls_made(reply), 1 + 2 + 3 * 7)
    return "a sample covers `batch` calls"


def fresh_process(bench: Bench) -> str:
    for _ in range(2):
        reply = bench.ok(bench.counter())
        same("the call count at a round's first call", [o.abs_sum for o in reply.first_outputs], [1])
    return "no state passes from one round to the next"


def load_only(bench: Bench) -> str:
    reply = bench.ok(bench.counter(iterations=0, warmup=2))
    require(reply.load_ns, "load_ns is missing or zero")
    same("times after loading", (reply.first_ns, reply.warmup_ns, reply.samples_ns), (None, [], []))
    return "with no iterations, the round ends after loading"


def budgets(bench: Bench) -> str:
    reply = bench.ok(bench.counter(warmup=MANY, warmup_budget_ns=0, iterations=MANY, budget_ns=0))
    require(len(reply.warmup_ns) <= 1, f"{len(reply.warmup_ns)} warm-up calls were made with no time for any")
    same("samples with no time for any", len(reply.samples_ns), 1)
    same("calls made", calls_made(reply), 1 + len(reply.warmup_ns) + 1)
    return "budgets end the warm-up and the sampling, and one sample is always taken"


def sleeps(bench: Bench) -> str:
    bench.needs(sleep_before_run=1.0, sleep_between_iteration=1.0)
    job = bench.counter(
        iterations=MANY,
        budget_ns=PAUSE_NS * 3 // 2,
        sleep_before_run_ns=3 * PAUSE_NS,
        sleep_between_iterations_ns=PAUSE_NS,
    )
    start = time.monotonic_ns()
    reply = bench.ok(job)
    elapsed, taken = time.monotonic_ns() - start, len(reply.samples_ns)
    require(1 <= taken <= 3, f"{taken} samples fitted into a budget of one and a half sleeps")
    require(elapsed >= (3 + taken - 1) * PAUSE_NS, "the round took less time than its sleeps")
    require(min(reply.samples_ns[1:] or reply.samples_ns) < PAUSE_NS, "the sleeps are inside the timer")
    return "sleeps happen, outside the timer, and count towards the budget"


def launch_hold(bench: Bench) -> str:
    hold_ns = 5 * PAUSE_NS
    start = time.monotonic_ns()
    reply = bench.ok(bench.counter(launch_hold_ns=hold_ns))
    elapsed = time.monotonic_ns() - start
    require("launch_hold_ns" in reply.honoured, "the reply does not list launch_hold_ns as honoured")
    same("honoured keys that the job does not have", set(reply.honoured) - set(Job.model_fields), set())
    timed = (reply.load_ns or 0) + (reply.first_ns or 0) + sum(reply.samples_ns)
    require(elapsed >= hold_ns + timed, "the round took less time than its hold and its timed work")
    if reply.launch_to_load_ns is not None:
        require(reply.launch_to_load_ns >= hold_ns, "the load began within the hold")
    return "nothing is timed within the hold, and the reply says that it was honoured"


def clock(bench: Bench) -> str:
    job = bench.counter(iterations=MANY, batch=20, budget_ns=PAUSE_NS // 4)
    start = time.monotonic_ns()
    reply = bench.ok(job)
    elapsed, timed = time.monotonic_ns() - start, sum(reply.samples_ns)
    require(timed <= elapsed, f"the samples add up to {timed} ns, in a round that took {elapsed} ns")
    # Sampling back to back fills most of the budget; microseconds or Apple's ticks would fill 2.4% or less.
    require(timed >= PAUSE_NS // 4 // 25, f"back-to-back samples add up to {timed} of {PAUSE_NS // 4} ns")
    return "times are in nanoseconds"


def wipe_cache(bench: Bench) -> str:
    bench.needs(wipe_cache=True)
    reply = bench.ok(bench.counter(iterations=3, wipe_cache_bytes=expected.LARGE_BYTES))
    same("calls made", calls_made(reply), 1 + 3)
    if reply.peak_memory_bytes is not None:
        require(
            reply.peak_memory_bytes >= expected.LARGE_BYTES * 0.9, "the wiping buffer was never in memory"
        )
    return "a buffer of the size asked for is touched"


def threads(bench: Bench) -> str:
    bench.needs(threads=1)
    applied = [bench.ok(bench.affine(threads=count)).threads for count in (1, 3)]
    if applied == [None, None]:
        return "the runner cannot tell what was applied, and does not claim to"
    same("threads applied", applied, [1, 3])
    return "the count asked for is the count reported"


def calling_threads(bench: Bench) -> str:
    bench.needs(calling_threads=2)
    job = bench.counter(calling_threads=2, warmup=1, iterations=3, sleep_between_iterations_ns=PAUSE_NS)
    reply = bench.ok(job)
    same("each caller's samples", [len(caller.samples_ns) for caller in reply.callers], [3, 3])
    same("samples_ns beside callers", reply.samples_ns, [])
    require(calls_made(reply) <= 1 + 1 + 3, "the calling threads share one module")
    for caller in reply.callers:
        require(
            caller.end_ns - caller.start_ns >= sum(caller.samples_ns), "a caller's samples exceed its span"
        )
    last_start, first_end = max(c.start_ns for c in reply.callers), min(c.end_ns for c in reply.callers)
    require(last_start < first_end, "one calling thread finished before the other began")
    return "each has its own module, and they run at the same time"


def memory(bench: Bench) -> str:
    bench.needs(measure_memory=True)
    inputs = [bench.tensor(np.ones((1, 1024), np.float32))]
    reply = bench.ok(Job(model=bench.model("large.pte"), inputs=inputs, measure_memory=True))
    require(None not in (reply.load_memory_bytes, reply.run_memory_bytes), "the growth in memory is missing")
    growth = (reply.load_memory_bytes or 0) + (reply.run_memory_bytes or 0)
    found = (
        f"a model that fills {parse.mb(expected.LARGE_BYTES):.0f} MB grew memory by {parse.mb(growth):.0f} MB"
    )
    require(0.8 <= growth / expected.LARGE_BYTES <= 3, found)
    if reply.peak_memory_bytes is not None:
        require(
            reply.peak_memory_bytes >= 0.8 * expected.LARGE_BYTES, "the peak is below what the model fills"
        )
    if (held := reply.unreclaimable_memory_bytes) is not None:
        fits = 0.8 * expected.LARGE_BYTES <= held <= (reply.peak_memory_bytes or 0)
        require(fits, "the unreclaimable memory is below what the model fills, or above the peak")
    return found


def profile(bench: Bench) -> str:
    job = bench.affine(profile=True, warmup=1, iterations=3, sleep_before_profile_ns=3 * PAUSE_NS)
    start = time.monotonic_ns()
    reply = bench.ok(job)
    if reply.profile_file is None:
        return "this runtime cannot profile, and says so"
    require(time.monotonic_ns() - start >= 3 * PAUSE_NS, "the round took less time than its sleep")
    found = profiles.read(
        bench.received(reply, reply.profile_file), expected.MODELS / "affine.pte", reply.samples_ns
    )
    same("profiled calls", found["calls"], 3)
    same("operators not delegated", found["not_delegated"], ["aten::flip.out"])
    require(any(operator["delegate"] for operator in found["operators"]), "no delegated operator was timed")
    return "the ETDump times each operator"


CHECKS = (
    probe, counts, batches, fresh_process, load_only, budgets, sleeps, launch_hold, clock, wipe_cache,
    threads, calling_threads, memory, profile,
)  # fmt: skip
