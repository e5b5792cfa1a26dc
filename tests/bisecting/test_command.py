"""`pocketbench bisect` as a user types it, on real git repositories."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import orchestrator
from orchestrator import export, history
from orchestrator.base import interrupts, storage
from orchestrator.commands.bisect.candidates import Listed
from orchestrator.history.bisect_command import bisect_command
from orchestrator.results import rounds, run_folder
from orchestrator.results.rows import Row
from tests.bisecting.conftest import Repo
from tests.command import pocketbench
from tests.export import handmade

LATENCY = "inference_latency(ms)"
SIZE = ("--metric", "model_size", "--runner", "binary")
"""A search that needs no round, of a file in any format."""
slow = pytest.mark.slow


def bisect(*arguments, format="json"):
    return pocketbench("bisect", *arguments, format=format)


def pair(ran):
    return ran.json["culprit"]["last_good"], ran.json["culprit"]["first_bad"]


@pytest.fixture
def models(tmp_path, monkeypatch):
    """Makes a list of models that differ in their bytes, and take these times."""
    monkeypatch.chdir(tmp_path)

    def make(*times):
        for number, time in enumerate(times):
            Path(f"m{number}.bin").write_text(f"{time}\n{number}")
        return [f"./m{number}.bin" for number in range(len(times))]

    return make


def test_the_first_slow_model_is_named_as_given_and_nothing_joins_the_history(models, bench):
    ran = bisect(*models(100, 100, "crash", 100, 120), *bench())
    figures = dict.fromkeys(("ratio", "low", "high"), pytest.approx(1.2))
    assert (
        ran.json["culprit"] == {"last_good": "./m3.bin", "first_bad": "./m4.bin", "metric": LATENCY} | figures
    )
    assert (ran.code, ran.json["candidates"], list(ran.problems)) == (0, [], ["candidate-skipped"])
    assert "4 left, after ./m0.bin" in ran.stderr and "to go" in ran.stderr
    assert history.read(None).rows == []


@slow
@pytest.mark.parametrize(
    ("times", "code", "first_line", "problem"),
    [
        ((100, 150, 100), 0, "The ends do not differ.", ""),
        ((100, 100, 80), 1, "The bad end is the better one.", "bad-end-better"),
        ((100, "crash", 120), 1, "The first bad one is one of these 2:", "culprit-hidden"),
        ((100, 110, 140), 0, "A part of the change came with ./m2.bin", "from ./m0.bin to ./m1.bin (+10.0%)"),
        ((100, 110, 121, 133, 146), 1, "The change is spread over several of these 4:", "slowdown-spread"),
        ((100, 100, "crash"), 1, "The search has no answer. 2 are left:", "The bad end, ./m2.bin, cannot"),
    ],
)
def test_the_conclusion_comes_first(models, bench, times, code, first_line, problem):
    ran = bisect(*models(*times), *bench(), format="table")
    assert (ran.code, ran.stdout.splitlines()[0], problem in ran.stderr) == (code, first_line, True)


@slow
def test_a_list_of_binaries_in_markdown(models, bench):
    ran = bisect(*models(100), *bench(1, 2, 2), format="markdown")
    assert ran.stdout.splitlines()[0].endswith("bench1**") and "+100.0%" in ran.stdout


@slow
def test_the_api_gives_the_steps_and_raises_where_the_command_would_fail(models, bench):
    options = {"device": "host", "runner": "binary", "args": "{model}", "binary": bench()[-1], "rounds": 6}
    frame = orchestrator.bisect(*models(100, 120, 120), **options)
    assert (frame.attrs["culprit"]["first_bad"], list(frame.kind)) == (
        "./m1.bin",
        ["ends", "split", "confirm"],
    )
    with pytest.raises(orchestrator.PocketbenchError) as caught:
        orchestrator.bisect(*models(100, "crash", 120), **options)
    assert caught.value.rows.attrs["candidates"] == ["./m1.bin", "./m2.bin"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("a.pte", "Give models from the good one"),
        ("a.pte gone.pte a.pte", "gone.pte is not a file"),
        ("a.pte --aar a.pte --aar gone.aar", "--aar gone.aar is not a file"),
        ("a.pte a.pte a.pte --aar a.pte --aar a.pte", "one for each of the 3"),
        ("a.pte a.pte --threads 1,2", "--threads applies to every candidate"),
        ("a.pte a.pte --rounds 5", "needs 6 rounds"),
        ("a.pte a.pte --metric speed", "Choose from model_load_time"),
        ("a.pte a.pte --threshold nan", "--threshold cannot be"),
        ("a.pte a.pte -o a.pte", "is an input"),
        ("a.pte --good HEAD", "both --good and --bad"),
        ("a.pte --good nowhere --bad HEAD", "--good nowhere names no commit"),
        ("a.pte --good=--all --bad HEAD", "--good --all names no commit"),
        ("a.pte --good HEAD --bad main", "Give two commits"),
        ("a.pte --good HEAD --bad HEAD~", "swap them"),
        ("a.pte --good HEAD~ --bad HEAD --metric model_size", "Neither end holds a.pte"),
    ],
)
def test_bad_input_gets_one_message(repo, words, said):
    repo.commit(), repo.commit()
    Path("a.pte").write_bytes(handmade.program())
    ran = bisect(*words.split())
    (problem,) = ran.json["problems"]
    assert (ran.code, ran.json["culprit"], said in problem["message"]) == (2, None, True)


@slow
def test_commits_are_built_once_in_a_worktree_and_the_checkout_is_untouched(
    repo, bench, tmp_path, monkeypatch
):
    for number, time in enumerate([100, 100, 100, "broken", "silent", 100, 130, 130]):
        repo.commit({"app/time": f"{time}\n{number}", ".gitignore": "*.bin"})
    (repo.path / "app/time").write_text("uncommitted")
    (repo.path / "app/model.bin").write_text("999\nstale")
    (hook := repo.path / ".git/hooks/post-checkout").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    monkeypatch.chdir("app")
    monkeypatch.setenv("GIT_INDEX_FILE", str(repo.path / ".git/index"))  # As in a hook.
    before, log = repo.state(), tmp_path / "built"
    build = f"head -1 time >>{log}; ! grep broken time && {{ grep silent time || cp time model.bin; }}"
    ran = bisect("model.bin", *repo.ends, "--build", build, *bench())
    assert (ran.code, pair(ran)) == (0, tuple(repo.hashes[5:7]))
    said = " ".join(problem["message"] for problem in ran.json["problems"])
    assert "ended with status 1" in said and "--build did not write it" in said
    assert repo.state() == before and not list(storage.cache().glob("bisect/*.worktree"))

    log.unlink()
    assert pair(bisect("model.bin", *repo.ends, "--build", build, *bench())) == pair(ran)
    assert log.read_text().split() == ["broken", "silent"]
    assert pocketbench("clean", "-d", "host").code == 0 and not (storage.cache() / "bisect").exists()


def test_the_size_of_a_committed_model_needs_no_round_and_no_device(repo):
    for text in ["a", "b", "b", "b" * 99, "c" * 99]:
        repo.commit({"m.pte": handmade.program(constants={"note": text})})
    ran = bisect(repo.path / "m.pte", *repo.ends, "--metric", "model_size", "-d", "absent")
    assert (ran.code, pair(ran), ran.json["run_id"]) == (0, tuple(repo.hashes[2:4]), None)
    assert ran.json["culprit"]["metric"] == "model_size(mb)"


@slow
def test_a_merge_is_named_with_the_range_that_searches_its_branch(repo):
    base = repo.commit({"m.bin": "1"})
    repo.git("checkout", "-qb", "side")
    culprit, tip = repo.commit({"m.bin": "22"}), repo.commit()
    repo.git("checkout", "-q", "main")
    trunk = repo.commit({"other": ""})
    assert f"--good {base[:10]}" in bisect("m.bin", "--good", trunk, "--bad", tip, *SIZE).stderr
    repo.git("merge", "-q", "--no-edit", "side")
    merge = repo.git("rev-parse", "HEAD")
    repo.commit()
    ran = bisect("m.bin", *repo.ends, *SIZE)
    assert pair(ran) == (trunk, merge)
    assert (
        pair(bisect("m.bin", *ran.problems["culprit-is-merge"]["message"].split()[-4:], *SIZE))[1] == culprit
    )


@slow
def test_submodules_follow_each_commit_and_a_build_may_write_outside(repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"m.bin": "1"})
    repo.git("submodule", "add", "-q", str(library.path), "lib")
    repo.commit(), repo.commit()
    library.commit({"m.bin": "22"})
    repo.git("submodule", "update", "-q", "--remote")
    repo.commit(), repo.commit()
    repo.git("submodule", "deinit", "-q", "-f", "lib")
    before = repo.state()
    ran = bisect(tmp_path / "m.bin", *repo.ends, "--build", f"cp lib/m.bin {tmp_path}", *SIZE)
    assert (pair(ran), repo.state()) == (tuple(repo.hashes[1:3]), before)


@slow
def test_a_shallow_clone_and_an_lfs_pointer_are_explained(repo, tmp_path, monkeypatch):
    repo.commit({"m.bin": "version https://git-lfs.github.com/spec/v1\n"}), repo.commit()
    assert "Install Git LFS" in bisect("m.bin", *repo.ends, *SIZE).stderr
    repo.git("clone", "-q", "--depth", "1", repo.path.as_uri(), str(tmp_path / "shallow"))
    monkeypatch.chdir(tmp_path / "shallow")
    assert "git fetch --unshallow" in bisect("m.bin", *repo.ends, *SIZE).stderr


@slow
def test_after_ctrl_c_the_same_command_goes_on(repo, bench, tmp_path):
    for number, time in enumerate([100, 100, 100, 130, 130]):
        repo.commit({"time": f"{time}\n{number}"})
    pid = tmp_path / "pid"
    sleep = f"sleep 600 & echo $! >{pid}.new; mv {pid}.new {pid}; wait"
    hang = f"grep -qx 3 time && [ ! -e {pid} ] && {{ {sleep}; }}"
    words = ["m.bin", *repo.ends, "--build", f"{hang}; cp time m.bin", *bench()]
    argv = [sys.executable, "-m", "orchestrator", "bisect", *map(str, words)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not pid.exists():
            interrupts.pause(0.05)
        compiler = psutil.Process(int(pid.read_text()))
        process.send_signal(signal.SIGINT)
        assert (process.wait(), "2 are left" in process.stdout.read()) == (130, True)
    assert not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE
    assert len(repo.git("worktree", "list").splitlines()) == 1
    cut = run_folder.load(run_folder.find("latest"))

    ran = bisect(*words)
    assert (ran.code, ran.json["run_id"], pair(ran)) == (0, cut.run_id, tuple(repo.hashes[2:4]))
    sides = {"ends": 2, "split": 3, "confirm": 2}
    needed = sum(step["rounds"] * sides[step["kind"]] for step in ran.json["steps"])
    assert (len(cut.cases), sum(len(rounds.timed(case)) for case in ran.record.cases)) == (3, needed)
    assert bisect(*words).json["run_id"] != cut.run_id


@slow
def test_the_command_for_a_stored_row_runs(repo, bench):
    program = Path(bench()[-1]).read_text()
    for time in (100, 100, 130):
        repo.commit({"my $(model).bin": f"{time}\n", "tools/bench": program})
        Path("tools/bench").chmod(0o755)
    repo.hashes.pop(0)
    flags = ["--runner", "binary", "--binary", "tools/bench", "--args", "{model} '{threads}'", "--threads", 2]
    assert pocketbench("run", repo.path / "my $(model).bin", "-d", "host", *flags, "--rounds", 1).code == 0
    (row,) = [row for row in history.read(None).rows if row.metric == LATENCY]
    assert str(repo.path.parent) not in str(row.provenance)
    script = f'pocketbench() {{ {shlex.quote(sys.executable)} -m orchestrator "$@"; }}; '
    done = subprocess.run(
        script + bisect_command(row, *repo.hashes), shell=True, capture_output=True, text=True
    )
    assert (done.returncode, repo.hashes[1][:10] in done.stdout.splitlines()[0]) == (0, True)


def test_a_built_model_is_not_taken_for_that_of_every_commit(repo, bench):
    program = Path(bench()[-1]).read_text()
    for _ in range(2):
        repo.commit({".gitignore": "out", "out/m.bin": "100\n", "bench": program})
    flags = ["out/m.bin", *repo.ends, "-d", "host", "--runner", "binary", "--binary", "bench"]
    ran = bisect(*flags)
    assert (ran.code, ran.errors) == (2, ["nothing-to-bisect"])
    assert "Neither end holds out/m.bin," in ran.problems["nothing-to-bisect"]["message"]

    repo.commit({"bench": f"{program}\n"})
    ran = bisect(*flags[:1], *repo.ends, "--binary", "bench", *SIZE)
    assert (ran.code, list(ran.problems)) == (0, ["file-not-bisected"])

    provenance = {"model_argument": "out/m.bin", "binary_argument": "bench"}
    row = Row(series=f"m|||vm|binary|{LATENCY}", metric=LATENCY, value=1, provenance=provenance)
    commands = [bisect_command(row, *repo.hashes[:2], changed) for changed in (False, True)]
    assert ["--build" in command for command in commands] == [False, True]


def test_what_a_row_cannot_tell_is_a_placeholder(repo):
    series = "net|xnnpack|8da4w|R5|app|cold=true|prompt=3fa9|sustained=60|threads=2|tokens/s"
    labels = {"model": "net", "backend": "xnnpack", "quantization": "8da4w", "device": "R5", "runner": "app"}
    row = Row(series=series, metric="tokens/s", value=1, provenance={"aar_sha256": "ab"}, **labels)
    assert bisect_command(row, "a1", "b2") == (
        "pocketbench bisect MODEL --good a1 --bad b2 --build BUILD_COMMAND -d R5 --backend xnnpack "
        "--quant 8da4w --aar AAR --cold --prompt PROMPT --threads 2 --metric tokens/s"
    )


@slow
def test_a_python_model_is_exported_with_the_imports_of_each_commit(repo, monkeypatch):
    pytest.importorskip("executorch")
    net = "import torch, sizes\ndef build(): return torch.nn.Linear(8, sizes.N), (torch.ones(1, 8),)\n"
    repo.commit({"models/net.py": net, "src/sizes.py": "N = 16"}), repo.commit({"src/sizes.py": "N = 64"})
    Path("src/sizes.py").write_text("N = 32")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(repo.path / "src"), *sys.path]))
    with export.one_process():
        ran = bisect("models/net.py:build", *repo.ends, "--metric", "model_size")
        assert (pair(ran), ran.json["culprit"]["ratio"] > 1.2) == (tuple(repo.hashes), True)

        repo.git("rm", "-q", "--cached", "src/sizes.py")
        repo.commit({".gitignore": "sizes.py"})
        assert bisect("models/net.py:build", *repo.ends, "--metric", "model_size").errors == [
            "import-outside-commit"
        ]


@pytest.mark.lab
def test_a_planted_slowdown_is_found_on_a_phone_past_a_commit_that_does_not_build(lab, repo, tmp_path):
    from orchestrator.platforms.android.apk import APPLICATION_ID
    from tests.lab import sdk

    phone = lab.add_phone(call_ms=20)
    lab.cache_app()
    for name, slowdown in (("fast", 1), ("refactored", 1.001), ("slow", 2)):
        sdk.make_aar(tmp_path / f"{name}.aar", slowdown=slowdown)
    for runtime in ("fast", "fast", "fast", "broken", "refactored", "slow", "slow"):
        repo.commit({"runtime": runtime})
    (model := tmp_path / "m.pte").write_bytes(handmade.program())
    build = f"cp {tmp_path}/$(cat runtime).aar out.aar"
    brief = ("--rounds", 6, "--iter", 3, "--warmup", 0, "--threads", 1)
    ran = bisect(model, *repo.ends, "--build", build, "--aar", "out.aar", *brief)
    assert (ran.code, pair(ran)) == (0, tuple(repo.hashes[4:6]))
    assert ran.json["culprit"]["ratio"] == pytest.approx(2, rel=0.3)
    assert repo.hashes[3][:10] in ran.problems["candidate-skipped"]["message"]
    assert [path.name for path in phone.path("/data/app").iterdir()] == [APPLICATION_ID]


@pytest.mark.parametrize(
    ("libraries", "taken"), [(["a", "b,c"], [["a"], ["b", "c"]]), (["a,b"], [["a", "b"], ["a", "b"]])]
)
def test_each_binary_of_a_list_gets_its_own_libraries(libraries, taken):
    listed = Listed(["m.gguf"], {"binary": [sys.executable] * 2, "library": libraries})
    assert [list(map(str, options.library)) for options in listed.asked] == taken
