from dataclasses import replace
from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from orchestrator.base.problems import Problem
from orchestrator.report import junit
from orchestrator.results.record import CaseRecord, RoundRecord, RunRecord
from orchestrator.results.rows import case_key
from orchestrator.results.summary import summarize

TIME = "2026-03-01T02:17:00Z"


def case(model, state="measured", latency=None, problem=None, device="A", **work):
    rounds = [
        RoundRecord(time=TIME, turn=turn, duration_s=0.5, samples={"inference_latency(ms)": [latency]})
        for turn in range(6 if latency else 0)
    ]
    key = case_key(model, "xnnpack", "none", device, "app", work)
    problems = [problem] if problem else []
    return CaseRecord(
        key=key, model=model, backend="xnnpack", device=device, state=state, rounds=rounds, problems=problems
    )


def report(*cases, problems=()):
    run = RunRecord(run_id="r", time=TIME, cases=list(cases), problems=list(problems))
    return ElementTree.fromstring(junit.render(summarize(run)).encode())


def figures(root):
    return {found.get("name"): float(found.get("value")) for found in root.iter("property")}


def test_each_case_is_a_test_in_its_device_s_suite():
    root = report(
        case("fast", latency=2.5, threads=2),
        case("broken", "failed", problem=Problem("export-failed", "error", "It raised.")),
        case("ml", "skipped", problem=Problem("backend-unsupported", "skipped", "No Core ML."), device="B"),
        case("late", "pending", device="B"),
    )
    assert [root.get(name) for name in ("tests", "failures", "time")] == ["4", "1", "3.000"]
    assert [suite.get("skipped") for suite in root] == ["0", "2"]
    assert [(suite.get("name"), suite.get("tests")) for suite in root] == [("A", "2"), ("B", "2")]
    fast, broken, skipped, late = root.iter("testcase")
    assert fast.get("name") == "fast (xnnpack, threads=2)"
    assert figures(root) == {"fast (xnnpack, threads=2): inference_latency(ms)": 2.5}
    assert broken.find("failure").attrib == {"type": "export-failed", "message": "It raised."}
    assert skipped.find("skipped").get("message") == "No Core ML."
    assert "ended before" in late.find("skipped").get("message")


def test_the_ratio_to_a_baseline_is_among_the_case_s_figures():
    new = case("new", latency=2.0)
    new.baseline = 0
    assert figures(report(case("old", latency=4.0), new))["new (xnnpack): speed_vs_baseline(ratio)"] == 2


def test_the_report_holds_only_what_the_schema_of_jenkins_allows():
    """The names are those of junit-10.xsd, in the xUnit plugin."""
    allowed = {
        "testsuites": "name time tests failures errors testsuite",
        "testsuite": "name tests failures errors time skipped timestamp properties testcase",
        "properties": "property",
        "property": "name value",
        "testcase": "name time classname skipped failure system-out system-err",
        "failure": "type message",
        "skipped": "type message",
    }
    for element in report(case("a", latency=1.0), case("b", "failed"), case("c", "skipped")).iter():
        assert {*element.attrib, *(child.tag for child in element)} <= {*allowed.get(element.tag, "").split()}


def test_a_failure_of_no_case_still_fails_the_report():
    lost = Problem("history-unreachable", "error", "No database.")
    root = report(case("a", latency=1.0), problems=[lost, replace(lost, severity="warning")])
    assert (root.get("tests"), root.get("failures")) == ("2", "1")


@given(st.text(st.characters(exclude_categories=()) | st.sampled_from('\0\x1b\ufffe<&"]>|%'), min_size=1))
def test_any_text_gives_valid_xml(text):
    failed = case("m", "failed", problem=Problem("x", "error", text))
    failed.model = failed.device = text
    message = report(failed).find(".//failure").get("message")
    assert message == text or not text.isprintable()
