"""What each --quant costs SmolLM2-135M in quality, size and speed on this machine, beside llama.cpp's.

    python -m benchmarks.recipes [--llama-cpp PREFIX] [--saved DIR] [--rounds N]

The target is a 4-bit recipe with a KL divergence of at most 0.15, at no more than 1.25 times 8da4w's size.
Our recipes are scored by `run --quality`. llama.cpp's files are scored on the same positions against the same
reference, from the logits of its own library. The speeds come from one comparison, whose rounds alternate.

PREFIX holds llama.cpp's bin/ and lib/, as conda-forge installs them. Without it, its rows are left out.
`--saved` keeps its files and their scores in DIR. Our exports are kept in the usual cache.

llama.cpp scores a passage in one batch, with BLAS, which is slightly in its favour. For this model's shapes,
its Q4_K_M stores 180 of 272 tensors in other formats than its own. The interval of 8da4w-gptq includes the
target.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import llama_cpp_logits
from orchestrator import export
from orchestrator.base import metrics
from orchestrator.base.progress import Progress
from orchestrator.export import answers, divergence, hub, originals, recipes, schemes
from orchestrator.options import Options

MODEL = "smollm2-135m"
OURS = [name for name in recipes.LLM_QUANTIZATIONS["xnnpack"] if name != "none"]
THEIRS = ("Q8_0", "Q4_K_M", "Q4_0")
MAX_KL, MAX_SIZE = 0.15, 1.25
QUALITY = ("kl_divergence(nats)", "top1_agreement(ratio)", "perplexity_vs_reference(ratio)")
ON_THE_HOST = ("-d", "host", "--threads", "1", "--format", "json")


def pocketbench(*words):
    command = [sys.executable, "-m", "orchestrator", *map(str, words), *ON_THE_HOST]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def our_quality(recipe):
    """It is the rounds of the comparison that are timed, so these are as short as can be."""
    rows = pocketbench("run", MODEL, "--quant", recipe, "--quality", "--rounds", 1, "--max-new-tokens", 2)[
        "rows"
    ]
    values = {row["metric"]: row["value"] for row in rows}
    return [values[name] for name in QUALITY]


def their_file(prefix, folder, kind):
    halves, path = folder / "smollm2-f16.gguf", folder / f"smollm2-{kind}.gguf"
    if not path.is_file():
        if not halves.is_file():
            from tests import gguf_models

            gguf_models.of_checkpoint(hub.download(export.BUILT_IN[MODEL]), halves)
        draft = path.with_suffix(".part")
        subprocess.run(
            [prefix / "bin" / "llama-quantize", halves, draft, kind], check=True, capture_output=True
        )
        draft.rename(path)
    return path


def their_quality(prefix, path, reference):
    kept = path.with_suffix(f".{reference.inputs_hash}.json")
    if not kept.is_file():
        ends = np.cumsum(reference.about.passages)[:-1]
        passages = np.split(reference.inputs[0].ravel(), ends)
        logits = np.concatenate(llama_cpp_logits.of_passages(prefix, path, passages))
        top = logits.max(axis=1)
        log_sum_exp = top + np.log(np.exp(logits - top[:, None]).sum(axis=1, dtype=np.float64))
        listed = np.take_along_axis(logits, reference.expected.ids, axis=1)
        found = divergence.positions(reference.expected, log_sum_exp, logits.argmax(axis=1), listed)
        figures = [found.kl.mean(), found.agrees.mean(), np.exp(found.extra_surprise.mean())]
        kept.write_text(json.dumps(list(map(float, figures))), encoding="utf-8")
    return json.loads(kept.read_bytes())


def speeds(prefix, files, rounds):
    """For each file, its tokens/s and the interval of their ratio to the first file's."""
    words = [*files.values(), "--prompt-tokens", 16, "--max-new-tokens", 32, "--iter", 1, "--rounds", rounds]
    for name, path in files.items():
        words += ["--name", name, "--runner", "llama-bench" if path.suffix == ".gguf" else "app"]
    if prefix:
        words += ["--binary", prefix / "bin" / "llama-bench"]
    compared = pocketbench("compare", *words)["comparisons"]
    found = [each for each in compared if each["metric"] == metrics.TOKENS_PER_S.name]
    cells = [f"{one['value_b']:.0f} | {one['ratio']:.2f}{interval(one)}" for one in found]
    return dict(zip(files, [f"{found[0]['value_a']:.0f} | 1", *cells], strict=True))


def interval(comparison):
    """Too few rounds give none."""
    return f" ({comparison['low']:.2f} to {comparison['high']:.2f})" if comparison["low"] else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--llama-cpp", type=Path, metavar="PREFIX")
    parser.add_argument("--saved", type=Path, metavar="DIR")
    parser.add_argument("--rounds", type=int, default=12)
    arguments = parser.parse_args()
    prefix, names = arguments.llama_cpp, sorted(OURS, key=lambda name: name != "8da4w")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["POCKETBENCH_HOME"] = scratch
        (folder := arguments.saved or Path(scratch)).mkdir(parents=True, exist_ok=True)
        models = {name: export.obtain(Options(model=MODEL, quant=name), Progress()) for name in names}
        files = {name: model.path for name, model in models.items()}
        quality = {name: our_quality(name) for name in names}
        reference = answers.load(originals.obtain(Options(model=MODEL), models["8da4w"], Progress()))
        for kind in THEIRS if prefix else ():
            files[kind] = their_file(prefix, folder, kind)
            quality[kind] = their_quality(prefix, files[kind], reference)
        sizes = {name: path.stat().st_size for name, path in files.items()}
        speed = speeds(prefix, files, arguments.rounds)
    print("| Recipe | KL | Top-1 | Perplexity | MB | Tokens/s | Against `8da4w` |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name, (kl, top1, perplexity) in quality.items():
        label, size = f"llama.cpp {name}" if name in THEIRS else f"`{name}`", sizes[name] / 2**20
        print(f"| {label} | {kl:.3f} | {top1:.0%} | {perplexity:.2f} | {size:.0f} | {speed[name]} |")
    small = [name for name in schemes.FOUR_BITS if sizes[name] <= MAX_SIZE * sizes["8da4w"]]
    met = [name for name in small if quality[name][0] <= MAX_KL]
    print(f"KL at most {MAX_KL} within {MAX_SIZE} times the size of 8da4w: {', '.join(met) or 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
