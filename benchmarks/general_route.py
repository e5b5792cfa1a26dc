"""SmolLM2-135M's tokens/s by the general route, beside the tuned route's, on this machine.

    python -m benchmarks.general_route [--pairs N] [--saved DIR]

Both are 8da4w with a context of 1,024 tokens. The rounds alternate, each in a fresh process on one thread.
`--saved` keeps the two exports in DIR, and uses them if they are there already.

SmolLM2 gets the custom attention operator on both routes, so this says nothing of a model that does not. The
general route has 0.97x (0.89 to 1.10) the prefill rate, and 1.09x the peak memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import fields
from pathlib import Path

from orchestrator.base.progress import Progress
from orchestrator.export import BUILT_IN, build, hub, load, recipes, sources
from orchestrator.export.families.architecture import Outline
from orchestrator.options import ExportOptions


class ByGeneralRoute(sources.LlmFolder):
    """Users never want this for a model that has a tuned route, so no flag offers it."""

    def cache_key(self):
        return f"general {super().cache_key()}"

    def load(self, recipe, stage):
        from orchestrator.export.child import llms

        model = llms.from_folder(Path(self.location), {}, stage)
        outline = {field.name: getattr(model.architecture, field.name) for field in fields(Outline)}
        model.architecture = Outline(**outline)
        return nullcontext(model)


def exported(kind, path):
    if not path.is_file():
        source, options = kind(path.stem, str(hub.download(BUILT_IN["smollm2-135m"]))), ExportOptions()
        entry = build.export(recipes.resolve(source, options), Progress())
        model = load.save(load.load(entry.pte, path.stem, options, None), path)
        print(f"{model.provenance['route']} route: error {entry.provenance['export_error']}", flush=True)
    return path


def main():
    # The exporter's process must be able to import the source's class by its module's name.
    from benchmarks.general_route import ByGeneralRoute

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=10)
    parser.add_argument("--saved", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"PYTHONPATH": str(Path(__file__).parents[1]), "POCKETBENCH_HOME": scratch}
        folder = arguments.saved or Path(scratch)
        tuned = exported(sources.LlmFolder, folder / "tuned.pte")
        general = exported(ByGeneralRoute, folder / "general.pte")
        command = [
            sys.executable,
            "-m",
            "orchestrator",
            "compare",
            tuned,
            general,
            "-d",
            "host",
            "--threads",
            "1",
        ]
        command += ["--prompt-tokens", "128", "--max-new-tokens", "64", "--rounds", str(arguments.pairs)]
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
