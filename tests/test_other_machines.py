"""What a machine cannot do is said before any export, by `run --dry-run` and by `doctor`."""

import pytest
from packaging import tags

from orchestrator import export, platforms
from orchestrator.devices import Check
from orchestrator.options import Options
from tests import other_machines as machines
from tests.command import pocketbench
from tests.export import handmade

LINUX = ["manylinux_2_36_x86_64", "manylinux_2_28_x86_64", "manylinux_2_17_x86_64"]
DRY_RUN = ("-d", "host", "--dry-run")


@pytest.fixture(autouse=True)
def sound_tools_and_no_phones(monkeypatch):
    for name in platforms.PHONES:
        monkeypatch.setattr(platforms.load(name), "discover", list)
        monkeypatch.setattr(platforms.load(name), "checks", lambda _: [Check("tools", "ok", "found")])


def doctor(*arguments):
    """The exit code, and the checks that failed by name."""
    ran = pocketbench("doctor", *arguments)
    return ran.code, {check["name"]: check for check in ran.json["checks"] if check["status"] == "error"}


@pytest.mark.parametrize(
    ("abi", "accepted", "words"),
    [
        ("cp315", LINUX, "this Python (3.15). Install pocketbench again under Python 3.11 to 3.14"),
        ("cp314t", LINUX, "this Python (3.14, free-threaded)"),
        ("cp312", list(tags.mac_platforms((15, 0), "x86_64")), "this platform (macosx_15_0_x86_64)"),
        ("cp312", list(tags.mac_platforms((13, 0), "arm64")), "macOS 14 or later"),
        ("cp312", ["win_arm64"], "this platform (win_arm64)"),
        ("cp312", ["musllinux_1_2_x86_64"], "glibc 2.28"),
    ],
)
def test_where_the_extra_cannot_be_installed_no_install_command_is_given(monkeypatch, abi, accepted, words):
    machines.uninstall(monkeypatch, *machines.EXTRA)
    machines.use_python(monkeypatch, abi, accepted)
    ran = pocketbench("run", "mv2", *DRY_RUN)
    assert (ran.code, ran.errors) == (2, ["extra-unsupported"])
    assert words in ran.problems["extra-unsupported"]["message"]
    assert "pip install" not in ran.stdout
    code, failed = doctor()
    assert (code, list(failed)) == (1, ["extra: export"])
    assert "pip install" not in failed["extra: export"]["remedy"]


@pytest.mark.parametrize(
    ("abi", "accepted"),
    [("cp311", LINUX), ("cp314", list(tags.mac_platforms((26, 0), "arm64"))), ("cp313", ["win_amd64"])],
)
def test_an_extra_that_is_only_missing_fails_doctor_for_the_host_alone(monkeypatch, abi, accepted):
    machines.uninstall(monkeypatch, *machines.EXTRA)
    machines.use_python(monkeypatch, abi, accepted)
    assert "pip install" in pocketbench("run", "mv2", *DRY_RUN).problems["extra-missing"]["message"]
    assert doctor() == (0, {})
    code, failed = doctor("-d", "host")
    assert (code, list(failed)) == (1, ["extra: export"])


def test_an_executorch_built_from_source_is_used_on_any_platform(monkeypatch, tmp_path):
    machines.install_extra(monkeypatch, tmp_path, machines.UNIX_WHEEL)
    machines.use_python(monkeypatch, "cp315", ["linux_riscv64"])
    assert pocketbench("run", "tiny-llama", *DRY_RUN).code == 0
    assert doctor() == (0, {})


def test_a_host_with_no_llm_runner_refuses_an_llm_before_its_export(monkeypatch, tmp_path):
    machines.install_extra(monkeypatch, tmp_path, machines.WINDOWS_WHEEL)
    assert list(pocketbench("run", "tiny-llama", *DRY_RUN).problems) == ["llm-runner-missing"]
    ran = pocketbench("run", "tiny-llama")
    assert (ran.code, list(ran.problems)) == (2, ["llm-runner-missing"])
    assert pocketbench("run", "mv2", *DRY_RUN).code == 0
    for named in ((), ("-d", "host")):
        code, failed = doctor(*named)
        assert (code, list(failed)) == (1, ["LLM runner"])
    assert list(doctor("-d", "android")[1]) == ["phone"]


@pytest.mark.parametrize(
    ("marker", "words"),
    [('python_version >= "3"', "pip install"), ('python_version < "3"', "Python 3.13 or older")],
    ids=["removed", "not offered"],
)
def test_core_ml_without_coremltools_is_refused_before_tracing(monkeypatch, tmp_path, marker, words):
    machines.install_extra(monkeypatch, tmp_path, machines.UNIX_WHEEL, marker)
    machines.uninstall(monkeypatch, "coremltools")
    ran = pocketbench("export", "mv2", "--backend", "coreml")
    assert (ran.code, list(ran.problems)) == (2, ["export-unsupported"])
    assert words in ran.problems["export-unsupported"]["message"]
    checks = {check["name"]: check["status"] for check in pocketbench("doctor").json["checks"]}
    assert checks["Core ML export"] == "warning"  # Every other backend still works.


def test_a_ready_core_ml_file_needs_no_coremltools(monkeypatch, tmp_path):
    machines.uninstall(monkeypatch, *machines.EXTRA)
    (tmp_path / "net.pte").write_bytes(handmade.program(delegate="CoreMLBackend"))
    export.check(options := Options(model=str(tmp_path / "net.pte"), backend="coreml"))
    assert export.describe(options).backend == "coreml"


@pytest.mark.parametrize(
    ("named", "fails"),
    [((), True), (("-d", "android"), True), (("-d", "host"), False), (("-d", "ios"), False)],
)
def test_android_s_tools_fail_only_a_doctor_that_covers_android(monkeypatch, tmp_path, named, fails):
    machines.install_extra(monkeypatch, tmp_path, machines.UNIX_WHEEL)
    monkeypatch.setattr(platforms.load("android"), "checks", lambda _: [Check("adb", "error", "not found")])
    code, failed = doctor(*named)
    assert ("adb" in failed) == fails
    assert code == int(fails or "ios" in named), "`-d ios` fails only for want of an iPhone"
