"""A run as JUnit XML, which CI systems show: a test suite for each device, a test for each case."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.report import requirements, wording
from orchestrator.results.record import RunRecord
from orchestrator.results.rows import Row, timestamp
from orchestrator.results.summary import Summary

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write(path: Path, report: str) -> None:
    if path.exists() and not path.is_file():  # A pipe, or /dev/null, must stay what it is.
        path.write_text(report, "utf-8")
    else:
        storage.write_text(path, report)


def refusal(error: PocketbenchError) -> str:
    """For a run that could not begin."""
    problem = Problem(error.id, "error", error.message)
    return render(Summary(problems=[problem], run=RunRecord(run_id="", time=timestamp())))


def render(*summaries: Summary) -> str:
    """One report can hold several runs, such as the jobs of a farm."""
    root = Element("testsuites", name="pocketbench")
    for summary in summaries:
        root.extend(_suites(summary))
    for group in (root, *root):
        _count(group)
    del root.attrib["skipped"]  # The schema of Jenkins's xUnit plugin allows it only on a suite.
    ElementTree.indent(root)
    text = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _suites(summary: Summary) -> list[Element]:
    suites: dict[str, Element] = {}

    def add(device: str, name: str, seconds: float = 0.0) -> Element:
        if device not in suites:
            suites[device] = Element("testsuite", name=device, timestamp=summary.run.time.removesuffix("Z"))
            SubElement(suites[device], "properties")
        return SubElement(suites[device], "testcase", classname=device, name=name, time=f"{seconds:.3f}")

    for case in summary.cases:
        seconds = sum(one.duration_s + one.waited_s for one in case.record.rounds)
        test = add(case.record.device or "no device", case.label, seconds)
        output = [*map(_figure, case.rows.values())]
        output += [f"limit {one.limit}: {requirements.verdict(one)}\n" for one in case.requirements]
        _fill(test, case.record.state, list(dict.fromkeys(case.problems)), "".join(output))
        properties = suites[test.attrib["classname"]][0]  # That schema allows none in a test.
        for row in case.rows.values():
            name = f"{test.attrib['name']}: {row.metric}"
            SubElement(properties, "property", name=name, value=repr(row.value))
    # A failure that belongs to no case must still turn the report red.
    for problem in summary.problems:
        if problem.case is None and problem.severity != "warning":
            _fill(add(problem.device or "run", problem.model or problem.id), "skipped", [problem])
    return list(suites.values())


def _fill(test: Element, state: str, problems: Sequence[Problem], output: str = "") -> None:
    errors = [problem for problem in problems if problem.severity == "error"]
    if errors or state == "failed":
        cause = errors[0] if errors else Problem("run-failed", "error", "The case failed.")
        SubElement(test, "failure", type=cause.id, message=cause.message).text = _told(errors)
    elif state != "measured":
        reasons = [problem.message for problem in problems if problem.severity == "skipped"]
        SubElement(test, "skipped", message=" ".join(reasons) or "The run ended before this case.")
    if output:
        SubElement(test, "system-out").text = output
    if warnings := [problem for problem in problems if problem.severity == "warning"]:
        SubElement(test, "system-err").text = _told(warnings)


def _told(problems: Iterable[Problem]) -> str:
    return "".join(f"{problem.severity} [{problem.id}]: {problem.message}\n" for problem in problems)


def _figure(row: Row) -> str:
    interval = f" (95% interval {wording.interval(row)})" if wording.interval(row) else ""
    value = wording.figure(row.metric, row.value)
    return f"{row.metric}: {value}{interval}{', throttled' if row.throttled else ''}\n"


def _count(group: Element) -> None:
    tags = Counter(element.tag for element in group.iter())
    counts = {"tests": tags["testcase"], "failures": tags["failure"], "errors": 0, "skipped": tags["skipped"]}
    group.attrib |= {name: str(count) for name, count in counts.items()}
    group.set("time", f"{sum(float(test.attrib['time']) for test in group.iter('testcase')):.3f}")
