"""What a file says of its chip, what follows for a phone, and the NPU's logs and profiles."""

import json
import runpy
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base import chips, installation, qnn_log
from orchestrator.base.errors import UsageError
from orchestrator.export import npu_specs, pte
from orchestrator.formats import detect
from orchestrator.runners import profiles
from orchestrator.runners.profiles import qnn
from tests.command import pocketbench
from tests.export import handmade
from tests.formats import logs
from tests.lab import npu
from tests.runners.test_profiles import dump, span


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    path = tmp_path_factory.mktemp("npu") / "model.pte"
    return lambda data: (path.write_bytes(data), path)[1]


def upstream(name):
    """A file of the wheel. Importing it would bring in code that downloads Qualcomm's SDK."""
    if not (path := installation.executorch_file(f"backends/qualcomm/serialization/{name}")):
        pytest.skip("this wheel has no Qualcomm backend")
    return path


def test_the_tables_of_chips_and_modes_are_upstreams():
    schema = runpy.run_path(str(upstream("qc_schema.py")))
    known = {
        int(chip): (chip.name, info.htp_info.htp_arch) for chip, info in schema["_soc_info_table"].items()
    }
    assert known == chips.QUALCOMM_CHIPS
    assert all(known[number] == (name, arch) for name, (number, arch) in npu.CHIPS.items())
    modes = [mode.name.removeprefix("kHtp").lower() for mode in schema["QnnExecuTorchHtpPerformanceMode"]]
    assert modes == [name.replace("_", "") for name in npu_specs.NPU_MODES]


@pytest.mark.slow
def test_a_spec_that_flatc_made_from_upstreams_schema_is_read(write, tmp_path):
    htp = {"performance_mode": "kHtpPowerSaver", "precision": "kHtpFp16"}
    options = {
        "soc_info": {"soc_model": "SM8750", "htp_info": {"htp_arch": "V79", "vtcm_size_in_mb": 8}},
        "backend_options": {"backend_type": "kHtpBackend", "htp_options": htp},
        "online_prepare": True,
        "profile_level": "kProfileDetailed",
    }
    (tmp_path / "spec.json").write_text(json.dumps(options), encoding="utf-8")
    flatc = Path(sys.executable).with_name("flatc")
    subprocess.run([flatc, "-b", upstream("qc_compiler_spec.fbs"), "spec.json"], cwd=tmp_path, check=True)
    program = pte.read(write(npu.program(npu.delegate(value=(tmp_path / "spec.bin").read_bytes()))))
    assert program.backends == ("qnn",)
    assert asdict(program.npu) == {
        "maker": "Qualcomm", "chip": "SM8750", "generation": 79, "processor": "npu", "quantized": False,
        "power_mode": "power_saver", "profiles": True, "compiles_on_load": True,
    }  # fmt: skip


def test_a_file_needs_the_newest_chip_of_its_parts(write):
    parts = [
        npu.delegate(chip="SM8750"),
        npu.delegate(chip="SM8550", mode=0, processor=npu.GPU),
        npu.delegate(),
    ]
    target = pte.read(write(npu.program(*parts))).npu
    assert target.settings == {"chip": "SM8750", "power_mode": "burst+high", "processor": "gpu+npu"}


def test_the_operator_calls_of_a_method_with_no_npu_part_are_counted_too(write):
    plans = [npu.plan(), npu.plan(npu.delegate("XnnpackBackend"), operators=["aten::add"] * 2)]
    data = handmade.file([{0: name, **plan} for name, plan in zip(("forward", "embed"), plans, strict=True)])
    assert pte.read(write(data)).methods["embed"].operator_calls == 2


@given(st.data())
def test_a_damaged_spec_is_read_or_refused(write, data):
    spec = bytearray(npu.compile_spec())
    for at in data.draw(st.lists(st.integers(0, len(spec) - 1), max_size=4)):
        spec[at] = data.draw(st.integers(0, 255))
    path = write(npu.program(npu.delegate(value=spec[: data.draw(st.integers(0, len(spec)))])))
    try:
        assert all(value.isprintable() for value in pte.read(path).npu.settings.values())
    except UsageError as error:
        assert error.id == "bad-pte"


MEDIATEK = npu.delegate("NeuropilotBackend", "platform-config", b"mt6991")
SAMSUNG = npu.delegate(
    "EnnBackend", "enn_compile_options", handmade.flatbuffer({0: handmade.Field("i", 9955)}, b"")
)


@pytest.mark.parametrize(
    ("part", "phone", "fit"),
    [
        (npu.delegate(chip="SM8750"), "SM8650", "newer"),
        (npu.delegate(chip="SM8750"), "SM8750P", "same"),
        (npu.delegate(chip="SM8450"), "SM8475", "same"),
        (npu.delegate(chip="SM8550"), "sm8650-ab", "older"),
        (npu.delegate(chip="SM8750", online_prepare=True), "SM8650", "unknown"),
        (npu.delegate(chip="SM8750", processor=npu.GPU), "SM8650", "unknown"),
        (npu.delegate(), "SM7675", "unknown"),
        (npu.delegate(), None, "unknown"),
        (npu.delegate(), "Tensor G3", "other maker"),
        (npu.delegate(), "MT6989", "other maker"),
        (MEDIATEK, "MT6989", "newer"),
        (MEDIATEK, "SM8650", "other maker"),
        (SAMSUNG, "s5e9955", "same"),
    ],
)
def test_how_a_file_fits_a_chip(write, part, phone, fit):
    assert pte.read(write(npu.program(part))).npu.fit(phone) == fit


@pytest.mark.slow
def test_two_files_of_one_name_are_two_series_and_the_host_refuses_them(write):
    cases = []
    for part in (npu.delegate(), npu.delegate(chip="SM8750", mode=npu.POWER_SAVER)):
        ran = pocketbench("run", write(npu.program(part)), "-d", "host", "--device-label", "ci", "--dry-run")
        assert "Snapdragon" in ran.problems["backend-unsupported"]["message"]
        cases.append(ran.json["cases"][0]["case"])
    assert cases == [
        "model|qnn||ci|app|chip=SM8650|power_mode=burst|processor=npu",
        "model|qnn||ci|app|chip=SM8750|power_mode=power_saver|processor=npu",
    ]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["run", "mv2", "--backend", "qnn", "--dry-run"], "does not export"),
        (["export", "tiny-llama", "--backend", "qnn"], "examples/qualcomm"),
        (["app", "build", "--qnn-version", "../2"], "Write it like 2.42.0"),
        (["doctor", "model.pte"], "Add --self-test"),
        (["doctor", "--self-test", "mv2", "-d", "host"], "takes a ready .pte"),
    ],
)
def test_bad_input_is_refused(words, said):
    ran = pocketbench(*words)
    assert ran.code == 2 and said in ran.stdout


LATER = "QnnDsp <E> Transport layer setup failed: 14001"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("Cannot Open QNN library libQnnHtp.so, with error: dlopen failed", "npu-library-missing"),
        (" <E> Unable to load Skel Library. transportStatus: 9", "npu-skel-unloadable"),
        (" <E> Stub lib id mismatch: expected (v2.28.0), detected (v2.25.17)", "npu-libraries-mixed"),
        ("QnnDsp <E> Unsupported HTP arch 79", "npu-chip-mismatch"),
        ("Request feature vtcm size with value 8388608 unsupported", "npu-chip-mismatch"),
        ("Using newer context binary on old SDK", "npu-runtime-too-old"),
        ("QnnDsp <E> No Snapdragon SOC detected", "npu-chip-unknown"),
        (LATER, "npu-access-denied"),
    ],
)
@pytest.mark.parametrize("start", ["[ERROR] ", "12-07 04:15:01.331 17202 17202 E "])
def test_each_known_failure_is_named_whatever_follows_it(line, problem, start):
    log = "".join(f"{start}[Qnn ExecuTorch]: {text}\n" for text in (line, LATER))
    error = qnn_log.failure(log, "Pixel")
    assert error.id == problem and error.message.endswith(line.strip())


def test_an_unknown_failure_is_quoted_and_warnings_alone_are_none():
    assert "No such op" in qnn_log.failure("[ERROR] [Qnn ExecuTorch]: No such op", "Pixel").message
    assert qnn_log.failure("[WARNING] [Qnn ExecuTorch]: <W> 14001\nE other: 14001", "Pixel") is None


def test_qualcomms_runner_is_read_with_and_without_a_list_of_inputs():
    def latencies(log):
        return [row.value for row in detect.read_text(log, "log").rows if "latency" in row.metric]

    loaded, each, total = logs.QNN.splitlines(keepends=True)
    checked = "I 00:00:00.100 executorch:qnn_executor_runner.cpp:695] Model executed successfully.\n"
    assert latencies(loaded + checked + each.replace("inference took", "inferences took")) == [4]
    assert set(latencies(loaded + each + each + total.replace("Total 1", "Total 2"))) == {4}


EVENTS = (
    ("Number of HVX threads used (count)", 4),
    ("RPC (execute) time (us)", 900),
    ("QNN accelerator (execute) time (us)", 850),
    ("Accelerator (execute) time (cycles)", 1_000_000),
    ("aten_convolution_default:OpId_17 (cycles)", 500_000),
    ("aten_convolution_default_1:OpId_22 (cycles)", 250_000),
    ("aten_relu_default:OpId_25 (cycles)", 250_000),
    ("Accelerator (execute) time (us)", 800),
    ("QNN (execute) time (us)", 950),
)


def test_a_profile_gives_each_operator_its_share_of_the_npus_time(write, tmp_path):
    inner = [{4: name, 6: 0, 7: value} for name, value in EVENTS]
    (tmp_path / "dump").write_bytes(
        dump([*inner, span("DELEGATE_CALL", 10**6), span("Method::execute", 10**6)])
    )
    found = profiles.read(tmp_path / "dump", write(npu.program()), [10**6])["operators"]
    assert [(each["name"], each["type"], round(each["share"], 6)) for each in found] == [
        ("aten_convolution_default", "aten_convolution_default", 0.4),
        ("aten_convolution_default_1", "aten_convolution_default", 0.2),
        ("aten_relu_default", "aten_relu_default", 0.2),
        (qnn.OUTSIDE, qnn.OUTSIDE, 0.2),
    ]


def test_a_basic_profile_has_no_operators_and_the_gpus_are_in_microseconds():
    assert qnn.operators([event for event in EVENTS if "OpId" not in event[0]], 10**6) == []
    on_gpu = qnn.operators([("QnnGraph_execute (us)", 9), ("aten_add_tensor", 6)], 10_000)
    assert on_gpu == [("aten_add_tensor", 6000), (qnn.OUTSIDE, 4000)]


@given(st.lists(st.integers(0, 10**12), min_size=len(EVENTS), max_size=len(EVENTS)), st.integers(0, 10**10))
def test_the_operators_add_up_to_the_delegates_time(values, delegate_ns):
    found = qnn.operators(
        [(name, value) for (name, _), value in zip(EVENTS, values, strict=True)], delegate_ns
    )
    assert all(ns >= 0 for _, ns in found)
    assert not found or sum(ns for _, ns in found) == pytest.approx(delegate_ns, abs=1)
