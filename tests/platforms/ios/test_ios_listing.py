import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.base.errors import DeviceError, DeviceLostError, UsageError
from orchestrator.base.progress import Progress
from orchestrator.devices import DeviceInfo
from orchestrator.options import Options
from orchestrator.platforms import selection
from orchestrator.platforms.ios import PLATFORM, failures, listing
from orchestrator.platforms.ios.xcrun import Done

PHONE = DeviceInfo(id="1", platform="ios", name="iPhone 15", identity="1")


@pytest.fixture
def capture(shared_data):
    return lambda name: json.loads((shared_data / "device-output" / f"{name}.json").read_bytes())


def outline(infos):
    return [(info.name, info.os, info.state, info.only_when_named) for info in infos]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("success", [("iPhone 13 Pro", "iOS 17.0.2", "ready", False)]),
        ("success-empty", []),
        ("success-no-devices", []),
        (
            "with-unreachable",
            [("iPhone 16 Pro Max", "iOS 18.5", "ready", False), ("iPhone 15", "iOS 17.4.1", "absent", True)],
        ),
        (
            "partial-success",
            [
                ("iPhone", None, "absent", True),
                ("iPhone 16 Pro Max", "iOS 18.5", "ready", False),
                ("iPhone XS Max", "iOS 18.5", "ready", False),
            ],
        ),
    ],
)
def test_real_device_lists(capture, name, expected):
    found = listing.read_phones(capture(f"devicectl-device-list-{name}"))
    assert outline(found) == expected
    assert not any(info.emulated for info in found)


@pytest.mark.parametrize("name", ["simctl-list-devices", "simctl-list-devices-unavailable"])
def test_real_simulator_lists_keep_only_ios(capture, name):
    document = capture(name)
    found = listing.read_simulators(document)
    assert len(found) == sum(len(v) for runtime, v in document["devices"].items() if "iOS" in runtime) > 0
    assert all(info.emulated and info.only_when_named and "(simulator)" in info.name for info in found)
    assert all(info.state in ("too-old", "unavailable") and info.remedy for info in found)


@pytest.mark.parametrize(
    ("name", "kind", "problem"),
    [("launch", DeviceError, "device-locked"), ("install", DeviceLostError, "device-lost")],
)
def test_real_failures(capture, name, kind, problem):
    error = failures.explain(Done(1, "", capture(f"devicectl-{name}-failure")), PHONE, "testing")
    assert (type(error), error.id) == (kind, problem)


@pytest.mark.parametrize("name", ["install-success", "install-success-no-bundle-id", "launch-success"])
def test_real_successes(capture, name):
    assert not failures.failed(Done(0, "", capture(f"devicectl-{name}")))


def test_a_failure_without_json_is_read_from_the_output():
    error = failures.explain(Done(1, "ERROR: The device is locked."), PHONE, "testing")
    assert error.id == "device-locked"


PROGRESS = """\
07:22:26  Acquired tunnel connection to device.
07:22:26  Enabling developer disk image services.
07:22:26  Acquired usage assertion.
"""


@pytest.mark.parametrize("progress", [PROGRESS, PROGRESS.replace("07:22:26  ", "")])
def test_the_lines_that_every_command_prints_are_not_a_cause(progress):
    error = failures.explain(Done(1, f"{progress}ERROR: Something new."), PHONE, "testing")
    assert error.id == "ios-command-failed"
    assert "iPhone 15: ERROR: Something new." in error.message


def test_an_error_with_only_a_debug_description_is_quoted():
    details = {"NSDebugDescription": {"string": "The system failed to get a list of files."}}
    document = {"error": {"code": 3, "domain": "CoreDevice.ActionError", "userInfo": details}}
    error = failures.explain(Done(1, PROGRESS, document), PHONE, "testing")
    assert error.id == "ios-command-failed"
    assert "failed to get a list of files" in error.message


@pytest.mark.parametrize(
    ("rest", "only_when_named"), [({}, True), ({"hardwareProperties": {"platform": "iOS"}}, False)]
)
def test_an_entry_that_says_nothing_of_its_state_is_not_ready(rest, only_when_named):
    [info] = listing.read_phones({"result": {"devices": [{"identifier": "C0DE", **rest}]}})
    assert (info.state, info.only_when_named) == ("unknown", only_when_named)
    assert "pair it" in info.remedy


def test_a_quoted_path_is_not_a_cause():
    error = failures.explain(Done(1, "ERROR: Cannot copy /Users/me/tunnel.pte"), PHONE, "testing")
    assert error.id == "ios-command-failed"
    assert "/Users/me/tunnel.pte" in error.message


def test_the_first_draft_of_the_new_layout_and_other_kinds():
    def entry(platform):
        hardware = {"udid": platform, "platform": platform}
        state = {"osVersionNumber": "26.1", "pairingState": "paired"}
        return {"properties": {"device": {"name": "Mine"}, "hardware": hardware, "state": state}}

    devices = [entry(platform) for platform in ("iOS", "macOS", "watchOS", "tvOS", "xrOS")]
    assert outline(listing.read_phones({"result": {"devices": devices}})) == [
        ("iPhone", "iOS 26.1", "ready", False)
    ]


KEYS = st.sampled_from(
    ["properties", "hardware", "hardwareProperties", "deviceProperties", "connectionProperties", "state",
     "identifier", "udid", "platform", "osVersionNumber", "developerModeStatus", "pairingState", "name",
     "userInfo", "NSUnderlyingError", "error", "NSLocalizedDescription", "string"]
)  # fmt: skip
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5) | st.just("iOS"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=15,
)


@settings(max_examples=25)
@given(VALUES)
def test_any_field_may_be_missing_or_of_another_type(value):
    phones = listing.read_phones({"result": {"devices": [value]}})
    simulators = listing.read_simulators({"devices": {"iOS-18-0": [value], "iOS-17-0": value}})
    for info in (*phones, *simulators, *listing.read_phones(value)):
        assert info.id and info.name and (info.state == "ready" or info.remedy)
    assert failures.explain(Done(1, "", {"error": value}), PHONE, "testing").id == "ios-command-failed"


@pytest.mark.parametrize("json_version", [2, 5])
def test_each_state_in_each_layout(mac, json_version):
    mac.set(json_version=json_version)
    for state in ({}, {"paired": False}, {"developer_mode": False}, {"os": "16.7"}, {"plugged": False}):
        mac.add_phone(app=False, **state)
    mac.add_simulator()
    infos = [device.info for device in PLATFORM.discover()]
    assert [i.state for i in infos] == [
        "ready",
        "unpaired",
        "developer-mode-off",
        "too-old",
        "absent",
        "ready",
    ]
    assert [i.only_when_named for i in infos] == [False] * 4 + [True] * 2
    assert all(info.emulated for info in infos)
    assert not any("Tester" in repr(info) for info in infos)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"paired": False}, "tap Trust"),
        ({"developer_mode": False}, "Developer Mode"),
        ({"os": "16.7"}, "iOS 17"),
    ],
)
def test_choosing_a_phone_that_is_not_ready_gives_its_remedy(mac, settings, remedy):
    mac.add_phone(**settings)
    with pytest.raises(UsageError, match=remedy):
        selection.select(["ios"], Progress())


def test_a_simulator_is_not_chosen_unless_named(mac, iphone):
    mac.add_simulator()
    assert [device.info.id for device in selection.select(["ios"], Progress())] == [iphone.udid]


def test_without_xcrun(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="Mac with Xcode 16") as raised:
        selection.select(["ios"], Progress())
    assert raised.value.id == "xcode-missing"
    assert [check.status for check in PLATFORM.checks(Options())] == ["warning"]


def test_with_only_the_command_line_tools(mac):
    mac.set(tools=["git"])
    with pytest.raises(UsageError, match=r'unable to find utility "devicectl".*xcode-select'):
        PLATFORM.discover()


def test_a_failed_listing_is_not_an_empty_one(mac, iphone):
    mac.set(listing_fails=True)
    with pytest.raises(DeviceError, match="Failed to list devices"):
        PLATFORM.discover()
    assert [check.status for check in PLATFORM.checks(Options())] == ["error"]


def test_phones_work_without_simctl(mac, iphone):
    mac.set(tools=["devicectl"])
    assert [device.info.id for device in PLATFORM.discover()] == [iphone.udid]
