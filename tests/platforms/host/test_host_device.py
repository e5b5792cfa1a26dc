import platform
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator import platforms
from orchestrator.base import errors
from orchestrator.base.errors import DeviceError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.platforms.host import device, logs, machine
from orchestrator.platforms.host.device import HostDevice

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can evict a file")


def test_the_host_is_named_for_its_machine():
    [host] = platforms.load("host").discover()
    assert (host.info.id, host.info.name, host.info.identity) == ("host", "host", platform.node())


def test_listing_the_host_imports_nothing_heavy():
    script = (
        "import sys; from orchestrator import platforms; from orchestrator.options import Options;"
        "platforms.load('host').discover()[0].checks(Options());"
        "print({'torch', 'executorch', 'adbutils', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_a_missing_extra_gets_its_install_command(monkeypatch):
    def absent(name):
        raise device.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    monkeypatch.setattr(device.metadata, "version", absent)
    with pytest.raises(UsageError, match=r"pip install .*\[export\]"):
        HostDevice().support(Options())
    with pytest.raises(UsageError, match=r"pip install .*\[export\]"):
        HostDevice().app(Options(), Progress())
    [check] = HostDevice().checks(Options())
    assert check.status == "warning"
    assert "[export]" in check.remedy


@pytest.mark.parametrize(
    ("system", "delegates", "refused"),
    [
        ("linux", {"xnnpack"}, set()),
        ("darwin", {"xnnpack", "coreml"}, {"cold"}),
        ("win32", {"xnnpack"}, {"cold", "load_mode"}),
    ],
)
def test_support_follows_the_system(monkeypatch, system, delegates, refused):
    host = HostDevice()
    monkeypatch.setattr(errors, "find_spec", lambda module: True)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        support = host.support(Options(load_mode="mlock", weights=(Path("a"), Path("b"))))
    assert (support.delegates, set(support.refused)) == (delegates, refused)
    assert support.one_weights_file


@pytest.mark.parametrize(("cpus", "threads"), [(1, 1), (2, 1), (4, 2), (8, 4), (128, 4)])
def test_default_threads_leave_room(cpus, threads):
    assert machine.default_threads(cpus) == threads


def test_a_containers_quota_limits_the_cpus(tmp_path):
    quota = tmp_path / "cpu.max"
    quota.write_text("150000 100000\n", encoding="ascii")
    assert machine.usable_cpus(quota) == 1
    quota.write_text("max 100000\n", encoding="ascii")
    assert machine.usable_cpus(quota) == machine.usable_cpus(tmp_path / "absent")


def test_a_command_gets_its_arguments_as_they_are():
    script = "import sys; print(ascii(sys.argv[1])); print('bad', file=sys.stderr); sys.exit(3)"
    done = HostDevice().command([sys.executable, "-c", script, "a 'b' $(c)\né"], 120)
    assert (done.exit_code, done.stdout.strip(), done.stderr.strip()) == (3, ascii("a 'b' $(c)\né"), "bad")


def test_a_hung_command_is_stopped():
    with pytest.raises(DeviceError, match="--round-timeout"):
        HostDevice().command([sys.executable, "-c", "import time; time.sleep(600)"], 0.2)


def test_a_file_that_is_no_program_is_named(tmp_path):
    path = tmp_path / "for-a-phone"
    path.write_bytes(b"\0" * 64)
    path.chmod(0o755)
    with pytest.raises(DeviceError, match="built for this machine"):
        HostDevice().command([str(path)], 120)


@linux
def test_dropping_the_page_cache_is_checked_not_assumed(tmp_path, monkeypatch):
    path = tmp_path / "model.pte"
    path.write_bytes(b"x" * (1 << 20))
    assert machine.cached_share(path) == 1
    with monkeypatch.context() as patch:
        patch.setattr(machine.os, "posix_fadvise", lambda *_: None)  # As on a RAM disk.
        assert not HostDevice().drop_page_cache([str(path)])
    if not HostDevice().drop_page_cache([str(path)]):
        pytest.skip("the temporary folder is in memory")
    assert machine.cached_share(path) < 0.1


def test_a_log_is_cut_to_its_last_telling_lines():
    log = "a\nb\n\nc\n[text_llm_runner.cpp:1] Empty prompt requires a prior prefill() call\n" + "d" * 1000
    assert logs.last_lines(log) == "b; c; " + "d" * logs.LINE_LENGTH
