import sqlite3
from contextlib import closing

import pytest

from orchestrator import history
from orchestrator.base.errors import UsageError
from tests.history.synthetic import series


def damaged(tmp_path, results, change):
    db = str(tmp_path / "history.sqlite")
    history.add(results, db)
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute(f"UPDATE pocketbench_{change}")
    return db


@pytest.mark.parametrize(
    "cell",
    [
        "settings = '{\"thr'", "settings = '[]'", "settings = '{\"a\": NaN}'", "settings = x'ff00'",
        "tags = '[1]'", "provenance = 'null'", "conditions = '[[]]'", "value = 'fast'", "value = 9e999",
        "low = 'x'", "rounds = 'x'", "tags = '5'", "time = 'today'", "branch = x'00'",
    ],
)  # fmt: skip
def test_a_damaged_cell_is_named_and_an_import_mends_it(cell, tmp_path):
    results = series([5, 6, 7])
    db = damaged(tmp_path, results, f"points SET {cell} WHERE run_id = 'run-1'")
    for use in (history.read, history.check):
        with pytest.raises(UsageError, match="run-1") as caught:
            use(db)
        assert caught.value.id == "history-damaged"
    history.add(results, db)
    assert history.read(db) == results


@pytest.mark.parametrize("cell", ["tags = '['", "time = 'today'"])
def test_so_is_one_of_a_failure(cell, tmp_path):
    db = damaged(tmp_path, series([5, None]), f"problems SET {cell}")
    with pytest.raises(UsageError, match="run-1"):
        history.check(db)
