"""`tune` as a user types it."""

import os
import shlex
import shutil

import pytest

import orchestrator
from orchestrator import export
from orchestrator.commands.tune import candidates, screening
from orchestrator.devices import DeviceInfo
from orchestrator.options import limits
from orchestrator.results.statistics import Estimate
from tests import models, simulated
from tests.command import pocketbench

LATENCY, KL = "inference_latency(ms)", "kl_divergence(nats)"
SHORT = ("--rounds", 2, "--iter", 2, "--warmup", 0)

# A stand-in for another tool's benchmark. Its "model" is a text that holds the microseconds to report.
BENCH = """#!/bin/sh
read -r us <"$1"
[ "$us" = crash ] && exit 9
echo "Inference timings in us: Init: 5685, First inference: 18535, Inference (avg): $us"
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Makes ready files, and returns them with the flags that run them on the host."""
    if os.name == "nt":
        pytest.skip("the program is a shell script")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bench").write_text(BENCH)
    (tmp_path / "bench").chmod(0o755)

    def make(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        flags = [
            "-d",
            "host",
            "--runner",
            "binary",
            "--binary",
            "./bench",
            "--args",
            "{model}",
            "--rounds",
            3,
        ]
        return [*contents, *flags]

    return make


def by_model(ran):
    return {choice["model"]: choice for choice in ran.json["choices"]}


def series_of(command, *more):
    ran = pocketbench(*shlex.split(command)[1:], "--rounds", 1, *more)
    assert ran.code == 0, ran.stdout
    return {row["series"] for row in ran.json["rows"]}


def best_series(ran):
    (best,) = [choice for choice in ran.json["choices"] if choice["status"] == "best"]
    return best, {row["series"] for row in ran.json["rows"] if row["series"].startswith(best["case"] + "|")}


@pytest.mark.slow
def test_ready_files_compete_and_the_command_measures_the_winner(files):
    ran = pocketbench("tune", *files({"old/m.bin": 9000, "it's $(new)/m.bin": 5000, "bad.bin": "crash"}))

    assert ran.code == 0
    assert [choice["status"] for choice in ran.json["choices"]] == ["best", "slower", "failed"]
    assert {"device", "model", "backend", "quantization", "settings", "command"} < ran.json["choices"][
        0
    ].keys()
    assert ran.json["choices"][1]["against_best"]["value"] == pytest.approx(1.8)
    best, series = best_series(ran)
    assert "new" in best["model"]
    stored = pocketbench("history", "show").json["rows"]
    assert [(row["model"], row["rounds"]) for row in stored if row["metric"] == LATENCY] == [
        (best["model"], 3)
    ]
    assert series_of(best["command"]) == series


@pytest.mark.slow
def test_a_limit_that_none_meets_is_exit_3_and_raises_in_python(files):
    words = files({"a.bin": 9000, "b.bin": 5000})
    ran = pocketbench("tune", *words, "--require", "inference_latency<=4", format="table")

    assert ran.code == 3
    assert "b: inference_latency(ms) is 5 in the race, which breaks the limit <=4." in ran.stdout
    options = {"device": "host", "runner": "binary", "binary": "./bench", "args": "{model}", "rounds": 2}
    with pytest.raises(orchestrator.PocketbenchError, match="No candidate") as raised:
        orchestrator.tune("a.bin", "b.bin", require="inference_latency<=4", **options)
    assert list(raised.value.rows.status) == ["over-limit"] * 2
    assert list(orchestrator.tune("a.bin", "b.bin", **options).model) == ["b", "a"]


@pytest.mark.slow
def test_a_search_that_is_interrupted_resumes(files, tmp_path):
    words = files({"a.bin": 9000, "b.bin": 5000})
    count = shlex.quote(str(tmp_path / "count"))
    stopper = f'\necho >>{count}; [ "$(wc -l <{count})" -eq 6 ] && kill -INT {os.getpid()} && sleep 9\nread'
    (tmp_path / "bench").write_text(BENCH.replace("\nread", stopper))

    assert pocketbench("tune", *words).code == 130
    ran = pocketbench("tune", *words, "--resume")
    assert (ran.code, by_model(ran)["b"]["status"]) == (0, "best")
    assert len((tmp_path / "count").read_text()) == 2 * 2 + 3 + 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"optimize": "sped"}, "no metric is named 'sped'"),
        ({"require": "kl_div<=1"}, "Did you mean 'kl_divergence'"),
        ({"optimize": "inference_latency"}, "needs a model that is no LLM"),
        ({"quality_text": "empty.txt"}, "empty.txt"),
        ({"calibration": "empty.txt"}, "empty.txt"),
        ({"calibration": "empty.txt", "quant": "int8"}, "no effect on any candidate"),
        ({"sustained": 5}, "not an option of `tune`"),
    ],
)
def test_bad_input_is_refused_before_any_export(flags, cause, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.txt").touch()
    monkeypatch.setattr(export, "obtain", lambda *given: pytest.fail("It exported."))

    with pytest.raises(orchestrator.UsageError, match=cause):
        orchestrator.tune("tiny-llama", device="host", **flags)


@pytest.mark.slow
def test_the_plan_leaves_out_what_is_hopeless_unless_it_is_listed():
    def steps(*flags):
        words = (
            "tune",
            "tiny-llama",
            "-d",
            "host",
            "--threads",
            1,
            "--dry-run",
            "--require",
            "model_size<=0.4",
        )
        plan = pocketbench(*words, *flags).json["plan"]
        assert plan["export_s"] > 0 < plan["rounds_s"]
        return {(step["backend"], step["quantization"]): step["action"] for step in plan["steps"]}

    found = steps()
    assert {backend for backend, _ in found} == {"xnnpack"}
    assert (found["xnnpack", "none"], found["xnnpack", "8da4w"]) == ("leave out", "export")
    assert steps("--backend", "portable", "--quant", "none") == {("portable", "none"): "export"}


@pytest.mark.parametrize(
    ("slow", "fast", "counts"), [(4, 4, [1, 2, 4]), (0, 8, [1, 2, 4, 6, 7, 8]), (6, 2, [1, 2, 4])]
)
def test_thread_counts_follow_the_cores(slow, fast, counts):
    phone = simulated.SimulatedDevice()
    phone.info = DeviceInfo(id="a", platform="android", name="a", identity="a")
    levels = {
        "hw.nperflevels": "2",
        "hw.perflevel0.physicalcpu": str(fast),
        "hw.perflevel1.physicalcpu": str(slow),
    }
    phone.cpu_snapshot = lambda: {"props": levels}
    phone.default_threads = lambda: min(fast, slow + fast - 1)

    assert candidates.thread_counts(phone) == counts


@pytest.mark.parametrize(
    ("limit", "figure", "dropped"),
    [
        ("kl_divergence<=0.1", (0.36, 0.25, 0.47), True),
        ("kl_divergence<=0.1", (0.36, 0.05, 0.67), False),
        ("kl_divergence<=0.1", (0.13, 0.12, 0.14), False),
        ("kl_divergence<=0.1", (0.36, None, None), False),
        ("top1_agreement>=0.9", (0.66, 0.6, 0.72), True),
        ("top1_agreement>=0.9", (0.88, 0.87, 0.89), False),
    ],
)
def test_the_host_drops_only_what_is_clearly_over_the_limit(limit, figure, dropped):
    assert screening.far_over(Estimate(*figure, "mean", 4), limits.parse(limit)) == dropped


@pytest.mark.lab
def test_ready_files_on_a_phone(phone, tmp_path):
    phone.set(call_ms=5, collapse_above=2)
    small = shutil.copy(models.pte("add"), tmp_path / "small.pte")
    limit = f"model_size<={1.5 * small.stat().st_size / 2**20}"
    phone.fail("crash")
    ran = pocketbench("tune", small, models.pte("conv"), "--threads", "1,2,4", "--require", limit, *SHORT)

    found = [(choice["model"], choice["status"]) for choice in ran.json["choices"]]
    assert ran.code == 0
    assert found[0] == ("small", "best")
    assert (found.count(("conv", "over-limit")), found.count(("small", "failed"))) == (3, 1)
    assert not [name for name in phone.files() if "conv" in str(name)]
    best, series = best_series(ran)
    assert best["settings"]["threads"] < 4
    assert series_of(best["command"], "--iter", 2, "--warmup", 0) == series


@pytest.mark.lab
@pytest.mark.timeout(3600)
@pytest.mark.skipif(not os.environ.get("POCKETBENCH_LONG_TESTS"), reason="it exports an LLM three times")
def test_an_llm_from_end_to_end_on_a_phone(phone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    listed = ("--backend", "xnnpack", "--quant", "none,int8,8da4w", "--threads", "1,2", "--max-new-tokens", 8)
    with export.one_process():
        ran = pocketbench("tune", "tiny-llama", *listed, "--require", "kl_divergence<=0.005", *SHORT)
        best, series = best_series(ran)
        assert pocketbench(*shlex.split(best["export_command"])[1:]).code == 0

    assert ran.code == 0
    assert (tmp_path / f"tiny-llama-xnnpack-{best['quantization']}.pte").is_file()
    for choice in ran.json["choices"]:
        pruned, figure = choice["quantization"] == "8da4w", choice["figures"][KL]
        assert (choice["status"] == "over-limit", figure["value"] > 0.005) == (pruned, pruned)
        assert figure["source"] == ("host" if pruned else "measured")
    assert {row["metric"] for row in ran.json["rows"] if row["quantization"] == "8da4w"} == {"model_size(mb)"}
    assert series_of(best["command"]) == series
