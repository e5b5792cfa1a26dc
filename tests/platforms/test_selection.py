from dataclasses import replace

import pytest

from orchestrator import platforms
from orchestrator.base.errors import DeviceError, UsageError
from orchestrator.devices import Platform
from orchestrator.platforms import selection
from tests.simulated import SimulatedDevice


class Listed(Platform):
    def __init__(self, name, devices=(), named=None):
        self.name, self.devices, self.named = name, devices, named
        self.blocks_when_not_ready = name == "android"

    def discover(self):
        if isinstance(self.devices, Exception):
            raise self.devices
        return [device(platform=self.name, **fields) for fields in self.devices]

    def named_by_environment(self):
        return self.named


def device(id, **fields):
    found = SimulatedDevice(id)
    found.info = replace(found.info, **fields)
    return found


@pytest.fixture
def choose(monkeypatch):
    def chosen(name, android=(), ios=(), named=None, fallback=True):
        kinds = [Listed("android", android, named), Listed("ios", ios), Listed("host", [{"id": "host"}])]
        monkeypatch.setattr(platforms, "load", {kind.name: kind for kind in kinds}.get)
        finder = selection.Finder()
        try:
            return [each.info.id for each in finder.choose(name, fallback)] + [p.id for p in finder.problems]
        except UsageError as error:
            return error.id

    return chosen


A, B, IPHONE = {"id": "a", "aliases": ("a-wifi",)}, {"id": "b"}, {"id": "i"}
LOCKED = {"id": "l", "state": "unauthorized"}
SIMULATOR = {"id": "s", "only_when_named": True}
NO_TOOLS = UsageError("tools-missing", "No tools.")


@pytest.mark.parametrize(
    ("name", "world", "expected"),
    [
        (None, {}, ["host", "host-fallback"]),
        (None, {"android": NO_TOOLS, "ios": [SIMULATOR, LOCKED]}, ["host", "host-fallback"]),
        (None, {"fallback": False}, "device-not-found"),
        (None, {"android": [A], "ios": [SIMULATOR]}, ["a"]),
        (None, {"android": [A], "ios": [IPHONE]}, "several-devices"),
        (None, {"android": [LOCKED]}, "device-not-ready"),
        (None, {"android": [A, B], "named": "b"}, ["b"]),
        (None, {"named": "gone"}, "device-not-found"),
        ("host", {"android": AssertionError("adb was touched"), "named": "a"}, ["host"]),
        ("android", {"android": [A], "ios": [IPHONE]}, ["a"]),
        ("android", {"android": [A, B], "named": "b"}, ["b"]),
        ("android", {}, "device-not-found"),
        ("ios", {"ios": NO_TOOLS}, "tools-missing"),
        ("a-wifi", {"android": [A, B]}, ["a"]),
        ("s", {"ios": [SIMULATOR]}, ["s"]),
        ("l", {"android": [LOCKED]}, "device-not-ready"),
        ("all", {"android": [A, LOCKED], "ios": [IPHONE, SIMULATOR]}, ["a", "i", "device-not-ready"]),
        ("all", {}, "device-not-found"),
    ],
)
def test_choosing(choose, name, world, expected):
    assert choose(name, **world) == expected


def test_broken_tools_never_fall_back_to_the_host(choose):
    with pytest.raises(DeviceError):
        choose(None, android=DeviceError("adb-broken", "Broken."))
