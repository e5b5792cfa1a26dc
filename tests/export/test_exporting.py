"""Real exports of tiny models. They share one child process, since starting it costs more than they do."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from orchestrator import cli, export
from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from tests.export import handmade

pytestmark = pytest.mark.slow
SAMPLES = Path(__file__).with_name("sample_models.py")
EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_model.py"


@pytest.fixture(scope="module", autouse=True)
def shared_child():
    with export.one_process():
        yield


def obtain(model, arguments=None, **values):
    options = Options(model=str(model), **values)
    planned, made = export.describe(options), export.obtain(options, Progress(), arguments)
    assert (planned.name, planned.backend, planned.quantization) == (
        made.name,
        made.backend,
        made.quantization,
    )
    return made


def error(model):
    return float(model.provenance["export_error"])


def test_a_function_is_cached_by_its_graph_and_weights_wherever_it_lies(tmp_path):
    model = obtain(f"{SAMPLES}:mlp")
    assert (model.program.backends, model.problems) == (("xnnpack",), ())
    assert error(model) < 1e-5
    assert not model.program.methods["forward"].stateful
    written = model.path.stat().st_mtime_ns
    moved = tmp_path / SAMPLES.name
    moved.write_bytes(b"# A comment moves every line.\n" + SAMPLES.read_bytes())
    assert obtain(f"{moved}:mlp").path.stat().st_mtime_ns == written
    assert obtain(f"{moved}:mlp", {"scale": 2.0}).path != model.path

    model.path.write_bytes(model.path.read_bytes()[:-1])
    assert obtain(f"{SAMPLES}:mlp").program == model.program


@pytest.mark.parametrize("quant", ["int8", "8da4w"])
def test_quantization_changes_the_outputs_a_little(quant):
    model = obtain(f"{SAMPLES}:mlp", quant=quant)
    assert (model.quantization, model.program.backends) == (quant, ("xnnpack",))
    assert 1e-4 < error(model) < 0.3


RUN_ON_INPUTS = """
import sys, numpy, torch
from executorch.runtime import Runtime
inputs = torch.from_numpy(numpy.load(sys.argv[1])["arr_0"])
for path in sys.argv[2:]:
    program = Runtime.get().load_program(path)
    print(*program.load_method("forward").execute([inputs])[0].flatten().tolist())
"""


def test_real_inputs_calibrate_int8_and_become_its_example(tmp_path):
    source, real = f"{SAMPLES}:loud", np.random.default_rng(0).standard_normal((33, 32), np.float32)
    real[0] /= 2  # The first sample alone would not show the range.
    np.save(tmp_path / "real.npy", real[:32])
    np.savez(unseen := tmp_path / "unseen.npz", real[32:])
    plain = obtain(source, quant="int8")
    calibrated = obtain(source, quant="int8", calibration=tmp_path / "real.npy")
    assert (calibrated.problems, len(calibrated.provenance["calibration"])) == ((), 12)
    with np.load(calibrated.example_inputs) as example:
        assert np.array_equal(example["arr_0"], real[:1])
    with np.load(export.eager_outputs(Options(model=source), unseen, Progress())) as outputs:
        wanted = outputs["arr_0"].ravel()
    printed = subprocess.check_output(
        [sys.executable, "-c", RUN_ON_INPUTS, unseen, plain.path, calibrated.path]
    )
    before, after = (abs(np.array(line.split(), float) - wanted).max() for line in printed.splitlines())
    assert after < 0.02 < 0.1 < before


@pytest.mark.skipif(sys.platform == "win32", reason="coremltools has no Windows build")
def test_core_ml_is_told_its_compute_units_and_vulkan_is_not_checked_here():
    coreml = obtain(f"{SAMPLES}:mlp", backend="coreml", compute_units="cpu_and_ne")
    assert (coreml.program.backends, coreml.program.compute_units) == (("coreml",), "cpu_and_ne")
    vulkan = obtain(f"{SAMPLES}:mlp", backend="vulkan")
    assert (vulkan.program.backends, vulkan.problems) == (("vulkan",), ())
    assert "export_error" not in vulkan.provenance


def test_an_llm_for_vulkan_returns_its_logits_and_not_its_cache():
    (output,) = obtain("tiny-llama", backend="vulkan").program.methods["forward"].outputs
    assert output.shape == (1, 512)


@pytest.mark.skipif(
    not os.environ.get("POCKETBENCH_LONG_TESTS"),
    reason="Core ML's quantizer takes minutes to trace its patterns; set POCKETBENCH_LONG_TESTS=1",
)
def test_core_ml_takes_int8():
    model = obtain(f"{SAMPLES}:mlp", backend="coreml", quant="int8")
    assert (model.program.backends, model.quantization) == (("coreml",), "int8")


def test_examples_are_kept_as_given_and_state_starts_as_in_the_module(tmp_path):
    model = obtain(f"{SAMPLES}:lookup", backend="portable")
    method = model.program.methods["forward"]
    assert [value.name for value in method.inputs] == ["ids", "image", "times"]
    assert method.inputs[1].dim_order == (0, 1, 2, 3)
    assert method.stateful
    assert error(model) < 1e-6
    with np.load(model.example_inputs) as inputs:
        assert inputs["arr_0"].tolist() == [9, 0, 3]
        np.savez(tmp_path / "mine.npz", inputs["arr_0"], -inputs["arr_1"])
    eager = export.eager_outputs(Options(model=f"{SAMPLES}:lookup"), tmp_path / "mine.npz", Progress())
    with np.load(eager) as mine, np.load(model.example_outputs) as example:
        assert np.array_equal(mine["arr_0"], example["arr_0"])
        assert mine["arr_1"].ravel().tolist() == [1 - n for n in range(24)]


def test_another_method_is_exported_and_an_idle_backend_is_reported():
    model = obtain(f"{SAMPLES}:lookup", method="plain")
    assert list(model.program.methods) == ["plain"]
    assert [problem.id for problem in model.problems] == ["nothing-delegated"]


def test_a_pt2_keeps_its_dynamic_shapes_and_is_then_cached_without_torch(tmp_path):
    path = tmp_path / "saved model.pt2"
    obtain(f"{SAMPLES}:saving", {"path": str(path)}, backend="portable")
    model = obtain(path, quant="int8")
    (value,) = model.program.methods["forward"].inputs
    assert (value.shape, value.dynamic) == ((8, 32), True)
    assert error(model) < 0.1
    assert export.describe(Options(model=str(path), quant="int8")).action == "cached"
    script = (
        "import sys; from orchestrator import export, options; from orchestrator.base import progress;"
        "sys.executable = None;"
        "print(export.obtain(options.Options(model=sys.argv[1], quant='int8'), progress.Progress()).path);"
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == str(model.path)


def test_the_command_writes_the_example_with_its_inputs_beside_it(tmp_path):
    out = tmp_path / "it's here" / "spotter.pte"
    result = CliRunner().invoke(
        cli.build(), ["export", f"{EXAMPLE}:any_length", "-o", str(out), "--format", "json"]
    )
    (exported,) = json.loads(result.stdout)["exports"]
    assert float(exported["provenance"]["export_error"]) < 1e-4
    again = obtain(out)
    assert (again.quantization, str(again.example_inputs)) == ("none", exported["example_inputs"])


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}


def test_a_sharded_checkpoint_matches_transformers(tmp_path):
    config = {"model_type": "qwen3", "head_dim": 16, "tie_word_embeddings": True, "rope_scaling": LLAMA3_ROPE}
    model = obtain(handmade.checkpoint(tmp_path / "qwen", **config), quant="none")
    assert error(model) < 1e-4
    llm, method = model.program.llm, model.program.methods["forward"]
    assert (llm.max_context_len, llm.eos_ids) == (256, (llm.vocab_size,))
    assert {"llama::custom_sdpa.out", "llama::update_cache.out"} <= set(method.operators)
    assert method.inputs[0].dynamic
    assert model.tokenizer.read_bytes() == (tmp_path / "qwen" / "tokenizer.json").read_bytes()


def test_a_real_llm_is_quantized_by_default(tmp_path):
    model = obtain(handmade.checkpoint(tmp_path / "qwen", model_type="qwen2"), context_length=32)
    assert (model.quantization, model.program.llm.max_context_len, model.problems) == ("8da4w", 32, ())
    assert any("embedding_byte" in name for name in model.program.methods["forward"].operators)
    assert 1e-3 < error(model) < 0.5


def test_bad_functions_are_explained_and_leave_no_entry():
    with pytest.raises(UsageError, match=r"returned \(ReLU\)"):
        obtain(f"{SAMPLES}:no_inputs")
    with pytest.raises(PocketbenchError, match=r"while tracing: .* at sample_models\.py:\d+") as failure:
        obtain(f"{SAMPLES}:untraceable")
    assert failure.value.id == "export-failed"
    assert not list(storage.cache().glob("exports/*"))
