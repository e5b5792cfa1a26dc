"""The lab itself: what it confines, what it passes through, and what it enforces."""

import errno
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import adbutils
import pytest

from orchestrator.base import storage
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.platforms.android import apk
from orchestrator.platforms.android.build import Build
from orchestrator.platforms.android.toolchain import maven
from tests.lab.processes import wait_for

CHECKOUT = Path(__file__).parents[2]
LAB = [sys.executable, "-m", "tests.lab"]


def shell(phone, script):
    return adbutils.AdbClient().device(phone.serial).shell2(script, v2=True)


def processes_in(network):
    found = []
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        try:
            found += [link] if str(link.readlink()) == network else []
        except OSError:
            continue
    return found


def test_outside_the_lab_adb_is_neither_reached_nor_started():
    with pytest.raises((adbutils.AdbError, OSError, subprocess.CalledProcessError, RuntimeError)):
        adbutils.AdbClient().server_version()
    assert (
        "only for the tests marked lab"
        in subprocess.run("adb", shell=True, capture_output=True, text=True).stderr
    )


@pytest.mark.lab
def test_a_test_its_children_and_its_phones_share_a_private_network(phone):
    from tests.lab import network

    def current():
        return str(Path("/proc/thread-self/ns/net").readlink())

    child = subprocess.check_output(["readlink", "/proc/self/ns/net"], text=True).strip()
    assert current() == child == shell(phone, "readlink /proc/self/ns/net").stdout.strip()
    assert current() != network.outside(current)
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []


@pytest.mark.lab
def test_a_phone_has_no_vsock_and_none_of_the_hosts_files(phone, tmp_path):
    code = "import kernel, socket; kernel.deny_vsock(); socket.socket(); socket.socket(socket.AF_VSOCK)"
    done = subprocess.run(
        [sys.executable, "-Sc", code], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert f"[Errno {errno.EAFNOSUPPORT}]" in done.stderr
    assert "Seccomp:\t2" in shell(phone, "cat /proc/self/status").stdout
    assert shell(phone, f"test -e {tmp_path}").returncode == 1
    mounts = [line.split() for line in shell(phone, "cat /proc/mounts").stdout.splitlines()]
    assert {m[1]: m[3][:2] for m in mounts if m[1] in ("/usr", "/opt", "/system")} == dict.fromkeys(
        ("/usr", "/opt", "/system"), "ro"
    )


@pytest.mark.lab
def test_an_app_reads_the_shells_folder_only_as_other(phone):
    shell(
        phone, "cd /data/local/tmp; mkdir d; echo 1 | tee open closed d/inner; chmod 640 closed; chmod 770 d"
    )
    script = "cd /data/local/tmp; for f in open closed d/inner; do cat $f; done; touch new"
    phone.add_app("org.example", f"({script}) >files/said 2>&1")
    shell(phone, "am start -n org.example/.Main")
    wait_for(lambda: not phone.running, "the app to end")
    said = shell(phone, "run-as org.example cat files/said").stdout.splitlines()
    assert [line.rpartition(": ")[2] for line in said] == [
        "1",
        *["Permission denied"] * 2,
        "Read-only file system",
    ]
    assert "not debuggable" in shell(phone, f"run-as {apk.APPLICATION_ID} ls").stderr


@pytest.mark.lab
def test_the_shell_cannot_read_a_secondary_users_storage(phone):
    phone.add_user(10)
    assert shell(phone, "am get-current-user").stdout == "10\n"
    assert "Permission denied" in shell(phone, "ls /storage/emulated/10").stderr


@pytest.mark.lab
def test_a_phone_comes_and_goes_and_keeps_its_files(lab, phone):
    def listed():
        return sorted(each.serial for each in adbutils.AdbClient().list())

    before = phone.bytes_received
    adbutils.AdbClient().device(phone.serial).sync.push(bytes(1 << 20), "/data/local/tmp/a b")
    assert phone.pushes == ["/data/local/tmp/a b"] and phone.bytes_received - before >= 1 << 20
    first, second = phone.serial, phone.list_twice()
    lab.stop_server()
    assert listed() == [first, second]
    phone.unplug()
    assert listed() == []
    phone.plug(new_port=True)
    assert listed() == [phone.serial] != [first]
    phone.fill_disk(4096)
    assert "No space left" in shell(phone, "head -c 99999 /dev/zero >/data/local/tmp/c").stderr


@pytest.mark.lab
def test_a_disk_fills_although_a_write_lands_meanwhile(phone, monkeypatch):
    run, late = phone.run, ["head -c 99999 /dev/zero >/data/local/tmp/late"]
    monkeypatch.setattr(phone, "run", lambda script: run(f"{late.pop()}; {script}" if late else script))
    phone.fill_disk()
    assert "No space left" in shell(phone, "head -c 99999 /dev/zero >/data/local/tmp/c").stderr


@pytest.mark.lab
def test_a_phone_that_is_being_unplugged_cannot_be_dialled_again(lab, phone, monkeypatch):
    ask, answers = lab.ask, []

    def ask_then_dial(request):
        answer = ask(request)
        if request.startswith("host:disconnect"):
            answers.append(ask(f"host:connect:{phone.serial}"))
        return answer

    monkeypatch.setattr(lab, "ask", ask_then_dial)
    phone.unplug()
    assert "Connection refused" in answers[-1] and ask("host:devices") == ""


@pytest.mark.lab
@pytest.mark.parametrize("step", ["plug", "disarm", "close"])
def test_a_test_waits_for_the_hook_that_is_under_way(lab, phone, step):
    began, ended = threading.Event(), threading.Event()
    phone.at("round", lambda: (began.set(), time.sleep(0.5), phone.unplug(), ended.set()))
    threading.Thread(target=phone.reach, args=["round"]).start()
    assert began.wait(60)
    getattr(lab.phones.pop() if step == "close" else phone, step)()
    assert ended.is_set()
    assert (phone.serial in lab.ask("host:devices")) == (step == "plug")


@pytest.mark.lab
def test_a_fault_strikes_as_often_as_it_was_told(phone):
    hook = phone.fail("install-vendor", after=1, times=1)
    phone.path("/data/local/tmp/app.apk").write_bytes(phone.lab.apk.read_bytes())
    said = [shell(phone, "pm install -r /data/local/tmp/app.apk").stdout[:7] for _ in range(3)]
    assert (said, hook.struck) == (["Success", "Failure", "Success"], 1)


@pytest.mark.lab
def test_heat_shows_in_every_sensor_and_fades(phone):
    phone.set(temperature=41)
    phone.heat(per_reading=1, throttle_at=40)
    read = (
        "dumpsys thermalservice; dumpsys battery; cat /sys/devices/system/cpu/cpu3/cpufreq/scaling_max_freq"
    )
    hot, cool = shell(phone, read).stdout, shell(phone, read).stdout
    assert "Thermal Status: 1" in hot and "temperature: 390" in hot and hot.endswith("1400000\n")
    assert "Thermal Status: 0" in cool and "mValue=39.0, mType=3" in cool and cool.endswith("2800000\n")


@pytest.mark.lab
def test_the_command_keeps_its_folder_streams_and_exit_code(lab, tmp_path, monkeypatch):
    lab.warm_build_cache()
    script = 'pwd; cat; echo "$POCKETBENCH_HOME"; adb devices | grep -c "device$"; echo aside >&2'
    script += "; pocketbench app build >/dev/null 2>&1 && exit 42"
    done = subprocess.run(
        [*LAB, "--phones", "2", "--", "sh", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(CHECKOUT)},
        input="typed\n",
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (
        42,
        f"{tmp_path}\ntyped\n{storage.home()}\n2\n",
        "aside\n",
    )
    assert Build(Options(), Progress()).is_at_hand()
    monkeypatch.delenv(maven.MIRROR)
    assert not Build(Options(), Progress()).is_at_hand(), "the lab's APK would be offered to a real phone"


@pytest.mark.lab
def test_pm_refuses_an_apk_that_was_changed_after_it_was_signed(phone):
    changed = phone.lab.apk.read_bytes().replace(b"slowdown=1.0", b"slowdown=9.0")
    for content, failure in ((changed, "NO_CERTIFICATES"), (changed[:1000], "NOT_APK")):
        phone.path("/data/local/tmp/an app.apk").write_bytes(content)
        assert failure in shell(phone, "pm install -r '/data/local/tmp/an app.apk'").stdout


@pytest.mark.lab
@pytest.mark.parametrize(("sent", "code"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_nothing_outlives_the_lab(sent, code, tmp_path):
    command = [*LAB, "--", "sh", "-c", "readlink /proc/self/ns/net; exec cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=CHECKOUT, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as lab:
        network = lab.stdout.readline().strip()
        assert len(processes_in(network)) > 3
        lab.send_signal(getattr(signal, sent))
        assert lab.wait() == code
    wait_for(lambda: not processes_in(network), "the lab's processes to end")
