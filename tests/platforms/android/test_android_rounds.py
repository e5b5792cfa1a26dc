"""Installing the app and running rounds in it, with each fault that a phone can have."""

import threading

import pytest

from orchestrator.base import interrupts
from orchestrator.base.errors import DeviceError, DeviceLostError, TransientError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job
from orchestrator.options import Options
from orchestrator.platforms.android import app
from orchestrator.platforms.android.apk import APPLICATION_ID
from orchestrator.platforms.android.store import FILES, ROOT
from tests.lab.processes import wait_for

pytestmark = pytest.mark.lab

LONG_S = 300


class Bench:
    """The app on a phone whose calls only sleep, so that any file is a model."""

    def __init__(self, device, folder):
        self.device, self.folder = device, folder
        (folder / "m.pte").write_bytes(b"model")
        self.app = device.app(Options(), Progress())
        self.model = device.put(folder / "m.pte", Progress())

    def round(self, timeout_s=LONG_S, **job):
        reply = self.app.execute(Job(model=self.model, iterations=3, **job), timeout_s, self.folder)
        assert (reply.status, len(reply.samples_ns)) == ("ok", 3), reply.error
        return reply


@pytest.fixture
def phone(lab):
    return lab.add_phone(call_ms=1)


@pytest.fixture
def bench(phone, connect, tmp_path):
    device = connect(phone)
    with device.session(Options()):
        yield Bench(device, tmp_path)


def assert_tidy(phone):
    assert not phone.running
    assert not phone.files(f"{ROOT}/jobs") + phone.files(f"{ROOT}/undo") + phone.files("/storage/emulated/0")


def test_a_round_takes_three_shell_calls_and_leaves_nothing(phone, bench, monkeypatch):
    monkeypatch.setattr(app, "IDLE_S", LONG_S)
    scripts, start = [], bench.device.shell.start
    monkeypatch.setattr(bench.device.shell, "start", lambda script: scripts.append(script) or start(script))
    assert bench.round().build_id == bench.app.build_id
    assert len(scripts) == 3
    assert not [call for call in phone.calls if call.startswith(("pm install", "logcat"))]
    assert_tidy(phone)


@pytest.mark.parametrize(
    ("fault", "problem", "transient", "words"),
    [
        ("crash", "app-crashed", False, "IllegalStateException: injected"),
        ("abort", "app-crashed", False, "Abort message: 'assert failed"),
        ("oom", "app-out-of-memory", False, "lowmemorykiller: Kill"),
        ("memory-limiter", "app-out-of-memory", False, "MemoryLimiter"),
        ("cut-reply", "reply-unreadable", True, "cut short"),
        ("stale-reply", "reply-stale", True, "belongs to job"),
        ("launch-error", "app-launch-failed", True, "does not exist"),
    ],
)
def test_a_fault_is_explained_without_waiting_for_the_timeout(phone, bench, fault, problem, transient, words):
    phone.fail(fault)
    with pytest.raises(DeviceError, match=words) as caught:
        bench.round()
    assert (caught.value.id, isinstance(caught.value, TransientError)) == (problem, transient)
    assert_tidy(phone)


def test_an_earlier_crash_is_not_blamed_for_a_later_kill(phone, bench):
    phone.fail("crash")
    with pytest.raises(DeviceError):
        bench.round()
    phone.at("round", lambda: phone.run(f"am force-stop {APPLICATION_ID}"))
    with pytest.raises(TransientError, match="USER REQUESTED") as caught:
        bench.round()
    assert caught.value.id == "app-killed"
    bench.round()


def test_a_hung_app_is_stopped(phone, bench):
    phone.set(call_ms=1000 * LONG_S)
    with pytest.raises(DeviceError, match=r"within 2 s.*--round-timeout") as caught:
        bench.round(timeout_s=2)
    assert caught.value.id == "app-hung"
    assert_tidy(phone)


def test_a_crash_behind_the_systems_dialog_is_noticed(phone, bench, monkeypatch):
    def crash():
        pid = phone.run(f"pidof {APPLICATION_ID}").strip()
        phone.log("E", "AndroidRuntime", "FATAL EXCEPTION: round", "java.lang.Error: lingering", pid=pid)
        phone.run(f"kill -STOP {pid}")

    monkeypatch.setattr(app, "IDLE_S", 1)
    phone.at("round", crash)
    with pytest.raises(DeviceError, match="lingering"):
        bench.round()
    assert_tidy(phone)


def test_an_app_that_never_appears_gets_the_vendors_remedy(phone, bench, monkeypatch):
    monkeypatch.setattr(app, "APPEAR_TIMEOUT_S", 1)
    monkeypatch.setattr(app, "IDLE_S", 1)
    phone.fail("launch-blocked")
    with pytest.raises(DeviceError, match=r"never appeared.*Xiaomi"):
        bench.round()
    phone.fail("hang")
    phone.add_command("dumpsys", "echo '  * Hist  #0: ActivityRecord{1f u0 com.miui.home/.Launcher t1}'")
    with pytest.raises(DeviceError, match="never appeared"):
        bench.round()


@pytest.mark.parametrize("stage", ["before", "round"])
def test_a_full_phone_is_named(phone, bench, stage):
    phone.fill_disk() if stage == "before" else phone.at("round", phone.fill_disk)
    if stage == "before":
        phone.run("head -c 100000 /dev/zero >/data/filler; true")
    with pytest.raises(DeviceError) as caught:
        bench.round()
    assert caught.value.id == "device-full"


def test_an_interrupt_stops_the_app(phone, bench, monkeypatch):
    monkeypatch.setattr(interrupts, "_stop", threading.Event())
    phone.set(call_ms=1000 * LONG_S)
    phone.at("round", interrupts._stop.set)
    with pytest.raises(interrupts.Interrupted):
        bench.round()
    assert_tidy(phone)


def test_after_an_unplugging_the_app_is_stopped_and_a_new_session_works(phone, bench):
    phone.set(call_ms=1000 * LONG_S)
    phone.fail("unplug")
    with pytest.raises(DeviceLostError):
        bench.round()
    wait_for(lambda: not phone.running, "the lease to stop the app")
    phone.set(call_ms=1)
    phone.plug(new_port=True)
    assert bench.device.reconnect()
    with pytest.raises(DeviceLostError, match="lock lapsed"):
        bench.round()
    with bench.device.session(Options()):
        bench.round()


def test_a_secondary_users_reply_and_files_come_through_the_provider(lab, connect, tmp_path):
    phone = lab.add_phone(call_ms=1)
    phone.add_user(10)
    lab.cache_app()
    reply = Bench(connect(phone), tmp_path).round(save_outputs=True)
    assert [call for call in phone.calls if call.startswith("pm install") and "--user 10" in call]
    assert [call for call in phone.calls if call.startswith("content read --user 10")]
    assert all((tmp_path / name).stat().st_size for name in reply.files())


def test_the_app_is_installed_only_when_missing_or_stale(lab, bare, device):
    lab.cache_app()

    def installs():
        device.app(Options(), Progress())
        return sum(call.startswith("pm install") for call in bare.calls)

    assert (installs(), installs()) == (1, 1)
    bare.run(f"sed -i 's/version=[^ ]*/version=old/' /data/app/{APPLICATION_ID}/info")
    assert installs() == 2
    assert not bare.files(FILES)


def test_each_blocked_install_gets_its_remedy_and_nothing_is_uninstalled(lab, bare, device):
    lab.cache_app()
    remedies = {
        "signature": ("install-conflict", f"adb -s {bare.serial} uninstall {APPLICATION_ID}"),
        "verification": ("install-unverified", "verifier_verify_adb_installs 0"),
        "vendor": ("install-blocked", "Install via USB"),
        "space": ("device-full", "pocketbench clean"),
        "abi": ("install-wrong-abi", "arm64-v8a"),
        "sdk": ("install-old-android", "newer phone"),
    }
    for fault, (problem, words) in remedies.items():
        bare.fail(f"install-{fault}")
        with pytest.raises(DeviceError, match=words) as caught:
            device.app(Options(), Progress())
        assert caught.value.id == problem
    assert not [call for call in bare.calls if "uninstall" in call]
    assert not bare.files()
