"""What --help puts first: the commands by task, each one's main flags and examples, and the models."""

from dataclasses import dataclass

from orchestrator.options import BuiltIn

TASKS = {
    "Measure and choose": ("run", "compare", "tune", "export"),
    "Set up a phone": ("devices", "doctor", "app", "cores", "clean"),
    "Catch regressions": ("init", "check", "report", "history", "bisect", "compare-base", "farm"),
    "Look further": ("parse", "op", "overhead"),
}

MODELS = {
    BuiltIn.MV2: "MobileNetV2, an image classifier with random weights",
    BuiltIn.MV3: "MobileNetV3 Small, an image classifier with random weights",
    BuiltIn.RESNET18: "ResNet-18, an image classifier with random weights",
    BuiltIn.TINY_LLAMA: "A tiny LLM with random weights, for trying things out",
    BuiltIn.SMOLLM2: "SmolLM2 135M Instruct, a real LLM that is downloaded once",
}


@dataclass(frozen=True)
class Guide:
    examples: tuple[str, ...]
    """Each is what follows the command's name."""
    main: str = ""
    """The flags that come first, after those that belong to no group."""
    shows_models: bool = False


GUIDES = {
    "": Guide(
        ("doctor", "run mv2", "compare old.pte new.pte", "tune mv2 --require 'inference_latency<=20'"),
        shows_models=True,
    ),
    "run": Guide(
        (
            "mv2",
            "model.pte -d host --threads 1,2,4",
            "tiny-llama --prompt-tokens 16,128 --max-new-tokens 32",
            "mv2 --require 'inference_latency<=20'",
            "--suite bench.toml -d all --junit junit.xml",
        ),
        "--device --backend --quant --threads --prompt-tokens --max-new-tokens --max-time --require",
        shows_models=True,
    ),
    "compare": Guide(
        (
            "old.pte new.pte --fail-on-regression",
            "mv2 --threads 1,2,4",
            "llm.pte llm.gguf --binary llama-bench",
            "20261201-020000 latest",
        ),
        "--device --backend --quant --threads --aar --binary --rounds",
        shows_models=True,
    ),
    "tune": Guide(
        (
            "smollm2-135m --require 'kl_divergence<=0.1'",
            "mv2 --require 'inference_latency<=20' --optimize model_size",
            "a.pte b.pte c.pte --threads 2,4 --deadline 600",
        ),
        "--require --device --backend --quant --threads --rounds --deadline",
        shows_models=True,
    ),
    "bisect": Guide(
        (
            "v1.pte v2.pte v3.pte v4.pte",
            "mv2 --aar mon.aar --aar tue.aar --aar wed.aar",
            "net.py:build --good v1.2 --bad main",
            "out/net.pte --good v1.2 --bad main --build 'make pte'",
        ),
        "--device --aar --rounds --max-time",
        shows_models=True,
    ),
    "compare-base": Guide(
        ("../base --suite pocketbench.toml", "../base --model models/net.py:build"), "--device --rounds"
    ),
    "export": Guide(
        ("mv2 -o mv2.pte", "net.py:build --quant int8 -o net.pte", "tiny-llama --context-length 256"),
        "--backend --quant",
        shows_models=True,
    ),
    "devices": Guide(("", "--format json")),
    "doctor": Guide(("", "--self-test -d android")),
    "clean": Guide(("-d host", "-d android --keep-cache")),
    "cores": Guide(("-d host", "-d android --save phone.json")),
    "app": Guide(("build",)),
    "app build": Guide(("-o pocketbench.apk", "--aar mine.aar", "--platform ios --team ABCDE12345")),
    "init": Guide(("", "--nightly github", "--pull-request github --model net.py:build")),
    "check": Guide(("", "--model mv2 --since 30d", "nights.csv")),
    "report": Guide(("", "latest -o run.html", "--model mv2 --since 90d")),
    "parse": Guide(("llama-bench.json", "logcat.txt --model mv2 -o rows.csv")),
    "history": Guide(("list", "show --model mv2 --last 7")),
    "history import": Guide(("nights.csv", "bench.log --model mv2 -d pixel-8 --time 2026-03-04")),
    "history list": Guide(("", "--model 'smollm2*'")),
    "history show": Guide(("--model mv2 --last 7",)),
    "history export": Guide(("-o rows.csv", "--since 30d --format json")),
    "history remove": Guide(("--tag trial --dry-run", "--until 2025-12-31")),
    "history accept": Guide(("--model mv2 --note 'The new model is larger.'",)),
    "overhead": Guide(("-d host", "--mode executorch -d android"), "--device --rounds"),
    "op": Guide(
        ("--list", "linear --help", "linear --in-features 512 --out-features 2048"),
        "--device --backend --quant --threads --rounds",
    ),
    "farm": Guide(("run mv2 --project bench --phone 'Google Pixel 8'", "status")),
    "farm package": Guide(("--suite bench.toml", "mv2 -o package"), "--suite", shows_models=True),
    "farm run": Guide(
        ("mv2 --project bench --phone 'Google Pixel 8'", "--suite bench.toml --pool nightly --dry-run"),
        "--suite --project --phone --pool --max-device-minutes --dry-run --no-wait",
        shows_models=True,
    ),
    "farm status": Guide(("",)),
    "farm fetch": Guide(("", "--no-wait --junit junit.xml")),
    "farm stop": Guide(("",)),
}
"""By the words after `pocketbench`."""


def examples(path: str) -> list[str]:
    return [" ".join(filter(None, ("pocketbench", path, rest))) for rest in GUIDES[path].examples]
