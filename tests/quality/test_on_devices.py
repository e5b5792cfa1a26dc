"""--quality from end to end: real programs on the host and on a virtual phone."""

import os

import numpy as np
import pytest

from orchestrator import export
from orchestrator.base import metrics, storage
from orchestrator.export import answers, divergence
from tests import models
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.quality import plain

KL, TOP1, PERPLEXITY, COSINE = metrics.QUALITY
PASSAGES = [[*b"the first passage of the text"], [*b"and a second one"]]
MODULES = """
import torch
from torch import nn

def mlp():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4)), (torch.randn(1, 16),)

def blank():
    return mlp()[0], (torch.zeros(1, 16),)

def dynamic():
    return nn.ReLU(), (torch.randn(1, 4),), ({1: torch.export.Dim("length", max=8)},)

def wider():
    return nn.Linear(16, 5), (torch.randn(1, 16),)
"""


def counting_logits(counting_llm):
    """What tests/model_builder.py makes it give."""
    from orchestrator.export import pte

    table = np.eye(pte.read(counting_llm.pte).llm.vocab_size, dtype=np.float32)
    return [table[[token + 1 for token in passage[:-1]]] for passage in PASSAGES]


def save_answers(path, logits):
    tokens, following = (
        np.concatenate([passage[part] for passage in PASSAGES]) for part in (np.s_[:-1], np.s_[1:])
    )
    sizes, whole = [len(each) for each in logits], np.concatenate(logits)
    about = answers.About(model="original", origin="own text", passages=sizes, vocabulary=whole.shape[1])
    inputs = [tokens.reshape(-1, 1, 1), np.concatenate([np.arange(size) for size in sizes]).reshape(-1, 1)]
    answers.Answers(about, inputs, [], divergence.expected(whole, following, np.random.default_rng(0))).save(
        path
    )
    return path


def quality_of(ran):
    return {metric: row["value"] for metric, row in ran.rows.items() if metric in metrics.QUALITY}


@pytest.mark.lab
def test_a_phone_gives_the_figures_of_whole_logits_and_a_spoiled_backend_is_caught(
    phone, counting_llm, tmp_path
):
    true = counting_logits(counting_llm)
    other = [2 * logits + np.random.default_rng(0).normal(size=logits.shape) for logits in true]
    run = (
        "run",
        counting_llm.pte,
        "--tokenizer",
        counting_llm.tokenizer,
        *ONE_SHORT_ROUND,
        "--quality-reference",
    )
    phone.set(call_ms=1)
    ran = pocketbench(*run, save_answers(tmp_path / "other.npz", other))
    assert quality_of(ran) == pytest.approx(plain.figures(PASSAGES, other, true), rel=0.01)
    assert not [name for name in phone.files() if "samples.bin" in str(name) and "/files/" in str(name)]

    phone.set(output_noise=1)
    spoiled = pocketbench(*run, save_answers(tmp_path / "true.npz", true), "--quant", "none")
    assert (spoiled.code, spoiled.errors, spoiled.rows[KL]["value"] > 0.2) == (1, ["output-mismatch"], True)
    assert "tokens/s" not in spoiled.rows


@pytest.mark.slow
def test_ready_tensor_models_are_held_against_their_original(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(MODULES)
    np.save("real.npy", np.random.default_rng(0).normal(size=(20, 16)))
    np.save("wrong.npy", np.zeros((20, 15)))
    np.save("infinite.npy", np.full((2, 16), np.inf))
    host, pair = ("-d", "host", *ONE_SHORT_ROUND), (models.pte("linear"), models.pte("altered_linear"))
    with export.one_process():
        ran = pocketbench(
            "compare", *pair, *host, "--quality-reference", "net.py:mlp", "--quality-inputs", "real.npy"
        )
        random = pocketbench("run", pair[0], *host, "--quality-reference", "net.py:blank", format="table")
        other = pocketbench("run", pair[0], *host, "--quality-reference", "net.py:wider")
        refused = [
            pocketbench("run", f"net.py:{model}", *host, "--quality-inputs", file)
            for model, file in (("dynamic", "wrong.npy"), ("mlp", "infinite.npy"))
        ]
    top1, cosine = sorted(ran.json["comparisons"][-2:], key=lambda one: one["metric"], reverse=True)
    assert (cosine["value_a"], top1["value_a"], cosine["pairs"]) == (pytest.approx(1), 1, 20)
    assert (cosine["verdict"], "quality-lost" in ran.problems) == ("worse", True)
    assert "over 16 calls on random inputs" in " ".join(random.stdout.split())
    assert (other.code, other.errors) == (2, ["quality-reference"])
    for each, cause in zip(refused, ("is 15, and the model takes at most 8", "only NaN"), strict=True):
        assert (each.code, cause in each.problems["bad-samples"]["message"]) == (2, True)
    assert not list(storage.cache().rglob("*.pte"))
    assert pocketbench("run", pair[0], *host, "--quality").errors == ["quality-reference"]


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="exports real models")
@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("timm/resnet18.a1_in1k", "images"),
        ("microsoft/resnet-50", "images"),
        ("sentence-transformers/all-MiniLM-L6-v2", "texts"),
    ],
)
def test_a_hub_model_prepares_a_folder_s_files_itself(tmp_path, model, kind):
    from PIL import Image

    for number in range(3):
        Image.effect_mandelbrot((300, 200 + number), (-2, -1, number, 1), 50).save(tmp_path / f"{number}.png")
        (tmp_path / f"{number}.txt").write_text("A sentence. " * 90**number, "utf-16")
    ran = pocketbench("run", f"hf:{model}", "-d", "host", *ONE_SHORT_ROUND, "--quality-inputs", tmp_path)
    expected = {COSINE: 1, TOP1: 1} if kind == "images" else {COSINE: 1}
    assert quality_of(ran) == pytest.approx(expected, abs=1e-5)
    assert len(ran.record.cases[0].quality.samples[COSINE]) == 3
