"""The host's share of a round on a virtual phone, conditions included.

python -m benchmarks.round_share [--rounds 40]

It runs the real command, and reads from the phone's log each gap between the end of one app process and the
start of the next. A gap holds all but the app: noticing its end, reading the reply, tidying up, reading the
conditions, saving the round, and the next launch.
"""

import argparse
import itertools
import statistics
import subprocess
import sys

from benchmarks import virtual
from tests import models

TARGET_S = 0.5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    rounds = max(parser.parse_args().rounds, 3)
    model = models.pte("add")
    with virtual.phone(call_ms=5) as (phone, _):
        command = ["run", model, "-d", phone.serial, "--rounds", str(rounds), "--iter", "20", "--warmup", "2"]
        subprocess.run(
            [sys.executable, "-m", "orchestrator", *command], check=True, stdout=subprocess.DEVNULL
        )
        log = phone.path("/lab/logcat").read_text(encoding="utf-8").splitlines()
    marks = [line for line in log if "Start proc" in line or "has died" in line]
    gaps = [
        float(start.split()[0]) - float(end.split()[0])
        for end, start in itertools.pairwise(marks)
        if "has died" in end
    ][-(rounds - 1) :]
    mean = statistics.fmean(gaps)
    print(
        f"The host's share of a round: {mean:.3f} s on average, {min(gaps):.3f} to {max(gaps):.3f} s over "
        f"{len(gaps)} rounds; target under {TARGET_S} s: {'met' if mean < TARGET_S else 'MISSED'}"
    )
    sys.exit(0 if mean < TARGET_S else 1)


if __name__ == "__main__":
    main()
