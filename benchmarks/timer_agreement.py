"""Does the host worker's timer measure what the runtime does?

    python -m benchmarks.timer_agreement [--model mv2] [--llm smollm2-135m [--tokenizer FILE]]

In each of several fresh processes, the worker's timed call alternates with a bare `execute` of the same
method. For an LLM, the reported tokens/s is set against the runtime's own stats of the same generation.

In the worst of ten processes, the two differ by 3.8% for mv2 and by 0.06% for SmolLM2.
"""

import argparse
import gc
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import pairs
from orchestrator import export, parse
from orchestrator.base import metrics
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job, LlmJob
from orchestrator.options import Options
from orchestrator.platforms.host.device import HostDevice

TOLERANCE = 0.03
SHORTEST_DECODE_MS = 300
"""The runtime's stats are in whole ms."""


def medians_in_this_process(model, threads, calls):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Upstream's log. An exception still reaches the parent.
    import torch
    from executorch.runtime import Method

    from orchestrator.platforms.host.worker import runtime, timing

    gc.disable()
    runtime.set_threads(threads)
    files = [str(path) for path in model.files]
    runtime.prepare_mode("mmap", files)
    program = runtime.Program(files[0], files[1:], "mmap")
    loaded = program.native.load_method("forward")
    inputs = [
        torch.ones(value.shape, dtype=getattr(torch, value.dtype)) if value.kind == "tensor" else value.value
        for value in model.program.methods["forward"].inputs
    ]
    # One loaded method serves both sides, so that they share its place in memory and in the caches.
    ours, public = timing.Calls(loaded, inputs), Method(loaded)

    def bare():
        start = time.perf_counter_ns()
        public.execute(inputs)
        return time.perf_counter_ns() - start

    pairs.alternate(ours.time, bare, 10)
    result = pairs.alternate(ours.time, bare, calls)
    return parse.ms(result.ours), parse.ms(result.theirs)


def tensor_model(model, threads, processes, calls):
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        medians = [pool.apply(medians_in_this_process, (model, threads, calls)) for _ in range(processes)]
    return agrees(f"{model.name}: the timed call against a bare execute", *zip(*medians, strict=True), "ms")


def llm(model, threads, processes, tokens):
    app = HostDevice().app(Options(), Progress())
    context = model.program.llm.max_context_len
    settings = LlmJob(
        tokenizer=str(model.tokenizer),
        prompt=model.default_prompt or "Once upon a time",
        max_new_tokens=tokens,
        context_length=context,
    )
    files = [str(path) for path in model.files]
    ours, theirs = [], []
    for _ in range(processes):
        job = Job(kind="llm", model=files[0], data_files=files[1:], llm=settings, threads=threads)
        with tempfile.TemporaryDirectory() as folder:
            reply = app.execute(job, 3600, Path(folder))
        if reply.error:
            sys.exit(reply.error.message)
        stats = reply.generations[0].stats
        decode_ms = stats["inference_end_ms"] - stats["prompt_eval_end_ms"]
        if decode_ms < SHORTEST_DECODE_MS:
            sys.exit(f"Decoding took only {decode_ms} ms. Raise --max-new-tokens, or use a larger --llm.")
        ours += parse.reply_samples(reply)[metrics.TOKENS_PER_S.name]
        theirs.append(stats["generated_tokens"] * 1000 / decode_ms)
    return agrees(f"{model.name}: tokens/s against the runtime's stats", ours, theirs, "tokens/s")


def agrees(work, ours, theirs, unit):
    result = pairs.ratio_of(ours, theirs)
    pairs.report(work, result, unit=unit)
    gaps = [abs(a / b - 1) for a, b in zip(ours, theirs, strict=True)]
    met = abs(result.ratio - 1) <= TOLERANCE
    print(
        f"  they differ by {abs(result.ratio - 1):.2%} ({max(gaps):.2%} in the worst process); "
        f"target within {TOLERANCE:.0%}: {'met' if met else 'MISSED'}"
    )
    return met


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="mv2", help="a tensor model, or '' for none")
    parser.add_argument("--llm", default="smollm2-135m", help="an LLM, or '' for none")
    parser.add_argument("--tokenizer")
    parser.add_argument("--processes", type=int, default=10)
    parser.add_argument("--calls", type=int, default=200, help="pairs of calls in each process")
    parser.add_argument("--max-new-tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, default=HostDevice().default_threads())
    given = parser.parse_args()
    met = True
    if given.model:
        model = export.obtain(Options(model=given.model), Progress())
        met &= tensor_model(model, given.threads, given.processes, given.calls)
    if given.llm:
        model = export.obtain(Options(model=given.llm, tokenizer=given.tokenizer), Progress())
        met &= llm(model, given.threads, given.processes, given.max_new_tokens)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
