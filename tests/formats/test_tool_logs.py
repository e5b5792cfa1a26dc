"""Other runtimes' logs: what ran, what failed, and what a paste does to them."""

import json
import textwrap

import pytest

from orchestrator.base.errors import UsageError
from orchestrator.formats import files
from orchestrator.formats import logs as blocks
from tests.formats import logs
from tests.formats import samples as s

LATENCY, LOAD, FAILED = "inference_latency(ms)", "model_load_time(ms)", ["measurement-failed"]
PASTED = logs.EVERY | {
    "table": s.LLAMA_TABLE + s.LLAMA_BUILD,
    "banner": s.LITERT_BANNER,
    "short litert": s.LITERT,
}


def cases(log, metric=LATENCY):
    return [(row.series.rpartition("|")[0], row.value) for row in s.read(log).rows if row.metric == metric]


def figures(results):
    return [(row.series, row.value) for row in results.rows]


@pytest.mark.parametrize(
    ("log", "case", "values"),
    [
        (
            logs.LLAMA_PERF,
            "tiny|Vulkan|Q4_0||llama.cpp|max_new_tokens=96|n_gpu_layers=17|prompt_tokens=24|threads=4",
            [1810.42, 48, 12.5],
        ),
        (logs.LLAMA_SERVER, "||||llama-server|prompt_tokens=10", [40, 25]),
        (logs.LITERT_LM, "gemma|cpu|||litert-lm|prompt_tokens=64|threads=4", [1905.6, 450, 1500.5, 160, 4]),
        (logs.LITERT_LM_SINK, "|gpu|||litert-lm|max_new_tokens=32|prompt_tokens=64", [900, 250, 320, 20]),
        (logs.ONNX, "||||onnxruntime|threads=2", [125, 40, 31.25, 100, 62.5]),
        (logs.LITERT, "mv2|gpu|||litert|threads=4", [1500, 9, 8, 7.50025]),
        (logs.EXECUTOR, "edges||||executor_runner|method=encode|threads=4", [57.5, 12.5]),
        (logs.QNN, "edges||||qnn_executor_runner", [4]),
        (logs.STATS_BLOCK, "||||observer|prompt_tokens=10", [800, 2500, 510, 20, 20, 16]),
    ],
)
def test_each_program_s_figures_and_series(log, case, values):
    results = s.read(log)
    assert ([row.value for row in results.rows], results.problems) == (pytest.approx(values), [])
    assert {row.series.rpartition("|")[0] for row in results.rows} == {case}


@pytest.mark.parametrize("name", PASTED)
def test_a_saved_or_pasted_log_reads_the_same(name):
    log = PASTED[name]
    forms = [
        textwrap.indent(log, prefix) for prefix in ("03-02 09:14:05.120  51  51 I native  : ", "    ", "> ")
    ]
    forms += [log.replace("\n", "\r\n").encode("utf-16"), log.replace("\n", "\n\n"), log.expandtabs()]
    forms += [f"$ adb shell ./run\n```\n{log}```", log.rstrip(), log.replace("±", "┬▒"), log + "\0" * 9000]
    for form in forms:
        results = s.read(form)
        assert (figures(results), results.problems) == (figures(s.read(log)), [])


@pytest.mark.parametrize("name", PASTED)
def test_a_log_cut_or_wrapped_anywhere_gives_no_wrong_value_in_silence(name):
    log = PASTED[name]
    right = {}
    for row in s.read(log).rows:
        right.setdefault(row.metric, []).append(
            pytest.approx(row.value, rel=0.05)
        )  # Lost decimals do no harm.
    for at in (at for at in range(1, len(log)) if log[at - 1].isdigit() and log[at] in "0123456789.,e"):
        if len(log[at:].partition("\n")[0]) > 24:  # The numbers at risk are those near a line's end.
            continue
        for form in (log[:at], f"{log[:at]}\n{log[at:]}"):
            try:
                results = s.read(form)
            except UsageError:
                continue
            assert results.problems or all(row.value in right[row.metric] for row in results.rows), form


@pytest.mark.parametrize("name", sorted(set(logs.EVERY) - {"androidx", "litert_lm_sink"}))
def test_two_runs_in_one_log_both_count(name):
    log = logs.EVERY[name]
    assert figures(s.read(log * 2)) == figures(s.read(log)) * 2


@pytest.mark.parametrize("name", logs.EVERY)
def test_a_run_may_lie_across_two_blocks(name, monkeypatch):
    whole = s.read(logs.EVERY[name])
    for length in range(500, 650, 50):
        monkeypatch.setattr(blocks, "_BLOCK_CHARS", length)
        assert figures(s.read("-" * (3 * length // 2 - 260) + "\n" + logs.EVERY[name])) == figures(whole)


@pytest.mark.parametrize(
    ("log", "last"),
    [
        (logs.LLAMA_PERF, "Once upon"),
        (logs.LLAMA_PERF, "llama_perf_context_print:        eval"),
        (logs.LITERT_LM, "  Decode Turns"),
        (logs.ONNX, "Session"),
        (logs.LITERT, "INFO: count=130"),
        (logs.EXECUTOR, "I 00:00:00.312"),
    ],
)
def test_a_run_that_stops_early_is_a_failure_and_the_next_counts(log, last):
    results = s.read(log.partition(last)[0] + log)
    assert (figures(results), s.ids(results)) == (figures(s.read(log)), FAILED)


@pytest.mark.parametrize(
    "log",
    [
        s.LLAMA_TABLE + "Segmentation fault\n",
        s.LLAMA_TABLE + "main: error: failed to load model 'b.gguf'\n",
        s.LLAMA_TABLE.replace("20.50", "0.00") + s.LLAMA_BUILD,
        logs.LLAMA_PERF + "Interrupted by user\n",
        json.dumps([s.LLAMA_BENCH], indent=2).removesuffix("]"),
        json.dumps(s.LLAMA_BENCH) + "\n[1]  + 42 Killed  llama-bench\n",
        logs.LLAMA_PERF.replace("7600.00 ms /    95", "0.00 ms /     1"),
        logs.LITERT_LM.partition("I0000 00:00:9")[0] + "F0000 main.cc:9] Check failed: MainHelper is OK\n",
        logs.LITERT_LM.replace("250 tokens", "0 tokens"),
        logs.ONNX.replace("31.250000", "-nan"),
        logs.LITERT.replace("INFO: Use gpu", "INFO: Run w/o invoking kernels: [1]\nINFO: Use gpu"),
        logs.LITERT_OPTIONS + "INFO:      nnapi(w/o accel name):  failed!\n",
        logs.QNN + "F 00:00:00.4 executorch:qnn_executor_runner.cpp:6] Execution of method forward failed\n",
        logs.STATS_BLOCK.replace("2.500000", "-1772600001.000000"),
        logs.STATS_BLOCK + "Creating LLaMa runner: model_path=a.pte, tokenizer_path=t\nAborted\n",
        logs.ANDROIDX.replace("1,048.2", "0.0"),
        s.xctest("load", "Time, s", [1]).partition("measured")[0] + "started.\n",
    ],
)
def test_a_crash_or_a_zero_is_a_failure(log):
    assert s.ids(s.read(log)) == FAILED


def test_another_process_s_crash_is_none_of_the_run_s():
    crash = "F libc    : Fatal signal 11 (SIGSEGV) in tid 9\n"
    for log in (logs.LITERT, logs.LITERT_LM, s.LLAMA_TABLE + "build: abc (1)\n"):
        assert s.read(log.replace("\n", "\n" + crash)).problems == []


def test_other_programs_lines_are_not_taken_for_these():
    with pytest.raises(UsageError, match="no results"):
        s.read("whisper_print_timings: load time = 50.00 ms\nTime to first token: 0.45 s\nAborted\n")


@pytest.mark.parametrize("prefix", ["llama_print_timings", "0.08.190.551 I common_perf_print"])
def test_llama_cpp_s_other_wordings_and_a_decimal_comma(prefix):
    log = logs.LLAMA_PERF.replace("llama_perf_context_print", prefix).replace("1810.42", "1810,42")
    assert s.read(log) == s.read(logs.LLAMA_PERF)
    assert s.read(log).rows[0].settings["generated_tokens"] == 96
    assert s.read(log).rows[0].provenance["runtime_version"] == "9c8d7e6f"
    assert s.read(log.replace("17/17", "0/17")).rows[0].backend is None


def test_llama_bench_counts_once_in_a_verbose_log_of_two_forms():
    table = (
        s.LLAMA_TABLE.partition("| llama")[0]
        + "| llama 1B Q4_0 | 1 GiB | CPU | 4 | 1 | tg128 | 32.00 ± 1 |\n"
    )
    untimed = logs.LLAMA_PERF.partition("time\n")[2].replace("7600.00", "0.00")
    results = s.read(f"{table}{json.dumps(s.LLAMA_BENCH)}\n{untimed}")
    assert (figures(results), results.problems) == (figures(s.read(s.LLAMA_BENCH)), [])


def test_llama_bench_s_own_columns_and_builds():
    table = s.LLAMA_TABLE.replace("| fa |", "| rtr |")
    other = table.replace("|  1 |", "| ffn_(up|down)=CPU |")
    rows = s.read(f"{table}\nbuild: 1a2b (47)\n{other}\nbuild: 5e6f (48)\n").rows[::3]
    assert [(row.settings["rtr"], row.provenance["runtime_version"]) for row in rows] == [
        ("1", "1a2b"),
        ("ffn_(up|down)=CPU", "5e6f"),
    ]
    assert rows[0].series != rows[1].series


def test_a_setting_that_is_new_to_us_splits_a_series_only_where_it_differs():
    plain = cases(s.LLAMA_BENCH, "tokens/s")
    assert cases([s.LLAMA_BENCH, s.LLAMA_BENCH | {"fused": 1}], "tokens/s") == plain * 2
    swept = cases([s.LLAMA_BENCH | {"fused": fused} for fused in (False, True)], "tokens/s")
    assert [case for case, _ in swept] == [plain[0][0].replace("|gen", f"|fused={n}|gen") for n in (0, 1)]


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
def test_llama_bench_s_csv_as_a_spreadsheet_saves_it(delimiter, mark):
    test = s.LLAMA_BENCH | {"n_batch": 2048, "poll": 0, "tensor_split": "0.00"}
    cells = [str(float(cell) if type(cell) is int else cell) for cell in test.values()]
    cells = [cell.replace("2048.0", "2\u00a0048").replace("0.00", "0E-02") for cell in cells]
    cells = [cell if "gguf" in cell else cell.replace(".", mark) for cell in cells]
    assert figures(s.read(f"{delimiter.join(test)}\n{delimiter.join(cells)}")) == figures(s.read(test))


def test_mnn_has_its_own_name():
    assert figures(s.read(logs.MNN)) == [
        ("demo|CPU|||mnn-llm-bench|precision=Low|prompt_tokens=64|threads=4|prefill_tokens/s", 611.4),
        ("demo|CPU|||mnn-llm-bench|depth=64|generated_tokens=32|precision=Low|threads=4|tokens/s", 84.25),
    ]


@pytest.mark.parametrize(
    ("said", "backend"),
    [
        ("Though GPU delegate is explicitly applied, the model graph will not be executed by it.", None),
        ("GPU acceleration is unsupported on this platform.", None),
        ("Created TensorFlow Lite XNNPACK delegate for CPU.", None),
        ("Applied GPU delegate.\nExplicitly applied XNNPACK delegate, and partially", "gpu+xnnpack"),
    ],
)
def test_litert_s_backend_is_what_ran(said, backend):
    log = logs.LITERT.replace(logs.LITERT.splitlines()[7], said)
    assert {row.backend for row in s.read(log).rows} == {backend}


def test_litert_s_unlike_runs_never_share_a_series_in_silence(tmp_path):
    old = s.LITERT.replace("INFO: Graph", "Use nnapi : [1]\nINFO: Graph")
    shaped = s.LITERT.replace("INFO: Graph", "Input shapes: [8,224]\nINFO: Graph")
    signed = s.LITERT_BANNER.replace("INFO: Model", "Signature name:  decode\nINFO: Model")
    assert [case for case, _ in cases(s.LITERT + old + shaped)] == [
        "mv2||||litert|threads=4",
        "mv2|nnapi|||litert|threads=4",
        "mv2||||litert|input_shapes=8,224|threads=4",
    ]
    assert [case for case, _ in cases(signed + s.LITERT_BANNER)] == [
        "||||litert|signature=decode",
        "||||litert",
    ]
    assert cases(shaped) == cases(s.LITERT)
    (tmp_path / "a").write_text(s.LITERT)
    (tmp_path / "b").write_text(shaped)
    assert s.ids(files.read([tmp_path])) == ["series-shared"]


def test_litert_s_summary_of_options_adds_only_the_runs_that_the_log_lacks():
    assert cases(logs.LITERT + logs.LITERT_OPTIONS) == [
        ("mv2|gpu|||litert|threads=4", 7.50025),
        ("mv2|gpu|||litert|option=gpu-default", 9),
        ("mv2|xnnpack|||litert|threads=2", 14.3205),
    ]


def test_litert_lm_s_turns_and_medians():
    second = "Prefill Turn 2: Processed 16 tokens in 600ms duration.\n"
    parts = logs.LITERT_LM.replace("  Decode Turns", second + "  Decode Turns")
    assert cases(parts, "prefill_tokens/s") == [("gemma|cpu|||litert-lm|prompt_tokens=80|threads=4", 80)]
    chat = parts.replace(
        "I0000 00:00:9.0 77 litert_lm_lib.cc:500", "Decode Turn 2: Processed 9 tokens in 3s duration.\n"
    )
    assert cases(chat, "tokens/s")[1] == ("gemma|cpu|||litert-lm|prompt_tokens=16|threads=4|turn=2", 3)
    again = logs.LITERT_LM.partition("threads: 4\n")[2]
    medians = (
        "Aggregated BenchmarkInfo (median of 2 iterations):\nDecode Turn 1:\nDecode Speed: 4.00 tokens/sec.\n"
    )
    metrics = [metric for metric, _ in s.values(logs.LITERT_LM + again + medians)]
    assert (metrics.count(LOAD), metrics.count("tokens/s")) == (1, 2)


def test_onnx_runtime_s_overlapping_calls_and_quick_first_call():
    log = logs.ONNX.replace("0.6261", "0.2").replace("40 ms", "0 ms")
    assert cases(log)[0] == ("||||onnxruntime|concurrent=true|threads=2", 31.25)
    assert s.read(log).problems == []


def test_onnx_runtime_s_runs_are_told_apart_by_their_commands():
    log = "".join(
        f"$ ./onnxruntime_perf_test -e {name} -x 2 m.onnx\n{logs.ONNX}" for name in ("cpu", "nnapi")
    )
    assert [case for case, _ in cases(log)[::2]] == [
        "||||onnxruntime|threads=2",
        "||||onnxruntime|provider=nnapi|threads=2",
    ]


def test_executorch_s_block_counts_once_beside_its_observer_line():
    line = s.observer(s.STATS)
    for log in (line + logs.STATS_BLOCK, logs.STATS_BLOCK + line):
        assert s.read(log) == s.read(line)


def test_one_load_is_one_row_however_many_generations_repeat_it():
    later = {key: stamp + 9000 for key, stamp in s.STATS.items() if key.endswith("_ms") and "load" not in key}
    lines = s.observer(s.STATS) + s.observer(s.STATS | later)
    for log in (lines, logs.STATS_BLOCK + logs.STATS_BLOCK.replace(":06.", ":09.")):
        assert (len(cases(log, LOAD)), len(cases(log, "tokens/s"))) == (1, 2)
    named = "".join(
        f"LLaMa runner: model_path={n}.pte, t\n{line}" for n, line in enumerate(lines.splitlines(True))
    )
    assert len({case for case, _ in cases(named, "tokens/s")}) == 2


def test_androidx_s_console():
    linked = logs.ANDROIDX.replace("median 1,048.2", "[median 1,048.2](file://a.perfetto-trace)")
    for log in (logs.ANDROIDX + linked, logs.ANDROIDX.replace("1,048.2", "1.048,2")):
        assert [(row.model, row.statistic, row.value) for row in s.read(log).rows] == [
            ("FeedBenchmark_coldStart[mode=full]", "median", 1048.2),
            *(
                ("FeedBenchmark_scroll", *p)
                for p in [("median", -5.9), ("p90", 7), ("p95", 20.1), ("p99", 64.4)]
            ),
        ]


def test_xctest_s_kilobyte_is_a_thousand_bytes():
    assert s.values(s.xctest("load", "Memory Peak Physical, kB", [1048.576])) == [
        ("peak_load_mem_usage(mb)", 1)
    ]


@pytest.mark.parametrize(("count", "encoding"), [(4, "utf-8"), (70_001, "utf-8"), (65_535, "utf-16")])
def test_a_log_that_starts_with_nuls(tmp_path, count, encoding):
    (tmp_path / "log").write_bytes(bytes(count) + logs.ONNX.encode(encoding))
    assert files.read([tmp_path / "log"]) == s.read(logs.ONNX)
    (tmp_path / "log").write_bytes(bytes(count))
    assert "is not text" in files.read([tmp_path / "log"]).problems[0].message


@pytest.mark.parametrize(
    ("log", "name"),
    [
        (logs.LITERT, "mv2.tflite"),
        (logs.EXECUTOR, "edges.pte"),
        (logs.LLAMA_PERF, "tiny.gguf"),
        (logs.LITERT_LM, "gemma.litertlm"),
        ("onnxruntime_perf_test m.onnx\n" + logs.ONNX, "m.onnx"),
        (json.dumps(s.LLAMA_BENCH) + "\n", "tiny.gguf"),
    ],
)
def test_files_of_one_name_in_two_folders_are_two_models(log, name):
    def series(*folders):
        return {row.series for row in s.read("".join(log.replace(name, f + name) for f in folders)).rows}

    assert len(series("fp32/", "int8/")) == 2 * len(series(""))
    assert series("a/", "./a/") == series("")


def test_onnx_runtime_s_arguments_tell_tests_apart_unless_they_only_set_the_length():
    def read(*commands):
        return cases("".join(f"$ ./onnxruntime_perf_test {command}\n{logs.ONNX}" for command in commands))

    assert len(set(read("-I -r 5 m.onnx > a.log", "-I -r 50 -s m.onnx out.txt"))) == 2  # The mean and p90.
    assert len(set(read("-I -f batch:1 m.onnx", "-I m.onnx -f batch:8"))) == 4


def test_runs_that_nothing_shows_to_be_repeats_are_doubted():
    table = s.LLAMA_TABLE + s.LLAMA_BUILD
    slower = table.replace("20.50", "9.50")
    for log in (logs.ONNX + logs.ONNX.replace("31.25", "99.25"), table + slower):
        assert s.ids(s.read(log)) == ["series-shared"]
    named = "onnxruntime_perf_test m.onnx\n" + logs.ONNX
    for log in (named + named.replace("31.25", "99.25"), table + slower.replace("1a2b", "5e6f")):
        assert s.ids(s.read(log)) == []


def test_llama_bench_s_table_without_its_last_line_may_be_cut_short():
    assert s.ids(s.read(s.LLAMA_TABLE)) == ["run-unfinished"]


def test_a_depth_of_zero_is_known_and_names_no_series():
    row = s.read(s.LLAMA_TABLE).rows[0]
    assert (row.settings["depth"], "depth" in row.series) == (0, False)
