"""Whatever would stop a run on an iPhone or a simulator is found before any export, and by `doctor`."""

import json
import plistlib
import zipfile

import pytest
from typer.testing import CliRunner

from orchestrator import cli, export
from orchestrator.base.errors import UnsupportedError
from orchestrator.base.progress import Progress
from orchestrator.devices import ModelKind
from orchestrator.options import Options
from orchestrator.platforms.ios import PLATFORM
from tests.lab.ios.mac import TEAM

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def no_export(monkeypatch):
    pytest.importorskip("executorch")
    monkeypatch.setattr(export, "obtain", lambda *_: pytest.fail("the export began"))


def command(*arguments):
    result = CliRunner().invoke(
        cli.build(), [*map(str, arguments), "--format", "json"], catch_exceptions=False
    )
    return result.exit_code, json.loads(result.stdout)


def refused_everywhere(problem, said, *flags):
    for dry_run in ((), ("--dry-run",)):
        code, answer = command("run", "mv2", "-d", "ios", *flags, *dry_run)
        assert (code, [found["id"] for found in answer["problems"]]) == (2, [problem])
        assert said in answer["problems"][0]["message"]
    code, answer = command("doctor", *flags)
    [check] = [check for check in answer["checks"] if check["name"] == "App"]
    assert (code, check["status"], check["detail"]) == (1, "error", problem)


def ipa(**options):
    return PLATFORM.build_app(Options(team=TEAM, **options), Progress())


def test_no_team_and_no_app(mac):
    mac.add_phone(app=False)
    refused_everywhere("team-missing", "--team ID")
    assert command("doctor", "-d", "ios", "--team", TEAM)[0] == 0
    assert command("run", "mv2", "-d", "ios", "--team", TEAM, "--dry-run")[0] == 0
    assert mac.calls("xcodebuild", "build") == []


def test_a_malformed_team(iphone):
    refused_everywhere("bad-signing-option", "ten capital letters", "--team", "My Team")


def test_xcode_15_cannot_run_a_phone_but_can_run_a_simulator(mac, iphone):
    mac.set(xcode="15.4")
    refused_everywhere("xcode-too-old", "Xcode 16 or newer, and this Mac has Xcode 15.4")
    assert command("run", "mv2", "-d", mac.add_simulator().udid, "--dry-run")[0] == 0


def test_a_simulator_without_xcodebuild(mac):
    mac.set(tools=["devicectl", "simctl"])
    code, answer = command("run", "mv2", "-d", mac.add_simulator().udid, "--dry-run")
    assert (code, answer["problems"][0]["id"]) == (2, "xcode-missing")


def test_an_ipa_that_is_no_app(iphone, tmp_path):
    (tmp_path / "app.ipa").write_bytes(b"not a zip")
    refused_everywhere("bad-ipa", "not a whole build", "--ipa", tmp_path / "app.ipa")


def test_an_ipa_that_keeps_its_files_elsewhere(iphone, tmp_path):
    name = "Payload/Pocketbench.app/Info.plist"
    with zipfile.ZipFile(ipa()) as new, zipfile.ZipFile(tmp_path / "old.ipa", "w") as old:
        info = plistlib.loads(new.read(name))
        del info["PocketbenchLayout"]
        old.writestr(name, plistlib.dumps(info))
    refused_everywhere("bad-ipa", "another release", "--ipa", tmp_path / "old.ipa")


def test_an_ipa_that_has_expired(mac):
    mac.add_phone(app=False)
    mac.set(profile_days=-1)
    refused_everywhere("signing-failed", "has expired", "--ipa", ipa())


def test_a_simulators_build_for_a_phone(mac):
    mac.add_phone(app=False)
    refused_everywhere("signing-failed", "any phone", "--ipa", ipa(device=mac.add_simulator().udid))


def test_an_ipa_for_another_phone_is_refused_unless_a_farm_has_signed_it_again(mac, iphone):
    path = ipa()
    iphone.set(plugged=False)
    other = mac.add_phone(app=False)
    refused_everywhere("signing-failed", other.udid, "--ipa", path)
    mac.preinstall(other, "com.farm.resigned")
    assert command("run", "mv2", "-d", "ios", "--ipa", path, "--dry-run")[0] == 0


@pytest.mark.parametrize(
    ("state", "simulated", "problem"),
    [({"teams": []}, False, "signing-failed"), ({"online": False}, True, "ios-build-failed")],
)
def test_a_failed_build_is_tried_once_and_costs_no_export(mac, state, simulated, problem):
    device = mac.add_simulator() if simulated else mac.add_phone(app=False)
    mac.set(**state)
    code, answer = command("run", "mv2", "mv3", "-d", device.udid, "--team", TEAM)
    assert (code, {found["id"] for found in answer["problems"]}) == (1, {problem})
    assert len(mac.calls("git", "ls-remote")) == 1


def test_the_app_is_built_early_and_installed_only_under_the_lock(mac, find):
    device, options = find(mac.add_phone(app=False)), Options(team=TEAM)
    device.obtain_app(options, Progress())
    assert (len(mac.calls("xcodebuild", "build")), len(mac.calls("install"))) == (1, 0)
    device.app(options, Progress())
    assert (len(mac.calls("xcodebuild", "build")), len(mac.calls("install"))) == (1, 1)


def test_many_cases_ask_the_phone_once_and_a_silent_phone_is_left_to_the_scheduler(mac, iphone, find):
    device = find(iphone)
    iphone.set(plugged=False)
    for model in ("mv2", "mv3"):
        device.check_can_run(Options(model=model), ModelKind(is_llm=False))
    assert len(mac.calls("info", "apps")) == 1


@pytest.mark.parametrize("asked", [{"load_mode": "file"}, {"prompt_tokens": 8}, {"weights": ("a.ptd",)}])
def test_what_only_an_llm_cannot_have(iphone, find, asked):
    device = find(iphone)
    device.check_can_run(Options(**asked), ModelKind(is_llm=False))
    with pytest.raises(UnsupportedError, match="LLM runner for iOS"):
        device.check_can_run(Options(**asked), ModelKind(is_llm=True))
