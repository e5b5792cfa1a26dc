"""`devices`, `doctor` and `clean`, as a user meets them."""

import json
import zipfile

import pytest
from typer.testing import CliRunner

from orchestrator import cli, platforms
from orchestrator.base import storage
from orchestrator.base.progress import Progress
from orchestrator.commands import doctor
from orchestrator.platforms.android.store import ROOT
from tests import other_machines

KEY = "0123456789abcdef" * 4


def invoke(*arguments):
    return CliRunner().invoke(cli.build(), list(map(str, arguments)), catch_exceptions=False)


def checks(*arguments):
    result = invoke("doctor", *arguments, "--format", "json")
    return result.exit_code, {check["name"]: check for check in json.loads(result.stdout)["checks"]}


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"x" * 1000)
    return path


@pytest.fixture
def no_phones(monkeypatch):
    load = platforms.load
    monkeypatch.setattr(platforms, "load", lambda name: load(name) if name == "host" else pytest.fail(name))


def test_a_missing_extra_gets_its_install_command(no_phones, monkeypatch, tmp_path):
    other_machines.install_extra(monkeypatch, tmp_path, other_machines.UNIX_WHEEL)
    monkeypatch.setattr(doctor, "find_spec", lambda module: module != "boto3")
    code, found = checks("-d", "host")
    assert (code, found["extra: aws"]["status"], found["extra: export"]["status"]) == (0, "warning", "ok")
    assert found["extra: aws"]["remedy"].startswith("pip install")
    assert found["extra: aws"]["remedy"] in invoke("doctor", "-d", "host").stdout, "it can be copied whole"


def test_an_unusable_home_or_adb_server_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("POCKETBENCH_HOME", str(write(tmp_path / "file") / "home"))
    code, found = checks("-d", "android")
    assert (code, *(found[name]["status"] for name in ("home", "adb", "phone"))) == (1, *["error"] * 3)
    assert "ANDROID_ADB_SERVER_HOST" in found["adb"]["remedy"]


def test_a_bundle_needs_the_self_test():
    assert invoke("doctor", "-o", "bundle.zip").exit_code == 2


def test_clean_removes_only_what_is_ours(no_phones, tmp_path, monkeypatch):
    monkeypatch.setenv("POCKETBENCH_HOME", str(cache := storage.cache()))
    ours = [
        f"digests/{KEY}",
        f"downloads/{KEY}/m.pte",
        f"exports/{KEY[:32]}/m.pte",
        f"exports/known/{KEY[:16]}.json",
        f"apps/pocketbench-{KEY[:16]}.apk",
    ]
    theirs = [
        "downloads/thesis.pdf",
        "exports/customers-202612250930.csv",
        "apps/build-0123456789abcdef.apk",
        f"runs/{KEY}/result.json",
        "history.sqlite",
    ]
    ours, theirs = ([write(cache / name) for name in names] for names in (ours, theirs))
    result = invoke("clean", "-d", "host")
    assert (result.exit_code, result.stdout.count("1 file, 1.0 kB")) == (0, 5)
    assert [path.exists() for path in ours + theirs] == [False] * 5 + [True] * 5
    assert invoke("clean", "-d", "host").stdout == "cache: nothing to remove\n"


def test_clean_leaves_a_cache_that_is_in_use(no_phones):
    inputs = write(storage.cache() / "inputs" / KEY[:32] / "input0.bin")
    with storage.using_cache(), storage.using_cache():
        assert "cache-in-use" in invoke("clean", "-d", "host").stderr and inputs.exists()
    write(storage.cache() / "locks" / f"in-use-{KEY[:32]}.lock")  # What a killed run leaves.
    assert (invoke("clean", "-d", "host").exit_code, inputs.exists()) == (0, False)


@pytest.mark.lab
def test_devices_lists_phones_ready_or_not_and_the_host(lab):
    ready, old = lab.add_phone(app=False, model="[red]Pixel"), lab.add_phone(app=False, sdk=23)
    result = json.loads(invoke("devices", "--format", "json").stdout)
    assert [(one["id"], one["platform"], one["state"]) for one in result["devices"]] == [
        (ready.serial, "android", "ready"),
        (old.serial, "android", "unsupported"),
        ("host", "host", "ready"),
    ]
    assert [(p["id"], p["device"]) for p in result["problems"]] == [("device-not-ready", old.serial)]
    assert "[red]Pixel" in invoke("devices").stdout
    code, found = checks("-d", old.serial)
    assert (code, found["state"]["remedy"]) == (1, result["devices"][1]["remedy"])


@pytest.mark.lab
def test_doctor_names_each_gap_of_a_phone_and_changes_nothing(lab):
    phone = lab.add_phone(app=False, abi="armeabi-v7a", battery_percent=9, thermal_status=2)
    phone.fill_disk(50_000_000)
    code, found = checks("-d", phone.serial)
    names = ("adb", "system", "storage", "app", "heat", "battery", "cores")
    assert (code, [found[name]["status"] for name in names]) == (1, ["ok", "error", *["warning"] * 4, "ok"])
    assert all(check["remedy"] for check in found.values() if check["status"] != "ok")
    assert not phone.files()


@pytest.mark.lab
def test_clean_empties_a_phone_and_leaves_its_app(phone, tmp_path):
    platforms.load("android").discover()[0].put(write(tmp_path / "m.pte"), Progress())
    cached = write(storage.cache() / "exports" / KEY[:32] / "m.pte")
    assert f"removed {ROOT}: 1 file" in invoke("clean", "-d", phone.serial, "--keep-cache").stdout
    assert (phone.path(ROOT).exists(), cached.exists()) == (False, True)
    assert (invoke("clean").exit_code, cached.exists()) == (0, False)
    assert checks("-d", "android")[1]["app"]["status"] == "ok"


@pytest.mark.lab
def test_the_assumptions_hold_on_a_sound_phone_and_name_what_a_broken_one_lacks(phone):
    from orchestrator.options import Options

    def failed():
        (device,) = platforms.load("android").discover()
        return {c.name: c.status for c in device.assumptions(Options(), Progress()) if c.status != "ok"}

    assert failed() == {}
    phone.set(in_front=False, hal_ready=False, memtrack=False)
    phone.add_command("logcat", "true")
    phone.add_command("flock", "true")
    assert failed() == {
        "foreground": "error",
        **dict.fromkeys(("thermal status", "core sensors", "GPU memory", "log", "phone's lock"), "warning"),
    }


@pytest.mark.lab
def test_the_self_test_fails_on_a_broken_phone_names_the_cause_and_writes_a_bundle(lab, tmp_path):
    phone = lab.add_phone(app=False)
    lab.cache_app()
    phone.fail("install-vendor", times=9)
    code, found = checks("--self-test", "-d", phone.serial, "-o", tmp_path / "b.zip")
    assert (code, "Install via USB" in found["conformance"]["detail"]) == (1, True)
    text = zipfile.ZipFile(tmp_path / "b.zip").read("selftest.json").decode()
    assert "install-blocked" in text
    assert phone.serial not in text
    assert phone.hardware_serial not in text
