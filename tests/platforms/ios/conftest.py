import os

import pytest

from tests.lab import ios
from tests.lab.ios.mac import Mac


@pytest.fixture(scope="session")
def ios_runtime():
    with ios.runtime() as runtime:
        yield runtime


@pytest.fixture
def mac(request, tmp_path, monkeypatch):
    """The stand-in Xcode, on PATH. In a test marked slow or lab, its phones can run the app."""
    if os.name == "nt":
        pytest.skip("the stand-in xcrun is a shell script")
    launches = any(request.node.get_closest_marker(name) for name in ("slow", "lab"))
    mac = Mac(tmp_path / "mac", request.getfixturevalue("ios_runtime") if launches else None)
    monkeypatch.setenv("PATH", mac.environment["PATH"])
    return mac


@pytest.fixture
def iphone(mac):
    return mac.add_phone()


@pytest.fixture
def find(mac):
    """The product's Device for one of the stand-in's."""
    from orchestrator.platforms.ios import PLATFORM

    return lambda virtual: next(device for device in PLATFORM.discover() if device.info.id == virtual.udid)
