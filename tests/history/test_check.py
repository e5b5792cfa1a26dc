import json
import random
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import detection
from orchestrator import history
from orchestrator.base.problems import Problem
from orchestrator.results.rows import Results, timestamp
from tests.history.synthetic import START, commit, failure, night, noisy, row, series

LATENCY = "inference_latency(ms)"


def verdicts(results, **options):
    """Each as its verdict and its night."""
    changes = history.check(results=results, **options).changes
    return [(c.verdict, next(n for n in range(400) if night(n)[:10] == c.time[:10])) for c in changes]


def steps(*lengths_and_levels):
    return noisy([level for length, level in lengths_and_levels for _ in range(length)])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (steps((40, 50)), []),
        (steps((20, 50), (10, 40)), [("regression", 20)]),
        (steps((20, 50), (10, 60)), [("improvement", 20)]),
        (steps((20, 50), (1, 30), (9, 50)), []),
        (steps((20, 50), (2, 30), (1, 50)), []),
        (steps((1, 30), (20, 50)), []),
        (steps((20, 50), (1, 40)), [("suspected", 20)]),
        (steps((20, 50), (2, 40)), [("suspected", 20)]),
        (steps((20, 50), (3, 40)), [("regression", 20)]),
        (steps((5, 50), (3, 25)), [("regression", 5)]),
        (steps((15, 50), (10, 42), (10, 35)), [("regression", 25), ("regression", 15)]),
        (steps((15, 50), (10, 40), (3, 50)), [("improvement", 25)]),
        (steps((15, 50), (10, 35), (10, 42)), [("regression", 15), ("improvement", 25)]),
        (steps((15, 50), (10, 42), (10, 35), (9, 42)), [("regression", 15), ("improvement", 35)]),
        (steps((15, 50), (15, 60), (10, 50)), [("regression", 30), ("improvement", 15)]),
        (steps((15, 50), (4, 60), (10, 50)), [("improvement", 15)]),
        (steps((15, 50), (9, 40), (4, 50), (9, 40)), [("regression", 28), ("improvement", 24)]),
        (steps((15, 50), (10, 40), (1, 30)), [("regression", 15), ("suspected", 25)]),
        ([50] * 30, []),
        ([0] * 30, []),
        ([50] * 20 + [49] * 3, [("regression", 20)]),
        ([50] * 20 + [49.9] * 10, []),
        ([50] * 10 + [35] + [50] * 10 + [35] + [50] * 5 + [45] * 5, [("regression", 27)]),
        ([10, 10, 9, 10, 10, 10, 9, 10, 10, 10, 10, 10, 9, 9, 10, 10, 10, 10, 9], []),
        ([5] * 15 + [0] * 5, [("regression", 15)]),
        (steps((15, -20), (10, -30)), [("regression", 15)]),
    ],
)
def test_verdicts_on_tokens_per_second(values, expected):
    assert verdicts(series(values)) == expected


def test_a_drop_is_judged_against_the_series_own_noise():
    levels = [100] * 30 + [96] * 15
    assert verdicts(series(noisy(levels, cv=0.005))) == [("regression", 30)]
    assert not history.check(results=series(noisy(levels, cv=0.15))).having("regression")


def test_a_series_that_hops_between_two_speeds_has_no_step_until_one_of_them_takes_over():
    hops = noisy(random.Random(1).choices([50, 20], k=150), cv=0.005)
    assert {verdict for verdict, _ in verdicts(series(hops))} <= {"suspected"}
    mostly_fast = noisy(random.Random(1).choices([50, 50, 50, 20], k=60) + [50] + [20] * 20, cv=0.005)
    assert verdicts(series(mostly_fast)) == [("regression", 61)]


def test_a_slow_creep_is_a_regression():
    assert history.check(results=series(noisy([50 - n / 10 for n in range(120)]))).exit_code() == 3


def test_each_metric_has_its_own_direction():
    rising = steps((15, 10), (10, 13))
    assert verdicts(series(rising, metric=LATENCY)) == [("regression", 15)]
    unknown = series(rising, metric="score")
    findings = history.check(results=unknown)
    assert (findings.changes, [p.id for p in findings.problems]) == ([], ["direction-unknown"])
    assert verdicts(unknown, lower_is_better=["score"]) == [("regression", 15)]
    assert verdicts(unknown, higher_is_better=["sc*"]) == [("improvement", 15)]


def test_min_change_sets_the_smallest_step():
    size = series([100] * 10 + [100.5] * 5, metric="model_size(mb)")
    assert verdicts(size) == []
    assert verdicts(size, min_change=0) == [("regression", 10)]


def test_a_regression_tells_its_size_its_commits_and_what_else_changed():
    rows = [
        row(
            n, 50 if n < 12 else 40, settings={"threads": 4 if n < 12 else 2, "cooling_s": n},
            provenance={"os": "14", "runtime_version": "1.4" if n < 12 else "1.5"},
        )
        for n in range(20)
        if n not in (10, 11)
    ]  # fmt: skip
    random.Random(0).shuffle(rows)
    (change,) = history.check(results=Results(rows)).changes
    assert (change.time, change.before, change.after, change.percent) == (night(12), 50, 40, -20)
    assert change.commit_range == f"{commit(9)}..{commit(12)}"
    assert change.also_changed == {"runtime_version": ["1.4", "1.5"], "threads": [4, 2]}


def test_rows_marked_throttled_are_not_judged():
    results = series(steps((15, 50), (4, 30), (1, 50)))
    results.rows[15:19] = [replace(hot, throttled=True) for hot in results.rows[15:19]]
    assert verdicts(results) == []
    assert verdicts(Results(results.rows[:-1])) == [("stale", 14)]


@pytest.mark.parametrize("one_commit", [True, False])
def test_the_runs_of_one_night_do_not_confirm_each_other(one_commit):
    results = series(steps((20, 50)))
    for hour, value in enumerate(noisy([35] * 5)):
        time = timestamp(START + timedelta(days=20, hours=hour - 1))
        results.rows.append(row(20 if one_commit else 20 + hour, value, time=time))
    assert verdicts(results) == [("suspected", 20)]


def test_runs_of_one_sitting_are_each_a_point():
    values = steps((14, 50), (6, 40))
    rows = [row(0, v, time=timestamp(START + timedelta(seconds=n))) for n, v in enumerate(values)]
    (change,) = history.check(results=Results(rows)).changes
    assert (change.verdict, change.time) == ("regression", rows[14].time)


def test_a_second_statistic_of_the_same_run_is_not_another_point():
    results = series(steps((20, 50)), statistic="median")
    results.rows += [row(n, 20, statistic="min") for n in range(14, 20)]
    assert verdicts(results) == []


def test_too_few_points_is_said_and_passes():
    findings = history.check(results=series([50] * 4 + [25] * 3))
    assert [problem.id for problem in findings.problems] == ["too-few-points"]
    assert "7 of the 8" in findings.problems[0].message
    assert (findings.changes, findings.exit_code(strict=True)) == ([], 0)


def test_a_silent_series_is_stale_against_the_newest_point_and_keeps_its_regression():
    results = series(steps((12, 50), (8, 40)))
    results.extend(series(steps((22, 50)), model="vit"))
    assert verdicts(results) == [("regression", 12)]
    results.rows.append(row(25, 50, "vit"))
    assert verdicts(results) == [("regression", 12), ("stale", 19)]


def test_a_weekly_series_and_a_single_run_are_not_stale():
    rows = [*(row(7 * n, 50) for n in range(10)), row(3, 1, "once"), row(75, 1, "other")]
    assert verdicts(Results(rows)) == []


def test_a_series_that_fails_every_night_is_stale():
    assert verdicts(series([50] * 10 + [None] * 2)) == []
    assert verdicts(series([50] * 10 + [None] * 3 + [50])) == []
    findings = history.check(results=series([50] * 10 + [None] * 3))
    assert "last 3 runs [app-crashed]" in findings.having("stale")[0].reason
    assert (findings.exit_code(), findings.exit_code(strict=True)) == (0, 1)


def test_failures_that_name_only_a_model_count_against_its_series():
    results = series([50] * 10)
    results.problems = [
        Problem("export-failed", "error", "No.", "llama", time=night(n), run_id=f"run-{n}")
        for n in (10, 11, 12)
    ]
    assert verdicts(results) == [("stale", 9)]


def test_a_failure_of_no_case_in_particular_counts_against_none():
    results = series([50] * 10)
    results.problems = [
        Problem("interrupted", "error", "", time=night(n), run_id=str(n)) for n in (10, 11, 12)
    ]
    assert verdicts(results) == []


def test_a_case_that_never_worked_is_stale_while_it_is_still_tried():
    results = series([50] * 10)
    results.problems = [failure(n, "vit") for n in range(10)]
    (change,) = history.check(results=results).changes
    assert (change.verdict, change.model, change.metric) == ("stale", "vit", None)
    results.extend(series([50] * 40))
    assert verdicts(results) == []


def test_accepting_holds_as_nights_are_added_but_not_for_a_further_drop(db):
    rows = series(steps((15, 50), (15, 42), (5, 35))).rows
    history.add(Results(rows[:19]), db)
    history.add(series(steps((15, 50), (4, 42)), model="vit"), db)
    assert [change.time for change in history.accept(db, model="llama")] == [night(15)]
    assert [change.model for change in history.check(db).having("regression")] == ["vit"]
    history.add(Results(rows[19:30]), db)
    assert not history.check(db, model="llama").having("regression")
    assert history.accept(db, model="llama") == []
    history.add(Results(rows[30:]), db)
    assert [change.time for change in history.check(db, model="llama").having("regression")] == [night(30)]


def test_an_intended_change_can_be_accepted_on_its_first_night():
    rows = series([10] * 10 + [12] * 5, metric="model_size(mb)").rows
    history.add(Results(rows[:11]))
    assert [change.verdict for change in history.accept()] == ["regression"]
    for count in range(11, 16):
        history.add(Results(rows[:count]))
        assert history.check(until=night(count - 1)).changes == []


def test_accepting_a_regression_leaves_a_newer_suspicion():
    history.add(series(steps((15, 50), (8, 42), (1, 30))))
    history.accept()
    assert [change.verdict for change in history.check(until=night(23)).changes] == ["suspected"]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.sampled_from([0, 1, 2]), max_size=40))
@pytest.mark.filterwarnings("error")
def test_any_numbers_give_valid_json(values):
    json.dumps(history.check(results=series(values)).to_json(), allow_nan=False)


@pytest.mark.slow
@given(st.integers(0, 10_000), st.sampled_from([1e-6, 1024, 1e9]))
def test_verdicts_depend_on_neither_the_unit_nor_the_way_a_speed_is_put(seed, unit):
    _, (values, _) = detection.generate(2, detection.Shape(), seed)
    expected = verdicts(series(values))
    assert verdicts(series([unit / value for value in values], metric=LATENCY)) == expected


@pytest.mark.slow
def test_accuracy_on_simulated_phones():
    every, drops = zip(*detection.generate(300, detection.Shape(), seed=7), strict=True)
    *_, f1, flat = detection.score(detection.ours(every), drops)
    assert f1 >= 0.92  # The benchmark's target, less two standard errors of so few series.
    assert flat <= detection.FLAT_AT_MOST


def test_every_step_that_perfherder_reports_is_found(shared_data):
    checked = 0
    for name, values, labels in detection.labelled_series(shared_data / "series"):
        if name.startswith("perfherder"):
            assert detection.hits(detection.all_steps(values), labels, 5) == len(labels), name
            checked += len(labels)
    assert checked


def test_a_first_load_that_compiles_again_is_no_regression():
    values = [1000.0] * 20 + [90_000.0] * 5
    assert verdicts(series(values, metric="model_load_time(ms)")) != []
    assert verdicts(series(values, metric="first_load_time(ms)")) == []
