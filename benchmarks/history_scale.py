"""`check` and `report` on a year of history, and on ten times the series.

    python -m benchmarks.history_scale [--series N] [--factor N] [--pairs N]

The larger store takes about 2 GB of disk. Peak memory is read with getrusage, so this needs Linux or macOS.

From a CSV, `check` takes 32 s and 442 MB, and `report` 48 s and 467 MB. The targets are 60 s and 1 GB. At ten
times the series, `check` takes 1.5x the memory, and `report` 2.3x the memory and about 11x the CPU time. That
ratio rests on two pairs, which give no useful interval, so run this on an idle machine.
"""

import argparse
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import pairs
from benchmarks.detection import Shape, generate, night_time
from orchestrator import history
from orchestrator.history import schema
from orchestrator.results.rows import Results, Row, case_key, series_key

NIGHTS = 365
MAX_SECONDS, MAX_MB, MAX_GROWTH = 60, 1000, 1.2
# A process inherits its parent's peak memory, so each command is started by one that has none to speak of.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(code, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def fill(path, count):
    """Night by night, as a team would, so that the rows of one series lie far apart in the file."""
    table = np.empty((count, NIGHTS))
    for index, (values, _) in enumerate(generate(count, Shape(nights=NIGHTS))):
        table[index] = values
    labels = [
        {
            "model": f"model-{n // 20}",
            "backend": "xnnpack",
            "quantization": "8da4w",
            "device": f"phone-{n % 20}",
        }
        for n in range(count)
    ]
    names = [series_key(case_key(**each, runner="app"), "tokens/s") for each in labels]
    for night in range(NIGHTS):
        shared = {
            "time": night_time(night),
            "run_id": f"run-{night}",
            "commit": f"{night + 1:08x}" * 5,
            "branch": "main",
            "runner": "app",
            "metric": "tokens/s",
            "rounds": 10,
            "statistic": "median",
            "provenance": {
                "os": "Android 15",
                "runtime_version": f"1.{night // 90}",
                "model_hash": "ab" * 32,
                "commit_time": night_time(night - 1),
            },
        }
        rows = [
            Row(
                series=name, value=value, low=value * 0.98, high=value * 1.02,
                settings={"threads": 4, "warmup_ms": round(value * 9, 3)}, **each, **shared,
            )
            for name, each, value in zip(names, labels, table[:, night].tolist(), strict=True)
        ]  # fmt: skip
        history.record(Results(rows), str(path))


def multiply(source, path, factor):
    """A store with `factor` copies of each series, made in SQL, which is far quicker than recording."""
    shutil.copy(source, path)
    with closing(sqlite3.connect(path)) as store, store:
        store.execute("ATTACH ? AS small", [str(source)])
        store.execute("PRAGMA cache_size = -500000")
        store.execute("CREATE TEMP TABLE copies (copy)")
        store.executemany("INSERT INTO copies VALUES (?)", [(copy,) for copy in range(factor)])
        for table in (schema.points, schema.series):
            store.execute(f"DELETE FROM main.{table.name}")
            changed = {name: f"{name} * {factor} + copy" for name in ("id", "series_id")}
            changed |= {name: f"copy || {name}" for name in ("series", "model")}
            changed["digest"] = f"printf('%032x', {changed['id']})"
            columns = {f'"{name}"': changed.get(name, f'"{name}"') for name in table.c.keys()}  # noqa: SIM118
            store.execute(
                f"INSERT INTO main.{table.name} ({', '.join(columns)}) "
                f"SELECT {', '.join(columns.values())} FROM small.{table.name} CROSS JOIN copies"
            )


def measure(*arguments):
    """Seconds, CPU seconds and peak MB of one command."""
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "orchestrator", *map(str, arguments)]
    code, seconds, cpu, peak = map(float, subprocess.check_output(command).split())
    if code not in (0, 3):
        sys.exit(f"pocketbench {arguments[0]} exited with {code:g}")
    return seconds, cpu, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def within_limits(work, taken):
    seconds, cpu, peak = np.median(taken, axis=0)
    met = seconds < MAX_SECONDS and peak < MAX_MB
    print(
        f"{work}: {seconds:.1f} s ({cpu:.1f} s of CPU), {peak:.0f} MB; target under {MAX_SECONDS} s and "
        f"{MAX_MB} MB: {'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--factor", type=int, default=10)
    parser.add_argument("--pairs", type=int, default=2)
    options = parser.parse_args()
    met, size = [], f"{options.series} series of {NIGHTS} nights"
    with tempfile.TemporaryDirectory() as folder:
        small, large, csv, page = (
            Path(folder, n) for n in ("small.db", "large.db", "small.csv", "page.html")
        )
        fill(small, options.series)
        multiply(small, large, options.factor)
        measure("history", "export", "--db", small, "-o", csv)
        for command in (("check", "--format", "json"), ("report", "-o", page)):
            taken = {small: [], large: []}
            for pair in range(options.pairs):
                for store in (small, large)[:: -1 if pair % 2 else 1]:
                    taken[store].append(measure(*command, "--db", store))
            met.append(within_limits(f"{command[0]}, {size}", taken[small]))
            for name, column, unit in (("time", 0, "s"), ("CPU time", 1, "s"), ("memory", 2, "MB")):
                ratio = pairs.ratio_of(*([t[column] for t in taken[store]] for store in (large, small)))
                work = f"{command[0]}, {name} at {options.factor} times the series"
                met.append(pairs.report(work, ratio, MAX_GROWTH * options.factor, unit))
            met.append(within_limits(f"{command[0]}, {size} as CSV", [measure(*command, csv)]))
        print(f"The page of {size}: {page.stat().st_size / 1e6:.1f} MB")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
