"""The output check on real exports."""

from pathlib import Path

import numpy as np
import pytest

from orchestrator import export
from tests.command import ONE_SHORT_ROUND, pocketbench

pytestmark = pytest.mark.slow
MODELS = Path(__file__).with_name("checked_models.py")
LATENCY = "inference_latency(ms)"


@pytest.fixture(scope="module", autouse=True)
def shared_child():
    with export.one_process():
        yield


def run(model, *flags, device="host"):
    return pocketbench("run", model, "-d", device, "--no-history", *ONE_SHORT_ROUND, *flags)


def exported(name, folder, *flags):
    ran = pocketbench("export", f"{MODELS}:{name}", "-o", folder / f"{name}.pte", *flags)
    assert ran.code == 0, ran.stdout
    return folder / f"{name}.pte"


def test_an_export_that_skips_a_layer_gets_no_times_from_its_source_or_its_file(tmp_path):
    for model in (f"{MODELS}:skipping", exported("skipping", tmp_path)):
        ran = run(model)
        assert (ran.code, ran.errors, ran.rows) == (1, ["output-mismatch"], {})


def test_a_sound_int8_ranking_passes_and_what_rounding_can_change_is_named():
    for flags in ((), ("--check-outputs",)):
        ran = run(f"{MODELS}:ranking", "--quant", "int8", *flags)
        assert ran.code == 0 and "export-mismatch" not in ran.problems, ran.problems
        named = [p["message"][:8] for p in ran.json["problems"] if p["id"] == "output-unchecked"]
        assert named == ["Output 1", "Output 2"]


def test_a_model_with_state_passes(tmp_path):
    model = exported("with_state", tmp_path)
    for flags in ((), ("--check-outputs",)):
        ran = run(model, *flags)
        assert ran.code == 0 and "state" in ran.problems["output-unchecked"]["message"]


def test_outputs_are_numbered_as_the_module_returns_them(tmp_path):
    model = exported("changing_its_input", tmp_path)
    ran = run(model, "--check-outputs", "--output", "*", "--output-folder", tmp_path / "out")
    assert ran.code == 0 and ran.rows["output_error(ratio)"]["value"] < 1e-5
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["output1.npy"]
    assert np.load(tmp_path / "out" / "output1.npy").shape == (1, 4)
    assert run(model, "--reference", tmp_path / "out").code == 0
    assert run(model, "--output", 0).errors == ["output-unknown"]


@pytest.mark.lab
def test_a_phone_whose_calls_only_sleep_still_checks_the_real_model(lab, tmp_path):
    phone = lab.add_phone(call_ms=1)
    sound = run(exported("changing_its_input", tmp_path), device=phone.serial)
    assert sound.code == 0 and "output-unchecked" not in sound.problems, sound.problems
    assert LATENCY in sound.rows and "output_error(ratio)" not in sound.rows
    assert run(exported("skipping", tmp_path), device=phone.serial).errors == ["output-mismatch"]
