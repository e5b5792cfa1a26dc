"""`pocketbench parse` on a 200 MB logcat against a 20 MB one: at most 12x the time, and flat memory.

python -m benchmarks.parse_log [--megabytes 200] [--pairs 5]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import pairs

MB = 1 << 20
ROWS_PER_GENERATION = 6
FLAT = 1.25
# A child's peak starts from its parent's, so the parent must be a small process, and not this one.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"""
CHATTER = (
    "I ActivityManager: Start proc {n}:com.example.mail/u0a{n} for service {{com.example.mail/.Sync}}",
    "D WifiHAL : rssi -{n}, link speed 866 Mbps, frequency 5180",
    'I Telemetry: {{"event": "scroll", "duration_ms": {n}, "screen": "Übersicht"}}',
    "W System  : A resource failed to call close. ({n})",
    "E AndroidRuntime: \tat java.lang.reflect.Method.invoke(Method.java:{n})",
)


def write_log(path, megabytes):
    """Each megabyte of chatter is followed by one generation, so the results grow with the log."""
    chance = random.Random(0)
    lines = (chance.choice(CHATTER).format(n=chance.randrange(9999)) for _ in range(MB // 80))
    block = "".join(f"03-04 02:00:00.123  4242  4260 {line}\n" for line in lines).encode()[:MB]
    with path.open("wb") as log:
        for number in range(megabytes):
            start = 1_772_600_000_000 + 10_000 * number
            offsets = {"model_load_start": -900, "model_load_end": 0, "inference_start": 0}
            offsets |= {"prompt_eval_end": 200, "first_token": 200, "inference_end": 4200}
            stats = {f"{name}_ms": start + offset for name, offset in offsets.items()}
            stats |= {"prompt_tokens": 14, "generated_tokens": 113}
            log.write(block + f"PyTorchObserver {json.dumps(stats)}\n".encode())


def parser_of(path, megabytes, peaks):
    def measure():
        argv = [sys.executable, "-m", "orchestrator", "parse", path, "--format", "json"]
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", LAUNCHER, *argv], capture_output=True, check=True)
        elapsed = time.perf_counter() - start
        assert len(json.loads(done.stdout)["rows"]) == ROWS_PER_GENERATION * megabytes
        peaks.append(int(done.stderr.split()[-1]) / (MB if sys.platform == "darwin" else 1024))
        return elapsed

    return measure


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--megabytes", type=int, default=200)
    flags.add_argument("--pairs", type=int, default=5)
    chosen = flags.parse_args()
    sizes, peaks = (chosen.megabytes, chosen.megabytes // 10), ([], [])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{size}.log") for size in sizes]
        for path, size in zip(paths, sizes, strict=True):
            write_log(path, size)
        times = pairs.alternate(*map(parser_of, paths, sizes, peaks), chosen.pairs)
    work = f"Parsing a {sizes[0]} MB logcat against {sizes[1]} MB"
    met = pairs.report(f"{work}, time", times, at_most=12)
    met &= pairs.report(f"{work}, peak memory", pairs.ratio_of(*peaks), at_most=FLAT, unit="MB")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
