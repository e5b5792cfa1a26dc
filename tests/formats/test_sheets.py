"""Tables that people keep by hand."""

import pytest

from orchestrator.base import metrics
from orchestrator.base.errors import UsageError
from orchestrator.report import markdown
from tests.formats import samples as s


def nights(column, *cells):
    """Three nights, each with a row for each cell."""
    rows = [
        f"2026-03-1{night},mv2,{cell},latency(ms),{10 * place + night}.5\n"
        for night in range(3)
        for place, cell in enumerate(cells)
    ]
    return f"time,model,{column},metric,value\n" + "".join(rows)


@pytest.mark.parametrize(
    ("column", "cells", "series", "problems"),
    [
        ("batch_size", ("1", "8"), 2, []),
        ("phone", ("Pixel 8", "Moto G"), 2, []),
        ("governor", ("eco", "boost"), 2, ["series-split"]),
        ("device_name", ("Pixel 8", "Moto G"), 2, ["series-split"]),
        ("iteration", ("1", "2"), 1, []),
        ("run_id", ("a", "b"), 1, []),
        ("notes", ("cold", "warm"), 1, ["series-shared"]),
        ("temperature", ("31.5", "33.5"), 1, ["series-shared"]),
        ("os", ("14", "15"), 1, ["series-shared"]),
        ("batch_size", ("1", "1"), 1, ["series-shared"]),
    ],
)
def test_rows_of_one_series_and_time_are_never_merged_in_silence(column, cells, series, problems):
    results = s.read(nights(column, *cells))
    assert (len(results.rows), len({r.series for r in results.rows}), s.ids(results)) == (6, series, problems)


def test_a_column_that_tells_nothing_apart_leaves_the_series_as_it_is():
    assert {row.series for row in s.read(nights("batch_size", "8")).rows} == {"mv2|||||latency(ms)"}
    assert {row.device for row in s.read(nights("phone", "Pixel"), device="lab-1").rows} == {"lab-1"}


def test_a_failed_row_keeps_the_series_that_its_column_gives_it():
    results = s.read(nights("batch_size", "1", "8").replace("12.5", "0"))
    assert [problem.case for problem in results.problems] == ["mv2|||||batch_size=8"]


def test_empty_names_repeat_the_row_above_unless_a_flag_fills_them():
    text = "model,backend,metric,value\nmv2,xnnpack,a,1\n,,b,2\nvit,,a,3\n,,b,4\n"
    results = s.read(text)
    assert [(row.model, row.backend) for row in results.rows] == [("mv2", "xnnpack")] * 2 + [
        ("vit", None)
    ] * 2
    assert s.ids(results) == ["cells-filled"]
    assert [row.model for row in s.read(text, model="m").rows] == ["mv2", "m", "vit", "m"]


@pytest.mark.parametrize(
    "metric", ["latency", "install_ms", "diffusion_ms", "step(s)", "fps", "rate(img/s)", "peak_memory(gb)"]
)
@pytest.mark.parametrize("value", [0, -1])
def test_no_time_or_speed_is_a_failure(metric, value):
    assert s.ids(s.read(f"metric,value\n{metric},{value}")) == ["measurement-failed"]


def test_what_may_be_zero_or_negative_is_kept():
    text = "metric,value\ngc_pause(ms),0\nframeOverrun(ms),-4\nrun_memory_growth(mb),-1\nerrors/s,0\nscore,0"
    assert [value for _, value in s.values(text)] == [0, -4, -1, 0, 0]


def test_a_status_fails_its_row_whatever_the_value():
    results = s.read("metric,value,Status\nm,5,ok\nm,3,Timed out\nm,crash,FAILED\nm,6,")
    assert ([row.value for row in results.rows], s.ids(results)) == ([5, 6], ["measurement-failed"] * 2)


@pytest.mark.parametrize(
    "text",
    ["metric,value,notes\nm,9,25", "metric,value,commit\nm,1,210.5", "model,load_ms,fps,note\nm,1,210.5,30"],
)
def test_a_number_that_shifted_into_a_column_of_text_is_refused(text):
    with pytest.raises(UsageError, match=r"line 2: .* shifted into"):
        s.read(text)


def test_a_number_that_may_have_shifted_is_doubted():
    assert s.ids(s.read("metric,value,who\nm,8.5,Ann\nn,9,25")) == ["cell-shifted"]
    assert s.ids(s.read("metric,value,samples\nm,8.5,25\nn,9,25")) == []


def test_a_column_for_each_metric():
    text = "Date;Model;Inference Latency (us);tok/s;notes\n2026-03-14;mv2;9250,5;;new\n2026-03-14;llm;;20;\n"
    assert [(row.series, row.value) for row in s.read(text).rows] == [
        ("mv2|||||inference_latency(ms)", 9.2505),
        ("llm|||||tokens/s", 20),
    ]


def test_a_column_s_name_may_end_in_its_unit():
    text = "Model,Load S,PEAK_MEMORY_MB,tokens_per_s,success\nm,1.5,20,9,1\nn,1.5,20,9,0\n"
    assert s.values(text) == [("load(ms)", 1500), ("peak_memory(mb)", 20), ("tokens/s", 9)]


def test_markdown_tables():
    head, *rows = (f"  | {line.replace(',', ' | ')} |\n" for line in s.CSV.splitlines())
    head += "|---|:-:|---|---|--:|\n"
    text = f"# March\n\n{head}{rows[0].replace('9.25', '**9.25**')}\nLater, a | b:\n\n{head}{rows[1]}"
    assert s.read(text) == s.read(s.CSV)
    results = s.read(text + "\n| a | b | c | d | e |\n|-|-|-|-|-|\n" + rows[0])
    assert (len(results.rows), s.ids(results)) == (2, ["table-skipped"])
    with pytest.raises(UsageError, match="cut short"):
        s.read(text[:-6])
    with pytest.raises(UsageError, match="no results"):
        s.read(markdown.results(s.read(s.CSV)))


def test_other_units_have_a_direction():
    lower = ["peak_memory(gb)", "heap(kb)", "energy(mJ)", "latency", "ms/token", "per_token(ms/token)"]
    names = [*lower, "fps", "throughput(img/s)", "score"]
    rows = s.read("metric,value\n" + "".join(f"{name},5\n" for name in names)).rows
    assert [metrics.direction(row.metric, row.unit) for row in rows] == ["lower"] * 6 + ["higher"] * 2 + [
        None
    ]


def sheet(header, *lines):
    return s.read("\n".join([header, *lines, ""]))


@pytest.mark.parametrize("counter", ["id", "iteration", "run_id"])
@pytest.mark.parametrize("minutes", [0, 1])
def test_a_row_s_number_or_minute_does_not_hide_a_column_that_tells_tests_apart(counter, minutes):
    lines = [
        f"{2 * day + at},2026-03-0{day} 02:0{at * minutes},m,{unit},{9 + 30 * at}.5"
        for day in (1, 2, 3)
        for at, unit in enumerate(("gpu", "cpu"))
    ]
    results = sheet(f"{counter},time,model,runs_on,latency_ms", *lines)
    assert {row.series for row in results.rows} == {f"m|||||runs_on={u}|latency(ms)" for u in ("cpu", "gpu")}
    assert s.ids(results) == ["series-split"]


@pytest.mark.parametrize(("cells", "problems"), [("81 80 79 78", []), ("Al Bo Al Al", ["series-shared"])])
def test_a_column_that_only_happens_to_vary_within_a_day_leaves_the_series(cells, problems):
    lines = [f"2026-03-0{1 + at // 2} 0{at}:00,m,{cell},9.{at}" for at, cell in enumerate(cells.split())]
    results = sheet("time,model,other,latency_ms", *lines)
    assert ({row.series for row in results.rows}, s.ids(results)) == ({"m|||||latency(ms)"}, problems)


def test_an_id_does_not_show_that_rows_are_repeats():
    assert s.ids(sheet("id,model,latency_ms", "1,m,9.5", "2,m,3.5")) == ["series-shared"]


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        *(("status", "ok", bad) for bad in ("\u274c", "Test failed", "SIGSEGV", "skipped", "not ok", "odd")),
        ("status", "\x1b[32mok\x1b[0m", "\x1b[31mOOM\x1b[0m"),
        ("result", "errors: 0", "errors: 2"),
        ("test_status", "3 passed; 0 failed", "2 passed; 1 failed"),
        ("error", "", "No such file"),
        ("exit_code", "0.0", "139"),
        ("state,status", "done,done", "failed,done"),
    ],
)
def test_whatever_is_no_success_fails_its_row(column, good, bad):
    results = sheet(f"metric,value,{column}", f"m,1.5,{bad}", f"m,9.5,{good}")
    assert ([row.value for row in results.rows], s.ids(results)) == ([9.5], ["measurement-failed"])


@pytest.mark.parametrize(("column", "cell"), [("state", "warm"), ("error", "0.02")])
def test_a_column_that_may_be_no_status_keeps_its_rows_with_a_warning(column, cell):
    results = sheet(f"metric,value,{column}", f"a,1.5,{cell}", f"b,9.5,{cell}")
    assert (len(results.rows), s.ids(results)) == (2, ["status-unknown"])


@pytest.mark.parametrize("metric", ["memory_mb", "RAM (GB)", "maxRssKb", "inference_time", "ttft", "tps"])
@pytest.mark.parametrize("value", [0, -1])
def test_no_memory_is_a_failure_and_so_is_a_time_without_a_unit(metric, value):
    assert s.ids(sheet("metric,value", f"{metric},{value}")) == ["measurement-failed"]


def test_a_part_of_the_memory_may_be_zero_and_a_difference_negative():
    results = sheet("metric,value", "gpu_memory_mb,0", "ram_pss_usage(mb),-2", "gpu_memory_mb,-1")
    assert ([row.value for row in results.rows], s.ids(results)) == ([0, -2], ["measurement-failed"])


def test_an_empty_cell_of_a_metric_that_the_test_had_is_missing():
    results = sheet("date,model,latency_ms,load_ms", "2026-03-01,m,9.5,100", "2026-03-02,m,,100")
    assert [(p.id, p.time[:10]) for p in results.problems] == [("value-missing", "2026-03-02")]


def test_merged_dates_and_settings_repeat_the_row_above():
    lines = ["2026-03-01,m,4,a,1.5", ",,,b,2.5", ",n,,a,3.5", ",Average,,a,2.5"]
    rows = sheet("date,model,threads,metric,value", *lines).rows
    assert [(row.model, row.settings.get("threads"), bool(row.time)) for row in rows] == [
        ("m", 4, True), ("m", 4, True), ("n", None, True), ("Average", None, False),
    ]  # fmt: skip
    total = sheet("id,date,model,latency_ms", "1,2026-03-01,m,1.5", "Total,,,1.5").rows[1]
    assert (total.model, total.time) == (None, None)
