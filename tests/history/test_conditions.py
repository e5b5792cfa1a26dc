"""A condition such as a low battery never passes for a change in the code, and never hides one."""

import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator import history
from orchestrator.history import database, schema
from orchestrator.report import check, html
from orchestrator.results.rows import Results, case_of
from tests.command import pocketbench
from tests.formats import samples
from tests.history.synthetic import commit, night, row
from tests.history.test_methods import nights, verdicts

FIXTURES = Path(__file__).parents[1] / "fixtures"
CLEAN, LOW, CAPPED = {}, {"conditions": ("low-battery",)}, {"conditions": ("clocks-capped",)}


@pytest.mark.parametrize("since", [1, 3, 12])
def test_the_step_is_put_down_to_the_condition(since, tmp_path):
    findings = html.write_history(tmp_path / "a.html", results=nights((20, 50, CLEAN), (since, 35, LOW)))
    assert (verdicts(findings), findings.exit_code(strict=True)) == ([("method", 20)], 0)
    assert findings.changes[0].also_changed == {"conditions": [None, "low-battery"]}
    for text in ((tmp_path / "a.html").read_text(encoding="utf-8"), check.render(findings, "markdown")):
        assert "low-battery" in text


@pytest.mark.parametrize(
    ("stretches", "expected"),
    [
        ([(20, 50, CLEAN), (5, 50, LOW)], []),
        ([(20, 50, CLEAN), (5, 35, LOW), (1, 50, CLEAN)], []),
        ([(20, 50, CLEAN), (2, 35, LOW), (2, 35, CAPPED)], [("method", 22)]),
        ([(20, 50, CLEAN), (1, 50, LOW), (5, 30, LOW)], [("method", 20)]),
        ([(20, 50, CLEAN), (4, 40, LOW), (3, 25, LOW)], [("suspected", 24), ("method", 20)]),
        ([(20, 50, CLEAN), (9, 40, LOW), (5, 25, LOW)], [("regression", 29), ("method", 20)]),
        ([(20, 50, CLEAN), (9, 40, LOW), (5, 25, LOW), (3, 50, CLEAN)], []),
        ([(20, 50, LOW), (5, 40, LOW)], [("regression", 20)]),
        ([(20, 50, LOW), (5, 40, LOW), (5, 60, CLEAN)], [("suspected", 20), ("method", 25)]),
        ([(20, 50, LOW), (5, 40, LOW), (5, 40, CLEAN)], [("regression", 20)]),
        ([(20, 50, CLEAN), (2, 30, LOW), (4, 40, CLEAN)], [("regression", 22)]),
        ([(20, 50, CLEAN), (4, 40, CLEAN), (1, 40, LOW)], [("regression", 20)]),
        (
            [(20, 50, CLEAN), (4, 40, CLEAN), (5, 20, LOW), (5, 30, LOW)],
            [("regression", 20), ("method", 24), ("improvement", 29)],
        ),
    ],
)
def test_each_set_of_conditions_is_judged_apart(stretches, expected):
    assert verdicts(history.check(results=nights(*stretches))) == expected


def test_a_regression_names_its_conditions_and_its_level_is_their_own():
    (shared,) = history.check(results=nights((20, 50, LOW), (5, 40, LOW))).changes
    assert shared.conditions == ("low-battery",)
    clean = history.check(results=nights((20, 50, CLEAN), (5, 40, CLEAN), (2, 20, LOW))).changes[0]
    assert (clean.conditions, clean.points) == ((), 5)
    assert (clean.current, clean.newest) == pytest.approx((40, 40), rel=0.05)


def test_runs_of_one_night_under_unlike_conditions_are_not_pooled():
    results = nights((25, 50, CLEAN))
    for number in range(20, 25):
        results.rows += [row(number, 30, run_id=f"{name}{number}", **LOW) for name in "ab"]
    assert history.check(results=results).exit_code(strict=True) == 0


def test_no_condition_excuses_a_larger_file():
    found = history.check(results=nights((20, 50, CLEAN), (5, 70, LOW), metric="model_size(mb)"))
    assert verdicts(found) == [("regression", 20)]


def test_an_acceptance_under_a_condition_hides_no_later_regression(tmp_path):
    rows = nights((20, 50, CLEAN), (5, 40, CLEAN), (2, 30, LOW), (5, 30, CLEAN), (1, 20, LOW)).rows
    db = str(tmp_path / "history.sqlite")
    history.add(Results(rows), db)
    assert len(history.accept(db, until=night(26))) == 1
    assert history.check(db, until=night(26)).exit_code() == 0
    assert [c.commit_after for c in history.check(db).having("regression")] == [commit(27)]


def test_they_are_stored_and_shown(db):
    stored = row(1, 5, conditions=("clocks-capped", "low-battery"))
    history.record(Results([stored]), db)
    assert history.read(db).rows == [stored]
    for format in ("table", "markdown"):
        assert "low-battery" in pocketbench("history", "show", "--db", db, format=format).stdout


def test_a_column_of_remarks_by_that_name_splits_no_series():
    assert samples.read("metric,value,conditions\ntokens/s,5,a warm room\n").rows[0].conditions == ()


@pytest.mark.parametrize("fixture", ["history-1.sqlite", "a78a353/history.sqlite"])
def test_a_released_store_gets_its_conditions_from_its_warnings(fixture, tmp_path):
    untouched = history.read(str(shutil.copy(FIXTURES / fixture, tmp_path / "untouched"))).rows
    run_id, case = untouched[0].run_id, case_of(untouched[0].series)
    db = str(shutil.copy(FIXTURES / fixture, tmp_path))
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.executemany(
            'INSERT INTO pocketbench_problems (digest, id, severity, message, time, run_id, "case", tags) '
            "VALUES (?, ?, 'warning', '', ?, ?, ?, '[]')",
            [(name, name, night(0), run_id, case) for name in ("power-saving", "low-battery", "noisy")],
        )
    assert history.read(db).rows == [
        replace(old, conditions=tuple(sorted({*old.conditions, "low-battery", "power-saving"})))
        if (old.run_id, case_of(old.series)) == (run_id, case)
        else old
        for old in untouched
    ]


def back_to_the_first_schema(connection):
    connection.exec_driver_sql("ALTER TABLE pocketbench_points DROP COLUMN conditions")
    connection.exec_driver_sql("ALTER TABLE pocketbench_acceptances DROP COLUMN branch")
    connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '0001'")


def test_each_database_migrates_its_rows(db):
    history.record(Results([row(1, 5), row(2, 5)]), db)
    with database.transaction(db, write=True) as connection:
        back_to_the_first_schema(connection)
        warning = {"digest": "d", "id": "low-battery", "severity": "warning", "message": "", "tags": "[]"}
        about = {"time": night(2), "run_id": "run-2", "case": case_of(row(2, 5).series)}
        connection.execute(schema.problems.insert(), warning | about)
    assert history.read(db).rows == [row(1, 5), row(2, 5, **LOW)]


def test_an_early_end_is_migrated_for_the_total_time_alone(db):
    stored = [row(1, 5, metric=name) for name in ("generate_time(ms)", "tokens/s")]
    history.record(Results(stored), db)
    with database.transaction(db, write=True) as connection:
        back_to_the_first_schema(connection)
        about = {"time": night(1), "run_id": "run-1", "case": case_of(stored[0].series), "tags": "[]"}
        for name in ("stopped-early", "no-warmup"):
            warning = {"digest": name, "id": name, "severity": "warning", "message": ""}
            connection.execute(schema.problems.insert(), warning | about)
    assert {each.metric: each.conditions for each in history.read(db).rows} == {
        "generate_time(ms)": ("no-warmup", "stopped-early"),
        "tokens/s": ("no-warmup",),
    }


def test_an_older_store_that_cannot_be_written_still_opens(tmp_path, monkeypatch):
    db = Path(shutil.copy(FIXTURES / "history-1.sqlite", tmp_path))
    db.chmod(0o444)
    allowed = os.access  # For root, which may write anything.
    monkeypatch.setattr(os, "access", lambda path, mode: path != db and allowed(path, mode))
    assert len(history.read(str(db)).rows) == 39
    assert db.read_bytes() == (FIXTURES / "history-1.sqlite").read_bytes()
