"""The fixtures `lab` and `phone`, for tests marked `lab`; and a guard that keeps all others off adb."""

import os
import socket
import sys

import pytest

from tests.lab import LabUnavailable

_UNAVAILABLE = pytest.StashKey[LabUnavailable]()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    if sys.platform != "linux":
        config.stash[_UNAVAILABLE] = LabUnavailable("the lab needs Linux")
    elif "not lab" not in config.option.markexpr:
        from tests.lab import network

        try:
            network.gain_rights()
        except LabUnavailable as error:
            config.stash[_UNAVAILABLE] = error


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    # Without root, the way into the lab's network is one-way.
    items.sort(key=lambda item: item.get_closest_marker("lab") is not None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    try:
        return (yield)
    except LabUnavailable as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


pytest_runtest_call = pytest_runtest_setup


@pytest.fixture(scope="session")
def session_lab(request):
    if _UNAVAILABLE in request.config.stash:
        raise request.config.stash[_UNAVAILABLE]
    from tests.lab.lab import Lab

    with Lab() as lab:
        yield lab


@pytest.fixture
def lab(request, monkeypatch):
    """The lab, with no phone yet. The test's thread, and the threads and processes it starts, are inside."""
    assert request.node.get_closest_marker("lab"), "a test that uses the lab must be marked `lab`"
    lab = request.getfixturevalue("session_lab")
    _set(monkeypatch, lab.environment())
    with lab.network.entered():
        yield lab
        lab.reset()


@pytest.fixture
def phone(lab):
    """A new phone, plugged in, with the app installed."""
    return lab.add_phone()


@pytest.fixture(scope="session")
def _no_adb(tmp_path_factory, refusing_port):
    """Variables that lead to a port which refuses connections, and to an adb which starts nothing."""
    folder = tmp_path_factory.mktemp("no-adb")
    adb = folder / ("adb.bat" if os.name == "nt" else "adb")
    refusal = "echo adb is only for the tests marked lab >&2\nexit 1\n"
    adb.write_text(("@echo off\n" if os.name == "nt" else "#!/bin/sh\n") + refusal, encoding="ascii")
    adb.chmod(0o755)
    return {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "ADBUTILS_ADB_PATH": str(adb),
        "ANDROID_ADB_SERVER_HOST": "127.0.0.1",
        "ANDROID_ADB_SERVER_PORT": str(refusing_port),
        "ANDROID_ADB_SERVER_ADDRESS": None,
        "ADB_SERVER_SOCKET": None,
        "POCKETBENCH_MAVEN_MIRROR": f"http://127.0.0.1:{refusing_port}",
    }


@pytest.fixture(scope="session")
def refusing_port():
    """Held by a connection of our own, with no listener. A port that is only bound hangs on macOS."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        accepted, _ = server.accept()
    with client, accepted:
        yield accepted.getsockname()[1]


@pytest.fixture(autouse=True)
def _adb_only_in_the_lab(request, monkeypatch):
    if request.node.get_closest_marker("lab"):
        request.getfixturevalue("lab")
    else:
        _set(monkeypatch, request.getfixturevalue("_no_adb"))


def _set(monkeypatch, variables):
    for name, value in variables.items():
        if value is None:
            monkeypatch.delenv(name, raising=False)
        else:
            monkeypatch.setenv(name, value)
