"""What the build downloads, against the lab's Maven repository."""

import base64
import os
import signal
import subprocess
import sys
import threading

import pytest

from orchestrator.base import installation, storage
from orchestrator.base.progress import Progress
from orchestrator.options import Options
from orchestrator.platforms.android import project
from orchestrator.platforms.android.build import Build
from orchestrator.platforms.android.toolchain import maven
from tests.command import pocketbench
from tests.lab.processes import wait_for

pytestmark = pytest.mark.lab

RUNTIME = maven.relative_path(f"org.pytorch:executorch-android:{installation.executorch_version()}@aar")
LIBRARY, LIBRARY_SHA256 = next(iter(project.settings().libraries.items()))
PINNED = maven.relative_path(LIBRARY)


def leftovers(*names):
    """Half-made files in the cache, and copies of the files with these paths in the repository."""
    patterns = ["*.part", "*.apk", *(name.rpartition("/")[2] for name in names)]
    return [path for pattern in patterns for path in storage.cache().rglob(pattern)]


def cut_short(handler):
    handler.send(b"PK" * 1000, length=5000)


@pytest.mark.parametrize(
    ("path", "fault", "problem", "words"),
    [
        (RUNTIME, cut_short, "download-failed", "broke before the end"),
        (PINNED, lambda handler: handler.send_error(503), "download-failed", "503"),
        (RUNTIME, lambda handler: handler.send(b"other"), "checksum-mismatch", "sha1 checksum"),
        (PINNED, lambda handler: handler.send(b"other"), "checksum-mismatch", LIBRARY_SHA256),
        (f"{RUNTIME}.sha1", lambda handler: handler.send_error(404), "download-failed", "--aar"),
        (f"{RUNTIME}.sha1", lambda handler: handler.send(b"<html>Log in"), "download-failed", "no checksum"),
    ],
)
def test_a_bad_download_gets_one_message_and_leaves_nothing(lab, tmp_path, path, fault, problem, words):
    lab.repository.faults[path] = fault
    done = pocketbench("app", "build", "-o", tmp_path / "app.apk", format=None)
    assert (done.code, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    assert done.stderr.startswith(f"error [{problem}]") and words in done.stderr
    assert not leftovers(path) and not list(tmp_path.iterdir())


def test_a_runtime_that_is_published_damaged_is_not_kept(lab):
    lab.repository.files[RUNTIME] = lab.repository.files[RUNTIME][:-30]
    done = pocketbench("app", "build")
    assert done.errors == ["bad-aar"] and "was removed" in done.problems["bad-aar"]["message"]
    assert not leftovers(RUNTIME)


def test_a_warm_cache_builds_offline_and_a_damaged_jar_is_fetched_again(lab):
    lab.warm_build_cache()
    Build(Options(), Progress()).obtain().unlink()
    lab.repository.files.clear()
    lab.repository.requests.clear()
    assert pocketbench("app", "build").code == 0 and not lab.repository.requests

    lab.repository.restore()
    maven.pinned(LIBRARY, LIBRARY_SHA256, Progress()).write_bytes(b"damaged")
    assert maven.pinned(LIBRARY, LIBRARY_SHA256, Progress()).read_bytes() == lab.repository.files[PINNED]


def test_a_download_shows_its_progress(lab):
    class Recorder(Progress):
        def task(self, text, total_bytes=None):
            shown.append((text, total_bytes))
            return super().task(text)

    shown = []
    path = maven.pinned(LIBRARY, LIBRARY_SHA256, Recorder())
    assert shown == [(f"Downloading {path.name}", path.stat().st_size)]


def test_a_proxy_and_a_mirrors_password_are_used_and_never_shown(lab, monkeypatch):
    address, _, folder = lab.repository.url.removeprefix("http://").partition("/")
    # Nothing listens on the mirror's port, so only the proxy can answer.
    monkeypatch.setenv(maven.MIRROR, f"http://me:hunter2@127.0.0.1:9/{folder}/")
    monkeypatch.setenv("http_proxy", f"http://you:swordfish@{address}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name)
    assert maven.pinned(LIBRARY, LIBRARY_SHA256, Progress()).is_file()
    [(_, headers)] = lab.repository.requests
    logins = [base64.b64decode(headers[name].split()[1]) for name in ("Authorization", "Proxy-Authorization")]
    assert logins == [b"me:hunter2", b"you:swordfish"]

    monkeypatch.setenv("http_proxy", "http://you:swordfish@127.0.0.1:9")
    done = pocketbench("app", "build")
    assert "the proxy" in done.stdout and "hunter2" not in done.stdout and "swordfish" not in done.stdout


@pytest.mark.parametrize(
    "value",
    [
        "nexus.example/maven2",
        "http://",
        "http://me:hun/ter2@127.0.0.1:9/m",
        "http://[::1/maven2",
        "https://a/b?token=1",
    ],
)
def test_a_mirror_that_is_no_address_is_refused(monkeypatch, value):
    monkeypatch.setenv(maven.MIRROR, value)
    done = pocketbench("app", "build")
    assert (done.code, done.errors) == (2, ["bad-option"]) and "ter2" not in done.stdout


@pytest.mark.parametrize("during", ["a download", "a tool"])
def test_ctrl_c_gets_one_message_and_leaves_nothing(lab, tmp_path, during):
    released = threading.Event()
    if during == "a download":
        lab.repository.faults[PINNED] = lambda handler: (
            handler.send(bytes(1 << 20), 2 << 20),
            released.wait(60),
        )
    (scratch := tmp_path / "scratch").mkdir()
    with subprocess.Popen(
        [sys.executable, "-m", "orchestrator", "app", "build", "-o", tmp_path / "app.apk"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as command:
        if during == "a download":
            wait_for(lambda: list(storage.cache().glob(f"downloads/{LIBRARY_SHA256}/*.part")), during)
        else:
            wait_for(lambda: list(scratch.glob("*/declarations-classes")), during)
        os.killpg(command.pid, signal.SIGINT)  # As a terminal does.
        lines = command.communicate()[1].splitlines()
    released.set()
    assert (command.returncode, lines[-1]) == (130, "error [interrupted]: Interrupted.")
    assert all(line.startswith(("Downloading", "Building")) for line in lines[:-1])
    assert not leftovers() and [path.name for path in tmp_path.rglob("*")] == ["scratch"]
    with pytest.raises(ProcessLookupError):
        os.killpg(command.pid, 0)
