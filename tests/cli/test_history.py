import csv
import io
import json
from functools import cache

import pytest
from typer.testing import CliRunner

from orchestrator import cli
from orchestrator.base import storage
from orchestrator.results import run_folder
from tests.history.synthetic import commit, night, noisy, stored_run

pytestmark = pytest.mark.slow

build = cache(cli.build)


def pocketbench(*arguments, code=0):
    done = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def as_json(*arguments, code=0):
    return json.loads(pocketbench(*arguments, "--format", "json", code=code).stdout)


@pytest.fixture
def nightly(tmp_path):
    """Write a CSV with only the columns that are needed, and a commit."""

    def write(levels, model="llama"):
        path = tmp_path / f"nightly-{len(levels)}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            lines = [
                [night(n), commit(n), model, "phone", "tokens/s", v] for n, v in enumerate(noisy(levels))
            ]
            csv.writer(file).writerows([["time", "commit", "model", "device", "metric", "value"], *lines])
        return path

    return write


def test_checking_a_file_leaves_the_store_alone(nightly):
    (change,) = as_json("check", nightly([50] * 14 + [40] * 6), code=3)["changes"]
    assert {key: change[key] for key in ("model", "device", "metric", "time", "verdict")} == {
        "model": "llama", "device": "phone", "metric": "tokens/s", "time": night(14), "verdict": "regression",
    }  # fmt: skip
    assert (change["before"], change["after"]) == pytest.approx((50, 40), rel=0.02)
    assert not storage.home().exists()


def test_exit_codes_of_check(nightly, tmp_path):
    flat, suspected = nightly([50] * 14), nightly([50] * 14 + [40])
    assert "In 1 series: no regression." in pocketbench("check", flat, "--strict").stdout
    pocketbench("check", suspected)
    pocketbench("check", suspected, "--strict", code=1)
    pocketbench("check", flat, tmp_path / "absent.csv", code=1)
    pocketbench("check", nightly([50] * 14 + [40] * 6), tmp_path / "absent.csv", code=3)
    assert as_json("check", tmp_path / "absent.csv", code=2)["problems"][0]["id"] == "file-unreadable"
    assert "Too few points" in pocketbench("check", nightly([50] * 3)).stderr
    assert "no measurements" in pocketbench("check").stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", "--since", "03/04/2026"),
        ("check", "--min-change", "nan"),
        ("check", "file.csv", "--db", "history.sqlite"),
        ("history", "remove"),
        ("history", "accept"),
        ("report", "-o", "results.csv"),
    ],
)
def test_bad_usage_gets_one_message(arguments):
    assert [problem["id"] for problem in as_json(*arguments, code=2)["problems"]] == ["bad-option"]


def test_users_text_stays_text_in_each_format(nightly):
    path = nightly([50] * 14 + [40] * 6, model="=1+1 [bold]|<b>\x1b[2J")
    table = pocketbench("check", path, code=3).stdout
    assert "=1+1 [bold]|<b>\\x1b[2J on phone" in table
    assert f"{commit(13)[:10]}..{commit(14)[:10]}" in table
    assert r"| =1+1 \[bold\]\|\<b\>" in pocketbench("check", path, "--format", "markdown", code=3).stdout
    (line,) = csv.DictReader(io.StringIO(pocketbench("check", path, "--format", "csv", code=3).stdout))
    assert (line["model"][:6], line["verdict"]) == ("'\"=1+1", "regression")


def test_from_import_to_accept_and_remove(nightly, tmp_path):
    path = nightly([50] * 14 + [40] * 6)
    assert as_json("history", "import", path, "--branch", "main")["added"] == 20
    assert (
        "Added 0 rows; 20 already there" in pocketbench("history", "import", path, "--branch", "main").stdout
    )
    assert [row["time"] for row in as_json("history", "list", "--branch", "main")["rows"]] == [night(19)]
    assert "2026-01-01  2026-01-20" in pocketbench("history", "list").stdout
    assert pocketbench("history", "show", "--last", 2).stdout.count("2026-01-") == 2
    assert "| 2026-01-20 02:00 |" in pocketbench("history", "show", "--format", "markdown").stdout
    assert [c["verdict"] for c in as_json("check", code=3)["changes"]] == ["regression", "stale"]

    assert "Accepted tokens/s" in pocketbench("history", "accept", "--model", "llama").stdout
    assert [c["verdict"] for c in as_json("check")["changes"]] == ["stale"]
    pocketbench("check", "--strict", code=1)

    exported, other = tmp_path / "export.csv", tmp_path / "other.sqlite"
    pocketbench("history", "export", "-o", exported)
    assert as_json("history", "import", exported)["unchanged"] == 20
    pocketbench("history", "import", exported, "--db", other)
    assert as_json("history", "export", "--db", other) == as_json("history", "export")

    assert "Would remove 20 rows" in pocketbench("history", "remove", "--all", "--dry-run").stdout
    assert as_json("history", "remove", "--until", night(9))["removed"] == 10
    assert len(as_json("history", "show")["rows"]) == 10


def test_a_file_without_a_time_needs_one(tmp_path):
    path = tmp_path / "run.log"
    path.write_text(
        'Caffe2Observer {"type": "NET", "metric": "latency", "unit": "ms", "value": "12.5"}\n', "utf-8"
    )
    assert as_json("history", "import", path, code=2)["problems"][0]["id"] == "time-missing"
    unnamed = as_json("history", "import", path, "--time", "2026-01-01", "--db", tmp_path / "other.sqlite")
    assert "series-unnamed" in [problem["id"] for problem in unnamed["problems"]]
    pocketbench("history", "import", path, "--time", "2026-01-01", "--model", "mv2", "-d", "phone")
    assert [(r["model"], r["value"]) for r in as_json("history", "show")["rows"]] == [("mv2", 12.5)]


def test_a_run_that_could_not_be_recorded_is_imported_from_its_folder(tmp_path):
    folder = run_folder.save(stored_run())
    first = as_json("history", "import", folder)
    assert as_json("history", "import", folder)["unchanged"] == first["added"] > 0
    assert "failed  load-failed" in pocketbench("history", "show", "--model", "demo-llm").stdout
    pocketbench("history", "export", "--format", "json", "-o", tmp_path / "all.json")
    pocketbench("history", "import", tmp_path / "all.json", "--db", tmp_path / "other.sqlite")
    assert as_json("history", "show", "--db", tmp_path / "other.sqlite") == as_json("history", "show")


def test_report_draws_files_the_store_or_a_run(nightly, tmp_path):
    page = tmp_path / "out" / "report.html"
    assert "1 regression" in pocketbench("report", nightly([50] * 14 + [40] * 6), "-o", page).stdout
    assert commit(14) in page.read_text(encoding="utf-8")
    assert "no measurements" in pocketbench("report", "-o", page).stderr
    folder = run_folder.save(stored_run())
    for reference in ("latest", "20260101", folder, folder / "result.json"):
        pocketbench("report", reference, "-o", page)
        assert f">Run {folder.name}, " in page.read_text(encoding="utf-8")
    assert as_json("report", "20991231", "-o", page, code=2)["problems"][0]["id"] == "run-not-found"


def test_nothing_is_lost_to_an_empty_filter_or_a_careless_out(nightly, tmp_path):
    file, store = nightly([50] * 3), tmp_path / "store.sqlite"
    pocketbench("history", "import", file, "--db", store)
    before = file.read_bytes(), store.read_bytes()
    pocketbench("history", "remove", "--commit", "", "--db", store, code=2)
    pocketbench("history", "export", "--db", store, "-o", store, code=2)
    pocketbench("parse", file, "-o", file, code=2)
    pocketbench("check", file, "-o", file, code=2)
    assert (file.read_bytes(), store.read_bytes()) == before


def test_the_suffix_of_out_chooses_the_format_unless_one_is_given(nightly, tmp_path):
    out = tmp_path / "rows.json"
    pocketbench("parse", nightly([50]), "-o", out)
    assert len(json.loads(out.read_bytes())["rows"]) == 1
    pocketbench("parse", nightly([50]), "--format", "csv", "-o", out)
    assert out.read_bytes().startswith(b"time,")


def test_an_edited_label_moves_a_row_to_another_series(nightly, tmp_path):
    exported = pocketbench("parse", nightly([50]), "--format", "csv").stdout
    (tmp_path / "edited.csv").write_text(exported.replace(",phone,", ",tablet,"), encoding="utf-8")
    assert as_json("parse", tmp_path / "edited.csv")["rows"][0]["series"] == "llama|||tablet||tokens/s"


def test_check_says_what_a_green_verdict_would_hide(nightly):
    file = nightly([50] * 14)
    flat = file.read_text(encoding="utf-8")
    for line, problem in ((f"{night(14)},c,llama,phone,tokens/s,0", "newest-run-failed"),
                          ("2962-01-01,c,llama,phone,tokens/s,50", "time-in-future")):  # fmt: skip
        file.write_text(flat + line, encoding="utf-8")
        assert problem in [each["id"] for each in as_json("check", file)["problems"]]
    pocketbench("check", file, "--model", "lama", "--strict", code=1)
    pocketbench("history", "import", file)
    pocketbench("history", "accept", "--model", "lama", code=2)
