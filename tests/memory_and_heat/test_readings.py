"""The readers of memory and heat, on text in the shapes that Linux's and Android's source print."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.protocol import Reply
from orchestrator.platforms.android import conditions, memory_and_heat
from orchestrator.platforms.host import memory
from tests.lab.sensors import Sensors

MB = 1 << 20
ANDROID_14 = "\tTemperatureThreshold{{mType=3, mName={}, mHotThrottlingThresholds=[{}], mCold"
ANDROID_11 = "\t{{.type = SKIN, .name = {}, .hotThrottlingThresholds = [{}], .cold"


def thermal(shape, **sensors):
    """Each skin sensor is its degrees and its severe threshold."""
    lines = ["Current temperatures from HAL:"]
    lines += [f"\tTemperature{{mValue={c}, mType=3, mName={n}, mStatus=0}}" for n, (c, _) in sensors.items()]
    lines += [shape.format(n, f"NaN, 1.0, 2.0, {at}, 99.0, NaN, NaN") for n, (_, at) in sensors.items()]
    return "\n".join(lines)


@pytest.mark.parametrize("shape", [ANDROID_14, ANDROID_11])
def test_the_headroom_is_that_of_the_skin_sensor_nearest_its_own_threshold(shape):
    assert conditions.parse_headroom(thermal(shape, back=(39.0, 42.0), front=(40.0, 55.0))) == 0.9
    assert conditions.parse_headroom(thermal(shape, back=(5.0, 45.0))) == 0
    absurd = {"none": (39.0, "NaN"), "zero": (39.0, 0.0), "huge": (39.0, 1000.0), "unwired": (125.0, 45.0)}
    assert conditions.parse_headroom(thermal(shape, **absurd)) is None


@given(st.integers(1, 800), st.integers(30, 80))
def test_the_headroom_is_1_at_the_threshold_and_0_thirty_degrees_below(tenths, severe):
    dump = Sensors(temperature=tenths / 10, severe_at=severe).files()["dumpsys/thermalservice"]
    expected = max(0, tenths / 10 - (severe - 30)) / 30
    assert conditions.parse_headroom(dump) == pytest.approx(expected, abs=1e-4)


def test_cores_come_from_the_service_and_the_zones_without_nonsense():
    zones = "cpu-1-0-0 78400\ncpu-0-3-0 -273000\ncpu-off 0\ncpu-in-degrees 45\ncpu-wild 250000\ncpu-nan x\n"
    dump = Sensors(temperature=30).files()["dumpsys/thermalservice"]
    assert conditions.parse_cores(dump, zones) == {"AP": 39, "cpu-1-0-0": 78.4}


def test_the_limit_is_a_visible_apps_and_only_while_it_applies():
    status = Sensors(app_limit_mb=4096).limiter_status()
    assert conditions.parse_limiter(status) == 4096 * MB
    for lifted in (
        status.replace("limits=true", "limits=false"),
        status.replace("ignored=none", "ignored=all"),
        status.replace("visibleMem=4096", "visibleMem=0"),  # No limit is -1, in whole megabytes.
        Sensors().limiter_status(),
    ):
        assert conditions.parse_limiter(lifted) is None


def test_the_self_test_warns_of_each_reader_that_finds_nothing():
    old_app = Reply(version=1, job_id="", build_id="", status="ok", peak_memory_bytes=MB)
    checks = [*memory_and_heat.of_the_shell("", 37), *memory_and_heat.of_the_app(old_app)]
    assert [check.name for check in checks if check.status == "ok"] == ["thermal headroom"]
    assert len(checks) == 6


def status(anon, file, swap=0, locked=0, peak=0):
    sizes = {"VmLck": locked, "VmHWM": max(peak, anon + file), "VmRSS": anon + file, "RssAnon": anon}
    sizes |= {"RssFile": file, "RssShmem": 0, "VmSwap": swap}
    return "Name:\tpython\n" + "".join(f"{name}:\t{mb << 10:8} kB\n" for name, mb in sizes.items())


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([status(150, 350)], (350, 50, 0)),  # Mapped weights can be dropped,
        ([status(150, 350, locked=300)], (350, 350, 0)),  # unless they are locked.
        ([status(200, 50, swap=300, peak=400)], (400, 400, 300)),
        ([status(500, 50), status(200, 50, swap=300, peak=550)], (400, 400, 300)),  # The same pages moved.
        ([status(120, 50, peak=900)], (750, 20, 0)),
        ([status(100, 52)], (2, 0, 0)),
    ],
)
def test_the_host_counts_from_the_idle_worker_and_counts_nothing_twice(monkeypatch, readings, expected):
    texts = iter([status(100, 50), *readings, readings[-1]])
    monkeypatch.setattr(memory, "_read", lambda: memory._from_status(next(texts)))
    meter, reply = memory.Meter(), Reply(version=1, job_id="", build_id="", status="ok")
    for _ in readings:
        meter.resident()
    meter.report(reply)
    found = (reply.peak_memory_bytes, reply.unreclaimable_memory_bytes, reply.swapped_memory_bytes)
    assert (tuple(size / MB for size in found), reply.memory_counted) == (expected, ["resident", "swapped"])
