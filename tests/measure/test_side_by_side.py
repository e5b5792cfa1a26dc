"""Exports share the machine's cores and memory, and none outlives the block."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil
import pytest

from orchestrator.base.errors import UsageError
from orchestrator.export import process
from orchestrator.measure import side_by_side
from orchestrator.measure.side_by_side import Job
from orchestrator.platforms.host import memory
from orchestrator.report import live


@pytest.fixture(autouse=True)
def three_cores_and_ten_bytes(monkeypatch):
    monkeypatch.setenv(side_by_side.JOBS, "3")
    monkeypatch.setattr(memory, "available", lambda: 10)


def results(jobs, in_time=lambda: True):
    with side_by_side.running(jobs, in_time) as result:
        return [result(job) for job in jobs]


def test_jobs_that_fit_run_together_each_with_its_own_child():
    together = threading.Barrier(3, timeout=30)

    def work():
        together.wait()
        with process.one_process() as child:
            return child

    with process.one_process() as callers:
        children = results([Job(work, 3) for _ in range(3)])
    assert len(set(children)) == 3
    assert callers in children


def test_the_caller_shares_no_child_with_a_job_and_then_has_its_own_again():
    together = threading.Barrier(2, timeout=30)

    def child_in_use():
        with process.one_process() as child:
            return child

    def work():
        together.wait()
        return child_in_use()

    jobs = [Job(work, 3) for _ in range(2)]
    with process.one_process() as before:
        with side_by_side.running(jobs, lambda: True) as result:
            assert child_in_use() not in [result(job) for job in jobs]
        assert child_in_use() is before


def test_jobs_never_take_more_than_the_memory_unless_one_does_alone():
    running, seen = [], []

    def job(size):
        def work():
            running.append(size)
            time.sleep(0.01)
            seen.append(list(running))
            running.remove(size)
            return size

        return Job(work, size)

    sizes = [6, 6, 4, 50, 1, math.inf, 1]
    assert results([job(size) for size in sizes]) == sizes
    assert all(sum(each) <= 10 or len(each) == 1 for each in seen)


def test_a_killed_export_is_tried_once_more_alone():
    attempts = []

    def killed():
        attempts.append(1)
        raise process.Killed("export-failed", "No memory.")

    with pytest.raises(process.Killed):
        results([Job(lambda: 1, 1), Job(killed, 1)])
    assert len(attempts) == 2


def test_no_job_starts_past_the_deadline():
    assert results([Job(lambda: 1, 1), Job(lambda: 2, 1)], lambda: False) == [None, None]


@pytest.mark.parametrize("text", ["0", "many", "65"])
def test_a_bad_count_is_refused(monkeypatch, text):
    monkeypatch.setenv(side_by_side.JOBS, text)
    with pytest.raises(UsageError, match="from 1 to 64"):
        results([Job(lambda: 1, 1)])


def test_a_line_counts_its_estimate_down():
    progress = live.LiveProgress()
    with progress.task("Exporting") as task:
        (line,) = progress._display.tasks
        assert live._status(line) == "0:00"
        for seconds, words in ((42, "about 45 s left"), (200, "about 3 min left"), (0, "0:00")):
            task.expect(seconds)
            assert live._status(line).endswith(words)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_ctrl_c_leaves_no_child(tmp_path):
    (script := tmp_path / "models.py").write_text("import time\na = b = lambda: time.sleep(600)\n")
    command = [sys.executable, "-m", "orchestrator", "run", f"{script}:a", f"{script}:b", "-d", "host"]
    with subprocess.Popen(command, env=os.environ | {side_by_side.JOBS: "2"}, stderr=subprocess.PIPE) as run:
        try:
            children = []
            while len(children) < 2:
                assert run.poll() is None
                time.sleep(0.05)
                with suppress(psutil.Error):  # Other children, such as git, come and go.
                    every = psutil.Process(run.pid).children()
                    children = [child for child in every if "export.child" in str(child.cmdline())]
            run.send_signal(signal.SIGINT)
            assert b"Traceback" not in run.communicate(timeout=60)[1]
        finally:
            run.kill()
    assert run.returncode == 130
    assert not any(child.is_running() for child in children)
