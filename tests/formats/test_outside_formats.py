import json

import pytest

from orchestrator.base.errors import UsageError
from orchestrator.formats import logs
from tests.formats import samples as s

LATENCY, LOAD = "inference_latency(ms)", "model_load_time(ms)"
GENERIC = [("avg_inference_latency(ms)", 9.0), ("model_load_time(ms)", 30.0), ("load_status", 0)]


def llm_pass(status=0, rate=12.5):
    figures = ("load_status", status), ("llm_model_load_time(ms)", 900.0), ("generate_time(ms)", 5000.0)
    return [*figures, ("token_per_sec", rate)]


def test_the_value_and_the_label_convert_together():
    assert s.values(s.minibench(("model_load_time(ns)", 1.5e9), ("fan_speed", 3))) == [
        (LOAD, 1500),
        ("fan_speed", 3),
    ]


@pytest.mark.parametrize(
    ("label", "value", "kept"), [(LOAD, 27e6, 27e6), ("model_load_time(ns)", 31.5, 31.5e-6)]
)
def test_an_implausible_value_is_kept_with_a_warning(label, value, kept):
    results = s.read(s.minibench((label, value)))
    assert (results.rows[0].value, s.ids(results)) == (pytest.approx(kept), ["implausible-value"])


def test_a_second_statistic_is_a_series_of_its_own():
    rows = s.read(s.minibench(GENERIC[0], ("trimmean_inference_latency(ms)", 8.0))).rows
    assert [(row.metric, row.statistic) for row in rows] == [(LATENCY, "mean"), (LATENCY, "trimmed_mean")]
    assert rows[0].series != rows[1].series


@pytest.mark.parametrize(
    ("figures", "expected", "problems"),
    [
        (GENERIC + llm_pass(), [9, 30, 900, 5000, 12.5], []),
        (GENERIC + llm_pass(status=32, rate=0), [9, 30], ["load-failed"]),
        (GENERIC + llm_pass(rate=0), [9, 30, 900], ["measurement-failed"]),
        ([(LOAD, 2.0), ("load_status", 20), *llm_pass()], [900, 5000, 12.5], ["load-failed"]),
        ([*GENERIC, (LOAD, 2.0), ("load_status", 20)], [9, 30], ["load-failed"]),
    ],
)
def test_minibench_leaves_out_what_followed_a_failure(figures, expected, problems):
    results = s.read(s.minibench(*figures))
    assert ([row.value for row in results.rows], s.ids(results)) == (expected, problems)


def test_of_two_load_times_the_llm_s_is_the_model_s():
    found = dict(s.values(s.minibench(*GENERIC, *llm_pass())))
    assert (found[LOAD], found["program_load_time(ms)"]) == (900, 30)


def test_minibench_s_first_shapes():
    assert s.values({"latency": [1.0, 2.0, 6.0], "errorCode": 0}) == [(LATENCY, 3)]
    assert s.ids(s.read({"latency": [], "errorCode": 35})) == ["load-failed"]
    stamps = {"loadStart": 1000, "loadEnd": 1250, "generateStart": 1300, "generateEnd": 1700}
    assert s.values(stamps | {"tokens": "tokens/second: 34,25"}) == [
        (LOAD, 250),
        ("generate_time(ms)", 400),
        ("tokens/s", 34.25),
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_minibench_under_the_command_that_printed_it(indent):
    text = f"$ adb shell run-as app cat results.json\n{json.dumps(s.minibench(*GENERIC), indent=indent)}\n$ "
    results = s.read(text)
    assert (len(results.rows), results.problems) == (2, [])


def test_an_llm_s_stamps():
    results = s.read("And then" + s.observer(s.STATS) * 2)
    assert {row.metric: row.value for row in results.rows} == {
        LOAD: 800,
        "generate_time(ms)": 2500,
        "time_to_first_token(ms)": 510,
        "prefill_tokens/s": 20,
        "tokens/s": 20,
        "overall_tokens/s": 16,
    }
    assert [row.time for row in results.rows] == ["2026-03-04T04:53:21Z"] * 6


@pytest.mark.parametrize(
    "changes", [{"generated_tokens": 0}, {"inference_end_ms": 0}, {"inference_start_ms": 0}]
)
def test_a_failed_generation_has_no_rate(changes):
    results = s.read(s.observer(s.STATS | changes))
    assert s.ids(results) == ["measurement-failed"]
    assert "tokens/s" not in {row.metric for row in results.rows}


def test_a_log_that_is_itself_json():
    export = {"logcatMessages": [{"header": {"tag": "ExecuTorch"}, "message": s.observer(s.STATS)}]}
    assert s.read(export) == s.read(s.observer(s.STATS))


def test_a_cut_line_is_reported_and_the_others_count(monkeypatch):
    monkeypatch.setattr(logs, "_BLOCK_CHARS", 50)
    results = s.read(b"noise \xff\xfe\n" * 40 + (s.observer(s.STATS)[:150] + "\n" + s.pep(1500)).encode())
    assert [row.value for row in results.rows] == [1.5]
    assert results.problems[0].message.startswith("in, line 41: an observer line is cut short")


def test_samples_of_every_form_and_unit_are_one_median():
    log = s.pep("1000") + s.pep(9, unit="ms") + s.observer({"NET": {"flops": -1, "latency": 2.0}})
    log += (
        s.pep(None, metric="name", info_string="x")
        + s.pep(500, type="Conv")
        + s.pep(64, metric="memory", unit="kB")
    )
    assert s.values(log) == [(LATENCY, 2), ("Conv latency(ms)", 0.5), ("NET memory", 64)]


def test_xctest_reads_the_values_and_keeps_its_rate_apart():
    log = s.xctest("forward", "Time, seconds", [0.004112, 0.004114])
    log += s.xctest("generate", "Tokens Per Second, t/s", [30.0, 32.0])
    latency, rate = s.read(log.replace(" ", "\u00a0")).rows
    assert (latency.metric, latency.value) == (LATENCY, pytest.approx(4.113))
    assert (rate.series, rate.value) == ("llama|xnnpack+custom|q8|iPhone15,4|xctest|overall_tokens/s", 31)


def test_a_failed_xctest_has_no_figures():
    line = s.xctest("load", "Clock Monotonic Time, s", [0.1])
    results = s.read(line + line.partition("measured")[0] + "failed (0.2 seconds).\n")
    assert (results.rows, s.ids(results)) == ([], ["measurement-failed"])


def test_v3():
    records = [
        s.v3("token_per_sec", 10, 12),
        s.v3("token_per_sec", 9, app="IOS_APP"),
        s.v3("FAILURE_REPORT", 0),
    ]
    results = s.read([*records, s.v3(LOAD, 4, job=8), s.v3("load_status", 1, job=8)])
    assert [(row.metric, row.value) for row in results.rows] == [("tokens/s", 11), ("overall_tokens/s", 9)]
    assert (results.rows[0].commit, results.rows[0].time) == ("abc123", "2026-03-04T04:53:20Z")
    assert s.ids(results) == ["failure-report", "load-failed"]
    assert results.problems[0].case == results.rows[0].series.rpartition("|")[0]


def test_llama_bench_s_tests_are_separate_series():
    tests = [s.LLAMA_BENCH | changes for changes in ({}, {"n_gen": 64}, {"type_k": "q8_0"}, {"n_depth": 9})]
    rates = [row for row in s.read(tests).rows if row.metric == "tokens/s"]
    assert len({row.series for row in rates}) == 4
    assert (rates[0].model, rates[0].quantization, rates[0].device) == ("tiny", "Q4_0", None)


@pytest.mark.parametrize("indent", [None, 2])
def test_llama_bench_among_its_log(indent):
    tests = [s.LLAMA_BENCH, s.LLAMA_BENCH | {"n_gen": 64}]
    text = json.dumps(tests, indent=indent)
    assert s.read(f"ggml_cuda_init: found 1\n{text}\ndone\n") == s.read(tests)


def test_llama_bench_s_table():
    assert s.values(s.LLAMA_TABLE) == [
        ("prefill_tokens/s", 80.25),
        ("tokens/s", 20.5),
        ("overall_tokens/s", 30),
    ]
    assert s.read(s.LLAMA_TABLE).rows[1].settings == {
        "threads": 4,
        "generated_tokens": 128,
        "depth": 1024,
        "flash_attn": "1",
    }


def test_litert_s_runs_in_one_log():
    rows = s.read(s.LITERT + s.LITERT.replace("[4]", "[1]").replace("7500", "21000")).rows
    assert [(r.model, r.settings["threads"], r.value) for r in rows if r.metric == LATENCY] == [
        ("mv2", 4, 7.5),
        ("mv2", 1, 21),
    ]
    found = dict(s.values(s.LITERT))
    assert (found[LOAD], found["model_size(mb)"], found["overall_footprint(mb)"]) == (1500, 2, 20.25)
    assert [value for _, value in s.values(s.LITERT_BANNER)] == [12.5, 9, 8, 7.25, 88]


def test_androidx():
    rows = s.read(s.ANDROIDX).rows
    assert [(row.metric, row.statistic, row.value) for row in rows] == [
        ("time(ms)", "median", 2.5),
        ("allocationCount", "median", 4),
        ("frameOverrun(ms)", "median", -4),
        ("frameOverrun(ms)", "p90", 2),
    ]
    assert rows[0].series == "com.example.Bench.forward|||Pixel 8|androidx|size=224|time(ms)"


def test_a_reply():
    assert s.values(s.REPLY) == [(LOAD, 1500), (LATENCY, 2)]
    failed = s.read(s.REPLY | {"status": "error", "error": {"stage": "load", "message": "no such file"}})
    assert (failed.rows, s.ids(failed)) == ([], ["load-failed"])


@pytest.mark.parametrize(
    ("data", "place"),
    [
        (s.minibench((LOAD, 1), (LATENCY, "fast")), "in, record 2: at 'actualValue'"),
        (s.minibench((LOAD, True)), "in, record 1"),
        (json.dumps(s.minibench((LOAD, 1)), indent=1)[:-30], "in, line 13, column"),
        ([s.LLAMA_BENCH, {"n_gen": 1}], "in, record 2"),
    ],
)
def test_a_bad_file_names_the_place(data, place):
    with pytest.raises(UsageError) as caught:
        s.read(data)
    assert caught.value.message.startswith(place)
