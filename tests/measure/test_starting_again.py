"""Rounds from before a change of the phone, the model or the app are never pooled with those after it."""

from dataclasses import replace

import pytest

from orchestrator.base.errors import DeviceLostError
from orchestrator.base.problems import Problem
from orchestrator.results import rounds, summary
from orchestrator.runners.base import Findings
from tests.measure.test_scheduler import LATENCY, Bench, raising

LOST = DeviceLostError("device-lost", "Lost.")
FOUR = {"rounds": 4, "iter": 3, "warmup": 0}


@pytest.fixture
def bench():
    return Bench()


def finds(case, **findings):
    case.make_runner(None).prepare = lambda progress: Findings(**findings)


def cut_short(bench, *others, **options):
    """A case that has had two of its four turns."""
    lost_at = 2 * (1 + len(others)) + 1
    lose = raising(LOST, lambda number: number == lost_at)
    cases = [bench.case(name, on_round=lose, **FOUR, **options) for name in ("m", *others)]
    with pytest.raises(DeviceLostError):
        bench.run(*cases)
    return cases


def roles(case):
    return "".join(entry.role[0] for entry in case.record.rounds)


@pytest.mark.parametrize(
    "findings",
    [
        {"provenance": {"model_hash": "new"}},
        {"provenance": {"binary_hash": "new"}},
        {"provenance": {"runtime_version": "new"}},
        {"settings": {"prompt_hash": "new"}},
    ],
)
def test_a_case_starts_again_when_what_runs_has_changed(bench, findings):
    (case,) = cut_short(bench)
    finds(case, **findings)
    bench.run(case)
    assert (roles(case), list(bench.problems)) == ("sstttt", ["rounds-superseded"])


def test_a_case_starts_again_after_an_update_of_the_os(bench):
    (case,) = cut_short(bench)
    bench.device.info = replace(bench.device.info, os="Android 17")
    bench.run(case)
    assert (roles(case), bench.rows["m", LATENCY].provenance["os"]) == ("sstttt", "Android 17")


@pytest.mark.parametrize(("content", "expected"), [("old", "tttt"), ("newer", "sstttt")])
def test_a_case_starts_again_only_if_its_tokenizer_changed(bench, tmp_path, content, expected):
    file = tmp_path / "tokenizer.json"
    file.write_text("old", encoding="utf-8")
    (case,) = cut_short(bench, tokenizer=str(file))
    file.write_text(content, encoding="utf-8")
    bench.run(case)
    assert roles(case) == expected


def test_cases_that_take_turns_start_again_together(bench):
    a, b = cut_short(bench, "b")
    finds(b, provenance={"model_hash": "new"})
    bench.run(a, b)
    assert (roles(a), roles(b)) == ("sstttt", "sstttt")


def test_new_rounds_are_not_paired_with_those_of_a_case_that_had_ended(bench):
    a, b = cut_short(bench, "b")
    a.record.state = "measured"
    finds(b, provenance={"model_hash": "new"})
    bench.run(a, b)
    assert (roles(a), roles(b), rounds.pairs(a.record, b.record)) == ("tt", "sstttt", {})


def test_a_model_rebuilt_for_another_backend_is_not_filed_under_the_old_one(bench):
    (old,) = cut_short(bench)
    new = bench.case(**FOUR)
    new.record.key, new.record.backend = "m|portable", "portable"
    new.resume(old.record)
    bench.run(new)
    assert (roles(new), bench.rows["m", LATENCY].backend) == ("sstttt", "portable")


WRONG = Problem("output-mismatch", "error", "Wrong.")


def test_outputs_are_checked_before_any_round_that_a_cut_run_could_report(bench):
    case = bench.case("m", **FOUR)
    case.make_runner(None).check_outputs = lambda: Findings(problems=[WRONG])
    bench.run(case)
    assert (case.record.state, case.errors[0].id, roles(case)) == ("failed", WRONG.id, "")


def test_resuming_does_not_release_withheld_times(bench):
    (old,) = cut_short(bench)
    old.report(WRONG)
    case = Bench().case("m", **FOUR)
    case.resume(old.record)
    assert rounds.counted(case.record) and not summary.has_speed(case.record)


def test_a_mended_model_is_no_longer_taken_for_wrong(bench):
    (case,) = cut_short(bench)
    case.report(WRONG)
    finds(case, provenance={"model_hash": "new"})
    bench.run(case)
    assert summary.has_speed(case.record)
    assert not case.errors
