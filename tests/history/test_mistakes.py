"""A history that cannot be judged, or that holds a mistake, says so and can be put right."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import shapes
from orchestrator import history
from orchestrator.results import run_folder
from orchestrator.results.rows import Results
from tests.command import pocketbench
from tests.history.synthetic import night, noisy, row, series, stored_run
from tests.history.test_shapes import FILES, check_file


def test_a_host_name_that_changes_each_night_is_named_as_the_cause():
    ran = check_file("ci_hostnames", "--strict")
    assert (ran.code, list(ran.problems)) == (1, ["series-keeps-changing"])
    assert "--device-label" in ran.problems["series-keeps-changing"]["message"]


def test_a_device_label_joins_the_rows_of_files_and_of_the_store(tmp_path):
    assert check_file("ci_hostnames", "--device-label", "ci").code == 3
    for db, when_imported, when_checked in (
        ("a", ["--device-label", "ci"], []),
        ("b", [], ["--device-label", "ci"]),
    ):
        pocketbench("history", "import", FILES / "ci_hostnames.csv", "--db", tmp_path / db, *when_imported)
        changes = pocketbench("check", "--db", tmp_path / db, *when_checked).json["changes"]
        assert (changes[0]["verdict"], changes[0]["device"]) == ("regression", "ci")


@pytest.mark.parametrize("which", [["--all"], ["--model", "mv2"]])
def test_a_device_label_keeps_acceptances_and_staleness(which):
    pocketbench("history", "import", FILES / "ci_hostnames.csv")
    assert pocketbench("history", "accept", *which, "--device-label", "ci").json["accepted"]
    ran = pocketbench("check", "--device-label", "ci")
    assert (ran.code, [change["verdict"] for change in ran.json["changes"]]) == (0, ["stale"])


def test_a_device_label_does_not_join_two_phones():
    history.add(Results([row(1, 5, device="a"), row(1, 9, device="b")]))
    ran = pocketbench("check", "--device-label", "ci")
    assert (ran.code, ran.errors) == (2, ["bad-option"])


def test_a_model_that_is_named_by_its_date_is_named_as_the_cause():
    (problem,) = history.check(results=Results([row(n, 5, f"model-{n}") for n in range(9)])).problems
    assert "The model changed from night to night" in problem.message


def test_too_few_points_says_why_many_runs_are_not_enough():
    crowded = [shapes.row(n // 6, value, n % 6, n) for n, value in enumerate(noisy([9] * 24))]
    assert "24 runs, but those of one night" in history.check(results=Results(crowded)).problems[0].message
    hot = series(noisy([9] * 9), throttled=True)
    assert "9 of its 9 runs were throttled" in history.check(results=hot).problems[0].message


def test_a_row_from_the_future_is_not_judged_and_the_warning_removes_it():
    results = series([100] * 10 + [130] * 3, metric="model_size(mb)")
    results.rows.append(replace(results.rows[0], time="2199-01-01T00:00:00Z", run_id="x", commit="x"))
    assert [change.verdict for change in history.check(results=results).changes] == ["regression"]
    history.add(results)
    findings = history.check()
    assert findings.exit_code() == 3
    _, *words = findings.problems[0].message.split("`")[1].split()
    assert pocketbench(*words).json["removed"] == 1


def test_a_run_from_the_future_is_not_the_latest():
    run = stored_run()
    run_folder.Folder(run).save()
    assert run_folder.misdated_runs() == []
    run_folder.Folder(run.model_copy(update={"run_id": "21990101-020000-abcdef"})).save()
    assert run_folder.find("latest").name == run.run_id
    assert "remove --run 21990101-020000-abcdef" in run_folder.misdated_runs()[0].message


def test_a_corrected_file_warns_and_can_replace_the_typo(db, tmp_path):
    def imported(value, *flags):
        lines = [
            "time,model,device,metric,value",
            "2026-01-01,m,p,tokens/s,50",
            f"2026-01-02,m,p,tokens/s,{value}",
        ]
        (tmp_path / "a.csv").write_text("\n".join(lines), encoding="utf-8")
        ran = pocketbench("history", "import", tmp_path / "a.csv", "--db", db, *flags)
        return list(ran.problems), [row.value for row in history.read(db).rows]

    assert imported(510) == imported(510) == ([], [50, 510])
    assert imported(51) == (["rows-conflict"], [50, 510, 51])
    assert imported(51, "--replace") == ([], [50, 51])


@pytest.mark.parametrize("seed", range(12))
def test_accepting_clears_the_night_whatever_the_history(seed, db):
    random = np.random.default_rng(seed)
    levels = 100 * np.cumprod(np.where(random.random(40) < 0.12, random.choice([0.75, 0.8, 1.2], 40), 1))
    threads = 4 + 2 * (np.cumsum(random.random(40) < 0.15) % 2)
    rows = [
        row(n, value, settings={"threads": int(threads[n])})
        for n, value in enumerate(noisy(levels, 0.01, seed))
    ]
    history.add(Results(rows), db)
    red = history.check(db, until=night(39)).exit_code() == 3
    assert bool(history.accept(db)) >= red
    assert history.check(db, until=night(39)).exit_code() == 0
