"""The commands, through the stand-in xcrun."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.platforms.ios import crashes, device
from tests.lab.ios.mac import TEAM

pytestmark = pytest.mark.slow
BRIEF = ("--rounds", "2", "--iter", "3", "--warmup", "1")


def command(*arguments, code=0):
    result = CliRunner().invoke(
        cli.build(), [*map(str, arguments), "--format", "json"], catch_exceptions=False
    )
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


def values(answer):
    return {row["metric"]: row["value"] for row in answer["rows"]}


def problems(answer):
    return {problem["id"]: problem["severity"] for problem in answer["problems"]}


def test_a_tensor_model_from_an_empty_phone_with_the_probing_flags(
    mac, linear_pte, linear_inputs, linear_outputs, tmp_path
):
    phone = mac.add_phone(app=False)
    answer = command(
        "run", linear_pte, "-d", "ios", "--team", TEAM, *BRIEF, "--input-file", linear_inputs,
        "--output", "*", "--output-folder", tmp_path / "out", "--check-outputs",
        "--reference", linear_outputs, "--measure-memory", "--wipe-cache",
        "--sleep-before-run", "0.01", "--sleep-between-iteration", "0.01",
    )  # fmt: skip
    assert {row["device"] for row in answer["rows"]} == {phone.udid}
    assert min(values(answer)[name] for name in ("model_load_time(ms)", "inference_latency(ms)")) > 0
    assert any("load_memory" in name for name in values(answer))
    [pulled] = (tmp_path / "out").rglob("*.npy")
    [expected] = np.load(linear_outputs).values()
    np.testing.assert_allclose(np.load(pulled), expected, atol=1e-4)
    assert phone.files() == [linear_pte.name], "the user's inputs and their outputs have left"


def test_a_run_outlasts_the_faults_of_a_healthy_phone(mac, add_pte):
    phone = mac.add_phone(failed_listings=2, failed_fetches=1)
    answer = command("run", add_pte, "-d", "ios", *BRIEF)
    assert values(answer)["inference_latency(ms)"] > 0
    assert (phone["failed_listings"], phone["failed_fetches"]) == (0, 0)


def test_a_tokenizer_with_a_lookahead(mac, iphone, counting_llm, tmp_path):
    document = json.loads(counting_llm.tokenizer.read_bytes())
    split = {"type": "Split", "pattern": {"Regex": r"\s+(?!\S)|\s+|."}, "behavior": "Isolated"}
    document["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, document["pre_tokenizer"]]}
    tokenizer = tmp_path / "tokenizer.json"
    tokenizer.write_text(json.dumps(document), encoding="utf-8")
    llm = ("--tokenizer", tokenizer, "--prompt", "abc", "--max-new-tokens", "4")
    run = ("run", counting_llm.pte, "-d", "ios", *llm, *BRIEF)
    assert values(command(*run))["tokens/s"] > 0

    iphone.set(links_lookahead=False)
    assert problems(command(*run, code=1)) == {"tokenizer-lookahead": "error"}
    tokenizer.write_text(json.dumps(document).replace(crashes.USUAL_LOOKAHEAD, ""), encoding="utf-8")
    assert values(command(*run))["tokens/s"] > 0


def test_an_llm(iphone, counting_llm):
    llm = ("--tokenizer", counting_llm.tokenizer, "--prompt", "abc", "--max-new-tokens", "8")
    found = values(command("run", counting_llm.pte, "-d", iphone.udid, *llm, *BRIEF))
    assert 0 < found["time_to_first_token(ms)"] < found["generate_time(ms)"]
    assert found["tokens/s"] > 0
    assert "prefill_tokens/s" not in found


def test_compare(iphone, linear_pte, altered_linear_pte, counting_llm, eos_llm):
    tensors = command("compare", linear_pte, altered_linear_pte, "-d", "ios", *BRIEF)
    llm = ("--tokenizer", counting_llm.tokenizer, "--prompt", "a", "--max-new-tokens", "4")
    llms = command("compare", counting_llm.pte, eos_llm.pte, "-d", "ios", *llm, *BRIEF)
    for answer, metric in ((tensors, "inference_latency(ms)"), (llms, "tokens/s")):
        assert next(c["ratio"] for c in answer["comparisons"] if c["metric"] == metric) > 0


def test_calling_threads(iphone, add_pte):
    assert values(command("run", add_pte, "-d", "ios", "--calling-threads", "2", *BRIEF))["inferences/s"] > 0


@pytest.mark.parametrize(
    "flag", [("--threads", "2"), ("--run-individual",), ("--cold",), ("--fixed-performance",)]
)
def test_what_ios_cannot_do_is_skipped_with_its_reason(mac, iphone, add_pte, flag):
    answer = command("run", add_pte, "-d", "ios", *flag, code=2)
    assert (answer["rows"], list(problems(answer)), mac.calls("launch")) == ([], ["option-unsupported"], [])


def test_a_hot_phone_in_low_power_mode_is_warned_about(mac, add_pte):
    mac.add_phone(thermal_state=2, low_power=True, battery_level=0.05, charging=False)
    found = problems(command("run", add_pte, "-d", "ios", "--cool-timeout", "0", *BRIEF))
    assert found.keys() >= {"thermal-throttled", "power-saving", "low-battery"}


def test_a_locked_phone_gives_no_number(mac, add_pte):
    mac.add_phone(locked=True)
    answer = command("run", add_pte, "-d", "ios", *BRIEF, code=1)
    assert (answer["rows"], problems(answer)) == ([], {"device-locked": "error"})


def test_a_simulator_is_labelled_and_a_first_load_is_reported(mac, linear_pte, monkeypatch):
    # Core ML cannot run here, so XNNPACK plays its part.
    compiling = replace(device.SUPPORT, compiled_on_first_load=frozenset({"xnnpack"}))
    monkeypatch.setattr(device, "SUPPORT", compiling)
    answer = command("run", linear_pte, "-d", mac.add_simulator().udid, *BRIEF)
    assert {row["device_name"] for row in answer["rows"]} == {"Virtual iPhone (simulator)"}
    assert problems(answer)["emulator"] == "warning"
    assert values(answer)["first_load_time(ms)"] > 0


def test_app_build_doctor_and_clean(mac, iphone, tmp_path):
    command("app", "build", "--platform", "ios", "--team", TEAM, "-o", tmp_path / "app.ipa")
    assert (tmp_path / "app.ipa").is_file()
    checks = {check["name"]: check["status"] for check in command("doctor", "-d", "ios")["checks"]}
    assert (checks["Xcode"], checks["App"]) == ("ok", "ok")
    command("clean", "-d", "ios")
    assert mac.calls("launch", "clean")


@pytest.mark.lab
def test_an_android_phone_and_an_iphone_give_one_table(phone, iphone, linear_pte):
    rows = command("run", linear_pte, "-d", "all", *BRIEF)["rows"]
    metrics = {}
    for row in rows:
        metrics.setdefault(row["device"], set()).add(row["metric"])
    assert len(metrics) == 2
    assert all(
        found == metrics[iphone.udid] and "inference_latency(ms)" in found for found in metrics.values()
    )
