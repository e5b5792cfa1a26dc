"""The self-test must catch a runner that lies, and its bundle must name nobody."""

import getpass
import hashlib
import json
import platform
import zipfile
from pathlib import Path

import pytest

from orchestrator.base import installation
from orchestrator.base.errors import DeviceError, DeviceLostError
from orchestrator.base.progress import Progress
from orchestrator.commands.doctor import selftest
from orchestrator.commands.doctor.redaction import Redactor
from orchestrator.devices import App, Check, Device, DeviceInfo, Support
from orchestrator.options import Options
from orchestrator.platforms.host.device import HostDevice
from orchestrator.runners.conformance import CHECKS, Nonconforming, NotApplicable, expected, open_bench


def test_the_shipped_models_were_made_by_the_pinned_release():
    manifest = json.loads((expected.MODELS / "manifest.json").read_text(encoding="utf-8"))
    shipped = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in expected.MODELS.glob("*.pt[de]")}
    assert manifest == {"executorch": installation.executorch_version(), "sha256": shipped}, (
        "run python -m orchestrator.runners.conformance.generate"
    )


class Tampered(App):
    """The real worker, behind a fault in how it reads a job or writes a reply."""

    def __init__(self, app, job_changes, reply_changes):
        self.app, self.build_id = app, app.build_id
        self.job_changes, self.reply_changes = job_changes, reply_changes

    def execute(self, job, timeout_s, folder):
        reply = self.app.execute(job.model_copy(update=self.job_changes), timeout_s, folder)
        return reply.model_copy(
            update={k: change(getattr(reply, k)) for k, change in self.reply_changes.items()}
        )


def each(**changes):
    return lambda items: [item.model_copy(update=changes) for item in items]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "job_changes", "reply_changes", "cause"),
    [
        ("counts", {"warmup": 0}, {"warmup_ns": lambda _: [1, 1, 1]}, "calls made"),
        ("batches", {"batch": 1}, {"batch": lambda _: 7}, "calls made"),
        ("sleeps", {"sleep_between_iterations_ns": 0, "iterations": 9}, {}, "9 samples"),
        ("launch-hold", {"launch_hold_ns": 0}, {}, "hold"),
        ("launch-hold", {}, {"honoured": lambda _: []}, "honoured"),
        ("launch-hold", {}, {"launch_to_load_ns": lambda _: 1}, "within the hold"),
        ("clock", {}, {"samples_ns": lambda times: [t // 1000 for t in times]}, "back-to-back"),
        ("wipe-cache", {"wipe_cache_bytes": 0}, {}, "never in memory"),
        ("threads", {"threads": 1}, {}, "threads applied"),
        ("calling-threads", {"calling_threads": 1}, {}, "each caller's samples"),
        ("outputs", {}, {"last_outputs": each(crc32=1)}, "crc32"),
        ("counts", {"save_outputs": True}, {}, "unasked"),
        ("wrong-version", {"version": 1}, {}, "status"),
        ("llm-tokens", {}, {"generations": each(generated_tokens=7)}, "tokens generated"),
    ],
)
def test_a_faulty_runner_is_caught(check, job_changes, reply_changes, cause):
    with open_bench(HostDevice(), Options(), Progress()) as bench:
        bench.app = Tampered(bench.app, job_changes, reply_changes)
        with pytest.raises(Nonconforming, match=cause):
            CHECKS[check](bench)


class Broken(Device, App):
    build_id = "broken"
    info = DeviceInfo(
        id="192.168.1.7:5555", platform="android", name="Pixel 8", identity="3A251FDJH00", aliases=("usb-77",)
    )

    def __init__(self, error, installs=True):
        self.error, self.installs = error, installs

    def support(self, options):
        return Support(delegates=frozenset(), dtypes=frozenset())

    def app(self, options, progress):
        if not self.installs:
            raise self.error
        return self

    def put(self, path, progress, *, executable=False):
        return path.name

    def execute(self, job, timeout_s, folder):
        raise self.error

    def assumptions(self, options, progress):
        return [Check("toybox", "ok", "has flock")]

    def cpu_snapshot(self):
        files = {"/proc/cpuinfo": "CPU part\t: 0xd46\nSerial\t\t: 00000c1f9e2\n"}
        return {"files": files, "props": {"ro.serialno": "ZY22", "ro.soc.model": "Tensor G3"}}


@pytest.mark.parametrize(
    ("device", "failed"),
    [
        (Broken(DeviceError("app-crashed", "No libexecutorch.so.")), ["probe", "counts", "batches"]),
        (Broken(DeviceLostError("device-lost", "Unplugged.")), ["probe"]),
        (Broken(DeviceError("install-blocked", "No space."), installs=False), []),
    ],
)
def test_a_broken_device_fails_early_with_the_cause(device, failed):
    checks = selftest.run(device, Options(), Progress())
    assert [check.name for check in checks if check.status == "error"] == [*failed, "conformance"]
    assert checks[0].detail == f"[{device.error.id}] {device.error.message}"
    assert checks[-1].name == "toybox"


def test_what_the_device_cannot_do_is_skipped_and_not_passed():
    first = selftest.run(Broken(NotApplicable("it has no such setting")), Options(), Progress())[0]
    assert (first.status, first.detail) == ("skipped", "it has no such setting")


def test_an_unforeseen_answer_is_a_failed_check_too():
    first = selftest.run(Broken(KeyError("versionName")), Options(), Progress())[0]
    assert (first.name, first.status) == ("probe", "error")
    assert first.detail.startswith("KeyError('versionName') in test_selftest.py:")


def test_the_bundle_names_no_phone_machine_or_person(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "node", lambda: "zoes-laptop.corp.example")
    monkeypatch.setattr(getpass, "getuser", lambda: "zquinn")
    monkeypatch.setattr(Path, "home", lambda: Path("/data/Zoe Quinn"))
    secrets = [
        "192.168.1.7:5555", "adb-3A251FDJH00-x._adb-tls-connect", "usb-77", "ZOES-LAPTOP", "zquinn",
        str(Path("/data/Zoe Quinn/secret-model.pte")), r"C:\Users\other\secret.apk", "'/Volumes/work/secret'",
        "zoe@example.com", "00008110-001A2B3C4D5E801E", "file:///srv/secret",
    ]  # fmt: skip
    kept = "/data/local/tmp/pocketbench/jobs/1.json, tokens/s, ExecuTorch 1.5.1, 0x20"
    checks = [Check("probe", "error", f"{kept} {' and '.join(secrets)}", "ask zquinn")]
    selftest.write_bundle(tmp_path / "bundle.zip", Broken(None), checks)
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        text = "".join(bundle.read(name).decode() for name in bundle.namelist())
    for word in ("192.168", "3A251", "usb-77", "zoe", "quinn", "secret", "other", "8110", "0c1f9e2", "ZY22"):
        assert word.lower() not in text.lower()
    for word in (kept, "Pixel 8", "Tensor G3", "0xd46"):
        assert word in text


def test_a_short_serial_does_not_eat_other_words():
    assert Redactor(["ab", ""]).text("ab is able") == "<device> is able"
