"""The phone's own lock, and putting back what a run changed."""

import subprocess
import sys

import pytest

from orchestrator.base.errors import TransientError, UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.platforms.android import lease
from orchestrator.platforms.android.store import FILES, ROOT
from tests.lab.processes import wait_for

pytestmark = pytest.mark.lab

FIXED = Options(fixed_performance=True)
HOLDER = """
import sys
from orchestrator import platforms
from orchestrator.options import Options
with platforms.load("android").discover()[0].session(Options(fixed_performance=True)):
    print("held", flush=True)
    sys.stdin.read()
"""
LENDER = """
import sys
from pathlib import Path
from orchestrator import platforms
from orchestrator.base.progress import Progress
from orchestrator.options import Options
phone = platforms.load("android").discover()[0]
with phone.session(Options()):
    phone.lend(Path(sys.argv[1]), Progress())
    print("held", flush=True)
    sys.stdin.read()
"""


def fixed(phone):
    return phone.path("/lab/fixed-performance").read_text(encoding="ascii").strip() == "true"


def test_a_setting_is_restored_after_an_interrupt_and_nothing_is_left(bare, device):
    with pytest.raises(KeyboardInterrupt), device.session(FIXED) as refusals:
        assert (refusals, fixed(bare)) == ([], True)
        raise KeyboardInterrupt
    assert not fixed(bare)
    assert not bare.path(ROOT).exists()


def test_an_old_phone_refuses_its_settings(lab, connect):
    device = connect(lab.add_phone(app=False, sdk=29))
    with pytest.raises(UnsupportedError) as caught, device.session(FIXED):
        pass
    assert caught.value.id == "fixed-performance-refused"
    assert set(device.settings_lacked()) == {"cold", "fixed_performance"}
    assert not device.drop_page_cache([])


def test_the_page_cache_is_dropped_only_if_the_phone_confirms_it(bare, device):
    assert device.drop_page_cache([])
    bare.run("sed -i /drop_caches/d /lab/props")
    bare.add_command("setprop", "true")
    assert not device.drop_page_cache([])


def test_a_second_machine_is_kept_out_and_told_who_has_the_phone(bare, device, connect, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_S", 0.2)
    other = connect(bare)
    with device.session(FIXED):
        with (
            pytest.raises(TransientError, match=r"in use by .* on .*, process \d+") as caught,
            other.leased(),
        ):
            pass
        assert caught.value.id == "device-busy"
        assert fixed(bare), "the one who waits undoes nothing"
    with other.leased():
        pass


def test_after_kill_9_the_phone_restores_itself_and_is_free(bare, device):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert fixed(bare)
        holder.kill()
    wait_for(lambda: not fixed(bare), "the setting to be restored")
    with device.leased():
        pass


def test_the_next_run_restores_what_a_killed_lease_could_not(bare, device, connect):
    with device.session(FIXED):
        bare.run(f"kill -9 {device._lease.pid}")
    assert fixed(bare)
    with connect(bare).session(Options()):
        assert not fixed(bare)


def test_a_host_that_falls_silent_loses_the_phone(bare, device, connect, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_S", 300)
    monkeypatch.setattr(lease, "_SCRIPT", lease._SCRIPT.replace(f"-t {lease.EXPIRY_S}", "-t 2"))
    with device.leased(), connect(bare).leased():
        assert device.shell.run(device.lease_test()).exit_code == 1


def test_a_session_ends_quietly_on_a_phone_that_is_gone_and_can_be_entered_again(bare, device):
    with device.session(FIXED):
        bare.unplug()
    bare.plug(new_port=True)
    assert device.reconnect()
    with device.session(FIXED):
        assert fixed(bare)
    assert not fixed(bare)


def test_a_run_replaces_its_own_lease_that_the_phone_still_holds(bare, device, monkeypatch):
    monkeypatch.setattr(lease, "RELEASE_TIMEOUT_S", 0.3)
    with device.leased():
        stuck = device._lease.pid
        bare.run(f"kill -STOP {stuck}")
    with device.leased():
        assert device._lease.pid != stuck


def test_a_full_phone_can_still_be_locked_and_cleaned(bare, device):
    bare.write(f"{ROOT}/files/0/model.pte", "x" * 5000)
    bare.write("/data/local/tmp/theirs", "x")
    bare.fill_disk()
    assert device.clean() == [f"{ROOT}: 1 file, 5.0 kB"]
    assert bare.files() == ["/data/local/tmp/theirs"]
    assert device.clean() == []


def test_nothing_that_we_make_on_a_phone_is_writable_by_others(bare, device, tmp_path):
    (tmp_path / "m.pte").write_bytes(b"model")
    with device.session(Options(fixed_performance=True)):
        device.put(tmp_path / "m.pte", Progress())
        made = list(bare.path("/data/local/tmp/pocketbench").rglob("*"))
        assert len(made) > 6 and not [path.name for path in made if path.stat().st_mode & 0o022]


def test_a_lent_file_leaves_the_phone_even_after_kill_9(bare, device, tmp_path):
    for name in ("model", "private"):
        (tmp_path / name).write_text(name, encoding="ascii")
    model = device.put(tmp_path / "model", Progress())
    with subprocess.Popen(
        [sys.executable, "-c", LENDER, tmp_path / "private"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert len(bare.files(FILES)) == 2
        holder.kill()
    wait_for(lambda: not list(bare.path(FILES).glob("*/private")), "the file to go")
    assert bare.files(FILES) == [model]
