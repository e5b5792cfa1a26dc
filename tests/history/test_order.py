"""A history is judged in the order of the code, and each branch apart."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import shapes
from orchestrator import history
from orchestrator.history.commit_order import CommitOrder
from orchestrator.history.sources import Run
from orchestrator.report import check, html
from orchestrator.results.rows import COMMIT_TIME, UNCOMMITTED, Results
from tests import checkouts
from tests.history.synthetic import commit, failure, night, noisy, row
from tests.history.test_shapes import check_file

DROP = noisy([50] * 20 + [40] * 8)


@pytest.fixture(autouse=True)
def outside_any_repository(monkeypatch, tmp_path):
    checkouts.isolate(monkeypatch, tmp_path)


def on(branch, values, first=0, **more):
    return [row(first + n, value, branch=branch, **more) for n, value in enumerate(values)]


def beside(branch, values, first=0):
    """On the nights of other runs, with commits and ids of its own."""
    return [
        replace(r, commit=f"{branch}{n}", run_id=f"{branch}{n}")
        for n, r in enumerate(on(branch, values, first))
    ]


@pytest.mark.parametrize("name", ["bisect_good_reruns", "bisect_week_later", "pr_old_base_hides"])
def test_runs_of_older_code_do_not_clear_a_regression_or_move_it(name):
    ran = check_file(name)
    (change,) = ran.json["changes"]
    assert (ran.code, change["time"][:10], ran.json["trunk"]) == (3, "2026-09-02", "main")
    assert (change["commit_before"], change["commit_after"]) == ("c029", "c030")


def test_a_backfill_of_unknown_order_says_so():
    assert list(check_file("backfill_one_sitting").problems) == ["commit-order-unknown"]


def test_git_gives_the_order_of_a_backfill():
    checkouts.git("init", "-q")
    hashes = [checkouts.commit() for _ in DROP]  # All in one second.
    rows = [replace(shapes.row(0, 100 / DROP[n], -n / 6), commit=hashes[n][:9]) for n in range(len(DROP))]
    findings = history.check(results=Results(rows))
    assert [(c.verdict, c.commit_after) for c in findings.changes] == [("regression", hashes[20][:9])]
    assert findings.problems == []


def test_measuring_the_commits_between_two_nights_sharpens_the_range(db):
    def made(number, night, value, hours=0):
        return shapes.row(night, value, hours, number, provenance={COMMIT_TIME: shapes.at(0, number)})

    history.add(Results([made(14 * n, n, 2000 / value) for n, value in enumerate(DROP)]), db)
    assert history.check(db).having("regression")[0].commit_range == "c266..c280"
    by_hand = ((273, 40), (277, 50), (275, 50), (274, 40))
    history.add(Results([made(number, 27, value, 8 + n) for n, (number, value) in enumerate(by_hand)]), db)
    (change,) = history.check(db).having("regression")
    assert (change.commit_before, change.commit_after, change.time) == ("c274", "c275", shapes.at(20))
    assert change.commit_range.startswith("c274..")


def test_a_rerun_settles_a_doubtful_night():
    rows = on("main", [*DROP[:20], 42.8, *DROP[21:]])
    assert history.check(results=Results(rows)).changes[0].commit_range == f"{commit(19)}..{commit(21)}"
    rows += [replace(row(28 + n, 40), commit=commit(20)) for n in range(2)]
    assert history.check(results=Results(rows)).changes[0].commit_range == f"{commit(19)}..{commit(20)}"


def test_a_branch_that_was_reset_to_older_commits_is_still_judged():
    rows = on("main", DROP) + [replace(r, commit=commit(5)) for r in on("main", noisy([50] * 9), 28)]
    assert [change.verdict for change in history.check(results=Results(rows)).changes] == ["improvement"]


@given(st.permutations(range(8)), st.sets(st.integers(0, 7)))
def test_commits_with_a_time_are_in_its_order_and_the_rest_in_that_of_their_runs(ran, dated):
    runs = [Run(night(n), f"c{c}", None, night(c) if c in dated else None) for n, c in enumerate(ran)]
    ordered = [int(name[1:]) for name in CommitOrder(runs).places]
    assert [c for c in ordered if c in dated] == sorted(dated)
    assert [c for c in ordered if c not in dated] == [c for c in ran if c not in dated]


def test_uncommitted_changes_are_not_taken_for_their_commit():
    edited = {"provenance": {UNCOMMITTED: "yes"}}
    tries = [replace(each, commit=commit(19)) for each in on("main", DROP[20:], 20, **edited)]
    (change,) = history.check(results=Results(on("main", DROP[:20]) + tries)).changes
    assert (change.verdict, change.conditions) == ("method", ("uncommitted-changes",))
    (change,) = history.check(results=Results(on("main", DROP, **edited))).changes
    assert (change.verdict, change.commit_after) == ("regression", commit(20) + "-dirty")


def test_runs_with_uncommitted_changes_are_judged_against_each_other():
    edited = {"provenance": {UNCOMMITTED: "yes"}}
    one_commit = [replace(r, commit="c") for r in on("main", DROP[:10]) + on("main", DROP[10:], 10, **edited)]
    assert history.check(results=Results(one_commit)).exit_code() == 3
    tried_a_fix = on("main", DROP) + on("main", [50] * 3, len(DROP), **edited)
    assert [c.time for c in history.check(results=Results(tried_a_fix)).having("regression")] == [night(20)]


@pytest.mark.parametrize("branch", ["pull/7", "try-this"])
@pytest.mark.parametrize("default", [None, "main"])
def test_a_few_runs_of_a_branch_do_not_take_over_runs_with_no_branch(branch, default):
    if default:
        checkouts.git("init", "-q")
        checkouts.git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{default}")
    findings = history.check(results=Results(on(None, DROP) + beside(branch, [50] * 3, len(DROP))))
    assert (findings.trunk, findings.exit_code()) == (default, 3)


@pytest.mark.parametrize(
    ("new", "default", "strays"),
    [("main", "master", 0), ("trunk", None, 0), ("trunk", "master", 0), ("main", "main", 1)],
)
def test_a_renamed_trunk_carries_on(new, default, strays):
    if default:
        checkouts.git("init", "-q")
        checkouts.git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{default}")
    rows = on("master", DROP[:20]) + on(new, noisy([40] * 10), 20) + beside("master", [40] * strays, 21)
    findings = history.check(results=Results(rows))
    assert (findings.trunk, findings.exit_code()) == (new, 3)


def test_a_busy_branch_does_not_take_over_a_trunk_that_runs_weekly():
    weekly = [row(7 * n, value, branch="main") for n, value in enumerate(DROP)]
    rows = weekly + beside("idea", noisy([50] * 12), 7 * len(DROP) - 6)
    assert history.check(results=Results(rows)).trunk == "main"


def test_only_the_trunk_sets_the_exit_code(db, tmp_path):
    history.add(
        Results(on("main", noisy([50] * 30)) + beside("fast", DROP, 2) + beside("short", [9, 9], 28)), db
    )
    findings = html.write_history(tmp_path / "a.html", db, until=night(29))
    assert (findings.exit_code(strict=True), findings.problems) == (0, [])
    assert [(change.verdict, change.branch) for change in findings.changes] == [("regression", "fast")]
    assert check.summary(findings) == "In 1 series on main: no regression."
    assert "in fast" in check.render(findings, "markdown")
    assert (tmp_path / "a.html").read_text(encoding="utf-8").count('class="card"') == 2
    assert history.check(db, branch="fast", until=night(29)).exit_code() == 3


def test_the_remote_names_the_trunk_if_it_has_runs(monkeypatch):
    results = Results(on("develop", DROP) + beside("stable", noisy([50] * 10), 18))
    assert history.check(results=results).trunk == "develop"
    checkouts.git("init", "-q")
    for default, trunk in (("stable", "stable"), ("unmeasured", "develop")):
        checkouts.git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{default}")
        assert history.check(results=results).trunk == trunk


@pytest.mark.parametrize("earlier", [None, "master"])
@pytest.mark.parametrize("filters", [{}, {"branch": "main"}])
def test_runs_with_no_branch_or_the_trunks_earlier_name_belong_to_it(earlier, filters):
    rows = on(earlier, DROP[:-1]) + on("main", DROP[-1:], len(DROP) - 1)
    findings = history.check(results=Results(rows), **filters)
    assert [(c.verdict, c.branch, c.time) for c in findings.changes] == [("regression", "main", night(20))]


def test_an_acceptance_keeps_to_its_branch(db):
    history.add(Results(on("main", [*DROP, 40]) + beside("release", DROP)), db)
    assert [change.branch for change in history.accept(db, branch="release")] == ["release"]
    assert [change.branch for change in history.check(db).having("regression")] == ["main"]
    assert [change.branch for change in history.accept(db, model="llama")] == ["main"]
    assert not history.check(db, branch="*").having("regression")


def test_failures_on_another_branch_do_not_make_the_trunk_stale():
    results = Results(on("main", noisy([50] * 10)) + on("pr", [1] * 3, 10, model="vit"))
    results.problems = [failure(n) for n in (10, 11, 12)]
    assert history.check(results=results).changes == []
