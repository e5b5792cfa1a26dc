"""The app's own classes, on a virtual phone."""

import json

import numpy as np
import pytest

from orchestrator import platforms
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Input, Job, Reply
from orchestrator.options import Options
from orchestrator.platforms.android import apk
from orchestrator.runners.conformance import expected, llms, open_bench
from tests import conformance
from tests.lab import sdk
from tests.lab.processes import wait_for

pytestmark = pytest.mark.lab
REPLIES = f"/data/media/0/Android/data/{apk.APPLICATION_ID}/files"


@pytest.fixture
def device(phone):
    return platforms.load("android").discover()[0]


@pytest.fixture
def bench(device):
    with open_bench(device, Options(), Progress()) as bench:
        yield bench


def launch(phone, text, name="job1.json"):
    """Start the app without the product's help, and return the files that it leaves."""
    phone.write(f"/data/local/tmp/{name}", text)
    phone.run(f"am start -n {apk.APPLICATION_ID}/{apk.ACTIVITY} --es job /data/local/tmp/{name}")
    wait_for(lambda: not phone.running, "the app to end")
    return {path.name: path.read_bytes() for path in phone.path(REPLIES).glob("*")}


@conformance.each_check
def test_conformance(check, device):
    conformance.verify(check, device, skipped={"external-weights"})


def test_a_profiling_build_profiles_and_the_stock_one_says_that_it_cannot(lab, device, tmp_path):
    lab.warm_build_cache()
    assert "cannot profile" in conformance.verify("profile", device)
    options = Options(aar=sdk.make_aar(tmp_path / "profiling.aar", profiling=True))
    assert "times each operator" in conformance.verify("profile", device, options)


def test_an_llm_gets_its_threads_although_its_constructor_resets_them(bench, phone):
    assert bench.ok(llms.job(bench, "abc", 2, threads=3, load_mode="file")).threads == 3
    assert bench.ok(llms.job(bench, "abc", 2)).threads is None
    assert phone.loads == ["load mode=file threads=3", "load mode=mmap threads=1"]


def test_load_modes_and_threads_reach_a_tensor_model(bench, phone):
    phone.set(call_ms=0)
    bench.ok(bench.affine())
    bench.ok(bench.affine(load_mode="mmap", threads=4))
    assert phone.loads == ["load mode=file threads=2", "load mode=mmap threads=4"]


def test_bos_tokens_reach_every_generation(bench, phone):
    phone.set(call_ms=0)
    job = llms.job(bench, "two words", 3, counted=False, warmup=1, iterations=2)
    job.llm.num_bos = 2
    assert [(g.prompt_tokens, g.generated_tokens) for g in bench.ok(job).generations] == [(4, 3)] * 2


def test_one_token_is_one_token_once_the_prompt_is_counted(bench):
    assert bench.ok(llms.job(bench, "abc", 1)).generations[0].text == "d"


def test_a_prompt_beyond_the_context_is_an_error(bench):
    bench.failure(llms.job(bench, "a" * (expected.CONTEXT + 1), 2), "run", code=0x12)


def test_what_the_java_api_cannot_do_is_an_error_in_the_reply(bench, phone):
    phone.set(call_ms=0)
    weights = bench.model("external.ptd")
    jobs = {
        "external weights": bench.affine(data_files=[weights]),
        "tensor of bool": bench.affine(inputs=[bench.tensor(np.ones(2, bool))]),
        "'forward'": llms.job(bench, "a", 2, method="other"),
        "--load-mode mmap": llms.job(bench, "a", 2, data_files=[weights] * 2, load_mode="file"),
        "--calling-threads": llms.job(bench, "a", 2, calling_threads=2),
        "only 64 KB": bench.affine(load_mode="mlock"),
        "cannot read": llms.job(bench, "a", 2, data_files=["/data/local/tmp/absent.ptd"]),
        "OutOfMemoryError": bench.affine(wipe_cache_bytes=2_000_000_000),
    }
    for words, job in jobs.items():
        assert words in bench.failure(job, "job").message


def test_a_bool_output_is_read(bench):
    """The runtime makes its own inputs when it is given none."""
    [output] = bench.ok(Job(model=bench.model("methods.pte"), method="copy_bool")).last_outputs
    assert (output.dtype, output.shape, output.abs_sum) == ("bool", [2, 3], 6)


def test_half_precision_is_summed_exactly(bench):
    array = np.array([[6e-8, -65504, np.inf], [np.nan, -0.0, 0.333]], np.float16)
    job = Job(model=bench.model("methods.pte"), method="copy_float16", inputs=[bench.tensor(array)])
    [output] = bench.ok(job).last_outputs
    total = np.abs(array[np.isfinite(array)].astype(float)).sum()
    assert (output.non_finite, output.nan, output.abs_sum) == (2, 1, total)


def test_an_input_of_the_wrong_size_is_refused(bench, phone):
    phone.set(call_ms=0)
    short = Input(dtype="float32", shape=[2, 4], file=bench.file("short.bin", bytes(12)))
    bench.failure(bench.affine(inputs=[short]), "job")


def test_the_reply_tells_of_the_phone(lab):
    sensors = {"battery_percent": 12, "charging": False, "power_saving": True, "thermal_status": 2}
    phone = lab.add_phone(in_front=False, debuggable=True, call_ms=0, **sensors)
    job = Job(id="job1", model="/data/local/tmp/job1.json")
    found = Reply.model_validate_json(launch(phone, job.model_dump_json())["job1.json"]).environment
    assert found.model_dump(include={*sensors, "in_front", "debuggable"}) == {
        **sensors,
        "in_front": False,
        "debuggable": True,
    }
    assert found.cpus_allowed and found.major_faults is not None


def test_an_old_phone_has_no_thermal_status(lab):
    reply = json.loads(launch(lab.add_phone(sdk=26), '{"kind": "probe", "unknown": [1]}')["job1.json"])
    assert (reply["status"], reply["environment"]["in_front"]) == ("ok", True)
    assert "thermal_status" not in reply["environment"]


def test_a_bad_job_gets_a_reply_and_the_last_one_goes(phone):
    for number, text in enumerate(['{"id": "cut', '{"batch": 0}', '{"kind": "llm"}', "[" * 100_000]):
        files = launch(phone, text, f"job{number}.json")
        assert list(files) == [f"job{number}.json"]
        reply = Reply.model_validate_json(files[f"job{number}.json"])
        assert (reply.job_id, reply.status, reply.error.stage) == (f"job{number}", "error", "job")


def test_a_full_disk_is_logged(phone):
    phone.write("/data/local/tmp/job1.json", "{}")
    phone.fill_disk()
    phone.run(f"am start -n {apk.APPLICATION_ID}/{apk.ACTIVITY} --es job /data/local/tmp/job1.json")
    wait_for(lambda: not phone.running, "the app to end")
    assert "No space left on device" in phone.run("logcat -d")
    assert not list(phone.path(REPLIES).glob("*.json"))


def test_a_restored_activity_does_not_repeat_its_job(phone):
    phone.write("/data/local/tmp/job1.json", '{"kind": "probe"}')
    start = f"am start -n {apk.APPLICATION_ID}/{apk.ACTIVITY} --es job /data/local/tmp/job1.json"
    phone.run(f"{start} --ez lab-restored true")
    wait_for(lambda: not phone.running, "the app to end")
    assert not phone.path(REPLIES).exists()


def test_the_provider_serves_only_replies(lab):
    phone = lab.add_phone()
    launch(phone, '{"kind": "probe"}')
    read = f"content read --user 0 --uri content://{apk.APPLICATION_ID}.replies/"
    assert json.loads(phone.run(read + "job1.json"))["job_id"] == "job1"
    assert "FileNotFoundException" in phone.run(read + "..%2Ffiles%2Fjob1.json")
