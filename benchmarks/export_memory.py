"""The peak memory of a quantized export, against 3 GB plus 2 bytes a parameter.

    python -m benchmarks.export_memory [--quant 8da4w int8] [--layers 2 9]

The checkpoints are random, in bfloat16, and as wide as Gemma 3 4B. That model has 34 layers, and 17% of its
weights in one matrix. A smaller one has fewer layers and a vocabulary in proportion, so that the largest
matrix grows with the rest, and a line through two sizes holds for both. Not for Windows.

At 0.23B parameters, 8da4w and int8 peak at 1.50 and 1.56 GB, and at 1.03B at 2.86 and 2.83 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestrator.export import llama, recipes, sources, tiny_llama
from orchestrator.options import ExportOptions

GB = 1e9
WHOLE_LAYERS, WHOLE_VOCABULARY = 34, 262_208
WRITE = """
import json, sys, torch
from pathlib import Path
from safetensors.torch import save_file
from orchestrator.export import llama
folder, shards = Path(sys.argv[1]), {}
for number, (name, shape) in enumerate(llama.architecture(folder).shapes().items()):
    shards[name] = f"{number}.safetensors"
    save_file({name: (torch.randn(shape) * 0.02).bfloat16()}, folder / shards[name])
(folder / llama.INDEX).write_text(json.dumps({"weight_map": shards}))
"""
EXPORT = """
import resource, sys
from orchestrator import export, options
from orchestrator.base.progress import Progress
model = export.obtain(options.Options(model=sys.argv[1], quant=sys.argv[2]), Progress())
unit = 1 if sys.platform == "darwin" else 1024
peaks = [resource.getrusage(who).ru_maxrss * unit for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
print(*peaks, model.path.stat().st_size)
assert not model.problems, model.problems
"""


def checkpoint(folder, layers):
    config = {
        "model_type": "gemma3_text",
        "hidden_size": 2560,
        "intermediate_size": 10_240,
        "num_hidden_layers": layers,
        "vocab_size": WHOLE_VOCABULARY * layers // WHOLE_LAYERS,
        "sliding_window": 1024,
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    (folder / "tokenizer.json").write_text(json.dumps(tiny_llama.tokenizer()), encoding="utf-8")
    subprocess.run([sys.executable, "-c", WRITE, folder], check=True)
    return llama.architecture(folder).parameters()


def peak(folder, quant):
    """The resident memory of both processes at their highest, mapped files included."""
    with tempfile.TemporaryDirectory() as cache:
        command, environment = [sys.executable, "-c", EXPORT, folder, quant], {"POCKETBENCH_CACHE": cache}
        printed = subprocess.check_output(command, env=os.environ | environment)
    parent, child, size = (int(word) / GB for word in printed.split())
    source = sources.LlmFolder(folder.name, str(folder))
    estimate = (source.export_memory(recipes.resolve(source, ExportOptions(quant=quant))) or 0) / GB
    print(f"  a file of {size:.2f} GB; peaks of {parent:.2f} and {child:.2f} GB; {estimate:.2f} GB estimated")
    return (parent + child) * GB


def report(what, parameters, most):
    limit = 3 * GB + 2 * parameters
    verdict = "met" if most <= limit else "MISSED"
    figures = f"{most / GB:.2f} GB; at most {limit / GB:.2f} GB"
    print(f"{what}, {parameters / GB:.2f}B parameters: {figures}: {verdict}", flush=True)
    return most <= limit


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quant", nargs="+", default=["8da4w", "int8"])
    parser.add_argument("--layers", nargs="+", type=int, default=[2, 9])
    arguments = parser.parse_args()
    points, met = {quant: [] for quant in arguments.quant}, True
    for layers in arguments.layers:
        with tempfile.TemporaryDirectory() as scratch:
            parameters = checkpoint(folder := Path(scratch, "gemma"), layers)
            for quant, found in points.items():
                found.append((parameters, peak(folder, quant)))
                met &= report(quant, *found[-1])
    for quant, found in points.items():
        (few, low), (many, high) = min(found), max(found)
        if many > few:
            slope = (high - low) / (many - few)
            what = f"{quant} extrapolated at {slope:.2f} bytes a parameter"
            met &= report(what, 4 * GB, high + slope * (4 * GB - many))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
