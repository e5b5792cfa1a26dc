"""Do `overhead`'s eager and traced figures agree with a plain loop?

    python -m benchmarks.overhead_agreement [--pairs 60]

One round of the command alternates with a loop that shares no code with it, each in a fresh process.

Single rounds vary by tens of percent on a shared machine, which is why there are so many pairs.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from functools import partial

from benchmarks import pairs
from orchestrator.base.progress import Progress
from orchestrator.commands.microbench import overhead
from orchestrator.results import summary

TOLERANCE = 0.03


def plain_loop(mode):
    """Microseconds for each add, from one timed block."""
    import torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    def loop(x, y):
        z = torch.add(x, y)
        for _ in range(1000):
            z = torch.add(z, x)
        return z

    x, y = torch.randn(1), torch.randn(1)
    call = torch.jit.trace(loop, (x, y), check_trace=False) if mode == "traced" else loop
    for _ in range(20):
        call(x, y)
    start = time.perf_counter()
    for _ in range(100):
        call(x, y)
    return (time.perf_counter() - start) * 1e6 / 100 / 1001


def reported(mode):
    request = overhead.Request(modes=[mode])
    bench = overhead.prepared(request, {"rounds": 1, "threads": 1, "no_history": True})
    (row,) = summary.summarize(overhead.measure(request, bench, Progress())).rows
    return row.value * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--pairs", type=int, default=60)
    count = parser.parse_args().pairs
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["torch", "benchmarks.pairs"])

    def plain(mode):
        with context.Pool(1) as pool:
            return pool.apply(plain_loop, (mode,))

    met = True
    with tempfile.TemporaryDirectory() as os.environ["POCKETBENCH_HOME"]:
        for mode in ("eager", "traced"):
            result = pairs.alternate(partial(reported, mode), partial(plain, mode), count)
            pairs.report(f"{mode}: overhead against a plain loop", result, unit="us")
            agrees = result.low <= 1 <= result.high or abs(result.ratio - 1) <= TOLERANCE
            print(f"  target within the noise, or {TOLERANCE:.0%}: {'met' if agrees else 'MISSED'}")
            met &= agrees
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
