"""Untidy histories: nights of several runs, two speeds, weekdays, drift, and figures with no noise."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import detection, shapes
from orchestrator import history
from orchestrator.results.rows import Results
from tests.command import pocketbench
from tests.history.synthetic import night, noisy, row, series

pytestmark = pytest.mark.slow

FILES = Path(__file__).parent / "files"
SIZE = "model_size(mb)"


def check_file(name, *flags):
    return pocketbench("check", FILES / f"{name}.csv", *flags)


def brief(changes):
    return [(change.verdict, change.shape, change.time) for change in changes]


@pytest.mark.parametrize("shape", shapes.TARGETS, ids=lambda shape: shape.__name__)
def test_each_shape_is_judged_right(shape):
    count = 2 if shape is shapes.os_update else 10
    assert np.mean(shapes.right_answers(shape, count, seed=3)) >= shapes.TARGETS[shape]


def test_the_commits_of_one_night_do_not_pass_for_nights():
    for day in range(11, 32, 2):
        assert check_file("flat_six_commits_a_night", "--until", f"2026-08-{day}").code == 0


def test_a_step_within_a_night_is_put_at_its_commit():
    values = np.repeat(noisy([100] * 20), 6) * np.array(noisy([1] * 81 + [1.1] * 39, cv=0.003))
    rows = [shapes.row(n // 6, value, n % 6, n) for n, value in enumerate(values)]
    (change,) = history.check(results=Results(rows)).changes
    assert (change.commit_range, change.time) == ("c80..c81", shapes.at(13, 3))


def test_runs_that_never_pause_are_cut_into_nights():
    values = np.repeat(noisy([100] * 20, cv=0.03), 24) * np.array(noisy([1] * 480, cv=0.003))
    rows = [shapes.row(0, value, hour, hour) for hour, value in enumerate(values)]
    assert history.check(results=Results(rows)).exit_code() == 0


def test_two_speeds_are_called_unsteady():
    ran = check_file("two_speeds")
    assert (ran.code, ran.json["changes"], list(ran.problems)) == (0, [], ["series-unsteady"])


SPELLS = [50] * 9 + [35] * 5 + [50] * 7 + [35] * 6 + [50] * 8


@pytest.mark.parametrize(
    ("levels", "first_bad"),
    [
        (SPELLS + [35] * 7, None),
        (SPELLS + [35] * 20, 35),
        (SPELLS + [45] * 5 + [31.5] * 6, 35),
    ],
    ids=["another spell", "the slow speed takes over", "both speeds drop"],
)
def test_an_unsteady_series_still_shows_a_real_drop(levels, first_bad):
    found = history.check(results=series(noisy(levels, cv=0.01))).having("regression")
    assert [change.time for change in found] == ([night(first_bad)] if first_bad else [])


def test_a_slow_spell_that_comes_with_a_new_model_is_a_regression():
    values = noisy(SPELLS + [35] * 4, cv=0.01)
    rows = [row(n, value, provenance={"model_hash": "ab"[n >= 35]}) for n, value in enumerate(values)]
    assert [change.time for change in history.check(results=Results(rows)).having("regression")] == [
        night(35)
    ]


def test_a_size_needs_no_second_night():
    for flags in ((), ("--until", "2026-09-28")):
        (change,) = check_file("size_reland", *flags).json["changes"]
        assert (change["verdict"], change["commit_range"], change["percent"]) == (
            "regression",
            "c055..c056",
            30,
        )
    jittering = series([*noisy([100] * 12, cv=1e-4), 179], metric=SIZE)
    assert brief(history.check(results=jittering).changes) == [("regression", "step", night(12))]
    assert history.check(results=series([100] * 12 + [179, 100], metric=SIZE)).exit_code() == 0


def test_one_odd_night_of_steady_memory_is_no_regression():
    values = [*noisy([500] * 30, cv=4e-4), 510]
    assert history.check(results=series(values, metric="peak_memory(mb)")).exit_code() == 0


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("after", [[115] * 6, [115] * 20, [*range(102, 130)]], ids=["new", "old", "drift"])
def test_a_long_improvement_does_not_hide_the_drop_after_it(after, seed):
    values = noisy([*range(130, 100, -1), *after], cv=0.01, seed=seed)
    found = history.check(results=series(values, metric="inference_latency(ms)")).having("regression")
    assert found and found[0].after > 112 and found[-1].time >= night(27)  # The newest comes first.


def test_a_rounded_time_is_not_taken_for_noiseless():
    assert history.check(results=series([10] * 15 + [11], metric="inference_latency(ms)")).exit_code() == 0


def test_a_free_fall_is_one_regression():
    (change,) = check_file("worse_every_night").json["changes"]
    assert (change["verdict"], change["shape"]) == ("regression", "drift")
    assert change["after"] / change["before"] == pytest.approx(16.3, rel=0.03)


def test_bad_nights_with_no_level_are_a_regression_in_the_end():
    values = [*noisy([50] * 25, cv=0.01), 30, 41, 22, 36, 27, 44, 33]
    assert brief(history.check(results=series(values)).changes) == [("regression", "step", night(25))]


def test_a_creeping_size_is_one_drift_on_every_night():
    (change,) = check_file("creep_size").json["changes"]
    assert (change["verdict"], change["shape"], round(change["percent"], 1)) == ("regression", "drift", 19.5)
    assert (change["commit_before"], change["commit_after"]) == ("c000", "c089")
    values = [100 * 1.002**n for n in range(60)]
    for count in range(8, 60, 3):
        found = history.check(results=series(values[:count], metric=SIZE)).changes
        assert brief(found) == [("regression", "drift", night(1))]


@pytest.mark.parametrize(("metric", "cv", "way"), [(SIZE, 0, 1), ("tokens/s", 0.005, -1)])
def test_an_accepted_drift_is_a_regression_again_if_it_goes_on(metric, cv, way):
    rows = series(noisy([100 + way * n / 3 for n in range(70)], cv), metric=metric).rows
    history.add(Results(rows[:40]))
    assert [change.shape for change in history.accept()] == ["drift"]
    assert history.check(until=night(39)).exit_code() == 0
    history.add(Results(rows))
    (change,) = history.check(until=night(69)).changes
    assert (change.time, change.before) == (night(40), pytest.approx(100 + way * 13, rel=0.01))


def test_the_acceptances_of_the_first_release_hold(tmp_path):
    db = str(shutil.copy(Path(__file__).parents[1] / "fixtures/a78a353/accepted.sqlite", tmp_path))
    rows = history.read(db).rows
    models = {row.model for row in rows}
    assert {change.model for change in history.check(results=Results(rows)).having("regression")} == models
    assert history.check(db).having("regression") == []
    newest = [row for row in rows if row.model == "step"][-1]
    later = [
        replace(newest, time=shapes.at(99 + n), commit=f"d{n}", value=2 * newest.value + n) for n in range(4)
    ]
    history.add(Results(later), db)
    assert [change.commit_after for change in history.check(db).having("regression")] == ["d0"]


@given(st.integers(0, 10_000), st.floats(0.005, 0.05), st.integers(8, 40))
def test_a_noiseless_climb_is_reported_whole(seed, rate, nights):
    flat = int(np.random.default_rng(seed).integers(1, 30))
    values = [100.0] * flat + [100 * (1 + rate) ** n for n in range(1, nights)]
    (change,) = history.check(results=series(values, metric=SIZE)).changes
    assert (change.shape, change.before, change.after) == ("drift", 100, pytest.approx(values[-1]))


def test_a_phone_with_two_speeds_hides_few_drops():
    every, drops = zip(*detection.generate(60, detection.Shape(two_speeds=True), seed=7), strict=True)
    assert detection.score(detection.ours(every), drops)[2] >= 0.7
