"""An address is used as it is meant, or refused."""

import pytest

from orchestrator import history
from orchestrator.results.rows import Results
from tests.history.synthetic import row
from tests.history.test_store import told


@pytest.mark.parametrize(
    "address",
    [
        "host=127.0.0.1 dbname=bench", " dbname = bench", "service=bench", "Data Source=x;Database=y",
        "host=/no/such/folder dbname=bench", ":memory:", "file::memory:", "file:h.sqlite", "127.0.0.1:5432/db",
        "suites/host=a dbname=b", "suites/:memory:",
        "$DATABASE_URL", " ", "h.sqlite?vfs=unix-dotfile", "sqlite:///h.sqlite?vfs=unix-dotfile",
    ],
)  # fmt: skip
def test_what_is_no_path_never_becomes_a_file(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert told(address)[0] == "bad-database"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["day=1.sqlite", "runs/host=a/h.sqlite", "history", "file.db"])
def test_an_odd_path_is_still_a_path(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history.record(Results([row(1, 1)]), name)
    assert (tmp_path / name).is_file()
