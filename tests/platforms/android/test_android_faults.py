"""Through `pocketbench run`: each fault gives a clear error and no false number, and the next run works."""

import json

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.platforms.android.shell import Shell
from orchestrator.platforms.android.store import FILES
from tests.lab.phone import ALWAYS

pytestmark = pytest.mark.lab

LATENCY = "inference_latency(ms)"


@pytest.fixture
def phone(lab):
    return lab.add_phone(call_ms=1)


@pytest.fixture
def run(phone, add_pte):
    def invoke(*flags, rounds=1):
        fixed = ["--rounds", str(rounds), "--iter", "3", "--warmup", "0", "--no-history", "--format", "json"]
        arguments = ["run", str(add_pte), "-d", phone.serial, *fixed, *flags]
        result = CliRunner().invoke(cli.build(), arguments, catch_exceptions=False)
        document = json.loads(result.stdout)
        problems = {p["id"]: p["severity"] for p in document["problems"]}
        timed = {row["metric"]: row for row in document["rows"] if row["unit"] == "ms"}
        return result.exit_code, timed, problems

    return invoke


@pytest.mark.parametrize(
    ("fault", "stage", "problem"),
    [
        ("unplug", "push", "device-lost"),
        ("unplug", "round", "device-lost"),
        ("disk-full", "push", "device-full"),
        ("crash", "round", "app-crashed"),
        ("stale-reply", "pull", "reply-stale"),
    ],
)
def test_a_fault_gives_an_error_and_no_number_and_the_next_run_works(phone, run, fault, stage, problem):
    def send(shell, path, remote, _advance, real=Shell.send):
        # The lab's own hook may come too late for a file this small.
        if fault == "disk-full":
            phone.fill_disk()
        real(shell, path, remote, lambda _: fault == "unplug" and phone.unplug())

    with pytest.MonkeyPatch.context() as patch:
        if stage == "push":
            patch.setattr(Shell, "send", send)
        else:
            phone.fail(fault, times=ALWAYS, at=stage)
        code, timed, problems = run("--wait-for-device", "0")
    assert (code, timed, problems.get(problem)) == (1, {}, "error")

    phone.disarm()
    phone.fill_disk(None)
    phone.plug()
    code, timed, problems = run()
    assert (code, timed[LATENCY]["rounds"]) == (0, 1)
    assert not phone.running
    assert all(path.startswith(FILES) or "/stamps/" in path for path in phone.files())


def test_finished_rounds_outlive_an_unplugging(phone, run):
    phone.fail("unplug", after=2)
    code, timed, problems = run("--wait-for-device", "0", rounds=5)
    assert (code, problems["device-lost"]) == (1, "error")
    assert 1 <= timed[LATENCY]["rounds"] <= 2


def test_a_run_goes_on_after_the_adb_server_restarts(phone, run):
    phone.fail("server-restart", after=1)
    code, timed, problems = run("--fixed-performance", rounds=2)
    assert (code, timed[LATENCY]["rounds"], problems["device-reconnected"]) == (0, 2, "warning")
    assert phone.path("/lab/fixed-performance").read_text(encoding="ascii") == "false\n"
    assert len(phone.pushes) == len(phone.files(FILES)), "each file was sent once"
