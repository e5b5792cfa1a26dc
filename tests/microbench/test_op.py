import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.export import build
from orchestrator.runners import outputs
from tests.microbench import fbgemm

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
QUICK = ("--rounds", "2", "--iter", "3", "--warmup", "1")
SIZES = ("--batch-size", "3", "--table-size", "4", "--length", "5", "--num-ads", "6")
REORDER = ("op", "reorder_batched_ad_indices", *SIZES, *QUICK)
LATENCY, BANDWIDTH = "inference_latency(ms)", "bandwidth(gb/s)"


def ours(found):
    return [row for row in found["rows"] if row["runner"] == "app"]


def errors(found):
    return {
        problem["id"]: problem["message"] for problem in found["problems"] if problem["severity"] == "error"
    }


def test_bandwidth_follows_from_latency_and_the_sizes_are_in_the_series(document, monkeypatch):
    latency, bandwidth = ours(document(*REORDER, "--device", "cpu"))
    assert (latency["metric"], bandwidth["metric"], latency["device_name"]) == (LATENCY, BANDWIDTH, "host")
    assert bandwidth["value"] == pytest.approx(3 * 4 * (6 + 1) * 5 * 8 / latency["value"] / 1e6)
    assert "num_ads=6" in latency["series"] and "dtype=long" in latency["series"]

    monkeypatch.delattr(build, "one_process")  # A repeat must not trace again.
    assert ours(document(*REORDER, "-d", "host"))[0]["series"] == latency["series"]
    assert len(document("history", "show", "--series", latency["series"])["rows"]) == 2


@pytest.mark.parametrize(
    "words",
    [
        (*REORDER, "--broadcast-indices", "False", "--dtype", "float"),
        (*REORDER, "--ragged", "--dtype", "float", "--itype", "long"),
        (*REORDER, "--ragged", "--broadcast_indices", "False"),
        ("op", "linear", "--in-features", "8", "--out-features", "4", *QUICK),
        ("op", "embedding_bag", "--num-embeddings", "50", "--mode", "max", *QUICK),
        ("op", "sdpa", "--length", "8", "--causal", *QUICK),
        ("op", f"{ROOT}/examples/custom_operator.py:rms_norm", "--width", "8", *QUICK),
    ],
    ids=["whole", "ragged-broadcast", "ragged", "linear", "embedding_bag", "sdpa", "example"],
)
def test_operators_export_and_pass_their_check(document, words):
    assert [row["metric"] for row in ours(document(*words, "-d", "host"))] == [LATENCY, BANDWIDTH]


def test_a_quantized_operator_has_no_bandwidth(document):
    words = ("op", "linear", "--in-features", "8", "--out-features", "4", "--quant", "int8", *QUICK)
    assert [row["metric"] for row in ours(document(*words, "-d", "host"))] == [LATENCY]


def test_export_trace_writes_a_profile(document):
    assert document(*REORDER, "-d", "host", "--export-trace")["profiles"]
    assert "index_select" in Path("reorder_batched_ad_indices_trace.json").read_text(encoding="utf-8")


def test_a_wrong_result_on_the_device_is_never_timed(document, monkeypatch):
    read = outputs.read
    monkeypatch.setattr(outputs, "read", lambda *given: read(*given)[::-1])
    found = document(*REORDER, "-d", "host", "--run-dir", "kept", code=1)
    assert not ours(found) and "output-mismatch" in errors(found)
    assert not json.loads(Path("kept/result.json").read_bytes())["cases"][0]["rounds"]


OWN = """
import torch
RIVAL = "json"
class Double(torch.nn.Module):
    def forward(self, x): return x + x
    def reference(self, x): return x * self.factor
    def rival(self, x): return {"wrong": lambda: x}[self.kernel]
def double(factor=2, kernel="missing"):
    module = Double()
    module.factor, module.kernel = factor, kernel
    return module, (torch.arange(4),)
"""


def test_a_reference_or_a_rival_that_disagrees_fails_and_a_broken_rival_is_skipped(document):
    Path("own.py").write_text(OWN, encoding="utf-8")
    words = ("op", "own.py:double", "-d", "host", "--backend", "portable", *QUICK)
    found = document(*words)
    assert len(found["rows"]) == 2 and "rival-unavailable" in [each["id"] for each in found["problems"]]
    assert "its rival" in errors(document(*words, "--kernel", "wrong", code=1))["output-mismatch"]
    assert "its reference" in errors(document(*words, "--factor", "3", code=1))["output-mismatch"]


@pytest.mark.parametrize(
    ("words", "figure"),
    [
        ("reorder_batched_ad_indices --batch-size 8192", "outputs 6.55 GB"),
        ("sdpa --length 1000000 --head-dim 1", "GB, and this machine has"),
    ],
)
def test_a_size_that_cannot_fit_is_refused_with_the_figure(document, words, figure):
    assert figure in errors(document("op", *words.split(), "-d", "host", code=2))["operator-too-large"]


def test_fbgemms_kernel_is_timed_beside_ours(pocketbench):
    path = os.pathsep.join(map(str, (fbgemm.folder(), ROOT)))
    argv = [sys.executable, "-c", "from orchestrator.cli import main; main()", *REORDER, "-d", "host"]
    done = subprocess.run(argv, env=os.environ | {"PYTHONPATH": path}, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "(fbgemm_gpu) on host" in done.stdout and "times as long as fbgemm_gpu" in done.stdout


@pytest.mark.lab
def test_on_a_phone(document, phone):
    rows = ours(document(*REORDER, "-d", phone.serial))
    assert [row["metric"] for row in rows] == [LATENCY, BANDWIDTH] and rows[0]["device_name"] != "host"


@pytest.mark.lab
def test_a_phone_with_too_little_memory_is_sent_nothing(document, phone):
    phone.set(available_memory_mb=1)
    found = document("op", "linear", "-d", phone.serial, code=2)
    assert "has 1.05 MB free" in errors(found)["operator-too-large"]
    assert not phone.pushes
