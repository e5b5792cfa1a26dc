"""Parsers of what a phone prints. The texts written out here are synthetic, in the shape of real ones."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.conditions import Conditions
from orchestrator.base.errors import DeviceError
from orchestrator.base.protocol import Failure, Reply
from orchestrator.platforms.android import adb, conditions, discovery, packages, postmortem

THERMAL = """IsStatusOverride: false
Thermal Status: 2
Cached temperatures:
\tTemperature{mValue=37.0, mType=3, mName=SKIN, mStatus=0}
\tTemperature{mValue=55.0, mType=1, mName=GPU, mStatus=0}
HAL Ready: true
Current temperatures from HAL:
\tTemperature{mValue=0.0, mType=2, mName=SUBBAT, mStatus=0}
\tTemperature{mValue=66.5, mType=0, mName=AP, mStatus=0}
\tTemperature{mValue=61.0, mType=0, mName=cpu1, mStatus=0}
\tTemperature{mValue=36.3, mType=2, mName=BAT, mStatus=0}
\tTemperature{mValue=42.8, mType=3, mName=quiet-therm, mStatus=2}
\tTemperature{mValue=-26.0, mType=1, mName=gpu0, mStatus=0}
\tTemperature{mValue=NaN, mType=1, mName=gpu1, mStatus=0}
\tTemperature{mValue=125.0, mType=3, mName=unwired, mStatus=0}
\tTemperature{mValue=79.0, mType=8, mName=SKIN-soc, mStatus=0}
Current cooling devices from HAL:
\tCoolingDevice{mValue=3, mType=2, mName=cpufreq-cpu4-1}
"""
APP = "dev.pocketbench.app"


def output(**parts):
    return "".join(f"\n@@pocketbench {name}\n{text}" for name, text in parts.items())


def test_current_sensors_are_read_by_type_and_nonsense_is_ignored():
    assert conditions.parse_thermal(THERMAL) == (2, {"cpu": 66.5, "battery": 36.3, "skin": 42.8})


def test_status_0_means_nothing_without_the_hal():
    assert conditions.parse_thermal("Thermal Status: 0\nCached temperatures:\nHAL Ready: false\n") == (
        None,
        {},
    )


@pytest.mark.parametrize(
    ("name", "percent", "charging", "celsius"),
    [("extra-lines", 100, False, 27.0), ("old-android", 44, True, 28.0), ("not-present", None, None, None)],
)
def test_real_battery_dumps(shared_data, name, percent, charging, celsius):
    dump = (shared_data / f"device-output/battery-{name}.txt").read_text(encoding="utf-8")
    for text in (output(thermal="", battery=dump), output(battery=dump).replace("\n", "\r\n")):
        now = conditions.parse(text)
        assert (now.battery_percent, now.charging, now.temperature) == (percent, charging, celsius)


def test_a_frozen_battery_is_not_believed():
    dump = (
        "  (UPDATES STOPPED -- use 'reset' to restart)\n  USB powered: true\n  level: 9\n  temperature: 250\n"
    )
    assert conditions.parse(output(battery=dump)) == Conditions()


def test_the_lowest_clock_cap_counts_and_a_boost_is_no_cap():
    assert conditions.parse(output(clocks="1800000 1800000\n1400000 2800000\n0 0\n")).clock_cap == 0.5
    assert conditions.parse(output(clocks="3000000 2800000\n")).clock_cap == 1.0


@pytest.mark.lab
def test_conditions_take_one_shell_call(bare, device, monkeypatch):
    bare.set(temperature=41.5, thermal_status=1, clock_cap=0.5, battery_percent=12, power_saving=True)
    scripts, start = [], device.shell.start
    monkeypatch.setattr(device.shell, "start", lambda script: scripts.append(script) or start(script))
    assert device.conditions() == Conditions(
        thermal_status=1,
        temperatures={"skin": 41.5, "battery": 40.5, "cpu": 50.5},
        cores={"AP": 50.5},
        battery_percent=12,
        charging=True,
        power_saving=True,
        clock_caps={"1800000": 0.5, "2800000": 0.5},
        available_memory_bytes=5200 << 20,
    )
    assert len(scripts) == 1
    bare.add_command("dumpsys", 'echo "Can\'t find service: $1" >&2; exit 1')
    assert device.conditions().temperature is None


def test_a_process_too_brief_to_be_seen_is_found_in_the_log():
    log = (
        f"03-14 09:26:53.100  1500  1530 I ActivityManager: Start proc 4242:{APP}/u0a234 for activity\n"
        "03-14 09:26:53.200  9999  9999 E AndroidRuntime: java.lang.OutOfMemoryError: in another app\n"
        "03-14 09:26:53.300  4242  4242 E AndroidRuntime: FATAL EXCEPTION: main\n"
        "03-14 09:26:53.300  4242  4242 E AndroidRuntime: java.lang.UnsatisfiedLinkError: dlopen failed\n"
        "03-14 09:26:53.300  4242  4242 E AndroidRuntime: \tat java.lang.Runtime.load(Runtime.java:1)\n"
    )
    error = postmortem.verdict(postmortem.read(output(log=log), APP, None), "Phone", "serial")
    assert error.id == "app-crashed"
    assert error.message.endswith("UnsatisfiedLinkError: dlopen failed")


def test_a_silent_end_says_so_and_uses_no_other_processs_record():
    exits = "ApplicationExitInfo #0:\n timestamp=x pid=41 user=0\n process=a reason=3 (LOW_MEMORY) status=0\n"
    evidence = postmortem.read(output(exits=exits, space="1000000 4096\n"), APP, 4242)
    assert postmortem.verdict(evidence, "Phone", "serial").id == "reply-missing"


def test_an_app_that_cannot_reply_and_ends_itself_is_not_blamed_on_the_phones_user():
    log = (
        "03-14 09:26:53.300  4242  4250 E pocketbench: Cannot write the reply: java.io.IOException: closed\n"
    )
    exits = "ApplicationExitInfo #0:\n timestamp=x pid=4242 user=0\n process=a reason=2 (SIGNALED) status=9\n"
    error = postmortem.verdict(postmortem.read(output(log=log, exits=exits), APP, 4242), "Phone", "serial")
    assert error.id == "reply-unwritable" and "IOException: closed" in error.message
    assert postmortem.verdict(postmortem.read(output(exits=exits), APP, 4242), "P", "s").id == "app-killed"


def test_a_library_for_smaller_pages_is_named_from_the_log_and_from_a_reply():
    said = (
        'java.lang.UnsatisfiedLinkError: dlopen failed: "base.apk!/lib/arm64-v8a/libexecutorch.so" program '
        "alignment (4096) cannot be smaller than system page size (16384)"
    )
    log = "".join(
        f"03-14 09:26:53.300  42  42 E AndroidRuntime: {x}\n" for x in ("FATAL EXCEPTION: round", said)
    )
    error = postmortem.verdict(postmortem.read(output(log=log), APP, 42), "Phone", "serial")
    assert error.id == "aar-misaligned" and "-d host" not in error.message
    reply = Reply(
        version=1, job_id="j", build_id="b", status="error", error=Failure(stage="job", message=said)
    )
    with pytest.raises(DeviceError, match=r"pages of 4 KB.*have 16 KB"):
        postmortem.check_library_loaded(reply, "Phone")


def test_an_old_install_failure_is_understood(shared_data):
    text = (shared_data / "device-output/adb-install-already-exists.txt").read_text(encoding="utf-8")
    error = packages.refusal(text, "Phone", "a {b}", APP, Path("x.apk"), "")
    assert error.id == "install-conflict"
    assert "[INSTALL_FAILED_ALREADY_EXISTS]. Another build" in error.message
    assert f"adb -s 'a {{b}}' uninstall {APP}" in error.message


FRAGMENTS = st.lists(
    st.one_of(
        st.sampled_from([*THERMAL.splitlines(True), "level: ", "scale: ", "temperature: ", "MemAvailable: "]),
        st.sampled_from(
            ["ApplicationExitInfo #", " pid=", " reason=", " device ", "\n", "-", " kB", "9" * 5000]
        ),
        st.text("0123456789 .:²", max_size=6),
        st.text(max_size=8),
    )
).map("".join)


@given(FRAGMENTS)
def test_no_output_breaks_a_parser_or_gives_an_impossible_reading(text):
    now = conditions.parse(output(thermal=text, battery=text, saver=text, clocks=text, memory=text))
    assert all(0 < celsius <= 130 for celsius in conditions.parse_cores(text, text).values())
    assert 0 <= (conditions.parse_headroom(text) or 0) < 3 and conditions.parse_limiter(text) != 0
    assert all(0 < celsius <= 130 for celsius in now.temperatures.values())
    assert 0 <= (now.battery_percent or 0) <= 100
    assert 0 <= (now.clock_cap or 0) <= 1
    assert postmortem.verdict(postmortem.read(output(log=text, exits=text, space=text), APP, 1), "P", "s").id
    assert all(listing.serial for listing in adb.parse_listings(text))
    assert all(discovery.parse_props(text))
