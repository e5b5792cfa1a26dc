"""Every output draws the same summary of a run."""

import json
from xml.etree import ElementTree

import pytest

from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Generation, Reply
from orchestrator.report import junit
from orchestrator.report import run as run_report
from orchestrator.results.record import RoundRecord
from orchestrator.results.summary import summarize
from tests.history.synthetic import stored_run
from tests.report.reading import words_of
from tests.report.test_junit import TIME, case

OPERATOR = {"name": "conv #1", "type": "<conv>", "delegate": None, "instruction": 0, "time_ms": 1, "share": 1}


def run_with_every_part():
    """A sustained case, a failure, a sweep, a profile and generated text."""
    run = stored_run()
    run.cases[0].profile = {"operators": [OPERATOR], "accounted": 1.0, "call_ms": 1.0, "not_delegated": []}
    for threads in (1, 2):
        run.cases.append(case("swept", latency=4.0 / threads, threads=threads))
        run.cases[-1].options = run.cases[-1].settings = {"threads": threads}
    generation = Generation(
        prompt_tokens=4, callbacks_ns=[10**7, 2 * 10**7], end_ns=2 * 10**7, text="once\nupon"
    )
    reply = Reply(version=1, job_id="j", build_id="b", status="ok", generations=[generation])
    run.cases.append(case("writer"))
    run.cases[-1].rounds = [RoundRecord(time=TIME, reply=reply)]
    return run


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_each_format_shows_every_part(format):
    shown = words_of(run_report.render(summarize(run_with_every_part()), format, plain=True), format)
    parts = ("writer wrote: once upon", ", sustained", "<conv>", "swept on A: threads 2 is best")
    assert [part for part in parts if part not in shown] == []


def test_json_shows_every_part():
    shown = json.loads(run_report.render(summarize(run_with_every_part()), "json"))
    assert list(shown) == [
        "rows", "problems", "requirements", "commands", "run_id", "sweeps", "timelines", "profiles",
        "quality", "energy", "generations",
    ]  # fmt: skip
    assert [len(shown[key]) for key in ("sweeps", "timelines", "profiles", "generations")] == [1, 1, 1, 1]


def test_two_cases_of_one_series_each_keep_their_own_figures_and_problems():
    """As when two builds of the runtime are compared."""
    run = stored_run()
    crashed = case("m", "failed", problem=Problem("app-crashed", "error", "It crashed."))
    run.cases = [crashed, case("m", latency=2.0), case("m", latency=3.0)]
    tests = list(ElementTree.fromstring(junit.render(summarize(run)).encode()).iter("testcase"))
    assert [test.findtext("system-out", "").split()[1:2] for test in tests] == [[], ["2.000"], ["3.000"]]
    assert [test.find("failure") is not None for test in tests] == [True, False, False]


def test_cases_of_one_model_that_wrote_different_texts_are_told_apart():
    run = run_with_every_part()
    run.cases.append(run.cases[-1].model_copy(deep=True))
    run.cases[-1].rounds[0].reply.generations[0].text = "twice"
    run.cases[-1].key = "writer|||A|app|prompt_tokens=16"
    assert "writer (prompt_tokens=16) wrote: twice" in run_report.render(summarize(run), "table", plain=True)
