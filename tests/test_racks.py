"""Suites on several virtual phones, through the command line."""

import json
import subprocess
import sys
import threading
from collections import Counter
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.results import run_folder
from tests import models

pytestmark = pytest.mark.lab
DEFAULTS = '[defaults]\ndevice = "all"\nrounds = 2\niter = 2\nwarmup = 0\nwait_for_device = 2\n'
LATENCY = "inference_latency(ms)"


@pytest.fixture
def suite(tmp_path):
    def write(*benchmarks):
        tables = [
            "[[benchmark]]\n"
            + "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in keys.items())
            for keys in benchmarks
        ]
        (tmp_path / "suite.toml").write_text(DEFAULTS + "".join(tables), "utf-8")
        return ["run", "--suite", str(tmp_path / "suite.toml"), "--format", "json"]

    return write


def named(*names):
    return [{"model": models.pte("add"), "name": name} for name in names]


def pocketbench(*arguments):
    done = CliRunner().invoke(cli.build(), list(map(str, arguments)), catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout)


def measured(printed):
    return sorted((row["model"], row["device"]) for row in printed["rows"] if row["metric"] == LATENCY)


def problems(printed, severity):
    return sorted(
        (p["id"], p["model"], p["device"]) for p in printed["problems"] if p["severity"] == severity
    )


def launches(phone):
    return sum(call.startswith("am start") for call in phone.calls)


def test_eight_phones_outlast_a_lost_one_a_dropped_one_and_a_failed_export(lab, suite, tmp_path):
    phones = [lab.add_phone(hardware_serial=f"P{n}", call_ms=1) for n in range(8)]
    phones[0].fail("unplug")
    phones[1].at("round", lambda: (phones[1].unplug(), phones[1].plug(new_port=True)), after=1)
    (tmp_path / "bad.py").write_text("def build():\n    raise ValueError('no such layer')\n", "utf-8")
    command = suite(*named("a"), {"model": "bad.py:build"}, *named("b"))

    code, printed = pocketbench(*command, "--wait-for-device", "10", "--junit", tmp_path / "junit.xml")

    assert code == 1
    assert problems(printed, "error") == [
        *(("device-lost", model, "P0") for model in "ab"),
        *(("export-failed", "bad.build", f"P{n}") for n in range(8)),
    ]
    assert measured(printed) == [(model, f"P{n}") for model in "ab" for n in range(1, 8)]
    assert {row["rounds"] for row in printed["rows"] if row["metric"] == LATENCY} == {2}
    assert "no such layer" in json.dumps(printed["problems"])
    assert ("device-reconnected", "a", "P1") in problems(printed, "warning")
    report = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("24", "10")


def test_after_a_kill_resume_completes_the_run_without_repeating_a_round(lab, suite):
    phones = [lab.add_phone(hardware_serial=f"P{n}", call_ms=1) for n in range(8)]
    command = suite(*named("a", "b"))
    dead = threading.Event()
    with subprocess.Popen(
        [sys.executable, "-m", "orchestrator", *command], stdout=subprocess.DEVNULL
    ) as victim:
        phones[0].at("round", lambda: (victim.kill(), dead.set()), after=3)
    assert dead.wait(60)
    [folder] = run_folder.newest_first()
    before = run_folder.load(folder)
    assert not before.finished and 3 <= sum(len(case.rounds) for case in before.cases) < 32
    launched = sum(map(launches, phones))

    code, printed = pocketbench(*command, "--resume")

    assert (code, measured(printed)) == (0, [(model, f"P{n}") for model in "ab" for n in range(8)])
    assert list(run_folder.newest_first()) == [folder]
    after = {case.key: case.rounds for case in run_folder.load(folder).cases}
    assert all(after[case.key][: len(case.rounds)] == case.rounds for case in before.cases)
    assert {len(rounds) for rounds in after.values()} == {2}
    missing = 32 - sum(len(case.rounds) for case in before.cases)
    assert (
        sum(map(launches, phones)) - launched <= missing + 8
    )  # A launch may have been under way at the kill.


def test_phones_of_one_model_share_the_cases_and_take_over_from_a_lost_one(lab, suite):
    kinds = {"A1": "Alpha", "A2": "Alpha", "B1": "Beta"}
    phones = [
        lab.add_phone(model=model, hardware_serial=serial, call_ms=1) for serial, model in kinds.items()
    ]
    phones[0].fail("unplug", after=1)

    code, printed = pocketbench(*suite(*named("a", "b")), "--shard")

    rows = [row for row in printed["rows"] if row["metric"] == LATENCY]
    assert code == 0
    assert sorted((row["model"], row["provenance"]["serial"], row["rounds"]) for row in rows) == [
        (model, serial, 2) for model in "ab" for serial in ("A2", "B1")
    ]
    assert Counter(row["device"].split()[-1] for row in rows) == {"Alpha": 2, "Beta": 2}
    assert not [row for row in rows if row["provenance"]["serial"] in row["series"]]


def test_what_a_phone_cannot_run_is_skipped_and_a_baseline_gets_its_own_series(lab, suite):
    lab.add_phone(hardware_serial="P", call_ms=1)
    command = suite(
        {"model": models.pte("coreml")}, {"model": models.pte("add"), "baseline": models.pte("linear")}
    )
    code, printed = pocketbench(*command)
    assert (code, problems(printed, "skipped")) == (0, [("backend-unsupported", "coreml", "P")])
    [ratio] = [row for row in printed["rows"] if row["metric"] == "speed_vs_baseline(ratio)"]
    assert (ratio["model"], "baseline=linear" in ratio["series"]) == ("add", True)


def test_a_dry_run_names_the_cases_and_leaves_the_phone_alone(lab, suite):
    phone = lab.add_phone(call_ms=1)
    code, printed = pocketbench(*suite(*named("a"), {"model": "mv2", "threads": [1, 2]}), "--dry-run")
    assert (code, [case["model"] for case in printed["cases"]]) == (0, ["a", "mv2", "mv2"])
    assert (phone.pushes, launches(phone), list(run_folder.newest_first())) == ([], 0, [])


def test_what_the_deadline_skips_is_finished_by_resume(lab, suite):
    lab.add_phone(hardware_serial="P", call_ms=1)
    command = suite(*named("a", "b"))
    code, printed = pocketbench(*command, "--deadline", "0.001")
    assert (code, problems(printed, "skipped")) == (1, [("deadline", "a", "P"), ("deadline", "b", "P")])
    code, printed = pocketbench(*command, "--resume")
    assert (code, measured(printed), len(list(run_folder.newest_first()))) == (0, [("a", "P"), ("b", "P")], 1)
