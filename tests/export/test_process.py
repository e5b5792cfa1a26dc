"""The child's end, and the cache under interruption and contention."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest
from filelock import FileLock

from orchestrator import export
from orchestrator.base import digests, storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.progress import Progress, Task
from orchestrator.export import cache
from orchestrator.options import Options

SAMPLES = Path(__file__).with_name("sample_models.py")


def make(key, log):
    with cache.claimed(key, Task(), "") as draft:
        if entry := cache.find(key):
            return entry
        log.append(key)
        (draft / "a.pte").write_bytes(b"whole")
        return cache.publish(key, cache.Entry(draft / "a.pte", {}, ()))


def test_concurrent_exports_of_one_key_make_it_once():
    log = []
    with ThreadPoolExecutor(3) as pool:
        made = list(pool.map(make, ["key"] * 3, [log] * 3))
    assert log == ["key"]
    assert {entry.pte.read_bytes() for entry in made} == {b"whole"}


def test_an_export_that_is_damaged_in_the_cache_is_made_again():
    log = []
    path = make("key", log).pte
    assert digests.known(path), "finding a sound entry need not read its files"
    path.write_bytes(b"wh\0le")
    assert (make("key", log).pte.read_bytes(), log) == (b"whole", ["key", "key"])


def test_an_interrupted_export_leaves_nothing():
    with pytest.raises(KeyboardInterrupt), cache.claimed("key", Task(), "") as draft:
        (draft / "a.pte").write_bytes(b"half")
        assert cache.find("key") is None
        raise KeyboardInterrupt
    assert not list((storage.cache() / "exports").iterdir())
    assert make("key", []).pte.is_file()


@pytest.mark.slow
def test_an_abort_is_a_failed_export():
    with pytest.raises(
        PocketbenchError, match=r"while running sample_models\.py:aborting: the process"
    ) as failure:
        export.obtain(Options(model=f"{SAMPLES}:aborting"), Progress())
    assert failure.value.id == "export-failed"


@pytest.mark.slow
def test_the_child_dies_with_its_parent(tmp_path):
    script = (
        "import sys; from orchestrator import export, options; from orchestrator.base import progress;"
        "export.obtain(options.Options(model=sys.argv[1]), progress.Progress(), {'folder': sys.argv[2]})"
    )
    with subprocess.Popen([sys.executable, "-c", script, f"{SAMPLES}:hanging", tmp_path]) as parent:
        while not (tmp_path / "started").exists():
            assert parent.poll() is None
            time.sleep(0.05)
        parent.kill()
    with FileLock(tmp_path / "alive").acquire(timeout=60) as lock:
        assert lock.is_locked


@pytest.mark.slow
def test_an_export_finds_flatc_under_the_name_that_the_windows_wheel_gives_it(tmp_path, monkeypatch):
    # ExecuTorch is a namespace package, so this one folder can stand in front of the real one.
    real = Path(find_spec("executorch").submodule_search_locations[0], "data", "bin")
    (programs := tmp_path / "executorch" / "data" / "bin").mkdir(parents=True)
    shutil.copy(real / "__init__.py", programs)
    shutil.copy(next(real.glob("flatc*")), programs / "flatc.exe")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("FLATC_EXECUTABLE", raising=False)
    # As under pipx or `make demo`, the environment's own scripts are not on the PATH.
    folders = [folder for folder in os.get_exec_path() if not shutil.which("flatc", path=folder)]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    assert export.obtain(Options(model=f"{SAMPLES}:mlp"), Progress()).program.backends == ("xnnpack",)
