"""`compare RUN RUN` leaves no failure and no difference out."""

import pytest

from orchestrator.base.problems import Problem
from orchestrator.base.protocol import Reply
from orchestrator.results import run_folder
from orchestrator.results.record import RunRecord
from tests.command import pocketbench
from tests.report.test_junit import TIME, case

CRASH = Problem("app-crashed", "error", "It crashed.")


def sound(model):
    return case(model, latency=2.0)


def failed(model, latency=None):
    return case(model, "failed", latency, CRASH)


def compare(a, b):
    runs = (RunRecord(run_id=run_folder.new_id(), time=TIME, cases=cases, finished=True) for cases in (a, b))
    return pocketbench("compare", *map(run_folder.save, runs), "--fail-on-regression")


def compared(ran):
    return [(found["model_a"], found["model_b"]) for found in ran.json["comparisons"]]


@pytest.mark.parametrize("latency", [None, 2.0])
def test_a_failure_on_either_side_is_the_verdict(latency):
    for side, runs in {
        "B": ([sound("a")], [failed("a", latency)]),
        "A": ([failed("a", latency)], [sound("a")]),
    }.items():
        ran = compare(*runs)
        assert (ran.code, ran.errors, compared(ran)) == (1, ["app-crashed"], [])
        assert ran.problems["app-crashed"]["message"] == f"In run {side}: It crashed."


def test_the_sound_cases_keep_their_verdicts_beside_a_failure():
    ran = compare([sound("a"), sound("b")], [sound("a"), failed("b")])
    assert (ran.code, ran.errors, compared(ran)) == (1, ["app-crashed"], [("a", "a")])


def test_the_survivors_of_two_runs_are_not_taken_for_one_model():
    ran = compare([sound("a"), failed("b")], [failed("a"), sound("b")])
    assert (ran.code, ran.errors, compared(ran)) == (1, ["app-crashed", "not-comparable"], [])


@pytest.mark.parametrize(
    ("rest", "code"), [([], 0), ([case("b", "skipped")], 1), ([case("b", "pending")], 1)]
)
def test_a_case_that_only_one_run_measured_is_named(rest, code):
    ran = compare([sound("a"), sound("b")], [sound("a"), *rest])
    assert (ran.code, ran.problems["not-compared"]["model"], compared(ran)) == (code, "b", [("a", "a")])


@pytest.mark.parametrize("chosen_by_us", [False, True])
def test_another_default_thread_count_and_another_os_are_both_named(chosen_by_us):
    a, b = sound("a"), sound("a")
    for side, threads, system in ((a, 4, "Android 14"), (b, 2, "Android 15")):
        side.provenance["os"] = system
        side.settings |= {"threads": threads} if chosen_by_us else {}
        for entry in side.rounds:
            entry.reply = Reply(version=1, job_id="j", build_id="b", status="ok", threads=threads)
    said = compare([a], [b]).problems["not-comparable" if chosen_by_us else "settings-differ"]["message"]
    assert "the default thread count (4 and 2), the OS (Android 14 and Android 15)" in said


def test_a_condition_in_one_run_is_not_put_down_to_the_model():
    slow = case("a", latency=10.0)
    for entry in slow.rounds:
        entry.reported_conditions = ["power-saving"]
    ran = compare([sound("a")], [slow])
    assert (ran.code, ran.errors) == (2, ["not-comparable"])
    assert "their conditions (none and power-saving)" in ran.problems["not-comparable"]["message"]
