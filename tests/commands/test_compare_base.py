"""Which of a base's files `compare-base` sets against the change's."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from orchestrator.commands import compare_base
from orchestrator.options import validation
from tests import checkouts, models
from tests.command import ONE_SHORT_ROUND, pocketbench
from tests.quality import saved

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    for side in ("base", "change"):
        (tmp_path / side).mkdir()
        shutil.copy(models.pte("linear"), tmp_path / side / "v1.pte")
    shutil.copy(models.pte("altered_linear"), tmp_path / "change" / "v2.pte")
    checkouts.isolate(monkeypatch, tmp_path / "change")


def compare(*flags):
    return pocketbench("compare-base", "../base", *ONE_SHORT_ROUND, *flags)


def verdicts(ran):
    return ran.code, {
        case["name"]: (case["verdict"], bool(case["comparisons"])) for case in ran.json["cases"]
    }


def test_a_new_model_and_an_unchanged_one_pass_and_need_no_phone():
    ran = compare("--model", "v1.pte", "--model", "v2.pte", "-d", "no-such-phone")
    assert verdicts(ran) == (0, {"v1": ("unchanged", False), "v2": ("new", False)})
    assert "It has no v2.pte" in ran.problems["no-base"]["message"]


def test_a_benchmark_that_the_change_points_at_another_file_is_compared_with_the_old_one():
    for suite, model in (("../base/s.toml", "v1.pte"), ("s.toml", "v2.pte")):
        Path(suite).write_text(f'[[benchmark]]\nname = "net"\nmodel = "{model}"\nbaseline = "mv2"', "utf-8")
    assert verdicts(compare("--suite", "s.toml", "-d", "host")) == (0, {"net": ("inconclusive", True)})
    assert verdicts(compare("--suite", "s.toml", "-d", "no-such-phone")) == (1, {"net": ("failed", False)})


@pytest.mark.lab
def test_a_change_to_a_library_alone_is_measured_with_each_sides_own(phone, tmp_path):
    """The program prints the time that its library holds."""
    for side, milliseconds in (("base", 10), ("change", 20)):
        log = f"metric,value\ninference_latency(ms),{milliseconds}\n"
        (tmp_path / side / "libtime.so").write_text(log, "utf-8")
        program = tmp_path / side / "bench"
        program.write_text('#!/system/bin/sh\ncat "${LD_LIBRARY_PATH%%:*}/libtime.so"\n', "utf-8")
        program.chmod(0o755)
    own = ("--runner", "binary", "--binary", "bench", "--args", "{model}", "--library", "libtime.so")
    flags = ("--model", "v1.pte", *own, "-d", "android", "--rounds", 6, "--fail-on-regression")
    ran = pocketbench("compare-base", "../base", *flags)
    assert (ran.code, [case["verdict"] for case in ran.json["cases"]]) == (3, ["slower"])


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [("os.kill(os.getpid(), 9)", (1, "failed")), ("raise ValueError('a bug')", (0, "new"))],
)
def test_only_a_fault_of_the_base_itself_makes_a_model_new(tmp_path, fault, outcome):
    sound = "return torch.nn.ReLU(), (torch.ones(2),)"
    for side, body in (("base", fault), ("change", sound)):
        (tmp_path / side / "net.py").write_text(f"import os, torch\ndef build():\n    {body}\n", "utf-8")
    ran = compare("--model", "net.py:build", "-d", "host")
    assert (ran.code, ran.json["cases"][0]["verdict"]) == outcome


def test_dropping_one_variant_from_a_suite_leaves_the_other_unchanged():
    for suite, quant in (("../base/s.toml", '["none", "int8"]'), ("s.toml", '["int8"]')):
        Path(suite).write_text(f'[[benchmark]]\nmodel = "mv2"\nquant = {quant}', "utf-8")
    assert verdicts(compare("--suite", "s.toml", "-d", "host")) == (
        0,
        {"mv2, quant=int8": ("unchanged", False)},
    )


def test_a_calibration_file_of_one_checkout_serves_both_and_only_where_it_applies():
    np.save("real.npy", np.ones((2, 3, 224, 224), np.float32))
    suite = '[[benchmark]]\nmodel = "mv2"\nquant = ["none", "int8"]\ncalibration = "real.npy"'
    for path in ("../base/s.toml", "s.toml"):
        Path(path).write_text(suite, "utf-8")
    ran = compare("--suite", "s.toml", "-d", "host")
    assert (ran.code, [case["verdict"] for case in ran.json["cases"]]) == (0, ["unchanged"] * 2)


def test_a_phones_case_is_not_measured_on_the_host_that_the_suite_names_first():
    shutil.copy("v2.pte", "v1.pte")
    on = '[[benchmark]]\nmodel = "{}"\ndevice = "{}"\n'
    Path("s.toml").write_text(on.format("mv2", "host") + on.format("v1.pte", "no-such-phone"), "utf-8")
    assert verdicts(compare("--suite", "s.toml")) == (
        1,
        {"mv2": ("unchanged", False), "v1": ("failed", False)},
    )


def test_a_limit_that_a_comparison_cannot_judge_does_not_fail_it():
    shutil.copy("v2.pte", "v1.pte")
    limits = 'require = ["tokens/s>=1", "load_memory_growth<=500"]'
    Path("s.toml").write_text(f'[[benchmark]]\nmodel = "v1.pte"\nmeasure_memory = true\n{limits}', "utf-8")
    ran = compare("--suite", "s.toml", "-d", "host")
    assert verdicts(ran) == (0, {"v1": ("inconclusive", True)})
    assert "load_memory_growth" in ran.problems["requirement-unjudged"]["message"]


@pytest.mark.parametrize(("model", "passed_on"), [("m.litertlm", 4096), ("v1.pte", None)])
def test_a_context_length_is_passed_on_unless_an_export_has_used_it_up(model, passed_on):
    side = validation.single({"model": model, "context_length": 4096})
    assert compare_base._for_both(side, side, "m").get("context_length") == passed_on


def test_a_model_that_is_missing_on_both_sides_fails():
    assert verdicts(compare("--model", "v3.pte")) == (1, {"v3": ("failed", False)})


@pytest.mark.parametrize(
    "arguments",
    [
        [".", "--model", "v1.pte"],
        ["../nowhere", "--model", "v1.pte"],
        ["../base"],
        ["../base", "--model", "v1.pte", "-d", "a", "-d", "b"],
        ["../base", "--model", "v1.pte", "-o", "v1.pte"],
    ],
)
def test_bad_usage_is_refused(arguments):
    refused = pocketbench("compare-base", *arguments)
    assert (refused.code, refused.errors) == (2, ["bad-option"])


def test_a_change_that_is_less_accurate_fails(tmp_path):
    shutil.copy("v2.pte", "v1.pte")
    for side in ("base", "change"):
        saved.of_linear(tmp_path / side / "answers.npz")
    ran = compare(
        "--model", "v1.pte", "-d", "host", "--quality-reference", "answers.npz", "--fail-on-regression"
    )
    assert verdicts(ran) == (3, {"v1": ("less accurate", True)})


def test_no_command_is_shown_for_files_that_it_may_have_deleted():
    shutil.copy("v2.pte", "v1.pte")
    arguments = ("compare-base", "../base", "--model", "v1.pte", "-d", "host", *ONE_SHORT_ROUND)
    shown = pocketbench(*arguments, format="table").stdout
    assert "latency" in shown.lower() and "To repeat" not in shown
