import json
import shutil
from pathlib import Path

import pytest

from orchestrator.base.protocol import Reply
from orchestrator.commands.microbench import overhead
from orchestrator.report import microbench, terminal
from orchestrator.results import summary
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord
from tests.command import pocketbench

ADDS = 201
PER_OPERATOR, LATENCY = "time_per_operator(ms)", "inference_latency(ms)"
QUICK = ("overhead", "--rounds", "3", "--num_warmup_iters", "5", "--num-iters", "20")
FIVE = [
    ("add_loop", "eager", PER_OPERATOR), ("add_loop", "traced", PER_OPERATOR),
    ("add_loop", "export", PER_OPERATOR), ("add_loop", "portable", PER_OPERATOR),
    ("empty_call", "portable", LATENCY),
]  # fmt: skip


@pytest.fixture(autouse=True)
def shorter_loop(monkeypatch):
    monkeypatch.setattr(overhead, "ADDS", ADDS)


def kinds(rows):
    return [(row["model"], row["backend"], row["metric"]) for row in rows]


def made_up(loop_ns, empty_ns):
    def case(key, times, **fields):
        replies = (Reply(version=1, job_id="", build_id="", status="ok", samples_ns=[ns]) for ns in times)
        rounds = [RoundRecord(time="", turn=turn, reply=reply) for turn, reply in enumerate(replies)]
        return CaseRecord(
            key=key, model=key, runner="app", device_name="Pixel 9 Pro", rounds=rounds, **fields
        )

    loop = case("loop", loop_ns, settings={"operators": 1000}, empty_call=1, reported=[PER_OPERATOR])
    cases = [loop, case("empty", empty_ns, reported=[LATENCY])]
    return summary.summarize(RunRecord(run_id="", time="", cases=cases)).rows


def test_the_fixed_cost_of_each_turn_is_taken_out(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    rows = made_up([45_000, 48_000, 46_000], [5000, 8000, 6000])
    assert [row.value for row in rows] == pytest.approx([40e-6, 6000e-6])
    lines = terminal.render(microbench.overhead(rows)).splitlines()
    assert "an operator  40.00" in lines[2] and "6000" in lines[3] and max(map(len, lines)) <= 80


def test_no_time_per_operator_without_an_empty_call_or_below_it():
    assert made_up([45_000], []) == []
    assert [row.metric for row in made_up([5000], [5001])] == [LATENCY]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--op mul_op", "the only one is add_op"),
        ("--mode eager,jit", "'jit'"),
        ("--benchmark_c2_net --use_throughput_benchmark", "Caffe2 is gone"),
        ("--num-iters 0", "between 1 and"),
        ("--num-iters 2 --iter 3", "--iter takes one value"),
    ],
)
def test_bad_usage_gets_one_message(document, words, said):
    (problem,) = document("overhead", "-d", "host", *words.split(), code=2)["problems"]
    assert said in problem["message"]


@pytest.mark.slow
def test_five_rows_in_turn_with_graphs_that_keep_their_adds(pocketbench):
    result = pocketbench(*QUICK, "-d", "host", "--debug", "--save", "--run-dir", "run", "--format", "json")
    rows = json.loads(result.stdout)["rows"]
    assert kinds(rows) == FIVE and {row["unit"] for row in rows} == {"ms"}
    assert result.stderr.count("aten::add(") == result.stderr.count("aten.add.Tensor(") == ADDS
    assert "prim::profile" not in result.stderr
    assert overhead.instructions(Path("add_loop.pte")) == ["aten::add.out"] * ADDS
    assert Path("add_loop.pt").stat().st_size and Path("add_loop.pt2").stat().st_size
    cases = json.loads(Path("run/result.json").read_bytes())["cases"]
    assert {case["group"] for case in cases} == {0}
    reply = cases[0]["rounds"][0]["reply"]
    assert (len(reply["warmup_ns"]), len(reply["samples_ns"])) == (5, 20)
    assert 1e-5 < rows[0]["value"] < 0.1  # From 10 ns to 100 us: an operator's time, not the loop's.


@pytest.mark.slow
def test_throughput_benchmark_gives_one_mean_a_round_and_a_series_of_its_own(document):
    words = ("--mode", "traced,export", "--eager_mode", "--use-throughput-benchmark", "--run-dir", "run")
    rows = document(*QUICK, *words)["rows"]
    assert kinds(rows) == FIVE[:3] and all("throughput_benchmark=true" in row["series"] for row in rows)
    assert all(1e-5 < row["value"] < 0.1 for row in rows)
    reply = json.loads(Path("run/result.json").read_bytes())["cases"][0]["rounds"][0]["reply"]
    assert (reply["batch"], len(reply["samples_ns"])) == (20, 1)


@pytest.mark.slow
def test_caffe2s_flag_gives_the_executorch_rows(document):
    found = document(*QUICK, "-d", "host", "--benchmark-c2-net")
    assert kinds(found["rows"]) == FIVE[3:] and "caffe2-gone" in [each["id"] for each in found["problems"]]


@pytest.mark.slow
def test_a_graph_that_lost_an_add_is_refused(document, exports, monkeypatch, tmp_path):
    document(*QUICK, "--mode", "export")
    monkeypatch.setenv("POCKETBENCH_CACHE", str(shutil.copytree(exports, tmp_path / "copy")))
    (code,) = (tmp_path / "copy").glob("exports/known/*.txt")
    code.write_bytes(code.read_bytes().replace(b"aten.add.Tensor", b"aten.mul.Tensor", 1))
    found = document(*QUICK, "--mode", "export", code=1)
    assert not found["rows"] and [each["id"] for each in found["problems"]] == ["adds-lost"]


@pytest.mark.slow
@pytest.mark.lab
def test_on_a_phone_only_the_executorch_rows_are_the_phones(phone, pocketbench):
    # A virtual phone's calls cross a socket, whose jitter may hide the adds. So either exit code will do.
    pocketbench(*QUICK, "-d", phone.serial, "--mode", "eager,executorch", "--run-dir", "run", code=None)
    eager, loop, empty = json.loads(Path("run/result.json").read_bytes())["cases"]
    assert {case["state"] for case in (eager, loop, empty)} == {"measured"} and loop["empty_call"] == 2
    assert eager["device_name"] == "host" != loop["device_name"] == empty["device_name"]
    assert "Only ExecuTorch" in pocketbench("overhead", "--eager-mode", "-d", phone.serial, code=2).stderr


@pytest.mark.slow
def test_pytorch_itself_honours_a_launch_hold():
    counts = ("--rounds", 1, "--iter", 1, "--warmup", 0)
    ran = pocketbench("overhead", "--mode", "eager", "-d", "host", *counts, "--launch-hold", 0.2)
    assert ran.code == 0
    assert {row["provenance"]["launch_hold_s"] for row in ran.json["rows"]} == {"0.2"}
