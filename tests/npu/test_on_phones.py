"""QNN files on virtual phones, whose stand-in NPU starts only if the app meets its needs."""

import hashlib
import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from orchestrator.base import storage
from orchestrator.base.progress import Progress
from orchestrator.measure import planning
from orchestrator.options import Options, RunOptions
from orchestrator.platforms.android import project, qualcomm
from orchestrator.platforms.android.toolchain import maven
from orchestrator.runners import conformance
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.export import handmade
from tests.lab import apks, npu, sdk

pytestmark = pytest.mark.lab
long = pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="set POCKETBENCH_LONG_TESTS=1")

ACTIVITY = "src/main/java/dev/pocketbench/app/BenchActivity.java"


@pytest.fixture(autouse=True)
def files(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab.cache_app()
    shutil.copy(lab.qnn_apk, storage.cache() / "apps")
    Path("cpu.pte").write_bytes(npu.program(npu.delegate("XnnpackBackend")))
    Path("qnn.pte").write_bytes(npu.program())
    Path("newer.pte").write_bytes(npu.program(npu.delegate(chip="SM8750")))


@pytest.fixture
def snapdragon(lab):
    return lambda chip="SM8650", **more: lab.add_phone(app=False, call_ms=4, **npu.soc(chip), **more)


def run(*words):
    return pocketbench("run", *words, *ONE_SHORT_ROUND)


def test_the_cpu_and_the_npu_are_compared(snapdragon):
    snapdragon(npu_call_ms=1)
    assert [each["chip"] for each in pocketbench("devices").json["devices"]] == ["SM8650", None]
    Path("qnn.pte").write_bytes(npu.program(npu.delegate(), npu.delegate(), operators=["aten::topk"] * 3))
    ran = pocketbench("compare", "cpu.pte", "qnn.pte", "--rounds", 6, "--iter", 5, "--warmup", 1)
    verdicts = {each["metric"]: each["verdict"] for each in ran.json["comparisons"]}
    assert ran.code == 0 and verdicts["inference_latency(ms)"] == "better"
    assert verdicts["peak_memory(mb)"] == "inconclusive"
    row = next(row for row in ran.json["rows"] if (row["model"], row["metric"]) == ("qnn", "peak_memory(mb)"))
    assert "|chip=SM8650|power_mode=burst|processor=npu|" in row["series"]
    assert row["provenance"].items() >= {
        ("device_chip", "SM8650"),
        ("qnn_runtime", "com.qualcomm.qti:qnn-runtime:2.37.0"),
        ("left_on_cpu", "2 parts delegated, 3 operator calls (aten::topk) left on the CPU"),
        ("memory_lacks", "the NPU's buffers"),
    }
    assert {ran.problems[name]["model"] for name in ("npu-partly-on-cpu", "npu-memory-uncounted")} == {"qnn"}


@pytest.mark.parametrize(
    ("need", "problem", "line"),
    [
        ("manifest", "npu-driver-hidden", 'library "libcdsprpc.so" not found'),
        ("extract_libraries", "npu-skel-unloadable", "Unable to load Skel Library"),
        ("variable", "npu-skel-unloadable", "Unable to load Skel Library"),
        ("libraries", "npu-library-missing", "Cannot Open QNN library libQnnHtp.so"),
    ],
)
def test_the_npu_does_not_start_without_each_of_its_needs(snapdragon, monkeypatch, need, problem, line):
    snapdragon()
    sources = dict(project.sources())
    settings = json.loads(sources["app.json"])
    if need == "variable":
        sources[ACTIVITY] = sources[ACTIVITY].replace(b'"ADSP_LIBRARY_PATH"', b'"ANOTHER"')
    elif need == "libraries":
        monkeypatch.setattr(qualcomm, "needed", lambda *_: None)
    else:
        del settings["flavours"]["qnn"][need]
    monkeypatch.setattr(project, "sources", lambda: sources | {"app.json": json.dumps(settings).encode()})
    ran = run("qnn.pte")
    assert (ran.code, ran.errors, ran.json["rows"]) == (1, [problem], [])
    assert line in ran.problems[problem]["message"]


@pytest.mark.parametrize(
    "flags", [[], ["--dry-run"], ["--runner", "binary", "--binary", "cpu.pte", "--args", "{model}"]]
)
def test_a_file_for_a_newer_chip_is_refused_before_any_push(snapdragon, flags):
    phone = snapdragon()
    ran = pocketbench("run", "newer.pte", *flags)
    message = ran.problems["npu-chip-mismatch"]["message"]
    assert ran.code == 2 and "SM8750" in message and "SM8650" in message and not phone.pushes


def test_in_a_rack_a_file_goes_to_the_phone_that_can_run_it(snapdragon):
    old, new = snapdragon(), snapdragon("SM8750P")
    ran = run("newer.pte", "-d", "all", "--shard")
    assert ran.code == 0 and not old.pushes
    assert {row["provenance"]["serial"] for row in ran.json["rows"]} == {new.hardware_serial}


def served(lab, name):
    content = lab.repository.files[name] = Path(name).read_bytes()
    return f"{lab.repository.url}/{name}#sha256={hashlib.sha256(content).hexdigest()}"


def test_a_file_at_a_url_is_planned_from_the_file_on_its_first_run(lab, snapdragon):
    old, new = snapdragon(), snapdragon("SM8750")
    urls = [served(lab, name) for name in ("cpu.pte", "newer.pte")]
    requests = [Options(model=url, device="all") for url in (*urls, urls[0][:-64] + "0" * 64)]
    plan = planning.plan(requests, RunOptions(shard=True), progress=Progress())
    assert [case.record.backend for case in plan.cases] == ["xnnpack", "qnn", "unknown"]
    assert [[each.info.chip for each in group.devices] for group in plan.groups][1] == ["SM8750"]
    assert plan.cases[2].error.id == "checksum-mismatch" and not (old.pushes or new.pushes)


@pytest.mark.parametrize("flags", [["--optimize", "peak_memory"], ["--require", "peak_memory<=900"]])
def test_tune_leaves_out_an_npus_file_where_memory_decides(snapdragon, flags):
    snapdragon()
    ran = pocketbench("tune", "cpu.pte", "qnn.pte", "--threads", 2, *flags, "--dry-run", format=None)
    assert ran.code == 0 and "would lack the NPU's buffers" in " ".join(ran.stdout.split())


def test_a_chip_that_the_libraries_predate_is_refused(snapdragon):
    phone = snapdragon("SM8850")
    ran = run("qnn.pte")
    assert "--qnn-version" in ran.problems["npu-chip-unknown"]["message"] and not phone.pushes


@long
def test_another_version_of_the_libraries_is_fetched_and_recorded(lab, snapdragon):
    snapdragon("SM8850")
    assert (
        "another --qnn-version"
        in run("qnn.pte", "--qnn-version", "9.9.9").problems["download-failed"]["message"]
    )
    lab.repository.files[maven.relative_path(f"{npu.ARTIFACT}:2.1.0@aar")] = b"damaged"
    assert run("qnn.pte", "--qnn-version", "2.1.0").errors == ["bad-aar"]
    ran = run("qnn.pte", "--qnn-version", "2.42.0")
    assert (
        ran.code == 0 and "npu-older-chip" in ran.problems and "Qualcomm AI Hub Model License" in ran.stderr
    )
    assert ran.json["rows"][0]["provenance"]["qnn_runtime"].endswith(":2.42.0")


def test_the_shell_reaches_an_npu_that_is_closed_to_apps_and_takes_variables(snapdragon):
    snapdragon(npu_closed_to_apps=True)
    assert "--runner shell" in run("qnn.pte").problems["npu-access-denied"]["message"]
    ran = run("qnn.pte", "--runner", "shell", "--env", "A=it's $(one)")
    assert ran.code == 0 and "|env=" in ran.json["rows"][0]["series"]
    assert run("qnn.pte", "--runner", "shell", "--env", "ADSP_LIBRARY_PATH=/").errors == [
        "npu-skel-unloadable"
    ]
    for flags in (["--env", "A=1"], ["--runner", "shell", "--env", "CLASSPATH=x"]):
        assert "--env" in run("qnn.pte", "--dry-run", *flags).stdout


@long
def test_quality_energy_and_tune_take_a_qnn_file(snapdragon):
    snapdragon(npu_call_ms=1, power="rails")
    source = "import torch\ndef net():\n    torch.manual_seed(0)\n"
    source += "    return torch.nn.Linear(4, 8), (torch.ones(1, 4),)"
    Path("m.py").write_text(source, encoding="utf-8")
    assert pocketbench("export", "m.py:net", "-o", "cpu.pte").code == 0
    Path("qnn.pte").write_bytes(npu.from_xnnpack(Path("cpu.pte").read_bytes()))
    rows = pocketbench("run", "qnn.pte", "--quality-reference", "m.py:net", "--energy", "--rounds", 2).rows
    assert rows["cosine_similarity(ratio)"]["value"] == pytest.approx(1) and rows["power(w)"]["value"] > 1
    tune = ("tune", "cpu.pte", "qnn.pte", "--threads", 2)
    assert "The memory of qnn lacks" in pocketbench(*tune, "--rounds", 2, format="markdown").stdout
    by_memory = pocketbench(*tune, "--rounds", 2, "--optimize", "peak_memory").json
    assert [[each["backend"] for each in by_memory[key]] for key in ("choices", "untried")] == [
        ["xnnpack"],
        ["qnn"],
    ]
    choices = pocketbench(*tune).json["choices"]
    assert {each["backend"]: each["status"] for each in choices} == {"qnn": "best", "xnnpack": "slower"}


def test_the_aar_is_searched_for_the_files_delegate(snapdragon):
    snapdragon()
    Path("own.pte").write_bytes(handmade.program(delegate="OurOwnDsp"))
    aar = sdk.make_aar(Path("own.aar"), backends=("xnnpack", "OurOwnDsp"))
    ran = pocketbench("run", "own.pte", "qnn.pte", "--aar", aar, "--dry-run")
    assert [case["state"] for case in ran.json["cases"]] == ["pending", "skipped"]
    assert "does not register it" in ran.problems["backend-unsupported"]["message"]


@long
def test_any_delegate_runs_if_the_aar_registers_it(snapdragon):
    phone = snapdragon("MT6989")
    Path("mtk.pte").write_bytes(npu.program(npu.delegate("NeuropilotBackend", "platform-config", b"mt6989")))
    Path("own.pte").write_bytes(handmade.program(delegate="OurOwnDsp"))
    assert "--aar" in run("mtk.pte").problems["backend-unsupported"]["message"]
    aar = sdk.make_aar(Path("own.aar"), backends=("xnnpack", "NeuropilotBackend", "OurOwnDsp"))
    ran = run("mtk.pte", "own.pte", "qnn.pte", "--aar", aar)
    assert {row["backend"] for row in ran.json["rows"]} == {"NeuropilotBackend", "OurOwnDsp"}
    assert ran.problems["npu-chip-mismatch"]["model"] == "qnn"
    [installed] = phone.path("/data/app").glob("*/base.apk")
    assert "libapuwareutils_v2.mtk.so" in apks.facts(installed)["native_libraries"]


def test_a_qnn_llm_is_led_to_upstreams_runner_and_gives_our_three_metrics(snapdragon):
    snapdragon()
    methods, constants = ("kv_forward", "prefill_forward"), {"get_max_seq_len": 1024}
    Path("llm.pte").write_bytes(npu.program(methods=methods, constants=constants))
    command = run("llm.pte").problems["npu-llm-needs-binary"]["message"].splitlines()[-1]
    shutil.copy(Path(__file__).with_name("qnn_llama_runner"), ".")
    Path("TOKENIZER").write_text(json.dumps(handmade.tiny_llama.tokenizer()), encoding="utf-8")
    Path("QNN_LIBRARIES").mkdir()
    Path("QNN_LIBRARIES/libQnnHtp.so").write_bytes(b"host")
    words = [*shlex.split(command.replace("FAMILY", "llama3"))[1:], "--rounds", 1]
    assert "--library" in pocketbench(*words).problems["npu-skel-unloadable"]["message"]
    Path("QNN_LIBRARIES/libQnnHtpV75Skel.so").write_bytes(b"dsp")
    rows = pocketbench(*words).rows
    figures = [rows[name]["value"] for name in ("model_load_time(ms)", "generate_time(ms)", "tokens/s")]
    assert figures == pytest.approx([700, 2050, 50]) and "chip=SM8650" in rows["tokens/s"]["series"]


def test_the_self_test_tries_the_users_file(snapdragon, monkeypatch):
    from orchestrator.platforms.android import assumptions

    phone = snapdragon()
    assert pocketbench("doctor", "--self-test", "newer.pte").code == 2 and not phone.pushes
    monkeypatch.setattr(conformance, "CHECKS", {})
    monkeypatch.setattr(assumptions, "verify", lambda *_: [])
    checks = {each["name"]: each for each in pocketbench("doctor", "--self-test", "qnn.pte").json["checks"]}
    assert checks["your model"]["status"] == "ok" and "qnn on SM8650" in checks["your model"]["detail"]


def test_tune_tells_apart_files_of_one_name_by_their_power_modes(snapdragon):
    snapdragon()
    Path("saving").mkdir()
    Path("saving/qnn.pte").write_bytes(npu.program(npu.delegate(mode=npu.POWER_SAVER)))
    shown = pocketbench("tune", "qnn.pte", "saving/qnn.pte", "--dry-run", format="markdown").stdout
    assert "qnn, power mode burst" in shown and "qnn, power mode power_saver" in shown
