import subprocess

import pytest

from orchestrator import platforms
from orchestrator.base.errors import DeviceLostError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.platforms import selection
from orchestrator.platforms.android import adb, adb_program, discovery

# Synthetic, from descriptions of real output: an mDNS name after a clash, udev's hint, and Windows' CRLF.
ODD_LISTING = (
    "adb-R5CR10-AbCdEf (2)._adb-tls-connect._tcp device product:a model:SM_S911B device:b transport_id:7\r\n"
    "0B201JECB            no permissions (missing udev rules? user is in the plugdev group); see "
    "[http://developer.android.com/tools/device.html] usb:1-4 transport_id:8\r\n"
    "192.0.2.7:5555         authorizing transport_id:9\r\n"
    "(no serial number)     unauthorized usb:1-5 transport_id:10\r\n"
    "0123456789ABCDEF       offline usb:1-6 transport_id:11\r\n"
    "0123456789ABCDEF       recovery usb:1-7 transport_id:12\r\n"
)


class Listed(adb.Server):
    def listings(self):
        return [one for one in adb.parse_listings(ODD_LISTING) if one.state != "device"]


def discover():
    return platforms.load("android").discover()


def test_a_real_listing_is_read(shared_data):
    text = (shared_data / "device-output/adb-devices-edited-upstream.txt").read_text(encoding="utf-8")
    assert [(one.serial, one.state, one.usb) for one in adb.parse_listings(text)] == [
        ("emulator-5554", "device", None),
        ("R5CR10XXXXX", "device", "1-1"),
        ("AAAA1234BBBB", "unauthorized", "1-2"),
        ("offline-device", "offline", "1-3"),
    ]


def test_serials_and_states_may_hold_spaces():
    first, second, third, *_ = adb.parse_listings(ODD_LISTING)
    assert (first.serial, first.model) == ("adb-R5CR10-AbCdEf (2)._adb-tls-connect._tcp", "SM_S911B")
    assert (second.serial, second.state, second.transport_id) == ("0B201JECB", "no permissions", "8")
    assert (first.address, third.address) == (None, "192.0.2.7:5555")


def test_each_phone_that_is_not_ready_has_its_own_id_and_a_remedy():
    infos = {phone.info.id: phone.info for phone in discovery.find(Listed())}
    assert {name: info.state for name, info in infos.items()} == {
        "0B201JECB": "no-permissions",
        "192.0.2.7:5555": "authorizing",
        "usb:1-5": "unauthorized",
        "usb:1-6": "offline",
        "usb:1-7": "recovery",
    }
    assert "Allow USB debugging" in infos["usb:1-5"].remedy
    assert "adb reconnect" in infos["usb:1-6"].remedy
    assert "plugdev" in discovery.remedy("no-permissions", "linux")
    assert "apt" not in discovery.remedy("no-permissions", "darwin")


@pytest.mark.parametrize(
    ("environment", "place", "named_by"),
    [
        ({}, "127.0.0.1:5037", None),
        ({"ANDROID_ADB_SERVER_PORT": "5040"}, "127.0.0.1:5040", None),
        ({"ANDROID_ADB_SERVER_ADDRESS": "rack"}, "rack:5037", "ANDROID_ADB_SERVER_ADDRESS"),
        (
            {"ANDROID_ADB_SERVER_HOST": "rack", "ANDROID_ADB_SERVER_PORT": "9"},
            "rack:9",
            "ANDROID_ADB_SERVER_HOST",
        ),
        (
            {"ADB_SERVER_SOCKET": "tcp:5038", "ANDROID_ADB_SERVER_PORT": "9"},
            "127.0.0.1:5038",
            "ADB_SERVER_SOCKET",
        ),
        ({"ADB_SERVER_SOCKET": "tcp:[::1]:5038"}, "::1:5038", "ADB_SERVER_SOCKET"),
    ],
)
def test_the_server_is_found_as_adb_finds_it(environment, place, named_by):
    server = adb.Server.from_environment(environment)
    assert (str(server), server.named_by) == (place, named_by)


@pytest.mark.parametrize("value", ["rack", "tcp:rack", "tcp:rack:99999", "vsock:1:2"])
def test_a_malformed_server_is_refused(value):
    with pytest.raises(UsageError, match="tcp:HOST:5037"):
        adb.Server.from_environment({"ADB_SERVER_SOCKET": value})


@pytest.fixture
def closed_port(monkeypatch, refusing_port):
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("a local server was started"))
    return refusing_port


def test_a_named_server_that_is_down_starts_no_local_one(closed_port, monkeypatch):
    monkeypatch.setenv("ADB_SERVER_SOCKET", f"tcp:127.0.0.1:{closed_port}")
    with pytest.raises(UsageError, match=f"{closed_port} does not answer.*unset ADB_SERVER_SOCKET"):
        discover()


def test_without_adb_the_host_is_still_there(closed_port, monkeypatch):
    def missing():
        raise adb.adbutils.AdbError("No adb exe could be found")

    monkeypatch.setattr(adb.adbutils, "adb_path", missing)
    monkeypatch.setattr(adb_program, "sdk_folders", list)
    monkeypatch.setattr(adb_program.platform, "system", lambda: "Linux")
    monkeypatch.delenv("ANDROID_ADB_SERVER_HOST")
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(closed_port))
    devices, problems = selection.discover(["android", "host"])
    assert ([device.info.id for device in devices], [p.id for p in problems]) == (["host"], ["adb-missing"])
    assert adb_program.install_command() in problems[0].message
    assert [adb_program.install_command(system).split()[0] for system in ("darwin", "win32")] == [
        "brew",
        "winget",
    ]


@pytest.mark.lab
def test_a_phone_listed_twice_is_one_device_named_for_its_hardware(lab):
    phone = lab.add_phone(app=False, model="Pixel $(x) 8", hardware_serial="38011FDJH", emulated=False)
    second = phone.list_twice()
    (device,) = discover()
    info = device.info
    assert (info.name, info.identity, info.os, info.emulated) == (
        "Pixel $(x) 8",
        "38011FDJH",
        "Android 14",
        False,
    )
    assert {info.id, *info.aliases} == {phone.serial, second, "38011FDJH"}
    assert not info.problems
    assert selection.select([second], Progress())[0].info == info


@pytest.mark.lab
@pytest.mark.parametrize("serial", ["", "TWIN", "0123456789ABCDEF"])
def test_phones_with_an_empty_or_shared_serial_are_told_apart(lab, serial):
    one, other = (lab.add_phone(app=False, hardware_serial=serial) for _ in range(2))
    one.list_twice()
    first, second = discover()
    assert first.info.identity != second.info.identity
    assert [problem.id for problem in first.info.problems + second.info.problems] == ["serial-not-unique"] * 2
    one.unplug()
    assert not first.reconnect(), "its twin is not it"
    assert second.reconnect()
    other.unplug()


@pytest.mark.lab
def test_an_old_or_a_silent_phone_is_listed_with_its_remedy(lab, monkeypatch):
    monkeypatch.setattr(discovery, "PROBE_TIMEOUT_S", 3)
    lab.add_phone(app=False, sdk=23)
    (silent := lab.add_phone(app=False)).freeze()
    assert [(d.info.state, bool(d.info.remedy)) for d in discover()] == [
        ("unsupported", True),
        ("unresponsive", True),
    ]
    silent.freeze(False)


@pytest.mark.lab
def test_reconnect_follows_the_hardware_and_not_the_address(lab, bare, device):
    bare.write("/data/local/tmp/name", "ours")
    lab.add_phone(app=False)
    bare.unplug()
    with pytest.raises(DeviceLostError):
        device.conditions()
    assert not device.reconnect()
    bare.plug(new_port=True)
    assert device.reconnect()
    assert device.shell.run("cat /data/local/tmp/name").stdout == "ours"


@pytest.mark.lab
def test_reconnect_restarts_the_server_and_dials_a_wireless_phone(lab, bare, device):
    lab.stop_server()
    assert device.reconnect()
    lab.ask(f"host:disconnect:{bare.serial}")
    assert device.reconnect()
    assert device.shell.run("echo back").stdout == "back\n"


@pytest.mark.lab
def test_a_named_server_is_used_and_never_restarted(lab, bare, connect, monkeypatch):
    monkeypatch.setenv("ADB_SERVER_SOCKET", "tcp:127.0.0.1:5037")
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", "1")
    device = connect(bare)
    lab.stop_server()
    with pytest.raises(DeviceLostError):
        device.conditions()
    assert not device.reconnect()
    assert lab.ask("host:version") is None
