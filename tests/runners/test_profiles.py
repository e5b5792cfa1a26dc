import json
import struct

import numpy as np
import platformdirs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import export
from orchestrator.base.errors import DeviceError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job
from orchestrator.options import Options
from orchestrator.platforms.host.device import HostDevice
from orchestrator.report import terminal
from orchestrator.report.profile import table
from orchestrator.runners import profiles
from orchestrator.runners.conformance import expected, open_bench

AFFINE = expected.MODELS / "affine.pte"
LINEAR = "Fully Connected (NC, F32) GEMM"


def pack(node, out):
    """Append a table (a dict of field numbers), a list of tables or a string, and return where it starts."""
    start = len(out)
    if isinstance(node, str):
        out += struct.pack("<I", len(node.encode())) + node.encode() + b"\0"
        return start
    if isinstance(node, list):
        out += struct.pack("<I", len(node)) + bytes(4 * len(node))
        slots = [(start + 4 + 4 * index, item) for index, item in enumerate(node)]
    else:
        offsets = [4 + 8 * field if field in node else 0 for field in range(8)]
        out += struct.pack("<10H", 20, 68, *offsets)
        start = len(out)
        out += struct.pack("<i", 20) + bytes(64)
        slots = [(start + offsets[field], value) for field, value in node.items()]
    for at, value in slots:
        if isinstance(value, int):
            struct.pack_into("<q", out, at, value)
        else:
            struct.pack_into("<I", out, at, pack(value, out) - at)
    return start


def dump(*calls):
    blocks = [{0: "Execute", 3: [{0: event} for event in events]} for events in calls]
    out = bytearray(bytes(8) + b"ED00")
    root = pack({1: [{0: "Default", 3: [{0: span("Method::init", 5)}]}, *blocks]}, out)
    struct.pack_into("<II", out, 0, len(out) - 4, root - 4)
    return bytes(out)


def span(name, ticks, instruction=0):
    return {0: name, 2: instruction, 6: 1000, 7: 1000 + ticks}


def call(inner=((f"{LINEAR} #1", 500_000),), scale=1):
    """A call of affine.pte that takes 0.9 ms inside the runtime."""
    return [
        span("native_call_flip.out", 190_000 * scale, 0),
        span("OPERATOR_CALL", 200_000 * scale, 0),
        *({4: name, 6: 7, 7: 7 + ticks * scale} for name, ticks in inner),
        span("DELEGATE_CALL", 600_000 * scale, 1),
        span("Method::execute", 900_000 * scale),
    ]


@pytest.fixture
def read(tmp_path):
    def reader(data, call_ns=(1_000_000,), model=AFFINE):
        (tmp_path / "etdump").write_bytes(data)
        return profiles.read(tmp_path / "etdump", model, call_ns)

    return reader


def times(profile):
    return {operator["name"]: round(operator["time_ms"], 6) for operator in profile["operators"]}


def test_the_warm_up_and_a_stalled_call_are_left_out(read):
    profile = read(dump(call(scale=50), call(), call(scale=9), call()), [1_000_000, 9_000_000, 1_000_000])
    assert times(profile) == {f"{LINEAR} #1": 0.5, "aten::flip.out": 0.2}
    assert (profile["calls"], profile["call_ms"], profile["accounted"]) == (3, 1.0, 0.7)
    assert profile["not_delegated"] == ["aten::flip.out"]
    assert profile["operators"][1]["type"] == LINEAR
    assert json.loads(json.dumps(profile)) == profile


def test_a_delegate_that_logs_nothing_is_shown_whole(read):
    assert times(read(dump(call(inner=()))))["XnnpackBackend (not broken down)"] == 0.6


def test_overlapping_shaders_never_exceed_their_delegate(read):
    shader = '{"operator": {"name": "aten.add"}, "kernel_name": "add_f32", "dispatch_id": %d}'
    inner = [("ETVK_EXECUTE", 590_000), (shader % 1, 900_000), (shader % 2, 300_000)]
    assert times(read(dump(call(inner)))) == {"add_f32 #1": 0.45, "add_f32 #2": 0.15, "aten::flip.out": 0.2}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not an ETDump"),
        (dump(call())[:-9], "cut short"),
        (dump(), "holds 0 calls"),
        (dump(call(scale=3)), "nanoseconds"),
        (dump(call()[:-1]), "no end"),
        (dump(call()[-1:]), "no operator"),
        (dump([span("OPERATOR_CALL", 5, 77), span("Method::execute", 9)]), "not this model's"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_dump_gives_no_figure(read, data, cause):
    with pytest.raises(DeviceError, match=cause) as caught:
        read(data)
    assert caught.value.id == "profile-unreadable"


@given(st.lists(st.tuples(st.integers(0, len(dump(call())) - 1), st.integers(0, 255)), max_size=6))
def test_a_damaged_dump_is_refused_or_stays_within_the_call(read, changes):
    data = bytearray(dump(call()))
    for at, byte in changes:
        data[at] = byte
    try:
        profile = read(bytes(data))
    except DeviceError:
        return
    assert 0 <= profile["accounted"] <= 1.06


def test_the_trace_nests_operators_in_their_delegate(read, tmp_path):
    profiles.write_trace(read(dump(call())), tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text(encoding="utf-8"))["traceEvents"]
    assert [(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"] == [
        ("forward", 0, 1000),
        ("aten::flip.out", 0, 200),
        ("XnnpackBackend", 200, 600),
        (f"{LINEAR} #1", 200, 500),
    ]


def test_the_table_groups_by_type_and_keeps_names_as_text(read):
    inner = [("[bold]conv\x1b[2J #1", 100_000), ("[bold]conv\x1b[2J #2", 300_000)]
    text = terminal.render(table(read(dump(call(inner)))), plain=True)
    assert "60% of a profiled call" in text
    assert "Not delegated: aten::flip.out." in text
    assert "\x1b" not in text
    assert next(line for line in text.splitlines() if "[bold]conv" in line).split()[-3:] == [
        "2",
        "0.400",
        "40.0%",
    ]


def profile_on_host(path, method, array):
    with open_bench(HostDevice(), Options(), Progress()) as bench:
        inputs = [bench.tensor(array)]
        reply = bench.ok(
            Job(
                model=str(path),
                method=method,
                inputs=inputs,
                threads=1,
                profile=True,
                warmup=2,
                iterations=21,
            )
        )
        return profiles.read(bench.received(reply, reply.profile_file), path, reply.samples_ns)


@pytest.mark.slow
def test_the_method_that_ran_is_recognized():
    profile = profile_on_host(expected.MODELS / "methods.pte", "forward", np.ones(1, np.float32))
    assert profile["method"] == "forward"
    assert "aten::add.out" in profile["not_delegated"]


@pytest.mark.slow
def test_the_profile_of_mv2_names_its_convolutions_and_accounts_for_the_call(monkeypatch):
    monkeypatch.setenv("POCKETBENCH_CACHE", str(platformdirs.user_cache_path("pocketbench-lab") / "cache"))
    model = export.obtain(Options(model="mv2"), Progress())
    profile = profile_on_host(model.path, "forward", np.ones((1, 3, 224, 224), np.float32))
    print(terminal.render(table(profile)))
    heavy = [op for op in profile["operators"] if op["type"].startswith(("Convolution", "Fully Connected"))]
    # 52 convolutions and the classifier. XNNPACK may run a 1x1 convolution as a fully connected layer.
    assert len(heavy) == 53
    assert sum(op["type"].startswith("Convolution") for op in heavy) >= 18
    assert 0.8 <= profile["accounted"] <= 1
