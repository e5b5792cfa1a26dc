import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator import interrupts
from orchestrator.conformance import known, llms, open_bench
from orchestrator.devices import Conditions
from orchestrator.errors import DeviceError, DeviceLostError, UnsupportedError
from orchestrator.options import Options
from orchestrator.platforms.ios import app
from orchestrator.progress import Progress
from orchestrator.protocol import Job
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
    link.send(bench.app.bundle_id, tmp_path / "job", f"{app.ROOT}/jobs/{job.id}.json")
    ending = link.launch(bench.app.bundle_id, ["job", job.id], 120)
    assert (ending.exit_code, ending.console.strip()) == (0, "")


def test_an_llm_setting_that_swift_lacks_is_refused(bench):
    with pytest.raises(UnsupportedError, match="--load-mode"):
        bench.execute(llms.job(bench, "a", 4, load_mode="file"))


def test_an_input_file_of_the_wrong_size_is_an_error_not_an_abort(bench):
    job = bench.affine()
    job.inputs[0].shape = [len(known.X), 400]
    assert "32 bytes" in bench.failure(job, "job").message


def test_clean_removes_the_files_and_keeps_the_app(bench, iphone):
    bench.ok(bench.affine(save_outputs=True))
    assert len(bench.device.clean()) == 1
    assert (iphone.files(), len(iphone.apps())) == ([], 1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [("App", "ok")]),
        ({"app": False}, [("App", "warning")]),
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
