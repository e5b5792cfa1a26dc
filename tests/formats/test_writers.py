import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base import metrics
from orchestrator.base.problems import Problem
from orchestrator.formats import writers
from orchestrator.results.rows import Results, Row, case_key, series_key, timestamp
from tests.formats import samples as s

awkward = st.lists(st.sampled_from([*"=+-@'\" ,;|%#\t\r\na1.日", "NaN"]), min_size=1, max_size=5).map("".join)
texts = awkward | st.text(min_size=1, max_size=8)
maybe = st.none() | texts
numbers = st.floats(1e-9, 1e18) | st.sampled_from([1.234, 1234.0])


@st.composite
def rows(draw):
    names = {name: draw(maybe) for name in ("model", "backend", "quantization", "device", "runner")}
    metric = draw(st.sampled_from(list(metrics.ALL.values())))
    work = draw(st.dictionaries(texts, st.none() | st.integers() | texts, max_size=2))
    return Row(
        **names,
        **{name: draw(maybe) for name in ("run_id", "commit", "branch", "device_name", "statistic")},
        time=draw(st.none() | st.just(timestamp())),
        series=series_key(case_key(*names.values(), work), metric.name),
        metric=metric.name,
        unit=metric.unit,
        value=draw(numbers),
        low=draw(st.none() | numbers.map(lambda number: -number)),
        high=draw(st.none() | numbers),
        rounds=draw(st.none() | st.integers(0, 10_000)),
        settings=work | {"threads": 4},
        tags=tuple(draw(st.lists(texts, max_size=2))),
        throttled=draw(st.booleans()),
        conditions=draw(st.sampled_from([(), ("low-battery",), ("clocks-capped", "memory-pressure")])),
        provenance=draw(st.dictionaries(texts, texts, max_size=2)),
    )


FAILURE = Problem(
    "app-crashed", "error", "It crashed.", "m", "d", None, "2026-03-04T02:00:00Z", "r", "m|||d|app"
)
WARNING = Problem("noisy", "warning", "It is noisy.")


@given(st.lists(rows(), min_size=1, max_size=3))
def test_our_formats_round_trip(found):
    results = Results(found, [FAILURE, WARNING])
    assert s.read(results.to_json()) == results
    assert s.read(writers.write(results, "v3")) == Results(found, [FAILURE])
    table = writers.write(results, "csv")
    assert s.read(table) == Results(found)
    for cells in csv.DictReader(io.StringIO(table, newline="")):
        assert not any(
            cell.strip().startswith(tuple("=+-@")) for name, cell in cells.items() if name != "low"
        )


@pytest.mark.parametrize("name", s.EVERY)
def test_what_was_read_survives_each_format(name):
    results = s.read(s.EVERY[name])
    for written in (results.to_json(), writers.write(results, "csv"), writers.write(results, "v3")):
        assert s.read(written).rows == results.rows


@pytest.fixture
def results():
    text = (
        "time,model,metric,value,low,high\n2026-03-05,m,latency(ms),10,9,12\n2026-03-04,m,latency(ms),99,,\n"
    )
    return s.read(text + "2026-03-05,m,tokens/s,30,,\n2026-03-05,m,latency,7,,\n")


def test_v3_holds_only_strings_in_extra_info(results):
    record = json.loads(writers.write(results, "v3"))[0]
    assert (record["timestamp"], record["metric"]["benchmark_values"]) == (1772668800, [10])
    assert {type(value) for value in record["metric"]["extra_info"].values()} == {str}


def test_github_action_files_hold_one_direction_and_the_newest_value(results):
    assert json.loads(writers.write(results, "gha-smaller")) == [
        {"name": "m¦¦¦¦¦latency(ms)", "unit": "ms", "value": 10, "range": "± 1.5"},
        {"name": "m¦¦¦¦¦latency", "unit": "latency", "value": 7},
    ]
    assert [entry["value"] for entry in json.loads(writers.write(results, "gha-bigger"))] == [30]
    results.extend(s.read("metric,value\nscore,7"))
    assert "score" in writers.left_out(results, "gha-bigger")[-1].message


def test_github_action_s_names_fit_a_markdown_cell_and_stay_apart(results):
    names = ["a|b", "a¦b", "a%C2%A6b", "a`b", "a\nb"]
    series = [series_key(case_key(name, None, None, None, None), "latency(ms)") for name in names]
    rows = [replace(results.rows[0], series=each) for each in series]
    written = {entry["name"] for entry in json.loads(writers.write(Results(rows), "gha-smaller"))}
    assert len(written) == len(names)
    assert not set("".join(written)) & set("|`\n")


def test_an_empty_list_which_the_action_refuses_is_not_written_in_silence(results):
    latencies = Results(results.rows[:1])
    [problem] = writers.left_out(latencies, "gha-bigger")
    assert (problem.id, "Use --format gha-smaller" in problem.message) == ("output-empty", True)
    assert writers.left_out(latencies, "gha-smaller") == []


def test_bencher_never_uses_its_own_measures(results):
    assert json.loads(writers.write(results, "bencher")) == {
        "m||||": {
            "latency-ms": {"value": 10, "lower_value": 9, "upper_value": 12},
            "tokens-per-s": {"value": 30},
            "latency-reported": {"value": 7},
        }
    }


def test_bencher_s_long_names_stay_apart(results):
    long = [replace(results.rows[0], series=f"{'m' * 2000}{a}|{'x' * 99}{b}") for a in "12" for b in "12"]
    written = json.loads(writers.write(Results(long), "bencher"))
    assert [(len(name), [len(slug) for slug in measures]) for name, measures in written.items()] == [
        (1024, [64, 64])
    ] * 2


def test_settings_that_change_within_a_series_stay_with_their_rows(results):
    nights = [
        replace(results.rows[0], settings=settings) for settings in ({"a": 1}, {"a": 2.5}, {}, {"a": 1})
    ]
    assert s.read(writers.write(Results(nights), "csv")).rows == nights
