"""`app build --aar` with an empty cache, and again for an AAR with other classes, against a JVM's start.

The downloads come from the lab's repository on loopback, so the network's speed is left out.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks import pairs
from orchestrator.platforms.android.toolchain import java, maven
from tests.lab import jvm, sdk
from tests.lab.repository import Repository

COLD_S, REBUILD_S = 60, 15


def another_aar(folder, number):
    """Its classes differ from every other's, so that nothing of it is in the cache."""
    jar = folder / "classes.jar"
    jar.write_bytes((jvm.stand_ins() / "aar.jar").read_bytes())
    with zipfile.ZipFile(jar, "a") as archive:
        archive.writestr("build.txt", str(number))
    return sdk.make_aar(folder / f"{number}.aar", classes=jar.read_bytes())


def build(folder, aar, mirror):
    own = {"POCKETBENCH_HOME": str(folder / "home"), "POCKETBENCH_CACHE": str(folder / "cache")}
    argv = [sys.executable, "-m", "orchestrator", "app", "build", "--aar", aar]
    variables = os.environ | own | {maven.MIRROR: mirror}
    return pairs.timed(lambda: subprocess.run(argv, env=variables, check=True, capture_output=True))()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    repository, cold, again, starts = Repository(), [], [], []
    start = pairs.timed(lambda: subprocess.run([java.program("java"), "-version"], capture_output=True))
    for _ in range(parser.parse_args().pairs):
        with tempfile.TemporaryDirectory() as name:
            for number, times in enumerate((cold, again)):
                times.append(build(Path(name), another_aar(Path(name), number), repository.url))
        starts.append(start())
    met = True
    for work, times, target in (
        ("A first build", cold, COLD_S),
        ("A build on another AAR", again, REBUILD_S),
    ):
        result = pairs.ratio_of(times, starts)
        pairs.report(f"{work}, against starting Java", result)
        print(f"  target at most {target} s: {'met' if result.ours <= target else 'MISSED'}")
        met &= result.ours <= target
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
