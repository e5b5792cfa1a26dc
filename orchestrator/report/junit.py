"""A run as JUnit XML, which CI systems show: a test suite for each device, a test for each case."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from orchestrator.base.errors import PocketbenchError
from orchestrator.base.problems import Problem
from orchestrator.report import wording
from orchestrator.results.record import CaseRecord, RunRecord
from orchestrator.results.rows import Results, Row, case_of, timestamp

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CASE_KEY_PARTS = 5
"""After these, a case's key lists the options that change its work."""


def render(run: RunRecord, results: Results) -> str:
    return render_all([(run, results)])


def refusal(error: PocketbenchError) -> str:
    """For a run that could not begin."""
    problem = Problem(error.id, "error", error.message)
    return render(RunRecord(run_id="", time=timestamp()), Results(problems=[problem]))


def render_all(parts: Iterable[tuple[RunRecord, Results]]) -> str:
    """Several runs in one report, such as the jobs of a farm."""
    root = Element("testsuites", name="pocketbench")
    for run, results in parts:
        root.extend(_suites(run, results))
    for group in (root, *root):
        _count(group)
    ElementTree.indent(root)
    text = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _suites(run: RunRecord, results: Results) -> list[Element]:
    rows: dict[str, list[Row]] = {}
    for row in results.rows:
        rows.setdefault(case_of(row.series), []).append(row)
    by_case: dict[str | None, list[Problem]] = {}
    for problem in results.problems:
        by_case.setdefault(problem.case, []).append(problem)
    suites: dict[str, Element] = {}

    def add(device: str, name: str, seconds: float = 0.0) -> Element:
        if device not in suites:
            suites[device] = Element("testsuite", name=device, timestamp=run.time.removesuffix("Z"))
        return SubElement(suites[device], "testcase", classname=device, name=name, time=f"{seconds:.3f}")

    for case in run.cases:
        seconds = sum(one.duration_s + one.waited_s for one in case.rounds)
        test = add(case.device or "no device", _name(case), seconds)
        problems = _distinct([*case.problems, *by_case.get(case.key, [])])
        _fill(test, case.state, problems, rows.get(case.key, []))
    # A failure that belongs to no case must still turn the report red.
    for problem in by_case.get(None, []):
        if problem.severity != "warning":
            _fill(add(problem.device or "run", problem.model or problem.id), "skipped", [problem], [])
    return list(suites.values())


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    return list({(problem.id, problem.message): problem for problem in problems}.values())


def _name(case: CaseRecord) -> str:
    how = [case.backend, case.quantization, case.runner, *case.key.split("|")[_CASE_KEY_PARTS:]]
    shown = [unquote(part) for part in how if part and part not in ("none", "app")]
    return f"{case.model} ({', '.join(shown)})" if shown else case.model


def _fill(test: Element, state: str, problems: Sequence[Problem], rows: Sequence[Row]) -> None:
    if rows:
        properties = SubElement(test, "properties")
        for row in rows:
            SubElement(properties, "property", name=row.metric, value=repr(row.value))
    errors = [problem for problem in problems if problem.severity == "error"]
    if errors or state == "failed":
        cause = errors[0] if errors else Problem("run-failed", "error", "The case failed.")
        SubElement(test, "failure", type=cause.id, message=cause.message).text = _told(errors)
    elif state != "measured":
        reasons = [problem.message for problem in problems if problem.severity == "skipped"]
        SubElement(test, "skipped", message=" ".join(reasons) or "The run ended before this case.")
    if rows:
        SubElement(test, "system-out").text = "".join(map(_figure, rows))
    if warnings := [problem for problem in problems if problem.severity == "warning"]:
        SubElement(test, "system-err").text = _told(warnings)


def _told(problems: Iterable[Problem]) -> str:
    return "".join(f"{problem.severity} [{problem.id}]: {problem.message}\n" for problem in problems)


def _figure(row: Row) -> str:
    interval = f" (95% interval {wording.interval(row)})" if wording.interval(row) else ""
    return f"{row.metric}: {wording.number(row.value)}{interval}{', throttled' if row.throttled else ''}\n"


def _count(group: Element) -> None:
    tags = Counter(element.tag for element in group.iter())
    counts = {"tests": tags["testcase"], "failures": tags["failure"], "errors": 0, "skipped": tags["skipped"]}
    group.attrib |= {name: str(count) for name, count in counts.items()}
    group.set("time", f"{sum(float(test.attrib['time']) for test in group.iter('testcase')):.3f}")
