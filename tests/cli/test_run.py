"""`run` and `compare` with the real runtime on the host."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest

import orchestrator
from orchestrator.results import run_folder
from tests import models
from tests.command import ONE_SHORT_ROUND, pocketbench

pytestmark = pytest.mark.slow

LATENCY = "inference_latency(ms)"


def run(*arguments, **how):
    return pocketbench("run", "-d", "host", *arguments, **how)


def llm(model):
    return (model.pte, "--tokenizer", model.tokenizer)


def test_tensor_model_gives_its_metrics_in_ms_and_is_recorded(linear_pte):
    ran = run(linear_pte, "--rounds", 5, "--iter", 1, "--warmup", 0, "--commit", "abc", "--tag", "night")
    assert list(ran.rows) == [
        "model_load_time(ms)", "first_inference_latency(ms)", LATENCY, "peak_memory(mb)",
        *(() if sys.platform == "win32" else ("unreclaimable_memory(mb)",)), "model_size(mb)",
    ]  # fmt: skip
    raw = sorted(entry.reply.samples_ns[0] for entry in ran.record.cases[0].rounds)
    assert ran.rows[LATENCY]["value"] == pytest.approx(sum(raw[1:4]) / 3 / 1e6)
    stored = pocketbench("history", "export", "--tag", "night")
    assert stored.rows == ran.rows and stored.rows[LATENCY]["commit"] == "abc"


def test_llm_shapes_are_swept_with_real_counts(counting_llm):
    ran = run(*llm(counting_llm), "--prompt-tokens", "8,40", "--max-new-tokens", "5,20", *ONE_SHORT_ROUND)
    rates = [row["settings"] for row in ran.json["rows"] if row["metric"] == "tokens/s"]
    assert {(s["prompt_tokens"], s["generated_tokens"]) for s in rates} == {
        (8, 5),
        (8, 20),
        (40, 5),
        (40, 20),
    }
    assert len({row["series"] for row in ran.json["rows"]}) == len(ran.json["rows"])


def test_early_end_of_text_is_recorded_as_it_was(eos_llm):
    ran = run(*llm(eos_llm), "--prompt", "abc", *ONE_SHORT_ROUND)
    assert ran.rows["tokens/s"]["settings"]["generated_tokens"] == 6
    assert "6 of 64" in ran.problems["stopped-early"]["message"]


@pytest.mark.parametrize(
    "flags",
    [("--max-new-tokens", 1024), ("--prompt", "x" * 1000, "--max-new-tokens", 25), ("--prompt", "x" * 2000)],
)
def test_request_beyond_the_context_is_refused(counting_llm, flags):
    ran = run(*llm(counting_llm), *flags)
    assert (ran.code, ran.errors, ran.rows) == (2, ["context-exceeded"], {})
    assert pocketbench("history", "export").json["problems"] == []


def test_llm_options_leave_a_tensor_model_beside_it_alone(counting_llm, add_pte):
    ran = run(add_pte, *llm(counting_llm), "--max-new-tokens", 4, *ONE_SHORT_ROUND)
    assert ran.code == 0
    assert {row["model"]: "max_new_tokens" in row["series"] for row in ran.json["rows"]} == {
        "add": False,
        "counting": True,
    }
    assert run(add_pte, "--max-new-tokens", 4).code == 2


def test_an_llm_beside_a_checked_model_is_named_as_unchecked(counting_llm, linear_pte):
    check = ("--input-file", models.inputs("linear"), "--reference", models.outputs("linear"))
    ran = run(linear_pte, *llm(counting_llm), "--max-new-tokens", 4, *check, *ONE_SHORT_ROUND)
    assert (ran.code, ran.problems["output-unchecked"]["model"]) == (0, "counting")


def test_nan_fails_but_a_model_with_state_may_change(nan_pte, stateful_pte, random_pte):
    ran = run(nan_pte, stateful_pte, random_pte, "--backend", "portable", *ONE_SHORT_ROUND)
    assert [(p["id"], p["model"]) for p in ran.json["problems"]] == [("output-nan", "nan")]
    assert (ran.code, {row["model"] for row in ran.json["rows"]}) == (1, {"stateful", "random"})


def test_one_bad_model_of_several_is_a_failure_and_alone_is_bad_input(add_pte, tmp_path):
    (tmp_path / "empty.pte").touch()
    both = run(tmp_path / "empty.pte", add_pte, *ONE_SHORT_ROUND)
    assert (both.code, {row["model"] for row in both.json["rows"]}) == (1, {"add"})
    assert run(tmp_path / "empty.pte").code == 2


def test_backend_that_cannot_run_here_is_refused(vulkan_pte):
    ran = run(vulkan_pte)
    assert (ran.code, ran.errors) == (2, ["backend-unsupported"])


def test_two_files_of_one_name_are_two_series(linear_pte, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(linear_pte, tmp_path / folder / "m.pte")
    ran = run(tmp_path / "a/m.pte", tmp_path / "b/m.pte", *ONE_SHORT_ROUND)
    assert {row["model"] for row in ran.json["rows"]} == {"m (a/m.pte)", "m (b/m.pte)"}


def test_calling_threads_give_throughput(linear_pte):
    ran = run(linear_pte, "--calling-threads", 2, *ONE_SHORT_ROUND)
    assert {"inferences/s", LATENCY} <= set(ran.rows)
    assert len(ran.record.cases[0].rounds[0].reply.callers) == 2


def test_unreachable_database_keeps_the_result(add_pte):
    ran = run(add_pte, *ONE_SHORT_ROUND, "--db", "postgresql://me:hunter2@127.0.0.1:1/db")
    assert (ran.code, LATENCY in ran.rows) == (1, True)
    assert "hunter2" not in ran.stdout + ran.stderr + (run_folder.find("latest") / "result.json").read_text(
        "utf-8"
    )
    assert pocketbench("history", "import", run_folder.find("latest")).code == 0


def test_compare_finds_a_much_slower_model_and_exits_3(add_pte, conv_pte):
    arguments = ("compare", add_pte, conv_pte, "-d", "host", "--rounds", 6, "--iter", 9, "--warmup", 1)
    refused = pocketbench(*arguments)
    assert refused.code == 2 and "(1;1 and 1,16,48,48)" in refused.problems["not-comparable"]["message"]
    forced = pocketbench(*arguments, "--force", "--fail-on-regression")
    (headline,) = [found for found in forced.json["comparisons"] if found["metric"] == LATENCY]
    assert (forced.code, headline["verdict"], headline["ratio"] > 1) == (3, "worse", True)


def test_llms_that_generate_unequal_counts_get_no_verdict(counting_llm, eos_llm):
    models = (counting_llm.pte, eos_llm.pte, "--tokenizer", eos_llm.tokenizer)
    ran = pocketbench("compare", *models, "-d", "host", *ONE_SHORT_ROUND)
    assert (ran.code, ran.errors, ran.json["comparisons"]) == (1, ["not-comparable"], [])


def test_saved_runs_are_compared_with_a_warning(linear_pte, altered_linear_pte, add_pte):
    a, b, other = (run(m, *ONE_SHORT_ROUND).json["run_id"] for m in (linear_pte, altered_linear_pte, add_pte))
    ran = pocketbench("compare", a, b)
    assert {found["verdict"] for found in ran.json["comparisons"]} == {"inconclusive"}
    assert {"not-interleaved", "too-few-pairs"} == set(ran.problems)
    assert pocketbench("compare", a, other).code == 2
    wiped = run(linear_pte, *ONE_SHORT_ROUND, "--wipe-cache").json["run_id"]
    assert "--wipe-cache (unset and True)" in pocketbench("compare", a, wiped).stdout
    for format in ("table", "csv", "markdown"):
        assert "inconclusive" in pocketbench("compare", a, b, format=format).stdout


def test_python_api_returns_frames(linear_pte):
    frame = orchestrator.run(linear_pte, device="host", threads=[1, 2], rounds=1, iter=2, warmup=0)
    assert [s["threads"] for s in frame[frame.metric == LATENCY].settings] == [1, 2]
    assert len(orchestrator.read_history(model="linear")) == len(frame)
    assert len(orchestrator.read_results(run_folder.find("latest"))) == len(frame)
    assert orchestrator.check_history().empty
    compared = orchestrator.compare(linear_pte, device="host", threads=(1, 2), rounds=1, iter=2, warmup=0)
    assert set(compared.verdict) == {"inconclusive"}
    with pytest.raises(orchestrator.UsageError, match="Did you mean 'rounds'"):
        orchestrator.run(linear_pte, round=1)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_interrupt_prints_what_was_measured_and_resume_goes_on(add_pte):
    flags = [str(add_pte), "--rounds", "30", "--iter", "2", "--warmup", "0", "--sleep-before-run", "0.05"]
    command = [sys.executable, "-m", "orchestrator", "run", "-d", "host", *flags, "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while not ((folder := run_folder.lookup("latest")) and run_folder.load(folder).cases[0].rounds):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate()
    kept = run_folder.load(folder).cases[0].rounds
    assert (process.returncode, b"Traceback" in stderr) == (130, False)
    assert {row["rounds"] for row in json.loads(stdout)["rows"]} == {len(kept), None}
    resumed = run(*flags, "--resume")
    assert (resumed.code, resumed.json["run_id"], resumed.rows[LATENCY]["rounds"]) == (0, folder.name, 30)
    assert resumed.record.cases[0].rounds[: len(kept)] == kept


def test_dry_run_exits_as_the_run_would():
    assert pocketbench("run", "mv2", "missing.pte", "-d", "host", "--dry-run").code == 1
    assert pocketbench("run", "missing.pte", "-d", "host", "--dry-run").code == 2


def test_dry_run_does_not_write_its_table_over_a_csv(tmp_path):
    out = tmp_path / "results.csv"
    out.write_text("kept", encoding="utf-8")
    assert pocketbench("run", "mv2", "-d", "host", "--dry-run", "-o", out, format=None).code == 2
    assert out.read_text(encoding="utf-8") == "kept"


def test_a_run_that_cannot_begin_replaces_the_last_junit_report(tmp_path):
    report = tmp_path / "junit.xml"
    for words in (("missing.pte", "-d", "host"), ("--suite", "missing.toml")):
        report.write_text("green", encoding="utf-8")
        assert pocketbench("run", *words, "--junit", report).code == 2
        assert 'failures="1"' in report.read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("cat"), reason="`cat` is the benchmark program")
def test_resume_measures_a_finished_case_again_only_if_its_file_has_changed(tmp_path):
    def write(name, milliseconds):
        (tmp_path / name).write_text(f"metric,value\n{LATENCY},{milliseconds}\n", "utf-8")
        return tmp_path / name

    words = [write("a.bin", 10), write("b.bin", 10), "--runner", "binary", "--binary", shutil.which("cat")]
    words += ["--args", "{model}", "--rounds", 2]
    first = run(*words)
    path = run_folder.lookup("latest")
    run_folder.Folder(first.record.model_copy(update={"finished": False}), path).save()
    write("a.bin", 99)
    again = run(*words, "--resume")
    assert again.json["run_id"] == first.json["run_id"]
    assert [row["value"] for row in again.json["rows"] if row["metric"] == LATENCY] == pytest.approx([99, 10])
    assert again.record.cases[1].rounds == first.record.cases[1].rounds


def test_a_run_of_another_commit_is_not_resumed(add_pte):
    first = run(add_pte, *ONE_SHORT_ROUND, "--deadline", 0.001, "--commit", "aaa").json["run_id"]
    again = run(add_pte, *ONE_SHORT_ROUND, "--resume", "--commit", "bbb")
    assert (again.json["run_id"] != first, again.rows[LATENCY]["commit"]) == (True, "bbb")


def test_dry_run_reads_the_prompt_file():
    ran = pocketbench("run", "tiny-llama", "-d", "host", "--prompt-file", "missing.txt", "--dry-run")
    assert (ran.code, ran.errors) == (2, ["bad-prompt"])


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--aar a.aar --aar b.aar", "option-unsupported"),
        ("--apk a.apk --apk b.apk", "not-comparable"),
        ("--quant none,int8", "option-conflict"),
    ],
)
def test_a_flag_that_changes_nothing_gives_no_verdict(linear_pte, flags, problem):
    ran = pocketbench("compare", linear_pte, "-d", "host", *flags.split(), *ONE_SHORT_ROUND)
    assert (ran.code, ran.errors) == (2, [problem])


def test_an_llm_and_a_tensor_model_are_not_comparable(linear_pte, counting_llm):
    models = (linear_pte, counting_llm.pte, "--tokenizer", counting_llm.tokenizer)
    assert pocketbench("compare", *models, "-d", "host").errors == ["not-comparable"]


def test_the_sides_of_one_model_are_told_apart_in_80_columns(linear_pte, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    flags = ("--threads", "1,2", "--rounds", 6, "--iter", 2, "--warmup", 0)
    shown = pocketbench("compare", linear_pte, "-d", "host", *flags, format="table").stdout
    assert "--threads 1 and 2" in shown and "first_inference_latency(ms)" in shown


def test_out_spares_a_model_and_never_keeps_an_older_result(add_pte, tmp_path):
    model, out = shutil.copy(add_pte, tmp_path), tmp_path / "result.json"
    assert run(model, *ONE_SHORT_ROUND, "-o", model).code == 2
    assert run(model, *ONE_SHORT_ROUND, "-o", out).code == 0
    assert run("missing.pte", "-o", out).code == 2
    assert json.loads(out.read_bytes())["rows"] == []


def test_python_api_takes_lists_and_ranges_and_writes_junit(linear_pte, add_pte, tmp_path):
    counts = {"device": "host", "rounds": 1, "iter": 2, "warmup": 0, "threads": range(1, 2)}
    frame = orchestrator.run([linear_pte], model=add_pte, junit=tmp_path / "j.xml", **counts)
    assert set(frame.model) == {"linear", "add"} and 'tests="2"' in (tmp_path / "j.xml").read_text("utf-8")
    with pytest.raises(orchestrator.UsageError, match="not a hint"):
        orchestrator.read_results("x.csv", modle="x")


def test_a_long_run_counts_the_rounds_that_waited_on_disk(add_pte, monkeypatch):
    monkeypatch.setattr(run_folder, "HELD_ROUNDS", 2)
    assert run(add_pte, "--rounds", 7, "--iter", 2, "--warmup", 0).rows[LATENCY]["rounds"] == 7
