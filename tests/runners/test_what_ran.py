"""A figure belongs to the very files, settings and runtime that its case names."""

import os

import pytest

from orchestrator import export
from orchestrator.base import installation
from orchestrator.base.errors import DeviceError, PocketbenchError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Reply
from orchestrator.devices import App
from orchestrator.options import Options
from orchestrator.platforms.host import device as host
from orchestrator.platforms.host.app import HostApp
from orchestrator.runners.app import AppRunner
from orchestrator.runners.base import Counts
from orchestrator.runners.conformance import expected
from tests.command import ONE_SHORT_ROUND, pocketbench

posix = pytest.mark.skipif(os.name == "nt", reason="the programs are shell scripts")
FIGURE = "printf 'metric,value\\ninference_latency(ms),5\\n'"


class Worker(App):
    """Answers every job without a runtime, after calling `meanwhile`."""

    build_id, obeys_threads = "worker", True

    def meanwhile(self):
        pass

    def execute(self, job, timeout_s, folder):
        self.meanwhile()
        times = {"load_ns": 10**6, "first_ns": 10**6, "samples_ns": [10**6] * job.iterations}
        threads = job.threads if self.obeys_threads else None
        head = {"version": 1, "job_id": job.id, "build_id": self.build_id, "status": "ok"}
        return Reply(**head, **times, batch=job.batch, threads=threads)


@pytest.fixture
def worker(monkeypatch):
    worker = Worker()
    monkeypatch.setattr(host, "_require_runtime", lambda: None)
    monkeypatch.setattr(host.HostDevice, "app", lambda *_: worker)
    return worker


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.pte").write_bytes((expected.MODELS / "affine.pte").read_bytes())
    return tmp_path / "model.pte"


def runner_of(model, **options):
    options = Options(model=str(model), **options)
    return AppRunner(options, host.HostDevice(), export.obtain(options, Progress()))


def run_program(folder, script, *flags):
    (folder / "m.bin").write_bytes(b"first")
    (folder / "bench").write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
    (folder / "bench").chmod(0o755)
    how = ("--runner", "binary", "--binary", folder / "bench", "--args", "{model}")
    return pocketbench("run", folder / "m.bin", "-d", "host", "--rounds", 3, *how, *flags)


@pytest.mark.parametrize("then_fails", [False, True])
def test_a_model_that_is_replaced_during_a_host_round_gives_no_figure(worker, model, then_fails):
    def replace():
        model.write_bytes(model.read_bytes() + b"more")
        if then_fails:
            raise DeviceError("app-crashed", "It crashed.")

    runner = runner_of(model)
    runner.prepare(Progress())
    assert runner.round(Counts()).reply.samples_ns == [10**6]
    worker.meanwhile = replace
    with pytest.raises(PocketbenchError, match=r"model\.pte changed") as caught:
        runner.round(Counts())
    assert caught.value.id == "file-changed"


def test_a_model_that_is_replaced_before_its_turn_does_not_get_the_old_labels(worker, model):
    runner = runner_of(model)
    model.write_bytes((expected.MODELS / "letters.pte").read_bytes())
    with pytest.raises(PocketbenchError, match=r"model\.pte changed"):
        runner.prepare(Progress())


@posix
@pytest.mark.parametrize("change", ['echo other >"$1"', 'rm "$1"', 'echo "# new" >>"$0"'])
def test_a_program_or_its_model_that_changes_fails_the_case(tmp_path, change):
    ran = run_program(tmp_path, f"{FIGURE}; {change}")
    assert (ran.code, ran.errors, ran.rows) == (1, ["file-changed"], {})


@posix
def test_a_file_that_is_written_again_with_the_same_bytes_has_not_changed(tmp_path):
    ran = run_program(tmp_path, f'{FIGURE}; printf first >"$1"')
    assert (ran.code, ran.rows["inference_latency(ms)"]["rounds"]) == (0, 3)


def skipped(ran):
    return [name for name, problem in ran.problems.items() if problem["severity"] != "warning"]


def test_threads_that_the_runtime_did_not_take_give_no_figure(worker, model):
    worker.obeys_threads = False
    ran = pocketbench("run", model, "-d", "host", "--threads", 2, *ONE_SHORT_ROUND)
    assert (skipped(ran), ran.rows, ran.code) == (["threads-not-applied"], {}, 2)


@posix
@pytest.mark.parametrize("drops", [0, 2])
def test_a_warm_load_is_never_filed_as_a_cold_one(tmp_path, monkeypatch, drops):
    answers = iter([True] * drops + [False])
    monkeypatch.setattr(host.HostDevice, "drop_page_cache", lambda *_: next(answers))
    ran = run_program(tmp_path, FIGURE, "--cold")
    assert skipped(ran) == ["cold-refused"]
    assert ran.rows.get("inference_latency(ms)", {}).get("rounds", 0) <= drops
    assert drops or (ran.rows, ran.code) == ({}, 2)


@posix
def test_a_setting_that_the_device_lacks_is_refused_under_any_runner(tmp_path):
    ran = run_program(tmp_path, FIGURE, "--fixed-performance")
    assert (ran.code, skipped(ran)) == (2, ["fixed-performance-refused"])


def test_advice_is_told_which_settings_the_device_lacks(worker, model):
    assert "fixed_performance" in runner_of(model).prepare(Progress()).refused


def test_the_host_names_the_executorch_that_is_installed_and_not_the_pinned_one(tmp_path, monkeypatch):
    (tmp_path / "version.py").write_text('__version__ = "9.8.7+cpu"', encoding="utf-8")
    monkeypatch.setattr(installation, "executorch_file", lambda name: tmp_path / name)
    assert HostApp().provenance == {"runtime_version": "9.8.7"}
    assert HostApp(program={"module": "another"}).provenance == {}
