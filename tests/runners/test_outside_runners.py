"""--runner binary and --runner minibench, through `pocketbench run`."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.base.errors import UsageError
from orchestrator.options import Options
from orchestrator.platforms.android.minibench import PACKAGE
from orchestrator.platforms.host.device import HostDevice
from orchestrator.results import run_folder
from orchestrator.runners.binary import BinaryRunner
from orchestrator.runners.binary_args import Template

posix = pytest.mark.skipif(os.name == "nt", reason="the programs are shell scripts")

AWKWARD = "-n 'a  b' \"$(touch x)\" `y` {threads}\n日本語"
TIMINGS = "Inference timings in us: Init: 5685, First inference: 18535, Inference (avg): 2500"
FILES = f"/data/data/{PACKAGE}/files"


def run(*argv, rounds=1):
    done = CliRunner().invoke(
        cli.build(),
        ["run", *map(str, argv), "--rounds", str(rounds), "--no-history", "--format", "json"],
        catch_exceptions=False,
    )
    output = json.loads(done.stdout)
    errors = {p["id"]: p["message"] for p in output["problems"] if p["severity"] != "warning"}
    return done.exit_code, {row["metric"]: row for row in output["rows"]}, errors


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "my 'model' $(x).tflite"
    path.write_bytes(b"weights")
    return path


@pytest.fixture
def program(tmp_path):
    def make(script):
        path = tmp_path / "my bench"
        path.write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        path.chmod(0o755)
        return ["--runner", "binary", "--binary", path]

    return make


def test_a_value_stays_one_argument_and_is_not_read_again():
    template = Template("--prompt={prompt} '{{\"n\": {threads}}}'")
    assert template.fill({"prompt": AWKWARD, "threads": 2}) == [f"--prompt={AWKWARD}", '{"n": 2}']


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"threads": 2}, "--threads. Put {threads}"),
        ({"iter": 5, "wipe_cache": True}, "--iter, --wipe-cache"),
        ({"profile": True}, "--profile"),
        ({"sustained": 5.0}, "--sustained"),
        ({"context_length": 64}, "--context-length"),
        ({"library": (Path(),)}, "--library"),
        ({"args": None}, "--args"),
        ({"args": "-v"}, "no {model}"),
        ({"args": "{model} {tokenizer}"}, "--tokenizer is not given"),
        ({"args": "{model} {model.__class__}"}, "{model.__class__}"),
        ({"args": "{model} {"}, "brace"),
        ({"args": "{model} 'open"}, "quotes"),
        ({"binary": Path("absent")}, "absent is not a file"),
    ],
)
def test_binary_refuses_by_name(model, changes, named):
    options = Options(
        model=str(model), runner="binary", binary=model, args="-m {model}", rounds=3, strict=True
    )
    BinaryRunner(options, HostDevice(), None)
    with pytest.raises(UsageError, match=re.escape(named)):
        BinaryRunner(replace(options, **changes), HostDevice(), None)


@posix
def test_each_round_is_a_process_and_a_sweep_fills_the_placeholder(model, program):
    script = 'echo >>"$1.rounds"; echo metric,value; echo "inference_latency(us),${2}000"'
    code, rows, _ = run(
        model, "-d", "host", *program(script), "--args", "{model} {threads}", "--threads", "2,3", rounds=3
    )
    assert code == 0
    assert len(Path(f"{model}.rounds").read_text()) == 6
    assert (rows["inference_latency(ms)"]["value"], rows["inference_latency(ms)"]["rounds"]) == (3.0, 3)
    assert [case.rounds[0].samples for case in run_folder.load(run_folder.find("latest")).cases] == [
        {"inference_latency(ms)": [2.0]},
        {"inference_latency(ms)": [3.0]},
    ]


def llama_test(prompt):
    return json.dumps({"n_prompt": prompt, "n_gen": 0, "avg_ts": 100.0 * prompt})


@posix
@pytest.mark.parametrize(
    ("script", "problem", "words"),
    [
        (f"echo '{TIMINGS}'; echo out of luck >&2; exit 3", "binary-failed", "out of luck"),
        (f"echo '{TIMINGS}'; kill -9 $$", "binary-failed", "signal 9"),
        ("echo usage: bench", "output-unreadable", "usage: bench"),
        ("echo metric,value; echo tokens/s,0", "measurement-failed", "tokens/s is 0"),
        (f"echo '[{llama_test(8)}'", "output-unreadable", "cut short"),
        (f"echo '[{llama_test(8)},{llama_test(16)}]'", "several-tests", "prompt_tokens"),
    ],
)
def test_a_failure_gives_no_number(model, program, script, problem, words):
    code, rows, errors = run(model, "-d", "host", *program(script), "--args", "{model}")
    assert (code, rows) == (1, {})
    assert words in errors[problem]


@pytest.mark.lab
def test_arguments_reach_a_phone_as_text(phone, model, program):
    script = f'printf %s "$(cat "$1")|$2" >/data/local/tmp/seen; echo "INFO: {TIMINGS}" >&2'
    code, rows, _ = run(
        model, "-d", phone.serial, *program(script), "--args", "{model} {prompt}", "--prompt", AWKWARD
    )
    assert (code, rows["inference_latency(ms)"]["value"]) == (0, 2.5)
    assert phone.path("/data/local/tmp/seen").read_text(encoding="utf-8") == f"weights|{AWKWARD}"


@pytest.mark.lab
def test_a_program_that_hangs_is_killed(phone, model, program):
    code, _, errors = run(
        model, "-d", phone.serial, *program("sleep 987"), "--args", "{model}", "--round-timeout", 1
    )
    assert code == 1
    assert errors["app-hung"].startswith("my bench was killed")
    assert "987" not in phone.run("ps -A -o args")


@pytest.mark.lab
def test_a_program_for_another_processor(phone, model, program):
    argv = program("")
    argv[-1].write_bytes(b"\x7fELF\x02\x01\x01" + bytes(200))
    assert "binary-not-executable" in run(model, "-d", phone.serial, *argv, "--args", "{model}")[2]


@pytest.fixture
def minibench(phone):
    phone.add_app(PACKAGE, Path(__file__).with_name("minibench.sh").read_text(encoding="ascii"))
    stale = [{"benchmarkModel": {}, "metric": "avg_inference_latency(ms)", "actualValue": 999}]
    phone.write(f"{FILES}/benchmark_results.json", json.dumps(stale))
    return ["-d", phone.serial, "--runner", "minibench"]


@pytest.mark.lab
def test_minibench_gives_each_round_its_own_whole_result(phone, minibench, linear_pte):
    phone.write(f"{FILES}/mode", "slow\n")
    code, rows, _ = run(linear_pte, *minibench, "--iter", 7, "--warmup", 0, rounds=2)
    assert code == 0
    (case,) = run_folder.load(run_folder.find("latest")).cases
    assert [entry.samples["inference_latency(ms)"] for entry in case.rounds] == [[1.5], [2.5]]
    assert rows["model_load_time(ms)"]["value"] == 27.25
    assert phone.path(f"{FILES}/launches").read_text().splitlines() == ["7|0||"] * 2
    assert phone.running == []


@pytest.mark.lab
def test_minibench_reports_only_the_llm_pass_of_an_llm(phone, minibench, counting_llm):
    code, rows, _ = run(
        counting_llm.pte, *minibench, "--tokenizer", counting_llm.tokenizer, "--prompt", AWKWARD
    )
    assert code == 0
    del rows["model_size(mb)"]
    assert {metric: row["value"] for metric, row in rows.items()} == {
        "model_load_time(ms)": 3375.5,
        "generate_time(ms)": 8220.25,
        "tokens/s": 12.5,
    }
    assert phone.path(f"{FILES}/launches").read_text(encoding="utf-8") == f"2|0|0.0|{AWKWARD}\n"


@pytest.mark.lab
@pytest.mark.parametrize(
    ("mode", "problems"),
    [("unloadable", {"load-failed"}), ("hang", {"app-hung"}), ("crash", {"app-killed", "app-crashed"})],
)
def test_minibench_never_passes_off_an_old_result(phone, minibench, linear_pte, mode, problems):
    phone.write(f"{FILES}/mode", f"{mode}\n")
    code, rows, errors = run(linear_pte, *minibench, "--round-timeout", 1 if mode == "hang" else 60)
    assert (code, rows, phone.running) == (1, {}, [])
    assert problems & set(errors)


@pytest.mark.lab
def test_minibench_says_what_it_cannot_do(phone, linear_pte):
    argv = [linear_pte, "-d", phone.serial, "--runner", "minibench"]
    for extra, words in ((["--threads", 2], "--threads"), (["--iter", 1], "--iter 1")):
        code, _, errors = run(*argv, *extra)
        assert code == 2
        assert words in errors["option-unsupported"]
    assert "minibench-missing" in run(*argv)[2]
    phone.add_app(PACKAGE, "", debuggable=False)
    assert "not debuggable" in run(*argv)[2]["minibench-unreadable"]


@posix
def test_a_program_that_collapses_at_the_default_thread_count_gets_four(program, model, monkeypatch):
    monkeypatch.setattr(HostDevice, "default_threads", lambda _: 7)
    slow = TIMINGS.replace("2500", "9000")
    binary = program(f'[ $2 -gt 4 ] && echo "{slow}" || echo "{TIMINGS}"')
    code, rows, _ = run(model, "-d", "host", *binary, "--args", "{model} {threads}")
    latency = rows["inference_latency(ms)"]
    assert (code, latency["value"], latency["settings"]["threads"]) == (0, 2.5, 4)
