"""Eight phones against one, with rounds that mostly wait, as they do on real phones.

Each side is a whole `pocketbench run --suite`, in which every phone measures every case.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import pairs
from tests import models
from tests.lab import network
from tests.lab.lab import Lab

AT_MOST = 1.3
CALL_MS = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phones", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument(
        "--round-seconds", type=float, default=5.0, help="how long a phone works in each round"
    )
    parser.add_argument("--pairs", type=int, default=3)
    given = parser.parse_args()
    calls_per_round = max(1, round(given.round_seconds * 1000 / CALL_MS))
    network.gain_rights()
    model = models.pte("add")
    with tempfile.TemporaryDirectory() as folder, Lab() as lab, lab.network.entered():
        phones = [lab.add_phone(call_ms=CALL_MS) for _ in range(given.phones)]
        suite = Path(folder, "suite.toml")
        suite.write_text(f"[[benchmark]]\nmodel = {json.dumps(str(model))}\nwarmup = 0\n", encoding="utf-8")
        variables = os.environ | lab.environment() | {"POCKETBENCH_HOME": folder, "ANDROID_SERIAL": None}
        variables = {name: value for name, value in variables.items() if value is not None}

        def run(device, count, rounds=given.rounds, calls=calls_per_round):
            command = [sys.executable, "-m", "orchestrator", "run", "--suite", suite, "--device", device]
            command += ["--rounds", str(rounds), "--iter", str(calls), "--format", "json"]
            done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8")
            if done.returncode or len({row["device"] for row in json.loads(done.stdout)["rows"]}) != count:
                sys.exit(f"the run on {device} failed:\n{done.stdout}{done.stderr}")

        run("all", given.phones, rounds=1, calls=1)  # So that no timed run pushes the model.
        result = pairs.alternate(
            pairs.timed(lambda: run("all", given.phones)),
            pairs.timed(lambda: run(phones[0].serial, 1)),
            given.pairs,
        )
    work = f"{given.phones} virtual phones against one, {given.rounds} rounds of {given.round_seconds:g} s"
    return 0 if pairs.report(work, result, AT_MOST) else 1


if __name__ == "__main__":
    sys.exit(main())
