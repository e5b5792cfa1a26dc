"""Does `compare` give llama-bench the work of our own runner, and report what llama-bench itself does?

    python -m benchmarks.llama_bench_agreement [--model smollm2-135m] [--gguf FILE] [--binary llama-bench]

On a virtual phone, one command compares the model with a GGUF. Half of the plain runs of llama-bench, through
`adb shell`, come before that command and half after it. Without --gguf, the file has SmolLM2-135M's shape and
random weights. The times are this machine's, not a phone's, so only the agreement means anything.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks import virtual
from orchestrator import export
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.results import statistics
from orchestrator.runners import elf
from tests import gguf_models
from tests.lab import tools

SMOLLM2 = {
    "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30,
    "num_attention_heads": 9, "num_key_value_heads": 3, "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}  # fmt: skip
COUNTS = ("threads", "prompt_tokens", "generated_tokens", "depth")
FOLDER = "/data/local/tmp/plain"


def output(*argv):
    done = subprocess.run(list(map(str, argv)), capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{argv[0]} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def plain_runs(adb, given, gguf, count):
    """Each is a pair of processes, and gives its two rates."""
    start = f"cd {FOLDER} && LD_LIBRARY_PATH=. ./{shlex.quote(given.binary.name)} -m {shlex.quote(gguf.name)}"
    tests = {
        "prefill_tokens/s": f"-p {given.prompt_tokens} -n 0",
        "tokens/s": f"-p 0 -n {given.max_new_tokens - 1} -d {given.prompt_tokens}",
    }

    def rate(test):
        printed = output(*adb, "shell", f"{start} -t {given.threads} {test} -r 1 -o json")
        return json.loads(printed)[0]["avg_ts"]

    return [{metric: rate(test) for metric, test in tests.items()} for _ in range(count)]


def compared(phone, given, model, gguf, libraries):
    """The rows of each side, by metric."""
    flags = {
        "-d": phone.serial, "--binary": given.binary, "--library": ",".join(map(str, libraries)),
        "--threads": given.threads, "--prompt-tokens": given.prompt_tokens,
        "--max-new-tokens": given.max_new_tokens, "--rounds": given.rounds, "--format": "json",
    }  # fmt: skip
    words = [word for name, value in flags.items() if value for word in (name, value)]
    command = [sys.executable, "-m", "orchestrator", "compare", model.path, gguf, "--no-history"]
    rows = json.loads(output(*command, "--tokenizer", model.tokenizer, *words))["rows"]
    return [{row["metric"]: row for row in rows if row["runner"] == name} for name in ("app", "llama-bench")]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--gguf", type=Path, help="a file of the model's shape")
    parser.add_argument("--binary", type=Path, help="llama-bench for this machine (default: conda-forge's)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--prompt-tokens", type=int, default=64)
    parser.add_argument("--max-new-tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=10)
    given = parser.parse_args()
    if given.rounds < 6 or given.max_new_tokens < 2:
        parser.error("the intervals need --rounds 6 and --max-new-tokens 2, or more")
    given.binary = given.binary or tools.conda("llama.cpp=*=cpu*") / "llama-bench"
    # MKL opens its own parts by name, so no header lists them.
    plug_ins = sorted((given.binary.parent.parent / "lib").glob("libmkl_*.so.3"))
    libraries = [*plug_ins, *elf.left_behind(given.binary, plug_ins)]
    model = export.obtain(Options(model=given.model), Progress())  # The lab has no network.

    with virtual.phone() as (phone, folder):
        phone.lab.cache_app()
        gguf = given.gguf or gguf_models.random(folder / "smollm2-shape.gguf", **SMOLLM2)
        adb = ("adb", "-s", phone.serial)
        output(*adb, "shell", f"mkdir -p {FOLDER}")
        output(*adb, "push", given.binary, gguf, *libraries, FOLDER)
        plain = plain_runs(adb, given, gguf, given.rounds // 2)
        ours, theirs = compared(phone, given, model, gguf, libraries)
        plain += plain_runs(adb, given, gguf, given.rounds - len(plain))

    work = [{name: side["tokens/s"]["settings"][name] for name in COUNTS} for side in (ours, theirs)]
    met = work[0] == work[1]
    print(f"work of the .pte: {work[0]}\nwork of the GGUF: {work[1]}\n  equal: {'met' if met else 'MISSED'}")
    for metric in plain[0]:
        row, own = theirs[metric], statistics.estimate([run[metric] for run in plain])
        overlap = row["low"] <= own.high and own.low <= row["high"]
        met &= overlap
        print(
            f"{metric} of llama-bench: {row['value']:.4g} ({row['low']:.4g} to {row['high']:.4g}) in "
            f"compare, {own.value:.4g} ({own.low:.4g} to {own.high:.4g}) run plainly\n"
            f"  the intervals overlap: {'met' if overlap else 'MISSED'}"
        )
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
