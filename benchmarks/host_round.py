"""A host round of a tiny model, against a new Python process that imports the runtime.

python -m benchmarks.host_round [--pairs 10]
"""

import argparse
import subprocess
import sys

from benchmarks import pairs
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.platforms.host.device import HostDevice
from orchestrator.runners.conformance import open_bench


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10)
    count = parser.parse_args().pairs
    device = HostDevice()
    with open_bench(device, Options(), Progress()) as bench:

        def round_():
            bench.ok(bench.affine(warmup=10, iterations=100, threads=device.default_threads()))

        def new_process():
            # It leaves at once, so that only starting and importing count.
            script = "import executorch.runtime, os; executorch.runtime.Runtime.get(); os._exit(0)"
            subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)

        round_()
        new_process()
        result = pairs.alternate(pairs.timed(round_), pairs.timed(new_process), count)
    target = 0.1 if sys.platform == "linux" else None  # Elsewhere a round is a new Python process.
    sys.exit(0 if pairs.report("A host round of a tiny model", result, target) else 1)


if __name__ == "__main__":
    main()
