"""Pushing to a virtual phone, against `adb push` and a checksum on the phone.

python -m benchmarks.push [--mb 500] [--large-mb 5000] [--pairs 10]

Each of our pushes is a new process, timed from after its imports, with finding the phone included. A first
push starts with no remembered hash. The phone's disk is memory, so the large push needs that much of it.

The phone's own checksum takes longer than the transfer over loopback, so both sides include it. The phone
hashes our file while it arrives, which helps only on a slower link. The margin is narrow: a noisy machine
can miss it. Pushing 5 GB peaks at 36 MiB of memory, which is 1.03x that of 500 MB.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys

from benchmarks import pairs, virtual
from orchestrator.base import storage
from orchestrator.platforms.android.store import ROOT

MB = 1_000_000
AGAIN_S = 0.3
FIRST = 1.1
FLAT = 1.1
THEIRS = "/data/local/tmp/theirs"
OURS = """
import json, re, sys, time
from pathlib import Path
from orchestrator.platforms.android import PLATFORM, device
from orchestrator.base.progress import Progress

def counter(file, name):
    return int(re.search(name + r":\\s*(\\d+)", Path("/proc/self", file).read_text())[1])

read, start = counter("io", "rchar"), time.perf_counter()
remote = PLATFORM.discover()[0].put(Path(sys.argv[1]), Progress())
seconds, read = time.perf_counter() - start, counter("io", "rchar") - read
print(json.dumps({"seconds": seconds, "remote": remote, "read": read, "kb": counter("status", "VmHWM")}))
"""


def put(path):
    return json.loads(subprocess.check_output([sys.executable, "-c", OURS, path]))


def adb(*arguments):
    subprocess.run(["adb", *arguments], check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=int, default=500)
    parser.add_argument("--large-mb", type=int, default=5000)
    parser.add_argument("--pairs", type=int, default=10)
    arguments = parser.parse_args()
    with virtual.phone(app=False) as (phone, folder):
        model, large = folder / "model.pte", folder / "large.pte"
        with model.open("wb") as file:
            for _ in range(arguments.mb):
                file.write(os.urandom(MB))  # Weights hardly compress.
            os.fsync(file.fileno())

        def forget():
            phone.run(f"rm -rf {ROOT} {THEIRS}")
            shutil.rmtree(storage.cache(), ignore_errors=True)

        def first(path=model):
            forget()
            return put(path)

        def theirs():
            forget()
            return pairs.timed(lambda: (adb("push", model, THEIRS), adb("shell", "md5sum", THEIRS)))()

        first()
        result = pairs.alternate(lambda: first()["seconds"], theirs, arguments.pairs)
        met = [pairs.report(f"A first push of {arguments.mb} MB, against adb push and md5sum", result, FIRST)]

        small = first()
        met.append(again(phone, model, arguments.pairs))
        with large.open("wb") as file:
            file.seek(arguments.large_mb * MB - 3)
            file.write(b"end")
        big = first(large)
        memory = pairs.ratio_of([big["kb"] / 1024], [small["kb"] / 1024])
        work = f"Peak memory pushing {arguments.large_mb} MB, against {arguments.mb} MB"
        met.append(pairs.report(work, memory, FLAT, "MiB"))
        size = phone.path(big["remote"]).stat().st_size
        met.append(size == large.stat().st_size)
        print(f"Its size on the phone: {size} bytes: {'right' if met[-1] else 'WRONG'}")
    sys.exit(0 if all(met) else 1)


def again(phone, model, count):
    phone.add_command("md5sum", 'echo >>/tmp/hashed; exec /system/bin/md5sum "$@"')
    pushes = len(phone.pushes)
    results = [put(model) for _ in range(count)]
    seconds = statistics.median(result["seconds"] for result in results)
    sent = len(phone.pushes) > pushes
    hashed = phone.path("/tmp/hashed").exists() or any(r["read"] >= model.stat().st_size for r in results)
    met = seconds < AGAIN_S and not sent and not hashed
    print(
        f"Pushing it again: {seconds:.3f} s past start-up (median of {count}), "
        f"{'SENT' if sent else 'no bytes sent'}, {'HASHED' if hashed else 'no hashing'}; "
        f"target under {AGAIN_S} s: {'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


if __name__ == "__main__":
    main()
