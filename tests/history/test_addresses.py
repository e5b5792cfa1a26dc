"""An address is used as it is meant, or refused."""

import socket
import tempfile
from urllib.parse import quote

import pytest

from orchestrator import history
from orchestrator.base.errors import UsageError
from orchestrator.history import database
from orchestrator.results.rows import Results
from tests.history.conftest import PASSWORD
from tests.history.synthetic import row
from tests.history.test_store import told


@pytest.mark.parametrize(
    "address",
    [
        "host=127.0.0.1 dbname=bench", " dbname = bench", "service=bench", "Data Source=x;Database=y",
        "host=/no/such/folder dbname=bench", ":memory:", "file::memory:", "file:h.sqlite",
        "127.0.0.1:5432/db", "suites/host=a dbname=b", "suites/:memory:",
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


@pytest.mark.slow
@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_the_second_of_two_hosts_takes_over(db, refusing_port):
    history.record(Results([row(1, 1)]), db.replace("@", f"@127.0.0.1:{refusing_port},"))
    assert len(history.read(db).rows) == 1


def test_a_failure_names_both_hosts(refusing_port):
    host = f"127.0.0.1:{refusing_port}"
    problem, text = told(f"postgresql://bench:{PASSWORD}@{host},{host}/db")
    assert problem == "history-unreachable"
    assert f"postgresql://{host},{host}/db" in text and PASSWORD not in text


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="it needs a Unix socket")
def test_a_socket_folder_is_reached():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        problem, text = told(f"postgresql://bench@{quote(folder, safe='')}/db")
    assert problem == "history-unreachable"
    assert f"{folder}/.s.PGSQL." in text


@pytest.mark.parametrize("rest", ["bench:{},more", "bench:{}%21/db", "bench:a,{}/b@127.0.0.1:x/db"])
def test_a_password_is_not_taken_for_a_list_of_hosts(rest):
    with pytest.raises(UsageError) as caught:
        database.address("postgresql://" + rest.format(PASSWORD))
    assert PASSWORD not in caught.value.message


def test_more_ports_than_hosts_is_no_traceback(refusing_port):
    address = f"postgresql:///db?host=127.0.0.1&port={refusing_port},{refusing_port}"
    assert told(address)[0] == "history-unreachable"
