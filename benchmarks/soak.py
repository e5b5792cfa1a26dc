"""A long run on a virtual phone: the host's memory and open files, and the phone's disk, must stay flat.

A case's rounds past the first 100 wait on disk while it is measured. Reading them back for its statistics
takes about 13 KiB for each.
"""

import argparse
import json
import shutil
import subprocess
import sys

import psutil

from benchmarks import virtual
from tests import models
from tests.lab.phone import ALWAYS

FLAT = 1.1
"""The last quarter's peak over the second quarter's: the first holds the start-up."""


def soak(phone, rounds):
    samples = []
    flags = ["--rounds", str(rounds), "--iter", "20", "--warmup", "0", "--no-history", "--format", "json"]
    command = [sys.executable, "-m", "orchestrator", "run", models.pte("add"), *flags]

    def sample():
        disk = shutil.disk_usage(phone.path("/data")).used
        samples.append((process.memory_info().rss / 2**20, process.num_fds(), disk / 2**10))
        for log in ("adbd.log", "calls"):  # The lab's own records are not the product's to bound.
            phone.path(f"/lab/{log}").write_bytes(b"")

    phone.at("round", sample, times=ALWAYS)
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output, _ = process.communicate()
    counted = {row["rounds"] for row in json.loads(output)["rows"]} - {None}
    assert (process.returncode, counted) == (0, {rounds}), output
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000)
    rounds = parser.parse_args().rounds
    with virtual.phone(call_ms=0.1) as (phone, _):
        samples = soak(phone, rounds)
    quarter, flat = len(samples) // 4, True
    names = ("host memory (MiB)", "open files", "phone's disk (KiB)")
    for name, values in zip(names, zip(*samples, strict=True), strict=True):
        peaks = [max(values[quarter * part : quarter * (part + 1)]) for part in range(4)]
        flat &= (met := peaks[3] <= FLAT * peaks[1] + 1)
        shown = ", ".join(f"{peak:.0f}" for peak in peaks)
        print(f"{name}, peak in each quarter of {rounds} rounds: {shown}; {'flat' if met else 'NOT FLAT'}")
    sys.exit(0 if flat else 1)


if __name__ == "__main__":
    main()
