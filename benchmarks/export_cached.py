"""What a cached export costs past start-up, and that it never imports torch.

The exports are made first if the cache (POCKETBENCH_CACHE) lacks them.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from orchestrator import export
from orchestrator.base import storage
from orchestrator.base.progress import Progress
from orchestrator.options import Options

TARGET_S = 0.3
# Start-up is what any command that takes options pays. Importing the exporter is counted.
TIMED = """
import json, sys, time
from orchestrator import cli
from orchestrator.base import progress
from orchestrator.options import validation
cli.build()
options = validation.single({"model": sys.argv[1]})
start = time.perf_counter()
from orchestrator import export
export.check(options), export.describe(options), export.obtain(options, progress.Progress())
print(json.dumps([time.perf_counter() - start, "torch" in sys.modules]))
"""
SAVE_PT2 = """
import sys, torch
torch.export.save(torch.export.export(torch.nn.Linear(4096, 4096), (torch.ones(1, 4096),)), sys.argv[1])
"""


def pt2() -> Path:
    path = storage.cache() / "exports" / "linear.pt2"
    if not path.is_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, "-c", SAVE_PT2, path], check=True)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="default: mv2, tiny-llama and a .pt2 of 64 MB")
    parser.add_argument("--runs", type=int, default=10)
    arguments = parser.parse_args()
    models = arguments.models or ["mv2", "tiny-llama", str(pt2())]
    with export.one_process():
        for model in models:
            export.obtain(Options(model=model), Progress())
    met = []
    for model in models:
        command = [sys.executable, "-c", TIMED, model]
        seconds, torch = zip(
            *(json.loads(subprocess.check_output(command)) for _ in range(arguments.runs)), strict=True
        )
        met.append(statistics.median(seconds) < TARGET_S and not any(torch))
        print(
            f"A cached export of {Path(model).name}: {statistics.median(seconds):.3f} s past start-up "
            f"({min(seconds):.3f} to {max(seconds):.3f}), {arguments.runs} runs, "
            f"torch imported: {any(torch)}; "
            f"target under {TARGET_S} s: {'met' if met[-1] else 'MISSED'}"
        )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
