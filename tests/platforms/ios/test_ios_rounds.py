import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.base import interrupts
from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError, DeviceLostError, TransientError, UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job
from orchestrator.options import Options
from orchestrator.platforms.ios import app, layout
from orchestrator.runners.conformance import expected as expected_values
from orchestrator.runners.conformance import llms, open_bench
from tests.lab.processes import wait_for

pytestmark = pytest.mark.slow
LONG_NS = 300 * 10**9


@pytest.fixture
def bench(iphone, find):
    with open_bench(find(iphone), Options(), Progress()) as bench:
        yield bench


def failure(bench, job):
    with pytest.raises(DeviceError) as raised:
        bench.execute(job)
    return raised.value


def test_a_file_is_copied_once_and_again_if_cut(bench, mac, iphone, tmp_path):
    path = tmp_path / "-café $(x)\n模.pte"
    path.write_bytes(b"weights")
    remote = bench.device.put(path, Progress())
    assert (bench.device.put(path, Progress()), len(mac.calls("copy", "to"))) == (remote, 1)
    copy = iphone.container(bench.app.bundle_id) / remote
    copy.write_bytes(b"wei")
    bench.device.put(path, Progress())
    assert copy.read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("fault", "problem"), [({"damaged_copies": 1}, "push-corrupt"), ({"free_bytes": 500}, "device-full")]
)
def test_a_bad_copy_is_never_kept(bench, iphone, fault, problem):
    iphone.set(**fault)
    with pytest.raises(DeviceError) as raised:
        bench.model("affine.pte")
    assert raised.value.id == problem, raised.value
    iphone.set(free_bytes=1 << 40)
    probe = Job(kind="probe")
    bench.ok(probe)
    assert iphone.files() == [f"{probe.id}.json"]


@pytest.mark.parametrize(
    ("fault", "problem", "remedy"),
    [
        ({"locked": True}, "device-locked", "Auto-Lock"),
        ({"trusted": False}, "developer-untrusted", "VPN & Device Management"),
        ({"paired": False}, "device-unpaired", "tap Trust"),
        ({"developer_mode": False}, "developer-mode-off", "Privacy & Security"),
        ({"plugged": False}, "device-lost", "cable"),
        ({"job_signal": signal.SIGABRT}, "app-crashed", "signal 6"),
        ({"cut_replies": 1}, "reply-unreadable", "cut short"),
    ],
)
def test_each_failure_has_its_remedy(bench, iphone, fault, problem, remedy):
    iphone.set(**fault)
    error = failure(bench, Job(kind="probe"))
    assert error.id == problem
    assert remedy in error.message


def test_no_copy_makes_a_folder(bench, mac):
    bench.ok(bench.affine(save_outputs=True))
    targets = [call[call.index("--destination") + 1] for call in mac.calls("copy", "to")]
    assert {target.rpartition("/")[0] for target in targets} == {"Documents"}


def test_the_app_cannot_write_in_a_folder_that_a_copy_made_and_says_so(bench, tmp_path):
    (tmp_path / "file").touch()
    bench.device.link.send(bench.app.bundle_id, tmp_path / "file", layout.reply_file("file"))
    error = failure(bench, Job(kind="probe"))
    assert error.id == "app-failed"
    assert "permission" in error.message


def test_roots_folder_from_an_earlier_release_is_not_in_the_way(bench, iphone, tmp_path):
    (tmp_path / "job.json").write_bytes(b"{}")
    bench.device.link.send(bench.app.bundle_id, tmp_path / "job.json", "Documents/pocketbench/jobs/old.json")
    bench.ok(bench.affine())
    [removed] = bench.device.clean()
    assert iphone.files() == ["old.json"]
    assert "except for 1 file, 2 bytes, which only deleting the app frees" in removed


@pytest.mark.parametrize("fault", ["failed_listings", "failed_fetches"])
def test_a_passing_fault_costs_no_copy_and_no_round(bench, mac, iphone, fault):
    bench.ok(bench.affine())
    before = len(mac.calls("copy", "to"))
    iphone.set(**{fault: 2})
    bench.device.put(iphone.container(bench.app.bundle_id) / bench.affine().model, Progress())
    bench.ok(Job(kind="probe"))
    assert (iphone[fault], len(mac.calls("copy", "to"))) == (0, before + 1)


@pytest.mark.parametrize(
    ("fault", "kind", "problem", "said"),
    [
        ({"locked": True}, DeviceError, "device-locked", "Auto-Lock"),
        ({"failed_listings": 9}, TransientError, "ios-command-failed", "failed to get a list of files"),
    ],
)
def test_a_listing_that_keeps_failing_is_not_an_empty_one(bench, mac, iphone, fault, kind, problem, said):
    iphone.set(**fault)
    with pytest.raises(DeviceError, match=said) as raised:
        bench.model("affine.pte")
    assert (type(raised.value), raised.value.id, mac.calls("copy", "to")) == (kind, problem, [])


def test_a_missing_file_is_asked_for_once(bench, mac, tmp_path):
    assert not bench.device.link.fetch(bench.app.bundle_id, layout.reply_file("none"), tmp_path / "none")
    assert len(mac.calls("copy", "from")) == 1


def test_the_hold_is_not_timed_and_is_not_taken_for_a_hang(bench, tmp_path):
    hold_s = app.LAUNCH_ALLOWANCE_S + 1
    job = bench.affine(launch_hold_ns=int(hold_s * 1e9))
    start = time.monotonic_ns()
    reply = bench.app.execute(job, 120 + hold_s, tmp_path)
    assert time.monotonic_ns() - start >= job.launch_hold_ns + reply.load_ns + reply.first_ns
    assert "launch_hold_ns" in reply.honoured


def test_the_hold_comes_before_the_load(bench, tmp_path):
    job = Job(model="no-such-file.pte", launch_hold_ns=LONG_NS)
    with pytest.raises(DeviceError) as raised:
        bench.app.execute(job, 1, tmp_path)
    assert raised.value.id == "app-hung"


def test_only_the_keys_that_were_sent_and_obeyed_are_honoured(bench, tmp_path):
    reply = bench.ok(bench.affine(threads=2, profile=True))
    assert not {"threads", "profile", "sleep_before_profile_ns"} & set(reply.honoured)
    assert set(reply.honoured) >= {"version", "id", "model", "inputs", "warmup", "batch", "llm"}

    link, path = bench.device.link, tmp_path / "job.json"
    path.write_text('{"kind": "probe", "launch_hold_ns": 1, "from_the_future": 1}', encoding="utf-8")
    link.send(bench.app.bundle_id, path, layout.job("bare"))
    link.launch(bench.app.bundle_id, ["job", "bare"], 120)
    link.fetch(bench.app.bundle_id, layout.reply_file("bare.json"), path)
    assert json.loads(path.read_bytes())["honoured"] == ["kind", "launch_hold_ns"]


def test_compressed_and_gpu_memory_count_and_the_limit_is_reported(bench, iphone):
    plain = bench.ok(bench.affine())
    iphone.set(idle_compressed_bytes=20 << 20, compressed_bytes=50 << 20, gpu_bytes=130 << 20)
    reply = bench.ok(bench.affine())
    for name in ("peak_memory_bytes", "unreclaimable_memory_bytes"):
        assert getattr(reply, name) - getattr(plain, name) == pytest.approx(200 << 20, abs=15 << 20)
    assert (reply.swapped_memory_bytes, reply.memory_limit_bytes) == (50 << 20, iphone["memory_limit"])


def test_a_kill_for_memory(bench, iphone):
    job = bench.affine(wipe_cache_bytes=iphone["memory_limit"], sleep_before_run_ns=LONG_NS)
    error = failure(bench, job)
    assert error.id == "app-killed"
    assert "--increased-memory" in error.message


def test_a_reply_of_another_build_is_refused(bench, mac, iphone):
    mac.preinstall(iphone, build_id="1.1.1")
    assert failure(bench, Job(kind="probe")).id == "app-stale"


def test_no_probe_disturbs_a_round_and_unplugging_ends_it(bench, mac, iphone):
    job = bench.affine(sleep_before_run_ns=LONG_NS)
    with ThreadPoolExecutor(1) as pool:
        round_ = pool.submit(bench.execute, job)
        wait_for(lambda: iphone.running, "the round")
        assert (bench.device.conditions(), len(mac.calls("launch", "job"))) == (Conditions(), 1)
        iphone.set(plugged=False)
        assert isinstance(round_.exception(), DeviceLostError)
    assert not bench.device.reconnect()
    iphone.set(plugged=True)
    assert bench.device.reconnect()


def test_an_interrupt_ends_the_app(bench, iphone):
    job = bench.affine(sleep_before_run_ns=LONG_NS)
    with interrupts.handling(), ThreadPoolExecutor(1) as pool:
        round_ = pool.submit(bench.execute, job)
        wait_for(lambda: iphone.running, "the round")
        with pytest.raises(interrupts.Interrupted):
            signal.raise_signal(signal.SIGINT)
        assert isinstance(round_.exception(), interrupts.Interrupted)
    assert iphone.running is None


def test_conditions_come_from_a_fresh_reply_or_else_a_probe(bench, mac, iphone, monkeypatch):
    iphone.set(thermal_state=2, low_power=True, battery_level=0.15, charging=False)
    monkeypatch.setattr(app, "FRESH_S", 1e6)
    bench.ok(Job(kind="probe"))
    expected = Conditions(thermal_status=3, power_saving=True, battery_percent=15, charging=False)
    assert (bench.device.conditions(), len(mac.calls("launch"))) == (expected, 1)

    monkeypatch.setattr(app, "FRESH_S", -1)
    for state, status in ((0, 0), (1, 1), (3, 4)):
        iphone.set(thermal_state=state, low_power=False, battery_level=-1.0, charging=None)
        assert bench.device.conditions() == Conditions(thermal_status=status, power_saving=False)


def test_what_ios_cannot_know_is_null(bench):
    reply = bench.ok(llms.job(bench, "a", 4, threads=2, profile=True))
    [generation] = reply.generations
    assert (reply.threads, reply.backends, reply.profile_file) == (None, None, None)
    assert (generation.prompt_tokens, generation.generated_tokens, generation.text) == (None, None, "bcde")


def test_tokens_stay_off_the_console(bench, tmp_path):
    job, link = llms.job(bench, "a", 4), bench.device.link
    (tmp_path / "job").write_text(job.model_dump_json(), encoding="utf-8")
    link.send(bench.app.bundle_id, tmp_path / "job", layout.job(job.id))
    ending = link.launch(bench.app.bundle_id, ["job", job.id], 120)
    assert (ending.exit_code, ending.console.strip()) == (0, "")


def test_an_llm_setting_that_swift_lacks_is_refused(bench):
    with pytest.raises(UnsupportedError, match="--load-mode"):
        bench.execute(llms.job(bench, "a", 4, load_mode="file"))


def test_an_input_file_of_the_wrong_size_is_an_error_not_an_abort(bench):
    job = bench.affine()
    job.inputs[0].shape = [len(expected_values.X), 400]
    assert "32 bytes" in bench.failure(job, "job").message


def test_clean_removes_the_files_and_keeps_the_app(bench, iphone):
    bench.ok(bench.affine(save_outputs=True))
    (iphone.container(bench.app.bundle_id) / "Documents" / "not-ours.txt").touch()
    assert bench.device.clean() == [f"the models, inputs and Core ML cache of {bench.app.bundle_id}"]
    assert (iphone.files(), len(iphone.apps())) == (["not-ours.txt"], 1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [("App", "ok")]),
        ({"app": False}, [("App", "error")]),
        ({"paired": False}, [("App", "error")]),
        ({"locked": True}, [("Screen", "error"), ("App", "ok")]),
    ],
)
def test_doctors_checks(mac, find, settings, expected):
    checks = find(mac.add_phone(**settings)).checks(Options())
    assert [(check.name, check.status) for check in checks] == expected
    assert mac.calls("launch") == []


def test_the_assumptions_name_what_is_broken(mac, find):
    checks = find(mac.add_phone(in_front=False, battery_level=-1.0)).assumptions(Options(), Progress())
    assert [check.name for check in checks if check.status == "error"] == ["ios-in-front", "ios-sensors"]
