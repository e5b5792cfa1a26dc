"""The worker's life and death, with the real runtime."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from orchestrator import parse
from orchestrator.base import interrupts
from orchestrator.base.errors import DeviceError
from orchestrator.base.progress import Progress
from orchestrator.base.protocol import Job
from orchestrator.options import Options
from orchestrator.platforms.host import processes
from orchestrator.platforms.host.app import HostApp
from orchestrator.platforms.host.device import HostDevice
from orchestrator.runners.conformance import CHECKS, expected, llms, open_bench
from tests.export import handmade

psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.slow
forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
LONG_NS = parse.ns(300)


@pytest.fixture
def bench():
    with open_bench(HostDevice(), Options(), Progress()) as opened:
        yield opened


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def workers():
    return psutil.Process(processes.SERVER.pid).children()


def loaded_workers(count=1):
    """The workers, once each has mapped its model."""

    def loaded():
        found = [w for w in workers() if ".pte" in Path(f"/proc/{w.pid}/maps").read_text(encoding="utf-8")]
        return len(found) == count and found

    return until(loaded)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_native_abort_is_explained_from_the_log_and_nothing_reaches_the_terminal(bench, capfd):
    bench.ok(llms.job(bench, "a", 5))
    with pytest.raises(DeviceError) as caught:
        bench.execute(bench.affine(model=bench.file("noise.pte", np.random.default_rng(0).bytes(4096))))
    assert caught.value.id == "app-crashed"
    assert "SIGABRT" in caught.value.message
    assert capfd.readouterr() == ("", "")


def test_a_failure_quotes_the_runtime(bench):
    content = (expected.MODELS / "letters.pte").read_bytes().replace(b"aten::abs", b"aten::zzz")
    job = llms.job(bench, "a", 5, iterations=0).model_copy(update={"model": bench.file("x.pte", content)})
    assert "aten::zzz" in bench.failure(job, "load", code=0x14).message


def test_jobs_that_the_binding_cannot_do_are_refused(bench):
    assert "--load-mode" in bench.failure(llms.job(bench, "a", 5, load_mode="file"), "job").message
    assert "--calling-threads" in bench.failure(llms.job(bench, "a", 5, calling_threads=2), "job").message
    short = bench.tensor(np.ones(7, np.float32)).model_copy(update={"shape": [2, 4]})
    assert "takes 32 bytes, not 28" in bench.failure(bench.affine(inputs=[short]), "job").message


def test_a_prompt_longer_than_the_context_is_an_error(bench):
    assert "max_context_len" in bench.failure(llms.job(bench, "a" * 50, 5), "run").message


def test_a_split_character_is_put_together(bench):
    assert bench.ok(llms.job(bench, "!", 3)).generations[0].text == "éa"


def test_peak_memory_leaves_out_the_interpreter(bench):
    assert 0 < parse.mb(bench.ok(bench.affine()).peak_memory_bytes) < 50


@forks
@pytest.mark.parametrize(("mode", "locked"), [(None, False), ("mlock", True)])
def test_only_mlock_locks(bench, mode, locked):
    with ThreadPoolExecutor() as pool:
        round_ = pool.submit(bench.execute, bench.counter(load_mode=mode, sleep_before_run_ns=LONG_NS))
        [worker] = loaded_workers()
        until(lambda: worker.status() == psutil.STATUS_SLEEPING)
        status = Path(f"/proc/{worker.pid}/status").read_text(encoding="utf-8")
        worker.kill()
        assert round_.exception().id == "app-killed"
    assert (status.split("VmLck:")[1].split()[0] != "0") == locked


@forks
def test_calling_threads_are_processes_so_stopping_one_does_not_stop_the_other(bench):
    job = bench.counter(calling_threads=2, iterations=10**9, batch=1000)
    with ThreadPoolExecutor() as pool:
        round_ = pool.submit(bench.execute, job)
        first, second = loaded_workers(2)
        until(lambda: min(first.cpu_times().user, second.cpu_times().user) > 0.1)
        first.suspend()
        before = second.cpu_times().user
        until(lambda: second.cpu_times().user > before + 0.1)
        first.kill()
        second.kill()
        assert round_.exception().id == "app-killed"
    assert workers() == []


@forks
def test_ctrl_c_ends_the_worker(bench):
    def press():
        loaded_workers()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with interrupts.handling(), ThreadPoolExecutor() as pool, pytest.raises(interrupts.Interrupted):
        pool.submit(press)
        bench.execute(bench.counter(iterations=10**9))
    assert workers() == []


@forks
def test_rounds_share_one_server_and_leak_nothing(bench):
    server, me = psutil.Process(processes.SERVER.pid), psutil.Process()
    bench.ok(Job(kind="probe"))
    before = me.num_fds(), server.num_fds(), threading.active_count()
    with ThreadPoolExecutor(3) as pool:
        apps = [HostDevice().app(Options(), Progress()) for _ in range(6)]
        replies = pool.map(lambda app: app.execute(Job(kind="probe"), 120, bench.folder), apps)
        assert [reply.status for reply in replies] == ["ok"] * 6
    assert (me.num_fds(), server.num_fds(), threading.active_count()) == before
    assert processes.SERVER.pid == server.pid


@forks
def test_a_dead_server_takes_its_worker_along_and_is_replaced(bench):
    with ThreadPoolExecutor() as pool:
        round_ = pool.submit(bench.execute, bench.counter(sleep_before_run_ns=LONG_NS))
        [worker] = loaded_workers()
        os.kill(processes.SERVER.pid, signal.SIGKILL)
        assert "fork server died" in round_.exception().message
    until(lambda: gone(worker))
    assert bench.ok(bench.counter()).samples_ns


SCRIPT = """
import sys
from orchestrator.runners.conformance import open_bench
from orchestrator.options import Options
from orchestrator.platforms.host import app, device, processes
from orchestrator.base.progress import Progress

print("main", flush=True)
if sys.argv[1] == "spawn":
    app.Forked = lambda: processes.Spawned()
    app.HostApp.warm = lambda self: None
with open_bench(device.HostDevice(), Options(), Progress()) as bench:
    bench.execute(bench.counter(iterations=10**9))
"""


@forks
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_die_with_a_killed_script_and_never_import_it(tmp_path, start):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts" / "unguarded.py").write_text(SCRIPT, encoding="utf-8")
    (tmp_path / "torch.py").write_text("raise SystemExit('shadowed')", encoding="utf-8")
    command = [sys.executable, "scripts/unguarded.py", start]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, env=environment) as script:
        try:
            until(lambda: list(tmp_path.glob("pocketbench-*/0/log")))
            family = script.children(recursive=True)
        finally:
            script.kill()
        assert script.stdout.read() == b"main\n"
    assert family
    until(lambda: all(map(gone, family)))


@pytest.mark.parametrize("check", ["outputs", "calling-threads", "llm-tokens"])
def test_a_spawned_worker_conforms(bench, check):
    bench.app = HostApp(processes.Spawned)
    assert CHECKS[check](bench)


@pytest.fixture
def new_server(monkeypatch):
    """A fork server that starts in this test's environment."""
    monkeypatch.setattr(processes, "SERVER", processes.Server())
    yield
    processes.SERVER.stop()


@forks
def test_another_release_runs_through_the_public_binding(new_server, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(handmade.other_pin(tmp_path)), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with open_bench(HostDevice(), Options(), Progress()) as bench:
        for check in ("outputs", "threads", "external-weights", "llm-tokens"):
            assert CHECKS[check](bench)
    log = processes.SERVER._running[2]
    log.seek(0)
    assert b"executorch.exir" in log.read()  # Only the public wrapper imports the exporter.


REFUSES_BEFORE_LOADING = """
import sys
from executorch.extension.llm import runner

class TextLLMRunner(runner.TextLLMRunner):
    def generate(self, prompt, *others):
        if not prompt:
            print("Empty prompt requires a prior prefill() call", file=sys.stderr)
            raise RuntimeError("Generation failed")
        super().generate(prompt, *others)

runner.TextLLMRunner = TextLLMRunner
"""


@forks
def test_an_llm_that_is_not_loaded_inside_the_timer_gives_no_times(new_server, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(REFUSES_BEFORE_LOADING, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with open_bench(HostDevice(), Options(), Progress()) as bench:
        for iterations in (0, 1):
            reply = bench.execute(llms.job(bench, "abc", 3, iterations=iterations))
            assert (reply.status, reply.load_ns, reply.generations) == ("error", None, [])
            assert "did not load the LLM while the load was timed" in reply.error.message


@pytest.mark.parametrize("start", [processes.Spawned, pytest.param(processes.Forked, marks=forks)])
def test_a_runtime_that_cannot_be_imported_is_named(monkeypatch, tmp_path, start):
    (tmp_path / "torch.py").write_text("raise ImportError('libtorch.so is damaged')", encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(processes, "SERVER", processes.Server())
    with pytest.raises(DeviceError, match=r"libtorch\.so is damaged.*pip install") as caught:
        HostApp(start).execute(Job(kind="probe"), 120, tmp_path)
    processes.SERVER.stop()
    assert caught.value.id == "runtime-broken"
