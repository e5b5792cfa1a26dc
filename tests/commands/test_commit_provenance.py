"""What a row says of its commit, from the checkout to the history and back through files."""

from pathlib import Path

import pytest

from orchestrator import history
from orchestrator.formats import csv_writer
from orchestrator.results import run_folder
from orchestrator.results.rows import COMMIT_TIME, UNCOMMITTED, Row
from tests import checkouts, models
from tests.command import ONE_SHORT_ROUND, pocketbench

COMMITTED = "2026-03-04T03:06:07Z"


@pytest.fixture(autouse=True)
def outside_ci(tmp_path, monkeypatch):
    checkouts.isolate(monkeypatch, tmp_path)


@pytest.fixture
def head():
    checkouts.git("init", "-q", "-b", "main")
    return checkouts.commit({"m.pte": models.pte("linear").read_bytes()})


def run(*flags):
    return pocketbench("run", "m.pte", "-d", "host", *ONE_SHORT_ROUND, *flags)


def said(rows):
    return {(row.provenance.get(COMMIT_TIME), row.provenance.get(UNCOMMITTED)) for row in rows}


@pytest.mark.slow
def test_an_edited_tree_is_marked_in_the_history_and_its_exports_and_stays_comparable(head):
    clean = run().json["run_id"]
    Path("m.pte").write_bytes(models.pte("altered_linear").read_bytes())
    edited = run().json["run_id"]
    sources = {"runs.sqlite": [run_folder.find(clean), run_folder.find(edited)]}
    for name in ("all.csv", "all.json"):
        assert pocketbench("history", "export", "-o", name, format=None).code == 0
        sources[f"{name}.sqlite"] = [name]
    for db, files in sources.items():
        assert pocketbench("history", "import", *files, "--db", db).code == 0
    for db in (None, *sources):
        assert said(history.read(db, run=[clean]).rows) == {(COMMITTED, None)}
        assert said(history.read(db, run=[edited]).rows) == {(COMMITTED, "yes")}
    compared = pocketbench("compare", clean, edited)
    assert compared.code == 0 and "not-comparable" not in compared.problems


@pytest.mark.slow
def test_a_run_in_a_refused_checkout_says_why_it_has_no_commit_and_passes(head, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    ran = run()
    assert ran.code == 0 and "dubious ownership" in ran.problems["git-failed"]["message"]
    assert "git-failed" not in run("--no-history").problems


def test_csv_columns_give_a_commit_s_time_in_utc_and_its_changes():
    Path("a.csv").write_text(
        "time,model,device,metric,value,commit_time,uncommitted_changes\n"
        "2026-03-05,m,d,tokens/s,9,2026-03-04 05:06:07 +0200,TRUE\n"
        "2026-03-06,m,d,tokens/s,9,1772593568,no\n"
        "2026-03-07,m,d,tokens/s,9,,\n",
        "utf-8",
    )
    assert [row["provenance"] for row in pocketbench("parse", "a.csv").json["rows"]] == [
        {COMMIT_TIME: COMMITTED, UNCOMMITTED: "yes"},
        {COMMIT_TIME: "2026-03-04T03:06:08Z"},
        {},
    ]


def test_each_night_of_an_exported_csv_keeps_its_own_commit_s_time():
    times = ["2026-03-01T00:00:00Z", "2026-03-02T00:00:00Z", None, "2026-03-04T00:00:00Z"]
    nights = [{"os": "15"} | ({COMMIT_TIME: time} if time else {}) for time in times]
    shared = {"series": "m||||app|tokens/s", "metric": "tokens/s", "settings": {"threads": 4}}
    Path("a.csv").write_text(
        csv_writer.write([Row(value=9, provenance=p, **shared) for p in nights]), "utf-8"
    )
    assert [row["provenance"] for row in pocketbench("parse", "a.csv").json["rows"]] == nights


@pytest.mark.parametrize("cells", ["soon,no", "2026-03-04,perhaps"])
def test_such_a_cell_that_cannot_be_read_is_refused_with_its_line(cells):
    Path("a.csv").write_text(f"metric,value,commit_time,uncommitted_changes\ntokens/s,9,{cells}\n", "utf-8")
    refused = pocketbench("parse", "a.csv")
    assert refused.code == 2 and "line 2" in refused.problems["bad-file"]["message"]
