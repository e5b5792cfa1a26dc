"""--method on files that are more than one tensor model's forward."""

import os

import numpy as np
import pytest

from orchestrator.base.errors import UsageError
from orchestrator.export import pte
from orchestrator.results import comparison
from tests import models
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.export import handmade

LLM = {"get_max_seq_len": 16}


@pytest.fixture
def file(tmp_path):
    def write(method, **more):
        (path := tmp_path / "model.pte").write_bytes(handmade.program(method=method, **more))
        return path

    return write


def planned(*arguments):
    return pocketbench("run", *arguments, "-d", "host", "--dry-run")


@pytest.mark.parametrize("method", ["lora_forward", "text_decoder", "forward"])
def test_any_method_of_an_llm_needs_no_tokenizer(file, method):
    path = file(method, constants=LLM)
    assert planned(path, "--method", method).code == 0
    refusal = planned(path, "--method", method, "--prompt", "a").problems["option-unsupported"]
    assert "--method times the calls of a tensor model" in refusal["message"]


def test_a_file_without_forward_is_first_asked_for_a_method(file):
    ran = planned(file("lora_forward", constants=LLM))
    assert ran.errors == ["method-missing"]
    assert "it has: lora_forward" in ran.problems["method-missing"]["message"]


@pytest.mark.skipif(os.name == "nt", reason="the program is a shell script")
def test_a_binary_is_asked_for_no_method_and_can_be_given_one(file, tmp_path):
    (program := tmp_path / "runner").write_text(
        f'#!/bin/sh\necho "$2" > {tmp_path}/got\necho metric,value\necho "inference_latency(ms),2"\n'
    )
    program.chmod(0o755)
    binary = ("run", file("kv_forward", constants=LLM), "-d", "host", "--rounds", 1)
    binary += ("--runner", "binary", "--binary", program, "--args")
    assert pocketbench(*binary, "{model}").code == 0
    assert pocketbench(*binary, "{model} {method}", "--method", "its_own").code == 0
    assert (tmp_path / "got").read_text() == "its_own\n"


@pytest.mark.slow
def test_a_multimodal_file_is_told_both_ways():
    message = planned(models.pte("parts")).problems["method-missing"]["message"]
    assert "--image FILE" in message and "--method" in message and "text_decoder" in message
    assert "--audio" not in message


@pytest.mark.slow
def test_each_method_runs_and_decoders_fill_their_cache_from_its_start(tmp_path):
    path = models.pte("parts")
    names = list(pte.read(path).methods)
    ran = pocketbench(
        *("run", path, "-d", "host", "--method", ",".join(names), *ONE_SHORT_ROUND),
        *("--output", "*", "--output-folder", tmp_path),
    )
    timed = [
        row["settings"]["method"] for row in ran.json["rows"] if row["metric"] == "inference_latency(ms)"
    ]
    assert (ran.code, timed) == (0, names)
    for name in ("text_decoder", "by_position"):
        places = np.load(tmp_path / f"case-{names.index(name) + 1}" / "output1.npy")
        assert places.tolist() == list(range(16))


@pytest.mark.slow
def test_two_methods_with_unlike_inputs_are_compared():
    ran = pocketbench(
        "compare",
        models.pte("parts"),
        "-d",
        "host",
        "--method",
        "vision_encoder,text_decoder",
        *ONE_SHORT_ROUND,
    )
    assert ran.code == 0
    assert {one["differences"] for one in ran.json["comparisons"]} == {
        "--method vision_encoder and text_decoder, input dims 1,3,8,8 and 1,16,4;1"
    }


def test_forward_by_name_and_by_default_is_one_method_whose_shapes_must_match():
    a = {"file": "net.pte", "input_dims": "1,4"}
    with pytest.raises(UsageError, match="unequal input shapes"):
        comparison.check_alike(a, a | {"method": "forward", "input_dims": "8,4"}, force=False)
