"""Each of the 18 flags of Caffe2's benchmark binary, through a virtual phone."""

import json

import numpy as np
import pytest

from tests import models
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.lab import sdk
from tests.lab.phone import ALWAYS

pytestmark = pytest.mark.lab


@pytest.fixture
def run(phone):
    def invoke(*flags, counts=ONE_SHORT_ROUND):
        return pocketbench("run", "-d", phone.serial, "--no-history", *counts, *flags)

    return invoke


@pytest.fixture
def replies(phone):
    """Each reply as the app wrote it."""
    seen = []

    def look():
        seen.extend(json.loads(file.read_bytes()) for file in phone.path("/data/media").rglob("held/*.json"))

    phone.at("pull", look, times=ALWAYS)
    return seen


def refused(ran, phone):
    assert (ran.code, ran.json["rows"], phone.pushes) == (2, [], [])
    return ran.json["problems"][0]["message"]


def test_net_names_the_model_and_warmup_and_iter_are_counts(run, add_pte):
    ran = run("--net", add_pte, "--warmup", 4, "--iter", 7, counts=("--rounds", 1))
    (entry,) = ran.record.cases[0].rounds
    assert ran.rows["inference_latency(ms)"]["model"] == "add"
    assert (len(entry.reply.warmup_ns), len(entry.reply.samples_ns)) == (4, 7)


def test_net_of_caffe2_says_what_to_bring(run, phone, tmp_path):
    (tmp_path / "predict_net.pb").write_bytes(b"\n\x03net")
    message = refused(run("--net", tmp_path / "predict_net.pb"), phone)
    assert "Caffe2" in message and ".pte" in message


def test_init_net_supplies_external_weights(run, phone, external_pte, external_ptd):
    assert ".ptd" in refused(run(external_pte), phone)
    on_host = pocketbench("run", external_pte, "--init_net", external_ptd, "-d", "host", *ONE_SHORT_ROUND)
    size = external_pte.stat().st_size + external_ptd.stat().st_size
    assert on_host.rows["model_size(mb)"]["value"] == size / 2**20
    # The Java API loads external weights only for an LLM.
    assert "--weights" in refused(run(external_pte, "--init_net", external_ptd), phone)


def test_backend_takes_the_old_defaults_and_suggests_for_the_rest(run, phone, linear_pte):
    assert "'xnnpack'" in refused(run(linear_pte, "--backend", "nnpack"), phone)
    assert run(linear_pte, "--backend", "builtin").rows["inference_latency(ms)"]["backend"] == "xnnpack"


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--input", "a,b", "takes 1 tensors"),
        ("--input_dims", "9,4", "at most [8, 4]"),
        ("--input_type", "uint8_t", "takes float32"),
        ("--output", "3", "from 0 to 0"),
    ],
)
def test_inputs_and_outputs_are_checked_before_anything_runs(run, phone, dynamic_pte, flag, value, words):
    assert words in refused(run(dynamic_pte, flag, value), phone)


def test_input_dims_and_type_shape_the_call_and_the_series(run, dynamic_pte):
    ran = run(dynamic_pte, "--input", "data", "--input_dims", "3,4", "--input-type", "float")
    assert ran.record.cases[0].rounds[0].reply.last_outputs[0].shape == [3, 4]
    assert "input_dims=3,4" in ran.rows["inference_latency(ms)"]["series"]


def test_input_file_in_any_order_gives_outputs_as_npy_or_text(run, dynamic_pte, tmp_path):
    data = np.asfortranarray(np.arange(12, dtype="float32").reshape(3, 4))
    np.save(tmp_path / "x.npy", data)
    flags = ("--input_file", tmp_path / "x.npy", "--output_folder", tmp_path / "out")
    assert run(dynamic_pte, *flags, "--output", "*").code == 0
    assert run(dynamic_pte, *flags, "--output", "0", "--text_output").code == 0
    assert np.load(tmp_path / "out/output0.npy").tolist() == (2 * data + 1).tolist()
    assert np.loadtxt(tmp_path / "out/output0.txt").tolist() == (2 * data + 1).ravel().tolist()


def test_wipe_cache_walks_a_buffer_in_the_app(run, replies, add_pte):
    plain, wiped = run(add_pte), run(add_pte, "--wipe_cache")
    assert replies[1]["peak_memory_bytes"] - replies[0]["peak_memory_bytes"] > 48 << 20
    assert "peak_memory(mb)" in plain.rows and "peak_memory(mb)" not in wiped.rows


def test_measure_memory_has_a_round_of_its_own(run, replies, conv_pte):
    ran = run(conv_pte, "--measure_memory")
    assert {"load_memory_growth(mb)", "run_memory_growth(mb)"} <= set(ran.rows)
    assert [reply.get("load_memory_bytes") is not None for reply in replies] == [False, True]


def test_run_individual_says_that_the_stock_runtime_cannot_profile(run, conv_pte):
    ran = run(conv_pte, "--run_individual")
    assert "EXECUTORCH_ANDROID_PROFILING=ON" in ran.problems["profile-unavailable"]["message"]
    assert ran.json["profiles"] == []


def test_a_comparison_keeps_its_verdict_where_the_stock_runtime_cannot_profile(phone, conv_pte):
    ran = pocketbench("compare", conv_pte, conv_pte, "-d", phone.serial, *ONE_SHORT_ROUND, "--profile")
    assert (ran.code, ran.json["profile_changes"], bool(ran.json["comparisons"])) == (0, [], True)
    assert "EXECUTORCH_ANDROID_PROFILING=ON" in ran.problems["profile-unavailable"]["message"]


def test_run_individual_uses_a_profiling_runtime_after_its_pause(run, phone, conv_pte, tmp_path):
    phone.lab.warm_build_cache()
    aar, jobs = sdk.make_aar(tmp_path / "profiling.aar", profiling=True), []

    def look():
        jobs.extend(json.loads(f.read_bytes()) for f in phone.path("/data/local/tmp").glob("*/jobs/*.json"))

    phone.at("round", look, times=ALWAYS)
    ran = run(
        conv_pte, "--aar", aar, "--trace", tmp_path / "t.json", "--sleep_between_net_and_operator", 0.25
    )
    assert "convolution" in json.dumps(ran.json["profiles"][0]["profile"]).lower()
    assert json.loads((tmp_path / "t.json").read_bytes())["traceEvents"]
    assert [(job["profile"], job["sleep_before_profile_ns"]) for job in jobs] == [
        (False, 0),
        (True, 250_000_000),
    ]


@pytest.mark.parametrize("flag", ["--sleep_before_run", "--sleep_between_iteration"])
def test_sleeps_lengthen_the_round_but_not_the_calls(run, add_pte, flag):
    ran = run(add_pte, flag, 2.5)
    assert ran.record.cases[0].rounds[0].duration_s > 2.5
    assert ran.rows["inference_latency(ms)"]["value"] < 1000


def test_check_outputs_passes_a_sound_model_and_fails_altered_weights(run, linear_pte, altered_linear_pte):
    flags = (
        "--input_file",
        models.inputs("linear"),
        "--check-outputs",
        "--reference",
        models.outputs("linear"),
    )
    sound, altered = run(linear_pte, *flags), run(altered_linear_pte, *flags)
    assert (sound.code, altered.code, altered.errors) == (0, 1, ["output-mismatch"])
    assert sound.rows["output_error(ratio)"]["value"] < 1e-5
    assert list(altered.rows) == ["output_error(ratio)"]


def test_a_tolerance_alone_is_not_ignored(run, linear_pte):
    ran = run(linear_pte, "--tolerance", 0)
    assert ran.code == 2 and "--reference" in ran.json["problems"][0]["message"]


def test_check_outputs_runs_eager_pytorch_on_the_users_input(run, tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\ndef make():\n    torch.manual_seed(0)\n"
        "    return torch.nn.Linear(3, 2), (torch.zeros(1, 3),)\n",
        encoding="utf-8",
    )
    np.save(tmp_path / "x.npy", np.array([[1, -2, 3]], dtype="float32"))
    ran = run(f"{tmp_path / 'net.py'}:make", "--input_file", tmp_path / "x.npy", "--check-outputs")
    assert (ran.code, ran.rows["output_error(ratio)"]["value"]) == (0, pytest.approx(0, abs=1e-5))
