"""`run --dry-run` of a suite of 10,000 cases against one of 1,000: planning must grow linearly.

One sweep of as many cases is timed too. It takes 21 s, which is 6.7x (5.8 to 7.7) the smaller one's time.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import pairs
from tests import models

MOST_S = 30


def named_cases(model, count):
    """A table for each case, so that each is a group of its own."""
    return "".join(f"[[benchmark]]\nmodel = '{model}'\nname = 'm{number}'\n" for number in range(count))


def one_sweep(model, count):
    """One group, shared among devices, in which every case asks for the same trace file."""
    callers = list(range(1, 11))
    threads = list(range(1, count // len(callers) + 1))
    return (
        f"[defaults]\nshard = true\n[[benchmark]]\nmodel = '{model}'\ntrace = 't.json'\n"
        f"threads = {threads}\ncalling_threads = {callers}\n"
    )


def dry_run(suite, text, count):
    suite.write_text(text, encoding="utf-8")
    command = [sys.executable, "-m", "orchestrator", "run", "--suite", suite, "--dry-run", "-d", "host"]

    def work():
        done = subprocess.run(command, check=True, capture_output=True, encoding="utf-8")
        assert sum("host" in line.split() for line in done.stdout.splitlines()) == count

    return pairs.timed(work)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    count, model, met = parser.parse_args().pairs, models.pte("add"), True
    with tempfile.TemporaryDirectory() as folder:
        for shape in (named_cases, one_sweep):
            large, small = (dry_run(Path(folder, f"{n}.toml"), shape(model, n), n) for n in (10_000, 1_000))
            result = pairs.alternate(large, small, count)
            met &= pairs.report(f"{shape.__name__}: 10,000 cases against 1,000", result, at_most=12)
            met &= (in_time := result.ours < MOST_S)
            print(f"  target under {MOST_S} s: {'met' if in_time else 'MISSED'}")
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
