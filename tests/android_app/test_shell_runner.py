"""`--runner shell`: the app's dex under `app_process`, on a phone that has no app."""

import zipfile

import pytest

from orchestrator import platforms
from orchestrator.options import Options
from orchestrator.platforms.android.store import JOBS
from tests import conformance
from tests.command import ONE_SHORT_ROUND, pocketbench

pytestmark = pytest.mark.lab


@pytest.fixture
def bare(lab):
    return lab.add_phone(app=False)


@pytest.fixture
def run(lab, add_pte):
    return lambda *flags: pocketbench("run", add_pte, "--apk", lab.apk, *ONE_SHORT_ROUND, *flags)


@conformance.each_check
def test_conformance(check, lab, bare):
    [device] = platforms.load("android").discover()
    conformance.verify(check, device, Options(runner="shell", apk=str(lab.apk)), skipped={"external-weights"})


def test_a_blocked_install_suggests_it_and_it_is_a_series_of_its_own(lab, run):
    phone = lab.add_phone(app=False, emulated=False, call_ms=1, in_front=False)
    phone.fail("install-vendor")
    assert "--runner shell" in run().problems["install-blocked"]["message"]
    calls = len(phone.calls)

    shell = run("--runner", "shell")
    assert (shell.code, "app-not-in-front" in shell.problems) == (0, False)
    assert not [call for call in phone.calls[calls:] if call.startswith(("pm install", "am start"))]
    assert not phone.files(JOBS)
    pushes = len(phone.pushes)
    assert run("--runner", "shell").code == 0 and len(phone.pushes) == pushes

    ours, theirs = (ran.rows["inference_latency(ms)"] for ran in (shell, run("--launch-hold", 0)))
    assert (ours["runner"], theirs["runner"]) == ("shell", "app") and "|shell|" in ours["series"]


def test_it_takes_the_cached_app_and_runs_an_llm(lab, bare, counting_llm):
    lab.cache_app()
    model = (counting_llm.pte, "--tokenizer", counting_llm.tokenizer)
    ran = pocketbench("run", *model, "--runner", "shell", *ONE_SHORT_ROUND)
    assert {"model_load_time(ms)", "generate_time(ms)", "tokens/s"} <= set(ran.rows)


@pytest.mark.parametrize(
    ("fault", "problem"), [("abort", "app-crashed"), ("oom", "app-out-of-memory"), ("hang", "app-hung")]
)
def test_a_failure_is_named_and_leaves_no_process(bare, run, fault, problem):
    bare.set(call_ms=1)
    bare.fail(fault)
    ran = run("--runner", "shell", "--round-timeout", 3 if fault == "hang" else 60)
    assert (ran.code, ran.errors) == (1, [problem])
    assert "ShellMain" not in bare.run("cat /proc/[0-9]*/cmdline; true") and not bare.files(JOBS)


def test_a_phone_without_app_process_says_so(bare, run):
    bare.add_command("app_process", "echo 'cannot link executable' >&2; exit 1")
    assert "cannot link executable" in run("--runner", "shell").problems["reply-missing"]["message"]


def test_an_apk_of_an_earlier_release_is_refused(lab, bare, add_pte, tmp_path):
    with zipfile.ZipFile(lab.apk) as new, zipfile.ZipFile(tmp_path / "old.apk", "w") as old:
        for name in new.namelist():
            old.writestr(name, new.read(name).replace(b"ShellMain", b"OtherMain"))
    ran = pocketbench("run", add_pte, "--apk", tmp_path / "old.apk", "--runner", "shell")
    assert (ran.code, ran.errors) == (2, ["bad-apk"])


def test_only_an_android_phone_has_it(add_pte):
    ran = pocketbench("run", add_pte, "-d", "host", "--runner", "shell")
    assert (ran.code, list(ran.problems)) == (2, ["option-unsupported"])
