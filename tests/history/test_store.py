import shutil
import subprocess
import sys
import traceback
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from orchestrator import history
from orchestrator.base import storage
from orchestrator.base.errors import PocketbenchError, UsageError
from orchestrator.base.problems import Problem
from orchestrator.base.revision import Revision
from orchestrator.history import database, migrations, schema, writing
from orchestrator.results.rows import Results
from tests.history import writer
from tests.history.conftest import PASSWORD
from tests.history.synthetic import commit, failure, night, row, series

ROOT = Path(__file__).parents[2]
AWKWARD = "-a b'\"; DROP TABLE pocketbench_points; --\n$(x) %s :y 模型|\\"


def test_every_field_and_any_text_reads_back(db):
    full = row(
        1, 0.1 + 0.2, AWKWARD + "".join(map(commit, range(200))), AWKWARD, low=1e-300, high=1e300, rounds=7,
        statistic="median", unit="tokens/s", backend="xnnpack", quantization="8da4w", device_name="Pixel 8",
        settings={"shapes": [[1, 3]], "prompt": "\0"}, branch=AWKWARD, tags=(AWKWARD, "b"), throttled=True,
        provenance={"os": AWKWARD},
    )  # fmt: skip
    results = Results([full], [failure(1, AWKWARD, message=AWKWARD)])
    history.record(results, db)
    assert history.read(db) == results
    assert history.read(db, tag=AWKWARD, device=AWKWARD).rows == [full]


def test_text_that_a_database_refuses_is_spelled_out(db):
    results = Results([row(1, 5, model="a\0\udcff")], [failure(2, message="b\0")])
    history.add(results, db)
    assert history.add(results, db).added == 0
    found = history.read(db)
    assert (found.rows[0].model, found.problems[0].message) == ("a\\x00\\udcff", "b\\x00")


def test_recording_a_run_again_replaces_it(db):
    history.record(Results([row(0, 9)]), db)
    history.record(Results([row(1, 10), row(1, 3, "dropped")], [failure(1, "vit")]), db)
    resumed = [row(1, 11), row(1, 20, "vit")]
    history.record(Results(resumed), db)
    assert history.read(db) == Results([row(0, 9), *resumed])


def test_importing_twice_adds_nothing_with_or_without_a_run_id(db):
    results = series([10, None, 12])
    results.rows += [row(5, 7, run_id=None), row(5, 8, run_id=None)]
    assert history.add(results, db) == writing.Written(added=4)
    assert history.add(Results(results.rows * 2, results.problems * 2), db) == writing.Written(unchanged=4)
    assert history.read(db) == results


def test_importing_part_of_a_run_keeps_the_rest(db):
    whole = Results([row(1, 10), row(1, 20, "vit")], [failure(1, "bert")])
    history.record(whole, db)
    assert history.add(Results(whole.rows[:1]), db) == writing.Written(unchanged=1)
    assert history.read(db) == whole


def test_importing_a_resumed_run_updates_it_and_clears_its_failure(db):
    history.record(Results([row(1, 10)], [failure(1, "vit")]), db)
    resumed = Results([row(1, 11), row(1, 20, "vit")])
    assert history.add(resumed, db) == writing.Written(added=1, updated=1)
    assert history.read(db) == resumed


def test_a_write_that_fails_changes_nothing(db):
    history.record(Results([row(1, 10)]), db)
    rows = [row(1, 1, f"model-{n}") for n in range(writing.BATCH)]
    with pytest.raises(PocketbenchError):
        history.record(Results([*rows, row(1, 1, time=None)]), db)
    assert history.read(db).rows == [row(1, 10)]


@pytest.mark.parametrize(
    ("filters", "values"),
    [
        ({"model": "llama"}, [1, 3]),
        ({"model": ["v*", "none"]}, [2]),
        ({"model": "ll"}, []),
        ({"device": "Pixel*"}, [2]),
        ({"metric": "peak_memory"}, [3]),
        ({"since": "2026-01-03"}, [2, 3]),
        ({"until": "2026-01-03"}, [1, 2]),
        ({"until": "2026-01-03T02:30+01:00"}, [1]),
        ({"commit": commit(2)[:7]}, [2]),
        ({"tag": "nightly", "branch": "main"}, [1]),
        ({"run": "run-3"}, [3]),
    ],
)
def test_filters_pick_the_same_rows_from_the_store_and_from_files(db, filters, values):
    results = Results(
        [
            row(1, 1, tags=("nightly", "x"), branch="main"),
            row(2, 2, "vit", device_name="Pixel 8", tags=("nightly",)),
            row(3, 3, metric="peak_memory(mb)", branch="main"),
        ]
    )
    history.add(results, db)
    assert [found.value for found in history.read(db, **filters).rows] == values
    files = history.Files(results, history.Filters.of(filters))
    assert sorted(found.value for rows in files.series() for found in rows) == values


def test_a_night_with_no_rows_is_found_by_its_branch(db):
    history.record(Results([], [failure(1)]), db, Revision("abc", "main"))
    assert history.read(db, branch="main").problems == [failure(1)]
    assert history.read(db, branch="other").problems == []


def test_remove_takes_only_what_matches(db):
    history.add(series([1, None, 3]), db)
    history.add(series([4, None], model="vit"), db)
    history.add(series([7], metric="peak_memory(mb)"), db)
    assert history.remove(db, dry_run=True, model="vit") == (1, 1)
    assert history.remove(db, metric="peak_memory") == (1, 0)
    assert history.remove(db, model="vit") == (1, 1)
    assert history.read(db) == series([1, None, 3])


def test_a_newer_store_is_refused_untouched(db):
    history.record(Results([row(1, 10)]), db)
    with database.transaction(db, write=True) as connection:
        connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '9999'")
    before = Path(db).read_bytes() if "://" not in db else None
    for use in (history.read, history.remove, lambda db: history.record(Results([row(2, 1)]), db)):
        with pytest.raises(UsageError, match="newer release"):
            use(db)
    if before:
        assert Path(db).read_bytes() == before
    else:
        import psycopg

        with psycopg.connect(db) as connection:
            assert connection.execute("SELECT value FROM pocketbench_points").fetchall() == [(10,)]


def test_the_migrations_build_the_schema(db):
    assert migrations.revisions()[0] == schema.REVISION
    with database.transaction(db, write=True, create=True) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.slow
def test_eight_writers_lose_no_finished_run_when_one_is_killed_mid_write(db):
    def start(name, runs):
        command = [sys.executable, "-m", "tests.history.writer", db, name, str(runs)]
        return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)

    # They also race to create the tables.
    victim, *others = writers = [start("victim", 2), *(start(f"writer{n}", 15) for n in range(7))]
    try:
        finished = [victim.stdout.readline().strip() for _ in range(3)]
        assert finished.pop() == "mid-write"
        victim.kill()
        for other in others:
            finished += other.communicate()[0].split()
            assert other.returncode == 0
    finally:
        for process in writers:
            process.kill()
            process.wait()
            process.stdout.close()
    assert len(finished) == 2 + 7 * 15
    assert Counter(found.run_id for found in history.read(db).rows) == dict.fromkeys(finished, writer.ROWS)


def told(db):
    """All that a failed write could put on a screen or in a log."""
    with pytest.raises(PocketbenchError) as caught:
        history.record(Results([row(1, 1)]), db)
    return caught.value.id, "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("address", "problem"),
    [
        ("postgresql://bench:{secret}@127.0.0.1:{port}/db", "history-unreachable"),
        ("postgres://bench@127.0.0.1:{port}/db?password={secret}", "history-unreachable"),
        ("postgresql://bench:a@{secret}@127.0.0.1:{port}/db", None),
        ("postgresql://bench:{secret}", "bad-database"),
        ("postgresql:/bench:{secret}@127.0.0.1:{port}/db", "bad-database"),
        ("bench:{secret}@127.0.0.1:{port}/db", "bad-database"),
        ("host=127.0.0.1 port={port} password={secret}", "bad-database"),
        ("mysql://bench:{secret}@127.0.0.1:{port}/db", "bad-database"),
    ],
)
def test_no_failure_shows_the_password(address, problem, refusing_port):
    found, text = told(address.format(secret=PASSWORD, port=refusing_port))
    assert found == problem or problem is None
    assert PASSWORD not in text


@pytest.mark.slow
def test_a_wrong_password_is_named_but_not_shown(postgres):
    _, text = told(postgres.replace(PASSWORD, "wrong-horse") + "postgres")
    assert "password authentication failed" in text
    assert "wrong-horse" not in text


def test_reading_creates_nothing(tmp_path):
    assert history.read() == Results()
    assert history.remove() == (0, 0)
    assert not storage.home().exists()
    with pytest.raises(UsageError, match="no history at"):
        history.read(str(tmp_path / "typo.sqlite"))
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    path = tmp_path / "results.csv"
    path.write_text("time,value\n" * 100, encoding="utf-8")
    assert told(str(path))[0] == "history-damaged"
    assert path.read_text(encoding="utf-8") == "time,value\n" * 100


def test_the_environment_names_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("POCKETBENCH_DB", f"sqlite:///{tmp_path / 'team.db'}")
    history.record(Results([row(1, 1)], [Problem("undated", "warning", "Left out.")]))
    assert history.read(str(tmp_path / "team.db")) == Results([row(1, 1)])


@pytest.mark.slow
def test_recording_to_a_current_store_imports_nothing_heavy():
    history.record(Results([row(1, 1)]))
    script = (
        "import sys; from orchestrator import history; from orchestrator.results import rows;"
        "history.record(rows.Results());"
        "print(*{'alembic', 'numpy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_the_store_of_the_first_release_opens(tmp_path):
    """The fixture is frozen: if this fails, add a migration, and never make the file again."""
    db = str(shutil.copy(ROOT / "tests" / "fixtures" / "history-1.sqlite", tmp_path))
    found = history.read(db)
    assert len(found.rows) == 39
    assert found.rows[0] == row(
        0, 50, low=49, high=51, rounds=10, statistic="median", unit="tokens/s", branch="main",
        tags=("nightly",), settings={"threads": 4}, provenance={"os": "Android 14"},
    )  # fmt: skip
    assert found.problems == [failure(5)]
    # Both models slowed down on night 12, and that of vit was accepted.
    (change,) = history.check(db, until=night(19)).changes
    assert (change.model, change.verdict, change.time) == ("llama", "regression", night(12))
    assert change.also_changed == {"os": ["Android 14", "Android 15"]}
    assert history.add(found, db) == writing.Written(unchanged=39)
    history.record(Results([replace(found.rows[-1], time=night(20), run_id="run-20")]), db)
    assert len(history.read(db).rows) == 40
