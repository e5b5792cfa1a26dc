"""The command line and the API follow the same rules."""

import errno
import os
import shutil

import pytest

import orchestrator
from orchestrator import history, platforms
from orchestrator.commands import outcome
from orchestrator.commands import run as run_command
from orchestrator.history import database
from orchestrator.measure import planning, rack
from orchestrator.results import run_folder
from orchestrator.runners.conformance import expected
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.history.synthetic import stored_run

MODEL = expected.MODELS / "affine.pte"


@pytest.mark.parametrize("name", ["baseline", "sustained", "trace", "junit", "deadline"])
def test_compare_refuses_an_option_of_run(name):
    assert pocketbench("compare", "a.pte", "b.pte", "-d", "host", f"--{name}", 5).code == 2
    with pytest.raises(orchestrator.UsageError, match=f"--{name} is an option of `run` only"):
        orchestrator.compare("a.pte", "b.pte", device="host", **{name: "5"})


@pytest.mark.parametrize(
    "given", [{"model": "nope"}, {"suite": "missing.toml"}, {"model": "mv2", "round": 1}]
)
def test_a_run_of_the_api_that_cannot_begin_replaces_the_last_junit_report(given, tmp_path):
    report = tmp_path / "junit.xml"
    report.write_text("green", encoding="utf-8")
    with pytest.raises(orchestrator.UsageError):
        orchestrator.run(device="host", junit=report, **given)
    assert 'failures="1"' in report.read_text(encoding="utf-8")


def test_the_api_refuses_a_folder_as_the_junit_report(tmp_path):
    with pytest.raises(orchestrator.UsageError, match="is a folder"):
        orchestrator.run("mv2", device="host", junit=tmp_path)


def test_an_interrupted_run_is_reported_as_far_as_it_got(tmp_path):
    def measure():
        raise run_command.Stopped(stored_run(), 143)

    summary = outcome.measured(measure, tmp_path / "junit.xml")
    assert outcome.exit_code(summary) == 143
    assert 'tests="3"' in (tmp_path / "junit.xml").read_text(encoding="utf-8")


def test_a_junit_report_that_cannot_be_written_fails_the_run_and_keeps_its_figures(tmp_path):
    run = stored_run()
    del run.cases[-1]
    (tmp_path / "file").touch()
    summary = outcome.measured(lambda: run, tmp_path / "file" / "junit.xml")
    assert (outcome.exit_code(summary), summary.problems[-1].id) == (1, "host-io")
    assert summary.rows


@pytest.mark.parametrize(
    ("flags", "code", "problem"),
    [(("--deadline", 0.001), 1, "nothing-measured"), (("--runner", "shell"), 2, "no-case-ran")],
)
def test_a_suite_that_measures_nothing_fails(tmp_path, flags, code, problem):
    suite, report = tmp_path / "s.toml", tmp_path / "junit.xml"
    suite.write_text(f"[[benchmark]]\nmodel = '{MODEL}'\ndevice = 'host'", "utf-8")
    ran = pocketbench("run", "--suite", suite, "--junit", report, *flags)
    assert (ran.code, ran.errors) == (code, [problem])
    assert f'<failure type="{problem}"' in report.read_text("utf-8")
    assert pocketbench("run", "--suite", suite, "--dry-run", *flags).code == (2 if code == 2 else 0)


def test_the_api_raises_on_a_failure_and_hands_over_what_was_measured(monkeypatch):
    run = stored_run()
    monkeypatch.setattr(run_command, "run", lambda *_, **__: run)
    with pytest.raises(orchestrator.PocketbenchError, match=run.cases[-1].model) as ran:
        orchestrator.run("mv2", device="host")
    assert (ran.value.id, set(ran.value.rows.model)) == (run.cases[-1].problems[0].id, {"demo-vision"})
    with pytest.raises(orchestrator.PocketbenchError, match="In run B") as compared:
        orchestrator.compare(*[run_folder.save(run)] * 2)
    assert set(compared.value.rows.model_b) == {"demo-vision"}


@pytest.mark.parametrize(
    "words",
    [
        ("run", MODEL, "--junit", "junit.xml"),
        ("run", MODEL, "--strict"),
        ("run", MODEL, "--device-label", "ci"),
        ("run", MODEL, "--require", "model_size<=1"),
        ("run", MODEL, "--strict", "--dry-run"),
        ("compare", MODEL, MODEL, "--fail-on-regression"),
        ("compare", MODEL, MODEL, "--strict"),
        ("overhead", "--mode", "executorch", "--device-label", "ci"),
        ("overhead", "--mode", "executorch", "--strict"),
    ],
)
def test_the_host_never_stands_in_for_a_phone_in_a_job_that_gates(words, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in platforms.PHONES:
        monkeypatch.setattr(platforms.load(name), "discover", list)
    ran = pocketbench(*words, *ONE_SHORT_ROUND)
    assert (ran.code, ran.errors) == (2, ["device-not-found"])


def unreachable(*_, **__):
    raise orchestrator.PocketbenchError("history-unreachable", "The server is down.")


@pytest.mark.parametrize(
    ("db", "problem"),
    [
        ("mysql://host/db", "bad-database"),
        (".", "bad-database"),
        ("notes.txt/history.sqlite", "bad-database"),
        ("notes.txt", "history-damaged"),
    ],
)
def test_a_history_that_can_never_be_used_is_refused_before_the_export(db, problem, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(planning, "export_models")
    (tmp_path / "notes.txt").write_text("This is no database. " * 9, "utf-8")
    for words in (("run", "mv2"), ("run", "mv2", "--dry-run"), ("compare", "mv2", "mv3")):
        ran = pocketbench(*words, "-d", "host", "--db", db)
        assert (ran.code, ran.errors) == (2, [problem])
    assert pocketbench("run", "mv2", "-d", "host", "--db", db, "--no-history", "--dry-run").code == 0


def test_a_history_that_is_out_of_reach_only_warns_before_the_run(tmp_path, monkeypatch):
    (tmp_path / "history").touch()
    monkeypatch.setattr(database, "transaction", unreachable)
    ran = pocketbench("run", "mv2", "-d", "host", "--db", tmp_path / "history", "--dry-run")
    assert (ran.code, ran.problems["history-unreachable"]["severity"]) == (0, "warning")


@pytest.mark.skipif(os.name == "nt", reason="names a pipe by its descriptor")
def test_a_suite_is_read_once_so_it_may_be_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, b"[[benchmark]]\nmodel = 'mv2'")
    os.close(writing)
    ran = pocketbench("run", "--suite", f"/dev/fd/{reading}", "-d", "host", "--dry-run")
    os.close(reading)
    assert [case["model"] for case in ran.json["cases"]] == ["mv2"]


@pytest.mark.parametrize("folder", ["run", "file/run"])
def test_a_run_is_said_to_be_saved_if_it_was_whatever_else_failed(folder, monkeypatch, tmp_path):
    def measure(groups, *_):
        groups[0].cases[0].record.rounds = stored_run().cases[0].rounds
        if folder != "run":
            shutil.rmtree(tmp_path / "file")
            (tmp_path / "file").touch()
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(rack, "measure", measure)
    ran = pocketbench("run", MODEL, "-d", "host", "--run-dir", tmp_path / folder, "--no-history")
    assert (ran.errors, "Saved as run" in ran.stderr) == (["host-io"], folder == "run")


def test_a_run_that_could_not_be_saved_is_not_said_to_be_kept(monkeypatch, tmp_path):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(run_folder.Folder, "save", full)
    monkeypatch.setattr(history, "record", unreachable)
    ran = pocketbench("run", MODEL, "-d", "host", "--run-dir", tmp_path)
    assert (ran.code, ran.errors[0], len(ran.errors)) == (1, "host-disk-full", 2)
    assert "is kept" not in ran.stdout and "could not be saved" in ran.stdout


@pytest.mark.parametrize("version", ["9.8.7", None])
def test_the_result_names_the_executorch_that_ran(version, monkeypatch):
    def measure(groups, *_):
        (case,) = groups[0].cases
        case.record.state, case.record.rounds = "measured", stored_run().cases[0].rounds
        for entry in case.record.rounds:
            entry.reply.runtime_version = version

    monkeypatch.setattr(rack, "measure", measure)
    assert pocketbench("run", MODEL, "-d", "host").record.versions.get("executorch") == version
