"""Whatever differs between two series shows in their labels, in every output."""

import html as markup
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from orchestrator.base.protocol import Reply
from orchestrator.formats import writers
from orchestrator.history.changes import Change, CheckResult
from orchestrator.history.sources import Listed
from orchestrator.report import check, compare, history, html, junit, markdown, terminal
from orchestrator.report import run as run_report
from orchestrator.results import comparison, labels
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord
from orchestrator.results.rows import Results, SeriesKey
from orchestrator.results.summary import summarize

TIME = "2026-01-01T02:00:00Z"
LATENCY = "inference_latency(ms)"
PLAIN = SeriesKey("net", "xnnpack", "none", "phone", "app")

# No word is part of another, or of a report's own text. The names include ones that no option has.
values = st.sampled_from(["qa", "qb", "qc7", "q|d", "q,e"])
names = st.sampled_from(["method", "weights", "env", "chip", "power_mode", "image_size", "not_yet_invented"])
keys = st.builds(
    SeriesKey,
    model=st.sampled_from(["net", "other"]),
    backend=st.sampled_from(["xnnpack", "vulkan", None]),
    quantization=st.sampled_from(["none", "int8", None]),
    device=st.sampled_from(["phone", "tablet"]),
    runner=st.sampled_from(["app", "shell", "binary"]),
    workload=st.dictionaries(names, values, max_size=3).map(
        lambda work: tuple(f"{name}={value}" for name, value in sorted(work.items()))
    ),
)


@st.composite
def pairs(draw):
    """Two series that differ in a few parts, most often in one."""
    first, other = draw(keys), draw(keys)
    parts = st.sampled_from(["model", "backend", "quantization", "device", "runner", "workload", "workload"])
    second = replace(first, **{name: getattr(other, name) for name in draw(st.sets(parts, min_size=1))})
    assume(first != second)
    return first, second


def run_of(*series):
    """Their figures and settings are all the same, so only the series' keys can tell them apart."""
    reply = Reply(version=1, job_id="j", build_id="b", status="ok", threads=4, samples_ns=[10**6])
    cases = [
        CaseRecord(
            key=key.case,
            **{name: getattr(key, name) for name in ("model", "backend", "quantization", "device", "runner")},
            state="measured",
            rounds=[RoundRecord(time=TIME, reply=reply)],
        )
        for key in series
    ]
    return RunRecord(run_id="run", time=TIME, cases=cases)


def lines_with(text, word):
    return [line for line in text.splitlines() if word in line]


def headings(text, below="metric"):
    """Of each paragraph that holds a table: what stands above it."""
    return [part.partition(f"  {below}")[0] for part in text.split("\n\n") if f"  {below}" in part]


def outputs(summary):
    """For each output, the text that stands for each of the two series."""
    rows = [case.rows[LATENCY] for case in summary.cases]
    results, table = Results(rows), run_report.render(summary, "table", plain=True)
    named = ("series", "model", "backend", "quantization", "device", "metric", "time")
    step = {"before": 2, "after": 1, "verdict": "improvement"}
    changes = [Change(**{name: getattr(row, name) for name in named}, **step) for row in rows]
    findings = CheckResult(changes, judged=2)
    tests = ElementTree.fromstring(junit.render(summary).encode()).iter("testcase")
    written = {name: json.loads(writers.write(results, name)) for name in ("v3", "gha-smaller", "bencher")}
    return {
        "summary": [f"{case.label} {case.record.device}" for case in summary.cases],
        "terminal": headings(table),
        "overview": lines_with(table, "1.000 ms"),
        "parse": headings(terminal.render(terminal.rows(rows), plain=True)),
        "markdown": re.findall(r"(?s)\n\*\*(.*?)\| metric", run_report.render(summary, "markdown")),
        "markdown of rows": lines_with(markdown.results(results), "inference_latency("),
        "junit": [f"{test.get('classname')} {test.get('name')}" for test in tests],
        "json": [row["series"] for row in summary.to_json()["rows"] if row["metric"] == LATENCY],
        "csv": writers.write(results, "csv").splitlines()[1:],
        "v3": list(map(json.dumps, written["v3"])),
        "gha": [entry["name"] for entry in written["gha-smaller"]],
        "bencher": list(written["bencher"]),
        "history": headings(terminal.render(history.series([Listed(row, 1, TIME) for row in rows]), True)),
        "nights": headings(terminal.render(history.nights(results), plain=True), "time"),
        "history's markdown": lines_with(history.as_markdown(results), "inference_latency("),
        "check": [
            line for line in lines_with(check.render(findings, "table", True), " on ") if line[0] == " "
        ],
        "check's markdown": lines_with(check.render(findings, "markdown"), "inference_latency("),
        "accept": check.accepted(changes).splitlines(),
    }


def assert_told_apart(pair, shown, where):
    shown = [re.sub(r"\s+", " ", text).replace("\\", "").replace("%7C", "|") for text in shown]
    assert len(set(shown)) == 2, (where, shown)
    for name, both in labels.differences(pair).items():
        for value in set(both) - {None, "none", "app"}:
            assert any(value in text for text in shown), (where, name, shown)


@pytest.fixture(autouse=True)
def wide(monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")


@settings(max_examples=25)
@given(pairs())
@example((PLAIN, replace(PLAIN, quantization=None)))
@example((PLAIN, replace(PLAIN, workload=("threads=4",))))
@example((PLAIN, replace(PLAIN, runner="shell")))
@example((replace(PLAIN, workload=("chip=qa",)), replace(PLAIN, model="other", workload=("chip=qb",))))
@pytest.mark.slow
def test_every_output_shows_what_differs(pair):
    for where, shown in outputs(summarize(run_of(*pair))).items():
        assert_told_apart(pair, shown, where)


@pytest.mark.slow
@settings(max_examples=25)
@given(pairs())
def test_a_comparison_shows_what_differs(pair):
    summary = summarize(run_of(*pair))
    a, b = (case.record for case in summary.cases)
    summary.pairs = [comparison.compare(a, b, 1.5, interleaved=False)]
    summary.cases, summary.problems = [], []
    for format in ("table", "markdown", "csv"):
        assert_told_apart(pair, [compare.render(summary, format, plain=True), ""], format)


@pytest.mark.slow
@settings(max_examples=5)
@given(pairs())
@example((PLAIN, replace(PLAIN, quantization=None)))
def test_the_page_of_a_run_shows_what_differs(tmp_path, pair):
    html.write_run(page := tmp_path / "run.html", run_of(*pair))
    found = re.findall(r"<section data-item[^>]*>(.*?)<table", page.read_text(encoding="utf-8"), re.DOTALL)
    assert_told_apart(pair, list(map(markup.unescape, found)), "html")


def test_the_verdicts_of_two_sweeps_say_which_is_which():
    work = [(f"chip={chip}", f"threads={threads}") for chip in ("qa", "qb") for threads in (1, 2)]
    run = run_of(*(replace(PLAIN, workload=each) for each in work))
    for number, case in enumerate(run.cases):
        case.group, case.options = number // 2, {"threads": 1 + number % 2}
    subjects = [run_report.verdict(sweep).partition(":")[0] for sweep in summarize(run).sweeps]
    assert subjects == ["net on phone (chip qa)", "net on phone (chip qb)"]
