"""Each way in which adbutils' own calls mislead, against the real adbd."""

import os
import threading
import time

import pytest

from orchestrator.base import interrupts
from orchestrator.base.errors import DeviceError, DeviceLostError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.platforms.android import shell
from tests.lab.processes import wait_for

pytestmark = pytest.mark.lab

HOSTILE = [
    "a b",
    "it's",
    '"q"',
    "$(touch /data/local/tmp/owned)",
    "`id`",
    "x\ny",
    "-n",
    "a=b",
    "模型",
    "\\n",
    "*",
    "",
]


def when_started(phone, action):
    """Act once a command has made /data/local/tmp/started."""

    def act():
        wait_for(phone.path("/data/local/tmp/started").exists, "the command")
        action()

    thread = threading.Thread(target=act)
    thread.start()
    return thread


def test_exit_codes_and_streams_survive_exit_comments_and_background_jobs(device):
    done = device.shell.run("echo out; echo err >&2; exit 7")
    assert (done.exit_code, done.stdout, done.stderr) == (7, "out\n", "err\n")
    assert device.shell.run("false # a comment").exit_code == 1
    assert device.shell.run("true &").exit_code == 0
    assert device.shell.run("wc -c", stdin=os.urandom(300_000)).stdout.strip() == "300000"


def test_a_disconnect_is_an_error_and_never_a_short_output(bare, device):
    thread = when_started(bare, bare.unplug)
    with pytest.raises(DeviceLostError, match="Lost the connection"):
        device.shell.run("echo half; : >/data/local/tmp/started; sleep 100")
    thread.join()


def test_a_command_that_keeps_printing_still_meets_its_deadline(device):
    with pytest.raises(shell.ShellTimeout):
        device.shell.run("while :; do echo .; sleep 0.02; done", timeout_s=0.5)


def test_a_silent_phone_ends_a_push(bare, device, tmp_path, monkeypatch):
    (model := tmp_path / "m.pte").write_bytes(bytes(1000))
    monkeypatch.setattr("orchestrator.platforms.android.adb.Server.connect.__defaults__", (0.5,))
    bare.freeze()
    with pytest.raises(DeviceLostError, match="stopped answering"):
        device.put(model, Progress())
    bare.freeze(False)


def test_endless_output_is_refused(device, monkeypatch):
    monkeypatch.setattr(shell, "MAX_OUTPUT_BYTES", 4 << 20)
    with pytest.raises(DeviceError, match="printed over 4 MiB"):
        device.shell.run("yes")
    with pytest.raises(UsageError, match="at most 60000 bytes"):
        device.shell.run(["echo", "x" * 70_000])


def test_pull_is_binary_safe_and_a_missing_file_leaves_nothing(bare, device, tmp_path):
    data = os.urandom(200_000) + b"\r\n\n"
    bare.path("/data/local/tmp/a file").write_bytes(data)
    with pytest.raises(DeviceError, match="No such file"):
        device.shell.pull("/data/local/tmp/absent", tmp_path / "out")
    assert not list(tmp_path.iterdir())
    device.shell.pull("/data/local/tmp/a file", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data


def test_a_binary_gets_each_argument_as_it_is(bare, device):
    done = device.command(["/usr/bin/printf", "%s\\0", *HOSTILE], 60)
    assert done.stdout.split("\0")[:-1] == HOSTILE
    assert not bare.files()
    assert device.command(["sh", "-c", "exit 3"], 60).exit_code == 3
    assert device.command(["sh", "-c", "kill -ABRT $$"], 60).exit_code == 134
    assert device.command(["no-such-program"], 60).exit_code == 127


STUBBORN = ["sh", "-c", "trap '' HUP TERM; sleep 321 & : >/data/local/tmp/started; wait"]


def sleepers(phone):
    return phone.run("pidof sleep; true").split()


def test_a_binary_that_overruns_is_killed_with_its_children(bare, device):
    with pytest.raises(DeviceError, match="--round-timeout") as caught:
        device.command(STUBBORN, 1)
    assert caught.value.id == "app-hung"
    wait_for(lambda: not sleepers(bare), "the child to die")


def test_an_interrupt_from_another_thread_kills_a_binary(bare, device, monkeypatch):
    monkeypatch.setattr(interrupts, "_stop", threading.Event())
    thread, started = when_started(bare, interrupts._stop.set), time.monotonic()
    with pytest.raises(interrupts.Interrupted):
        device.command(STUBBORN, 300)
    thread.join()
    assert time.monotonic() - started < 60
    wait_for(lambda: not sleepers(bare), "the child to die")
