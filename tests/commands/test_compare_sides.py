"""`compare A B C...`: which side gets which flag, and what is said of each."""

import csv
import io
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import orchestrator
from orchestrator.base.errors import UsageError
from orchestrator.commands import compare_sides, saved_runs
from orchestrator.options import energy
from orchestrator.report import compare as report
from orchestrator.results import run_folder
from orchestrator.results.record import RunRecord
from tests.command import pocketbench
from tests.commands.test_saved_runs import failed, sound
from tests.formats.samples import LLAMA_BENCH
from tests.report.test_junit import TIME, case

CAT = shutil.which("cat")
needs_cat = pytest.mark.skipif(not CAT, reason="`cat` is the benchmark program")


def sides(models, **settings):
    (found,) = compare_sides.options_of_sides(models.split(), settings)
    return found


def each(name, models, **settings):
    return [getattr(options, name) for options in sides(models, **settings)]


def test_a_limit_on_energy_binds_only_b_but_measures_a_too():
    a, b = sides("a.pte b.pte", require=["energy_per_inference<=5"])
    assert (a.require, energy.wanted(a), bool(b.require), energy.wanted(b)) == ((), True, True, True)


def test_a_flag_that_is_given_once_goes_to_the_sides_whose_runner_takes_it():
    flags = {"runner": "shell", "binary": "bench", "quant": "8da4w", "prompt": "Hi", "threads": 2}
    ours, theirs = sides("a.pte b.gguf", **flags)
    assert [getattr(ours, name) for name in flags] == ["shell", None, "8da4w", "Hi", 2]
    assert [getattr(theirs, name) for name in flags] == ["llama-bench", Path("bench"), None, None, 2]


def test_a_binary_takes_what_its_arguments_name():
    flags = {"runner": ["app", "binary", "binary"], "args": ["{model}", "{model} {tokenizer}"]}
    assert each("tokenizer", "a.pte", tokenizer="t.json", **flags) == ["t.json", None, "t.json"]


def test_no_side_is_spared_a_flag_that_changes_the_work():
    assert each("wipe_cache", "a.pte b.tflite", wipe_cache=True) == [True, True]


@pytest.mark.parametrize("binaries", [["x", "y"], ["-", "x", "y"], [None, "x", "y"]])
def test_values_are_for_each_side_or_for_each_that_takes_the_flag(binaries):
    assert each("binary", "a.pte b.gguf c.litertlm", binary=binaries) == [None, Path("x"), Path("y")]


def test_one_side_can_have_several_files_and_variables():
    assert each("weights", "a.pte b.pte", weights=["p,q", "r"]) == [(Path("p"), Path("q")), (Path("r"),)]
    assert each("env", "a.gguf", env=["-", "A=0,1,B=2"]) == [(), ("A=0,1", "B=2")]


def test_limits_bind_every_side_but_a():
    assert list(map(bool, each("require", "m.pte", threads="1,2,4", require="tokens/s>=2"))) == [0, 1, 1]


@pytest.mark.parametrize(
    ("models", "settings", "said"),
    [
        ("a.pte b.pte c.pte", {"threads": "1,2"}, "--threads has 2 values for 3 sides"),
        ("a.pte", {"threads": "1,2,3", "quant": "none,int8"}, "--quant has 2 values for 3 sides"),
        ("a.pte b.pte c.gguf", {"runner": ["shell", "app"]}, "--runner has 2 values for 3 sides"),
        ("a.pte", {"name": ["x", "y"]}, "Give two or more models"),
        ("a.pte", {"threads": range(1, 28)}, "at most 26 sides"),
        ("a.pte b.pte", {"runner": "shel"}, "Did you mean 'shell'"),
    ],
)
def test_values_that_do_not_fit_the_sides_are_refused(models, settings, said):
    with pytest.raises(UsageError, match=said):
        sides(models, **settings)


@pytest.fixture
def printed(tmp_path):
    """Models of one name, each of which holds what `cat` will report of it."""

    def models(*lines):
        paths = [tmp_path / str(number) / "m.bin" for number in range(len(lines))]
        for path, line in zip(paths, lines, strict=True):
            path.parent.mkdir()
            path.write_text(f"metric,value\n{line}\n" if line else "Nothing.", "utf-8")
        return paths

    return models


def with_cat(*words, rounds=8):
    flags = ("--runner", "binary", "--binary", CAT, "--args", "{model}", "--rounds", rounds, "--no-history")
    return pocketbench("compare", *words, "-d", "host", *flags)


def verdicts(ran):
    return {one["side"]: one["verdict"] for one in ran.json["comparisons"] if one["headline"]}


@needs_cat
def test_each_side_is_judged_against_a_and_any_regression_exits_3(printed):
    ran = with_cat(*printed(*(f"tokens/s,{rate}" for rate in (20, 20, 30, 10))), "--fail-on-regression")
    assert (ran.code, verdicts(ran)) == (3, {"B": "same", "C": "better", "D": "worse"})
    assert [one["model_b"] for one in ran.json["comparisons"]] == [f"m ({n}/m.bin)" for n in "123"]
    assert ran.json["comparisons"][0]["confidence"] == pytest.approx(1 - 0.05 / 3)


@needs_cat
@pytest.mark.parametrize(
    ("line", "error"), [("", "output-unreadable"), ("inference_latency(ms),5", "not-comparable")]
)
def test_a_side_that_fails_or_is_unlike_a_ends_after_one_turn_and_the_rest_go_on(printed, line, error):
    ran = with_cat(*printed("tokens/s,20", line, "tokens/s,30"))
    assert (ran.code, ran.errors, verdicts(ran)) == (1, [error, "not-compared"], {"C": "better"})
    assert "Side B has no verdict" in ran.problems["not-compared"]["message"]
    assert len(run_folder.load(run_folder.find("latest")).cases[1].rounds) <= 1


@needs_cat
def test_more_sides_need_more_pairs_and_the_api_takes_them(printed):
    models = printed(*["tokens/s,20"] * 3)
    flags = {"runner": "binary", "binary": CAT, "args": "{model}", "no_history": True}
    frame = orchestrator.compare(*models, device="host", rounds=6, **flags)
    assert (list(frame.side), set(frame.verdict)) == (["B", "C"], {"inconclusive"})
    assert ["needs 7 rounds" in problem["message"] for problem in frame.attrs["problems"]] == [True]


@needs_cat
def test_an_llm_against_a_tensor_model_is_refused_before_any_export(tmp_path):
    (model := tmp_path / "m.gguf").write_bytes(b"GGUF")
    ran = pocketbench("compare", "mv2", model, "-d", "host", "--binary", CAT)
    assert (ran.code, "(a tensor model and an LLM)" in ran.problems["not-comparable"]["message"]) == (2, True)


def saved(*cases):
    return saved_runs.compare([RunRecord(run_id="r", time=TIME, cases=[one]) for one in cases], 1.5, False)


def test_saved_runs_keep_their_verdicts_beside_one_that_failed_and_one_that_is_unlike():
    summary = saved(sound("a"), failed("b"), case("c", latency=2.0, device="other"), case("d", latency=3.0))
    assert [(one.side, one.ratio) for one in summary.comparisons] == [("D", 1.5)]
    errors = [problem.message for problem in summary.problems if problem.severity == "error"]
    assert errors[0] == "In run B: It crashed." and errors[1].startswith("A and C have unequal devices")
    for format in ("table", "markdown"):
        shown = report.render(summary, format, plain=True)
        assert "D/A" in shown and "98.33% interval" in shown and "hold together" in shown


def of_runner(runner, size, quantization, **settings):
    found = case("m", latency=1.0)
    found.runner, found.quantization, found.values = runner, quantization, {"model_size(mb)": size}
    found.settings = {"threads": 4, "prompt_tokens": 12, "generated_tokens": 64, "depth": 12} | settings
    for entry in found.rounds:
        entry.samples = {"tokens/s": [size], "prefill_tokens/s": [size], f"only_{runner}(ms)": [1.0]}
    return found


def in_the_app():
    found = of_runner("app", 90.0, "8da4w")
    found.provenance = {"application_id": "dev.pocketbench", "launch_hold_s": "3"}
    return found


def test_two_runners_need_no_force_and_each_ratio_names_what_still_differs():
    summary = saved(in_the_app(), of_runner("llama-bench", 100.0, "Q4_0"))
    decode, prefill = summary.comparisons
    assert (list(decode.definitions), list(prefill.definitions)) == (
        ["process", "sampling"],
        ["process", "sampling", "tokenizing"],
    )
    for format in ("table", "markdown"):
        shown = " ".join(report.render(summary, format, plain=True).split())
        assert "better (1,2) " in shown and "3 s after its launch. B: a shell process." in shown
        assert "B: runner llama-bench, backend xnnpack, 100.0 MB, quantization Q4_0" in shown
    row = next(csv.DictReader(io.StringIO(report.render(summary, "csv"))))
    assert (row["runner_b"], "a shell process" in row["definitions"]) == ("llama-bench", True)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"depth": 0}, r"context depths \(12 and 0\)"),
        ({"threads": 8}, r"thread counts \(4 and 8\)"),
        ({"generated_tokens": 128}, r"generated token counts \(64 and 128\)"),
    ],
)
def test_unequal_work_on_two_runners_is_refused(settings, said):
    with pytest.raises(UsageError, match=said):
        saved(in_the_app(), of_runner("llama-bench", 100.0, "Q4_0", **settings))


def test_work_that_a_program_does_not_report_is_named():
    decode, _ = saved(in_the_app(), of_runner("binary", 100.0, None, depth=None)).comparisons
    assert decode.definitions["context depth"] == ("12", "not known")


def shown(*cases):
    return " ".join(report.render(saved(*cases), "table", plain=True).split())


def test_a_side_s_backend_and_its_own_options_are_shown():
    gpu = of_runner("llama-bench", 100.0, "Q4_0")
    gpu.model, gpu.provenance, gpu.options = "other", {"backend": "Vulkan"}, {"args": "-fa 1", "binary": "b"}
    text = shown(in_the_app(), gpu)
    assert "B: runner llama-bench, backend Vulkan" in text
    assert "--args unset and -fa 1" in text and "--binary" not in text
    assert "Both: runner llama-bench, backend Vulkan" in shown(gpu, gpu)


@pytest.mark.parametrize(
    ("args", "digest", "noted"), [("-f n:8", "1", True), (None, "2", True), (None, "1", False)]
)
def test_unknown_shapes_are_noted_under_one_runner_unless_file_and_arguments_agree(args, digest, noted):
    a, b = case("m", latency=1.0), case("m", latency=8.0)
    a.runner = b.runner = "onnxruntime"
    a.provenance, b.provenance = {"model_hash": "1"}, {"model_hash": digest}
    b.options = {"args": args} if args else {}
    assert ("input shapes" in saved(a, b).comparisons[0].definitions) == noted


def test_sides_with_one_new_token_are_judged_by_the_prefill_that_they_share():
    ours, theirs = in_the_app(), of_runner("llama-bench", 100.0, "Q4_0")
    for mine, other in zip(ours.rounds, theirs.rounds, strict=True):
        other.samples = {"prefill_tokens/s": [50.0]}
        mine.samples = other.samples | {"generate_time(ms)": [240.0]}
    assert [(one.metric, one.headline) for one in saved(ours, theirs).comparisons] == [
        ("prefill_tokens/s", True)
    ]


@needs_cat
def test_llama_bench_at_no_depth_is_unlike_itself_at_another(tmp_path):
    for depth in (0, 200):
        (tmp_path / f"{depth}.bin").write_text(json.dumps(LLAMA_BENCH | {"n_depth": depth}), "utf-8")
    ran = with_cat(tmp_path / "0.bin", tmp_path / "200.bin", rounds=1)
    assert "context depths (0 and 200)" in ran.problems["not-comparable"]["message"]


@pytest.mark.parametrize("metric", ["first_inference_latency(ms)", "a_very_long_name_" * 3 + "(ms)"])
def test_an_interval_stays_on_one_line_at_80_columns(metric, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    summary = saved(in_the_app(), of_runner("llama-bench", 100.0, "Q4_0"))
    wide = {"metric": metric, "value_a": 12345.0, "value_b": 12345.0, "verdict": "inconclusive"}
    summary.pairs[0][1] = replace(summary.pairs[0][1], **wide)
    lines = report.render(summary, "table", plain=True).splitlines()
    (line,) = (line for line in lines if line.startswith(metric[:20]))
    assert "1.111 to 1.111" in line and "inconclusive" in line and max(map(len, lines)) <= 80
