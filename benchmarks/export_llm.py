"""Our LLM export against ExecuTorch's `export_llm` with the same settings: CPU time, and the same program.

    python -m benchmarks.export_llm [--pairs N]           a two-layer llama
    python -m benchmarks.export_llm --smollm2 [--saved DIR]    SmolLM2-135M once; upstream takes many minutes

`--saved` keeps upstream's export and its CPU time in DIR, and uses them if they are there already.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import export_upstream, pairs
from orchestrator.export import BUILT_IN, hub, pte, recipes, tiny_llama
from orchestrator.export.flatbuffer import Reader

CHAINS, INSTRUCTIONS, KERNEL_CALL, DELEGATE_CALL = 5, 2, 1, 2
GENERATE = """
import json, sys
import executorch.extension.pybindings.portable_lib, executorch.kernels.quantized
import executorch.extension.llm.custom_ops.custom_ops
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner
texts = []
for model in sys.argv[3:]:
    pieces, config = [], GenerationConfig(temperature=0, echo=False, max_new_tokens=64)
    TextLLMRunner(model, sys.argv[1]).generate(sys.argv[2], config, pieces.append)
    texts.append("".join(pieces))
print("\\nTEXTS" + json.dumps(texts))
"""


def instructions(path):
    """What `forward` executes, in order: each operator, and each delegate with the size of its graph."""
    root = Reader(path.read_bytes()).root()
    plan = next(plan for plan in root.tables(pte.PLANS) if plan.text(pte.NAME) == "forward")
    steps = []
    for instruction in plan.item(CHAINS, 0).tables(INSTRUCTIONS):
        kind, index = instruction.number(0, "B"), instruction.table(1).number(0, "i")
        if kind == KERNEL_CALL:
            steps.append(plan.item(pte.OPERATORS, index).text(0))
        elif kind == DELEGATE_CALL:
            delegate = plan.item(pte.DELEGATES, index)
            size = root.item(pte.SEGMENTS, delegate.table(1).number(1, "I")).number(1, "Q")
            steps.append(f"{delegate.text(0)} of {size} bytes")
    return steps


def same_program(ours, theirs, tokenizer, prompt):
    command = [sys.executable, "-c", GENERATE, tokenizer, prompt, ours, theirs]
    printed = subprocess.run(command, capture_output=True, check=True).stdout.decode("utf-8", "replace")
    texts = json.JSONDecoder().raw_decode(printed.rpartition("TEXTS")[2])[0]
    steps = instructions(ours), instructions(theirs)
    findings = {
        "operators and delegates": sorted(steps[0]) == sorted(steps[1]),
        "greedy text": texts[0] == texts[1],
    }
    for what, same in findings.items():
        print(f"  {what}: {'the same' if same else 'DIFFERENT'}")
    print(f"  {len(steps[0])} instructions against {len(steps[1])}; our text: {texts[0]!r}")
    return all(findings.values())


def two_layer_checkpoint(folder):
    from safetensors.torch import save_file

    from orchestrator.export.child import checkpoint

    shape = tiny_llama.ARCHITECTURE
    config = {
        "model_type": "llama",
        "hidden_size": shape.dim,
        "intermediate_size": shape.hidden_dim,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "vocab_size": shape.vocab_size,
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    (folder / "tokenizer.json").write_text(json.dumps(tiny_llama.tokenizer()), encoding="utf-8")
    save_file(checkpoint.draw(shape, tiny_llama.speakable()), folder / "model.safetensors")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--smollm2", action="store_true")
    parser.add_argument("--saved", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        source = BUILT_IN["smollm2-135m" if arguments.smollm2 else "tiny-llama"]
        checkpoint = hub.download(source) if arguments.smollm2 else two_layer_checkpoint(scratch / "llama")
        upstream = arguments.saved or scratch / "upstream"

        def ours():
            command = [sys.executable, "-m", "orchestrator", "export", checkpoint, "-o", scratch / "ours.pte"]
            empty_cache = os.environ | {"POCKETBENCH_CACHE": tempfile.mkdtemp(dir=scratch)}
            return export_upstream.cpu_seconds(command, env=empty_cache, stdout=subprocess.DEVNULL)

        def theirs():
            if arguments.saved and (upstream / "cpu_seconds.txt").is_file():
                return float((upstream / "cpu_seconds.txt").read_text(encoding="utf-8"))
            return export_upstream.export(checkpoint, upstream, recipes.DEFAULT_CONTEXT)

        result = pairs.alternate(ours, theirs, 1 if arguments.smollm2 else arguments.pairs)
        name = "SmolLM2-135M" if arguments.smollm2 else "a two-layer llama"
        met = pairs.report(f"Exporting {name}, against export_llm", result, at_most=1, unit="CPU s")
        same = same_program(
            scratch / "ours.pte", upstream / "model.pte", checkpoint / "tokenizer.json", source.prompt
        )
    return 0 if met and same else 1


if __name__ == "__main__":
    sys.exit(main())
