"""All series are weighed together, and their changes are grouped by cause."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import detection, shapes
from orchestrator import history
from orchestrator.commands.bisect.metric import NOT_OF_A_ROUND
from orchestrator.history.bisect_command import JUDGED_BY, NOT_BISECTED
from orchestrator.report import check, html
from orchestrator.results.rows import Results
from tests.history.synthetic import commit, night, noisy, row

NIGHTS = 30


def lab(models=6, phones=3, moved=lambda model, phone: None, provenance=lambda phone, night: {}, hot=True):
    """`moved` gives a series' first changed night and its factor. Each series once had a hot night."""
    rows = []
    for model in range(models):
        for phone in range(phones):
            values = np.array(noisy([50] * NIGHTS, seed=model * phones + phone))
            values[3 + model % 10] *= 0.7 if hot else 1
            if move := moved(model, phone):
                values[move[0] :] *= move[1]
            rows += [
                row(n, value, f"m{model}", f"p{phone}", provenance=provenance(phone, n))
                for n, value in enumerate(values)
            ]
    return Results(rows)


def causes(findings):
    return [(event.cause, event.verdict, event.time, len(event.changes)) for event in findings.events]


def exactly(size, at, count=NIGHTS):
    """A noise of 2% that is the same on both sides of a step, so that the step has exactly its size."""
    pattern = np.tile([0.02, 0.01, -0.03, -0.02, 0.025, 0, -0.02, 0.015, 0.02, -0.02], count // 10)
    return 50 * (1 + pattern) * np.where(np.arange(count) >= at, 1 - size, 1)


def among_others(size, phones, others=150):
    rows = [
        row(n, v, "m", f"p{phone}")
        for phone in range(3)
        for n, v in enumerate(exactly(size * (phone < phones), 20))
    ]
    rows += [row(n, v, f"other{k}") for k in range(others) for n, v in enumerate(exactly(0, 0))]
    return Results(rows)


@pytest.mark.slow
def test_two_hundred_flat_series_seldom_turn_the_night_red():
    rows = detection.lab_rows(
        [values for values, _ in detection.generate(200, detection.Shape(drops=False), 7)]
    )
    checks = [history.check(results=Results([r for own in rows for r in own[:n]])) for n in range(10, 60, 5)]
    assert sum(findings.exit_code() == 3 for findings in checks) <= 1
    assert np.mean([len(findings.having("suspected")) for findings in checks]) <= 2


def test_a_lone_step_needs_more_among_many_series_and_less_on_three_phones():
    def verdicts(*arguments):
        return [change.verdict for change in history.check(results=among_others(*arguments)).changes]

    assert verdicts(0.05, 1, 0) == ["regression"]
    assert verdicts(0.05, 1) == ["suspected"]
    assert verdicts(0.035, 1, 0) == []
    assert verdicts(0.035, 3) == ["regression"] * 3


def test_a_regression_that_rests_on_other_phones_can_be_accepted_alone():
    history.add(among_others(0.035, 3, 0))
    assert [change.device for change in history.accept(device="p1")] == ["p1"]
    assert {change.device for change in history.check().having("regression")} == {"p0", "p2"}
    assert [change.device for change in history.accept(device="p0")] == ["p0"]
    assert [change.device for change in history.check().having("regression")] == ["p2"]


@pytest.mark.parametrize(
    ("moved", "verdicts", "bad_nights"),
    [
        (lambda model, phone: (29, 0.8) if (model, phone) == (0, 0) else None, [], 1),
        (lambda model, phone: (28, 0.8) if (model, phone) == (0, 0) else None, ["suspected"], 0),
        (lambda model, phone: (29, 0.3) if (model, phone) == (0, 0) else None, ["suspected"], 0),
        (lambda model, phone: (29, 0.8) if model == 0 else None, ["suspected"] * 3, 0),
    ],
    ids=["one night", "two nights", "beyond the outliers", "three phones"],
)
def test_what_it_takes_to_be_suspected(moved, verdicts, bad_nights):
    findings = history.check(results=lab(moved=moved))
    assert ([change.verdict for change in findings.changes], len(findings.bad_nights)) == (
        verdicts,
        bad_nights,
    )
    assert findings.exit_code(strict=True) == bool(verdicts)
    for format in ("table", "markdown"):
        assert "m0 on p0" in check.render(findings, format)


def test_one_bad_night_of_a_named_series_can_be_accepted():
    history.add(lab(moved=lambda model, phone: (29, 0.8) if (model, phone) == (0, 0) else None))
    assert history.accept() == []
    assert [change.time for change in history.accept(model="m0")] == [night(29)]
    history.add(Results([row(n, 40 + n % 2, "m0", "p0") for n in range(30, 35)]))
    assert history.check().having("regression") == []


def test_a_bad_night_of_one_phone_is_one_event():
    findings = history.check(results=lab(moved=lambda _, phone: (29, 0.7) if phone == 1 else None, hot=False))
    assert (causes(findings), findings.changes) == ([("phone", "bad-night", night(29), 6)], [])
    assert "p1 itself" in check.render(findings, "table")


def test_a_phone_that_moves_is_one_event_and_is_not_bisected():
    findings = history.check(results=lab(moved=lambda _, phone: (20, 0.9) if phone == 1 else None))
    assert (causes(findings), findings.exit_code()) == ([("phone", "regression", night(20), 6)], 3)
    assert {change.command for change in findings.changes} == {None}


def test_an_os_update_is_one_event_in_every_output(tmp_path):
    rows, is_right = shapes.os_update(np.random.default_rng(4))
    findings = html.write_history(tmp_path / "a.html", results=Results(rows))
    assert is_right(findings)
    assert findings.to_json()["events"][0]["also_changed"] == {"os": ["Android 14", "Android 15"]}
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    for text in (page, check.render(findings, "table"), check.render(findings, "markdown")):
        assert "A new OS on phone 1" in text
        assert "pocketbench bisect" not in text


def test_an_update_does_not_take_the_blame_for_what_other_phones_show_too():
    def provenance(phone, night):
        return {"os": "15" if phone == 0 and night >= 20 else "14"}

    findings = history.check(results=lab(moved=lambda *_: (20, 0.85), provenance=provenance))
    assert causes(findings) == [("commit", "regression", night(20), 18)]


@pytest.mark.parametrize("phones", [1, 3])
def test_an_update_of_every_phone_does_not_take_the_blame_for_one_model(phones):
    results = lab(
        phones=phones,
        moved=lambda model, _: (20, 0.7) if model == 0 else None,
        provenance=lambda _, night: {"os": "15" if night >= 20 else "14"},
    )
    (event,) = history.check(results=results).events
    assert (event.cause, event.also_changed, bool(event.command)) == ("commit", {"os": ["14", "15"]}, True)


def test_a_metric_that_bisect_cannot_judge_gets_no_command():
    rows = [row(n, 0.01 if n < 20 else 0.02, metric="output_error(ratio)") for n in range(25)]
    assert [change.command for change in history.check(results=Results(rows)).having("regression")] == [None]
    unjudged = {each.name for each in NOT_OF_A_ROUND}
    assert unjudged == {*JUDGED_BY, *NOT_BISECTED}


def test_events_come_worst_first_each_with_its_command(tmp_path):
    moves = {0: (10, 0.85), 1: (20, 0.6), 2: (20, 0.6), 3: (25, 1.3)}
    results = lab(
        moved=lambda model, _: moves.get(model),
        provenance=lambda _, night: {"runtime_version": f"1.{int(night >= 20)}"},
    )
    findings = html.write_history(tmp_path / "a.html", results=results)
    assert causes(findings) == [
        ("runtime", "regression", night(20), 6),
        ("commit", "regression", night(10), 3),
        ("commit", "improvement", night(25), 3),
    ]
    command = findings.events[0].command
    assert f"--good {commit(19)} --bad {commit(20)}" in command
    assert all(change.command for change in findings.having("regression"))
    for format in ("table", "markdown"):
        assert command in check.render(findings, format)


def test_a_model_that_got_slower_and_larger_is_bisected_by_its_speed():
    rows = [row(n, value) for n, value in enumerate(exactly(0.2, 20))]
    rows += [row(n, 100 if n < 20 else 150, metric="model_size(mb)") for n in range(NIGHTS)]
    [event] = history.check(results=Results(rows)).events
    assert len(event.changes) == 2 and event.command.endswith("--metric tokens/s")


def test_the_phones_of_a_night_need_not_run_at_one_time():
    moves = {0: (20, 0.7), 1: (21, 0.7)}
    rows = [
        replace(each, commit=None, time=each.time.replace("T02", f"T0{2 + 2 * int(each.device[1])}"))
        for each in lab(moved=lambda model, _: moves.get(model)).rows
    ]
    events = history.check(results=Results(rows)).events
    assert sorted((event.cause, event.models, len(event.devices)) for event in events) == [
        ("unknown", ["m0"], 3),
        ("unknown", ["m1"], 3),
    ]
