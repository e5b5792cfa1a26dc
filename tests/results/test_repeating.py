"""The command that each result gives."""

import os
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orchestrator
from orchestrator.measure import case_options
from orchestrator.options import Options
from orchestrator.results import repeating
from orchestrator.results.record import CaseRecord, RunRecord
from tests import models
from tests.command import ONE_SHORT_ROUND, pocketbench

pytestmark = pytest.mark.skipif(os.name == "nt" or not shutil.which("bash"), reason="bash reads the commands")


def words(command):
    done = subprocess.run(["bash", "-c", f"printf '%s\\0' {command}"], capture_output=True, check=True)
    return done.stdout.decode().split("\0")[:-1]


def again(command, *more):
    return pocketbench(*words(command)[1:], *more)


def series(rows):
    return {row["series"] for row in rows}


def command_of(options, **record):
    case = CaseRecord(key="", model="net", options=case_options.stored(options), **record)
    return repeating.of_case(RunRecord(run_id="", time="", cases=[case]), case)


@settings(max_examples=25)
@given(st.lists(st.text("a1 '\"\\$`!*;#~\n\t\x1b\u202eé"), min_size=1))
def test_a_shell_reads_back_each_word(given_words):
    line = repeating.line(given_words)
    assert line.isprintable() and words(line) == given_words


def test_no_secret_of_a_url_is_in_it():
    url = f"https://me:hunter2@example.com/net.pte?X-Amz-Signature=hunter2#sha256={'0' * 64}"
    command = command_of(Options(model=url, tokenizer=url, apk=url, args=f"-u {url}", env=(f"U={url}",)))
    assert "hunter2" not in command
    assert shlex.split(command)[2] == f"https://example.com/net.pte#sha256={'0' * 64}"


@pytest.mark.parametrize(("device", "ending"), [("R5", "-d R5"), ("Pixel", "-d R5 --shard")])
def test_it_names_the_phone_that_ran(device, ending):
    where = {"device": device, "device_name": "Pixel", "provenance": {"serial": "R5"}}
    assert command_of(Options(model="net.pte", device="all"), **where) == f"pocketbench run net.pte {ending}"


@pytest.mark.slow
def test_each_command_of_a_suite_plans_the_series_that_it_measured(tmp_path):
    llm = models.llm("counting")
    for folder in ("a", "it's b"):
        (tmp_path / folder).mkdir()
        shutil.copy(models.pte("add"), tmp_path / folder)
    (suite := tmp_path / "bench.toml").write_text(
        f"""
        [defaults]
        rounds = 1
        iter = 1
        warmup = 0
        [[benchmark]]
        model = ["a/add.pte", "it's b/add.pte"]
        [[benchmark]]
        model = "{models.pte("two_methods")}"
        method = "double"
        wipe_cache = true
        device_label = "my desk"
        [[benchmark]]
        model = "{llm.pte}"
        tokenizer = "{llm.tokenizer}"
        prompt = "-a 'b'\\n$c"
        max_new_tokens = 2
        """
    )
    commands = orchestrator.run(suite=suite, device="host").attrs["commands"]
    assert len(commands) == 4
    for one in commands:
        assert [case["case"] for case in again(one["command"], "--dry-run").json["cases"]] == [one["case"]]


@pytest.mark.slow
def test_the_terminals_command_measures_the_same_series():
    first = ("run", models.pte("add"), "--baseline", models.pte("add"), "-d", "host", *ONE_SHORT_ROUND)
    [command] = pocketbench(*first, format="table").stdout.partition("To repeat it:\n")[2].splitlines()
    measured = series(orchestrator.read_history().to_dict("records"))
    assert series(again(command).json["rows"]) == measured


@pytest.mark.slow
def test_a_comparison_has_one_command():
    files = [models.folder() / f"{name}.ptd" for name in ("foundation", "french")]
    frame = orchestrator.compare(
        models.pte("lora"),
        method=["base_forward", None],
        weights=[files[:1], files],
        threshold=5,
        **{"device": "host", "rounds": 1, "iter": 1, "warmup": 0},
    )
    measured = series(orchestrator.read_history().to_dict("records"))
    ran = again(command := frame.attrs["command"])
    assert "--threshold 5" in command and ran.json["command"] == command
    assert series(ran.json["rows"]) == measured
