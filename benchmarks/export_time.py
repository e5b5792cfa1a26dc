"""The CPU time of an LLM's export: against an earlier commit, and against the number of layers.

    python -m benchmarks.export_time [--only commit|layers] [--pairs N] [--keep DIR]

The earlier commit's source comes from git, and runs on the libraries that are installed now. Its export of
SmolLM2 takes about seven CPU minutes. The two files then take turns on this machine, to compare their speed.

The two files have the same operators and delegates, and the new one has 0.98x (0.95 to 1.01) the tokens/s. A
narrow Llama of 24 layers takes 2.6x the time of one with 6, start-up included; the target is 4.5x.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks import export_llm, export_upstream, pairs
from orchestrator.export import BUILT_IN, hub
from tests.export import handmade

ROOT = Path(__file__).parents[1]
EARLIER, MODEL = "a78a353", "smollm2-135m"
FEW_LAYERS, ROUNDS = 6, 12
COMMAND = [sys.executable, "-m", "orchestrator"]


def export(source, model, out):
    """The exporter's child process finds its code by PYTHONPATH, and not by the working folder."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"POCKETBENCH_CACHE": cache, "PYTHONPATH": str(source)}
        command = [*COMMAND, "export", model, "-o", out]
        return export_upstream.cpu_seconds(command, env=environment, cwd=source, stdout=subprocess.DEVNULL)


def against_commit(scratch, count):
    archive, earlier = scratch / "earlier.zip", scratch / "earlier"
    subprocess.run(["git", "archive", "-o", archive, EARLIER], cwd=ROOT, check=True)
    with zipfile.ZipFile(archive) as files:
        files.extractall(earlier)
    hub.download(BUILT_IN[MODEL])
    new, old = scratch / "new.pte", scratch / "old.pte"
    result = pairs.alternate(lambda: export(ROOT, MODEL, new), lambda: export(earlier, MODEL, old), count)
    met = pairs.report(f"Exporting SmolLM2-135M, against {EARLIER}", result, at_most=0.6, unit="CPU s")
    return no_slower(old, new, scratch) and met


def no_slower(old, new, scratch):
    """Interleaved rounds on one thread. It fails if their interval shows the new file to be slower."""
    steps = [sorted(export_llm.instructions(path)) for path in (old, new)]
    print(f"  operators and delegates: {'the same' if steps[0] == steps[1] else 'not the same'}")
    flags = f"-d host --threads 1 --rounds {ROUNDS} --max-new-tokens 32 --fail-on-regression --no-history"
    environment = os.environ | {"POCKETBENCH_HOME": str(scratch / "home")}
    command = [*COMMAND, "compare", old, new, *flags.split(), "--format", "json"]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    for each in json.loads(done.stdout)["comparisons"]:
        if "tokens/s" in each["metric"]:
            interval = f"{each['low']:.3g} to {each['high']:.3g}"
            print(f"  {each['metric']}: {each['ratio']:.3g}x ({interval}), {ROUNDS} pairs")
    return done.returncode == 0


def against_layers(scratch, count):
    """Narrow layers, so that the time is the graph's and not the weights'."""

    def side(layers):
        folder = handmade.checkpoint(scratch / f"layers-{layers}", num_hidden_layers=layers)
        return lambda: export(ROOT, folder, scratch / "narrow.pte")

    result = pairs.alternate(side(4 * FEW_LAYERS), side(FEW_LAYERS), count)
    work = f"Exporting {4 * FEW_LAYERS} layers, against {FEW_LAYERS}"
    return pairs.report(work, result, at_most=4.5, unit="CPU s")


def main():
    parts = {"layers": against_layers, "commit": against_commit}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--pairs", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the exports")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).absolute()
        scratch.mkdir(exist_ok=True)
        met = [
            part(scratch, arguments.pairs) for name, part in parts.items() if arguments.only in (None, name)
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
