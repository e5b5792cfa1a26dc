"""Whatever would stop a run on an Android phone is found before any export, and `doctor` fails on it."""

import re
import shutil

import pytest

from orchestrator import export
from orchestrator.devices import ANY_MODEL
from orchestrator.platforms.android import runtime_api
from orchestrator.platforms.android.toolchain import java
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.lab import jvm, sdk

pytestmark = pytest.mark.lab


@pytest.fixture
def refused(monkeypatch):
    """The id and the message with which a run of a model that needs exporting is refused."""

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(export, "obtain", lambda *_: pytest.fail("the export began"))
            ran = pocketbench("run", *arguments)
        assert ran.code, ran.stdout
        [(name, problem)] = ran.problems.items()
        return name, problem["message"]

    return run


def doctor(*arguments):
    ran = pocketbench("doctor", "-d", "android", *arguments)
    return ran.code, {check["name"] for check in ran.json["checks"] if check["status"] == "error"}


def test_no_way_to_an_app(lab, refused):
    lab.add_phone(app=False)
    assert doctor() == (0, set())
    lab.repository.files.clear()
    assert refused("mv2")[0] == "download-failed"
    assert doctor() == (1, {"Android app"})
    assert doctor("--apk", lab.apk) == (0, set())


def test_a_phone_that_has_the_app_needs_no_build(lab, add_pte, monkeypatch):
    lab.add_phone(call_ms=1)
    lab.repository.files.clear()
    monkeypatch.setattr(java, "find_spec", lambda _: None)
    assert pocketbench("run", add_pte, *ONE_SHORT_ROUND).code == 0
    assert doctor() == (0, set())


def test_a_missing_tool_fails_the_dry_run_too(lab, refused, monkeypatch):
    lab.add_phone(app=False)
    monkeypatch.setenv("ANDROID_HOME", "/absent")
    assert refused("mv2", "--gradle", "--dry-run")[0] == "android-sdk-missing"
    monkeypatch.setattr(java, "find_spec", lambda _: None)
    assert refused("mv2", "--dry-run")[0] == "java-missing"


@pytest.mark.parametrize(
    ("phone", "problem", "words"),
    [
        ({"sdk": 25}, "android-too-old", "runs Android 7.1"),
        ({"abi": "armeabi-v7a"}, "install-wrong-abi", "v7a"),
    ],
)
def test_a_phone_that_cannot_load_the_runtime(lab, refused, phone, problem, words):
    lab.add_phone(app=False, **phone)
    for flags in ((), ("--dry-run",), ("--runner", "shell")):
        name, message = refused("mv2", *flags)
        assert name == problem and words in message
    assert doctor() == (1, {"system"})


def test_an_aar_for_small_pages_runs_only_on_a_phone_that_has_them(lab, refused, add_pte, tmp_path):
    phone, aar = lab.add_phone(app=False, call_ms=1), sdk.make_aar(tmp_path / "4k.aar", page_bytes=4096)
    lab.warm_build_cache()
    assert pocketbench("run", add_pte, "--aar", aar, *ONE_SHORT_ROUND).code == 0
    phone.add_command("getconf", "echo 16384")
    name, message = refused("mv2", "--aar", aar)
    assert name == "aar-misaligned" and "NDK r28" in message and "-d host" not in message
    assert doctor("--aar", aar) == (1, {"system"})


@pytest.mark.parametrize(
    ("flags", "words"),
    [(("--load-mode", "mlock"), "64 KB"), (("--calling-threads", "2"), "one call at a time")],
)
def test_an_option_that_would_fail_or_mislead(phone, refused, flags, words):
    name, message = refused("mv2", *flags)
    assert name == "option-unsupported" and words in message


def runtime_without(folder, *patterns):
    """An AAR whose sources lack what these patterns match, and which has no LLM package."""
    sources = shutil.copytree(jvm.SOURCES / "aar", folder / "src", ignore=shutil.ignore_patterns("llm"))
    for path in sources.rglob("*.java"):
        text = path.read_text(encoding="utf-8")
        path.write_text(re.sub("|".join(patterns), r"\g<0>Gone", text), encoding="utf-8")
    jvm.javac(
        sources, [jvm.stand_ins() / "framework.jar"], folder / "classes", "-source", "11", "-target", "11"
    )
    jvm.pack(folder / "classes.jar", folder / "classes")
    return sdk.make_aar(folder / "partial.aar", classes=(folder / "classes.jar").read_bytes())


def test_a_method_that_the_aar_lacks_refuses_only_the_jobs_that_call_it(lab, refused, add_pte, tmp_path):
    lab.add_phone(app=False)
    lab.warm_build_cache()
    aar = runtime_without(tmp_path, "boolean etdump", "getDataAsShortArray")
    name, message = refused("tiny-llama", "--aar", aar)
    assert name == "runtime-incomplete" and "cannot run LLMs" in message
    assert "lacks Module.etdump" in refused("mv2", "--aar", aar, "--run-individual")[1]
    assert pocketbench("run", add_pte, "--aar", aar, *ONE_SHORT_ROUND).code == 0

    from orchestrator.options import Options
    from orchestrator.platforms.android import abilities, apk

    assert apk.DTYPES - abilities.support(Options(aar=aar), ANY_MODEL).dtypes == {"float16"}


def test_a_method_that_every_job_calls_refuses_the_build(lab, refused, tmp_path):
    lab.add_phone(app=False)
    lab.warm_build_cache()
    name, message = refused("mv2", "--aar", runtime_without(tmp_path, "getRegisteredBackends"))
    assert name == "bad-aar" and "lacks ExecuTorchRuntime.getRegisteredBackends" in message


def test_each_missing_member_rules_out_its_own_use():
    llm = "org/pytorch/executorch/extension/llm/LlmModule"
    assert runtime_api.lacking([f"{llm}.<init>:(ILjava/lang/String;)V"]) == {
        runtime_api.SEVERAL_WEIGHTS: "a constructor of LlmModule"
    }
    assert runtime_api.lacking([f"{llm}Config$Builder.numBos:(I)V", "org/pytorch/executorch/EValue"]) == {
        runtime_api.LLM: "LlmModuleConfig.Builder.numBos",
        runtime_api.TENSORS: "EValue",
    }


@pytest.mark.parametrize(
    "command", [("run", "mv2", "-d", "android"), ("doctor", "-d", "android"), ("devices",)]
)
def test_with_no_phone_the_ordinary_causes_are_named(command):
    ran = pocketbench(*command, format=None)
    assert "Auto Blocker" in ran.stdout + ran.stderr and "only charge" in ran.stdout + ran.stderr


def test_the_fall_back_to_the_host_names_them_before_the_export(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(export, "obtain", stop)
    assert "Auto Blocker" in pocketbench("run", "mv2", format=None).stderr.partition("\n")[0]
