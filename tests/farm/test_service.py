"""`farm run` and its siblings, through the real boto3, with jobs whose results are canned."""

import io
import json
import re
import signal
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from orchestrator import history
from orchestrator.base import storage
from orchestrator.base.problems import Problem
from orchestrator.cli import farm as commands
from orchestrator.commands.farm import follow, package
from orchestrator.results import run_folder

pytest.importorskip("boto3")

from tests.farm.conftest import canned
from tests.farm.stand_in import CREDENTIALS, PHONES, POOL, PROJECT, SIGNATURE, RefusalError

pytestmark = pytest.mark.slow
PIXEL = ("--phone", "google pixel 8")
THROTTLED = RefusalError("ThrottlingException", "Rate exceeded")


@pytest.fixture
def start(farm, ready):
    return ("farm", "run", "--package", ready, "--project", "bench")


def ids(printed):
    return [problem["id"] for problem in printed["problems"]]


def assert_no_secret(*texts):
    kept = [path.read_bytes().decode("latin-1") for path in storage.home().rglob("*") if path.is_file()]
    for secret in (SIGNATURE, *CREDENTIALS.values()):
        assert not [text for text in (*texts, *kept) if secret in text]


def test_a_run_is_scheduled_without_video_fetched_and_recorded(pocketbench, farm, start):
    done = pocketbench(*start, *PIXEL, "--phone", "Xiaomi 13", "--format", "json", "-v")
    [request] = farm.requests("ScheduleRun")
    assert request["projectArn"] == PROJECT
    assert request["executionConfiguration"] == {"jobTimeoutMinutes": 20, "videoCapture": False}
    # Android 14 is newer than 9, though it sorts before it.
    assert request["deviceSelectionConfiguration"]["filters"][0]["values"] == [
        PHONES[1]["arn"],
        PHONES[3]["arn"],
    ]
    assert 0 <= done.stderr.index("at most 40 device-minutes") < done.stderr.index("Scheduled arn:")
    rows = json.loads(done.stdout)["rows"]
    about_the_commit = {"commit_time": "2026-02-28T09:00:00Z", "uncommitted_changes": "yes"}
    assert all(row["provenance"].items() >= about_the_commit.items() for row in rows)
    assert [(r["device"], r["value"], r["commit"]) for r in rows] == [
        ("Google Pixel 8", 5, "abc123"),
        ("Xiaomi 13", 5, "abc123"),
    ]
    assert done.exit_code == 0
    assert len(history.read().rows) == len(list(run_folder.newest_first())) == 2
    assert_no_secret(done.output)


def test_a_limit_that_a_phone_breaks_is_exit_3(pocketbench, farm, start):
    farm.host = lambda job: canned(job, require=["inference_latency(ms)<=4"])
    code, printed = pocketbench.json(*start, *PIXEL)
    assert (code, ids(printed)) == (3, ["requirement-failed"])
    assert [(one["device"], one["value"]) for one in printed["requirements"]] == [("Google Pixel 8", 5)]


@pytest.mark.parametrize(("most", "minutes"), [(None, 60), (2, 40)])
def test_a_dry_run_counts_a_pool_s_phones_and_uploads_nothing(pocketbench, farm, start, most, minutes):
    farm.pool |= {"maxDevices": most} if most else {}
    code, printed = pocketbench.json(*start, "--pool", "Top Devices", "--dry-run")
    assert (code, printed["max_device_minutes"], farm.uploads) == (0, minutes, {})


@pytest.mark.parametrize(
    ("arguments", "problem", "words"),
    [
        (["--phone", "Pixel 8"], "farm-not-found", "The nearest: Google Pixel 8"),
        (["--phone", "Apple iPhone 15"], "farm-not-found", "no android phone"),
        ([*PIXEL, "--project", "bnech"], "farm-not-found", "The nearest: bench"),
        ([*PIXEL, "--pool", POOL], "bad-option", "either --phone"),
        ([*PIXEL, "--max-device-minutes", "19"], "farm-over-budget", "20 device-minutes"),
        ([*PIXEL, "--rounds", "3"], "bad-option", "--rounds is fixed by --package"),
    ],
)
def test_bad_usage_is_refused_before_any_upload(pocketbench, farm, start, arguments, problem, words):
    code, printed = pocketbench.json(*start, *arguments)
    assert (code, ids(printed), farm.uploads) == (2, [problem], {})
    assert words in printed["problems"][0]["message"]


@pytest.mark.parametrize(
    ("slots", "flags", "method"),
    [
        ({"ANDROID": 1}, [], "UNMETERED"),
        ({"ANDROID": 0, "IOS": 2}, [], "METERED"),
        ({"ANDROID": 1}, ["--billing", "metered"], "METERED"),
    ],
)
def test_prepaid_slots_are_used(pocketbench, farm, start, slots, flags, method):
    farm.slots = slots
    done = pocketbench(*start, *PIXEL, *flags)
    assert [run["billingMethod"] for run in farm.runs.values()] == [method]
    assert ("prepaid slots" in done.stderr) == (method == "UNMETERED")


def test_a_role_that_may_not_ask_for_the_slots_still_runs_and_is_told(pocketbench, farm, start):
    farm.faults["GetAccountSettings"].append(RefusalError("AccessDeniedException"))
    done = pocketbench(*start, *PIXEL)
    assert (done.exit_code, "devicefarm:GetAccountSettings" in done.stderr) == (0, True)


@pytest.fixture
def start_on_ios(farm, tmp_path):
    """From flags, so that the stand-in gets the real package and spec."""
    (tmp_path / "app.ipa").write_bytes(b"ipa")
    model = "https://models.example/net.pte#sha256=" + "0" * 64
    return ("farm", "run", model, "--ipa", tmp_path / "app.ipa", "--project", "bench")


@pytest.mark.parametrize(("flags", "version"), [([], "27.0"), (["--test-host", "macos_sequoia"], "18.0")])
def test_an_iphone_is_the_newest_that_the_test_host_serves(pocketbench, farm, start_on_ios, flags, version):
    code, printed = pocketbench.json(*start_on_ios, "--phone", "Apple iPhone 15", *flags)
    assert (code, ids(printed)) == (0, ["farm-experimental"])
    assert [job.record["device"]["os"] for job in farm.jobs[printed["run"]]] == [version]


def test_a_phone_that_cannot_run_the_job_is_refused_before_any_upload(
    pocketbench, farm, start, start_on_ios, tmp_path
):
    model_and_app = start_on_ios[2:5]
    pocketbench("farm", "package", *model_and_app, "--test-host", "macos_sequoia", "-o", tmp_path / "ios")
    packaged = ("farm", "run", "--package", tmp_path / "ios", "--project", "bench")
    for command, phone, words in (
        (start, "Google Pixel", "needs Android 8"),
        (start_on_ios, "Apple iPhone 8", "needs iOS 17"),
        (packaged, PHONES[6]["arn"], "macos_sequoia stops at iOS 26"),
    ):
        code, printed = pocketbench.json(*command, "--phone", phone)
        assert (code, ids(printed), farm.uploads) == (2, ["farm-phone-unsupported"], {})
        assert words in printed["problems"][0]["message"]


def test_a_pool_s_phone_that_is_too_old_is_skipped_and_not_paid_for(pocketbench, farm, start):
    farm.pool_phones = [PHONES[5], PHONES[1]]
    code, printed = pocketbench.json(*start, "--pool", POOL)
    assert (code, ids(printed), printed["max_device_minutes"]) == (0, ["farm-phone-unsupported"], 20)
    assert [job.record["name"] for job in farm.jobs[printed["run"]]] == ["Google Pixel 8"]


def test_a_pool_that_the_farm_calls_incompatible_without_our_spec_is_used(pocketbench, farm, start):
    farm.pool_verdict = "incompatibleDevices"
    code, printed = pocketbench.json(*start, "--pool", POOL)
    assert (code, len(printed["rows"]), printed["max_device_minutes"]) == (0, 3, 60)


def test_the_farm_s_reason_for_skipping_a_phone_is_shown_beside_the_others_results(pocketbench, farm, start):
    def host(job):
        if job.record["name"] == "Xiaomi 13":
            job.record["result"] = "SKIPPED"
            next(iter(farm.runs.values()))["message"] = "Xiaomi 13 was skipped: it is unavailable."
        else:
            canned(job)

    farm.host = host
    code, printed = pocketbench.json(*start, "--pool", POOL)
    assert (code, len(printed["rows"]), ids(printed)) == (1, 2, ["farm-message", "farm-no-results"])
    assert "it is unavailable" in printed["problems"][0]["message"]


def test_a_package_over_the_limit_is_refused_before_any_call(pocketbench, farm, start, monkeypatch):
    monkeypatch.setattr(package, "MAX_UPLOAD_BYTES", 100)
    code, printed = pocketbench.json(*start, *PIXEL)
    assert (code, ids(printed), farm.calls) == (2, ["farm-too-large"], [])


def test_throttling_and_broken_transfers_are_ridden_out(pocketbench, farm, start):
    for operation in ("ListProjects", "CreateUpload", "ScheduleRun", "ListJobs", "ListArtifacts"):
        farm.faults[operation] += [THROTTLED] * 2
    farm.faults["GetRun"] += [RefusalError("InternalFailure", status=500)] * 8
    farm.faults["PUT"] += [RefusalError("SlowDown", status=503)]
    farm.faults["GET"] += [None, "cut"]
    code, printed = pocketbench.json(*start, *PIXEL)
    assert (code, len(printed["rows"]), len(farm.runs)) == (0, 1, 1)
    assert not any(farm.faults.values())


def test_endless_throttling_is_given_up(pocketbench, farm, start):
    farm.faults["ScheduleRun"] += [THROTTLED] * 99
    assert ids(pocketbench.json(*start, *PIXEL)[1]) == ["farm-throttled"]


def test_a_lost_reply_to_scheduling_starts_no_second_run(pocketbench, farm, start):
    farm.faults["ScheduleRun"].append("lost reply")
    code, printed = pocketbench.json(*start, *PIXEL)
    assert (code, [printed["run"]]) == (0, list(farm.runs))


def test_an_upload_that_keeps_failing_schedules_nothing_and_shows_no_url(pocketbench, farm, start):
    farm.faults["PUT"] += [RefusalError("AccessDenied", status=403)] * 3
    done = pocketbench(*start, *PIXEL)
    assert (done.exit_code, farm.runs) == (1, {})
    assert "Cannot upload app.apk in 3 tries: the server answered HTTP 403" in done.stderr
    assert_no_secret(done.output)


def test_an_upload_that_the_farm_refuses_gives_its_reason(pocketbench, farm, start):
    farm.refused_uploads["ANDROID_APP"] = {
        "errorCode": "ANDROID_APP_UNZIP_FAILED",
        "errorMessage": "Bad ZIP.",
    }
    done = pocketbench(*start, *PIXEL)
    assert (done.exit_code, farm.runs) == (1, {})
    assert "ANDROID_APP_UNZIP_FAILED: Bad ZIP." in done.stderr


@pytest.mark.parametrize("change", [dict.fromkeys(CREDENTIALS), {"AWS_PROFILE": "nobody"}])
def test_missing_credentials_are_named_before_any_call(pocketbench, farm, start, change):
    done = pocketbench(*start, *PIXEL, env=change)
    assert (done.exit_code, farm.calls) == (2, [])
    assert "[farm-credentials]" in done.stderr


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("InvalidSignatureException", "rejected the credentials"),
        ("AccessDeniedException", "devicefarm:ListProjects"),
    ],
)
def test_a_refusal_that_quotes_the_request_is_not_repeated(pocketbench, farm, start, code, words):
    farm.faults["ListProjects"].append(RefusalError(code, f"token {CREDENTIALS['AWS_SESSION_TOKEN']}"))
    done = pocketbench(*start, *PIXEL)
    assert words in done.stderr
    assert_no_secret(done.output)


def test_a_run_outlives_its_credentials_and_is_fetched_from_another_machine(
    pocketbench, farm, start, tmp_path
):
    farm.faults["GetRun"].append(RefusalError("ExpiredTokenException"))
    code, printed = pocketbench.json(*start, *PIXEL)
    [arn] = farm.runs
    assert (code, ids(printed)) == (1, ["farm-credentials"])
    assert f"pocketbench farm fetch {arn}" in printed["problems"][0]["message"]
    for _ in range(2):
        assert pocketbench("farm", "fetch", arn, env={"POCKETBENCH_HOME": str(tmp_path)}).exit_code == 0
    assert [row.commit for row in history.read(str(tmp_path / "history.sqlite")).rows] == ["abc123"]


def test_status_fetch_and_stop_pick_up_the_last_run(pocketbench, farm, start):
    assert pocketbench("farm", "status").exit_code == 2
    farm.released.clear()
    assert pocketbench(*start, *PIXEL, "--no-wait").stdout.split() == list(farm.runs)
    assert re.search(r"Google Pixel 8 \(OS 14\) +scheduling", pocketbench("farm", "status").stdout)
    assert ids(pocketbench.json("farm", "fetch", "--no-wait")[1]) == ["farm-unfinished"]
    assert pocketbench("farm", "stop").exit_code == 0
    assert ids(pocketbench.json("farm", "fetch")[1]) == ["farm-no-results"]
    assert pocketbench.json("farm", "status")[1]["jobs"][0]["result"] == "stopped"
    assert "already ended" in pocketbench("farm", "stop").stderr


@pytest.mark.parametrize(
    ("terminal", "answer", "stops"), [(True, "y\n", 1), (True, "n\n", 0), (False, "y\n", 0)]
)
def test_ctrl_c_offers_to_stop_the_billing(pocketbench, farm, start, monkeypatch, terminal, answer, stops):
    farm.released.clear()
    monkeypatch.setattr(follow, "look", lambda *_: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(commands, "_at_a_terminal", lambda: terminal)
    done = pocketbench(*start, *PIXEL, input=answer)
    assert (done.exit_code, len(farm.requests("StopRun"))) == (130, stops)
    assert (f"pocketbench farm stop {next(iter(farm.runs))}" in done.stderr) != stops


def test_a_job_that_passed_with_nothing_fails_and_hides_no_other(pocketbench, farm, start, tmp_path):
    def host(job):
        if job.record["name"] == "Google Pixel 8":
            job.console = f"[DeviceFarm] curl\ncannot get https://s3.example/m?X-Amz-Signature={SIGNATURE}\n"
        elif job.record["name"] == "Xiaomi 13":
            job.archive = b"not a zip"
        else:
            canned(job)

    farm.host = host
    code, printed = pocketbench.json(*start, "--pool", POOL, "--junit", tmp_path / "junit.xml")
    assert (code, ids(printed)) == (1, ["farm-no-results", "farm-bad-archive"])
    assert "passed. It returned no results" in printed["problems"][0]["message"]
    assert printed["problems"][0]["message"].endswith("cannot get https://s3.example/m")
    assert [row["device"] for row in printed["rows"]] == ["Samsung Galaxy S24"]
    assert [problem.id for problem in history.read(commit="abc123").problems] == ["farm-no-results"]
    report = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("3", "2")
    assert_no_secret(json.dumps(printed))


def test_a_job_that_timed_out_keeps_its_finished_rounds(pocketbench, farm, start):
    def host(job):
        canned(job)
        folder = job.logs / "pocketbench"
        run = run_folder.load(folder)
        run.finished, run.cases[0].state, last = False, "pending", run.cases[0].rounds.pop()
        run_folder.Folder(run, folder).save()
        (folder / run_folder.JOURNAL).write_text(
            json.dumps({"case": 0, "index": 5, "round": last.model_dump()}), "utf-8"
        )
        job.record |= {"result": "STOPPED", "message": "The job timed out."}

    farm.host = host
    code, printed = pocketbench.json(*start, *PIXEL)
    assert (code, [row["rounds"] for row in printed["rows"]]) == (1, [6])
    assert "farm-job-failed" in ids(printed)


def test_a_job_whose_cases_were_all_skipped_is_a_failure(pocketbench, farm, start):
    def host(job):
        canned(job)
        run = run_folder.load(job.logs / "pocketbench")
        run.cases[0].state, run.cases[0].rounds = "skipped", []
        run.cases[0].problems = [Problem("deadline", "skipped", "--resume goes on.")]
        run_folder.Folder(run, job.logs / "pocketbench").save()

    farm.host = host
    code, printed = pocketbench.json(*start, *PIXEL)
    assert (code, ids(printed)) == (1, ["farm-no-results", "deadline"])
    assert "--job-timeout" in printed["problems"][1]["message"]


def test_an_archive_s_stray_entry_is_left_out_with_a_warning(pocketbench, farm, start):
    def host(job):
        canned(job)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.write(job.logs / "pocketbench" / "result.json", "pocketbench/result.json")
            archive.writestr("pocketbench/../../stray", "")
        job.archive = content.getvalue()

    farm.host = host
    code, printed = pocketbench.json(*start, *PIXEL)
    assert (code, len(printed["rows"]), ids(printed)) == (0, 1, ["farm-unsafe-entry"])


def test_the_documented_policy_grants_exactly_the_calls_that_are_made():
    root = Path(__file__).parents[2]
    policy = json.loads(
        re.search(r"```json(.*?)```", (root / "docs/reference/farm.md").read_text("utf-8"), re.DOTALL)[1]
    )
    source = "".join(path.read_text("utf-8") for path in (root / "orchestrator/commands/farm").glob("*.py"))
    calls = re.findall(r'farm\.(?:call|listing)\(\s*"(\w+)"', source)
    assert set(policy["Statement"][0]["Action"]) == {
        f"devicefarm:{c.title().replace('_', '')}" for c in calls
    }


@pytest.mark.parametrize(("able", "outcome"), [("Xiaomi 13", (0, "0")), (None, (2, "1"))])
def test_a_run_fails_only_if_no_phone_can_run_any_case(pocketbench, farm, start, tmp_path, able, outcome):
    def host(job):
        canned(job)
        if job.record["name"] != able:
            run = run_folder.load(job.logs / "pocketbench")
            run.cases[0].state, run.cases[0].rounds = "skipped", []
            run.cases[0].problems = [Problem("backend-unsupported", "skipped", "It has no Vulkan.")]
            run.problems = [Problem("no-case-ran", "error", "No case can run.")]
            run_folder.Folder(run, job.logs / "pocketbench").save()
            job.record["result"] = "FAILED"

    farm.host = host
    code, _ = pocketbench.json(*start, "--pool", POOL, "--junit", tmp_path / "junit.xml")
    assert (code, ElementTree.parse(tmp_path / "junit.xml").getroot().get("failures")) == outcome
