"""The nightly workflow's own steps, night after night, each in a fresh clone."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from orchestrator import history
from orchestrator.commands.init import HISTORY_BRANCH, WORKFLOW
from orchestrator.results.rows import Results, Row
from tests import checkouts
from tests.checkouts import git
from tests.command import pocketbench
from tests.github_runner import GitHub

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="runs a POSIX shell")]
RESTORE, RUN, CHECK = "Restore the history", "Run the suite", "Check for regressions"
KEEP = "Keep the history and publish the report"
SERIES, STEADY, SLOWER = "m|||d|app|inference_latency(ms)", range(1, 14), range(14, 21)


@pytest.fixture
def github(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    checkouts.isolate(monkeypatch, tmp_path / "project")
    git("init", "-q", "-b", "main")
    github = GitHub(tmp_path)
    commit_workflow()
    return github


def commit_workflow(*flags):
    assert pocketbench("init", "--nightly", "github", "--force", *flags, format=None).code == 0
    checkouts.commit()
    git("push", "-qf", "origin", "HEAD:refs/heads/main", "HEAD:refs/heads/topic", "HEAD:refs/tags/main")


def really(github, *commands, otherwise=""):
    """Only these commands of pocketbench run. Every call is logged, and a report says who drew it."""
    github.program(
        "pocketbench",
        f"""echo "pocketbench $*"  >&2
        case " {" ".join(commands)} " in *" $1 "*) exec "{sys.executable}" -m orchestrator "$@";; esac
        [ "$1" != report ] || echo "the page of $GITHUB_REF" > "$OUT/index.html"
        {otherwise}""",
    )


def night(github, days=(), ref=None, accept=None, branch="main", before=None):
    """A scheduled run, or one by hand on `ref`, whose suite measures the rows of these days."""

    def measure(job):
        shared = {
            "series": SERIES,
            "model": "m",
            "device": "d",
            "metric": "inference_latency(ms)",
            "branch": branch,
        }
        rows = [
            Row(
                time=f"2026-03-{day:02}T02:17:00Z",
                value=(13 if day in SLOWER else 10) + day % 3 / 10,
                **shared,
            )
            for day in days
        ]
        db = github.secrets.get("POCKETBENCH_DB") or job.workspace / "pocketbench-nightly/history.sqlite"
        history.record(Results(rows), str(db))

    event = {"repository": {"default_branch": "main"}} if ref else {}
    steps = ({RUN: measure} if days else {}) | (before or {})
    kind = "workflow_dispatch" if ref else "schedule"
    return github.run(WORKFLOW, kind, ref or "refs/heads/main", event, {"accept": accept}, steps)["benchmark"]


def stored(github, name):
    return subprocess.check_output(["git", "-C", github.origin, "show", f"{HISTORY_BRANCH}:{name}"])


def stored_history(github):
    Path("../stored.sqlite").write_bytes(gzip.decompress(stored(github, "history.sqlite.gz")))
    return "../stored.sqlite"


def test_a_regression_stands_through_a_deleted_branch_until_it_is_accepted(github):
    really(github)
    first = night(github, STEADY)
    assert first.result == "success" and "::warning::No history" in first.log
    really(github, "check", "history", "report")
    second = night(github, SLOWER)
    assert second.codes[CHECK] == 3 and "2026-03-14" in second.log and "::warning::" not in second.log
    assert git("-C", second.workspace, "status", "--porcelain", "--untracked-files=no") == ""
    assert b"<html" in stored(github, "index.html")
    really(github, "check")
    git("push", "-q", "origin", f":{HISTORY_BRANCH}")
    third = night(github)
    assert (third.codes[CHECK], third.codes[KEEP]) == (3, 0) and "was deleted" in third.log
    really(github, "history")
    assert night(github, ref="refs/heads/main", accept=SERIES).result == "success"
    assert history.check(stored_history(github)).exit_code(False) == 0


def test_a_database_takes_over_the_history_and_is_then_never_swapped_for_an_empty_one(github, tmp_path):
    really(github)
    night(github, [*STEADY, *SLOWER])
    really(github, "check", "history")
    github.secrets["POCKETBENCH_DB"] = str(tmp_path / "shared.sqlite")
    moved = night(github)
    assert (moved.codes[CHECK], moved.codes[KEEP]) == (3, 0)
    for secret in ("", str(tmp_path / "empty.sqlite")):
        github.secrets["POCKETBENCH_DB"] = secret
        refused = night(github)
        assert refused.codes[RESTORE] and "::error::" in refused.log and KEEP not in refused.codes


@pytest.mark.parametrize(
    ("ref", "flag"),
    [("heads/main", ""), ("heads/topic", " --branch=topic"), ("tags/main", " --branch=tags/main")],
)
def test_only_another_branch_is_named_and_it_leaves_the_trunk_s_page(github, ref, flag):
    really(github)
    github.api["pages"] = {"source": {"branch": HISTORY_BRANCH}}
    assert "--branch" not in night(github).log
    log = night(github, ref=f"refs/{ref}", accept=SERIES).log
    calls = [line for line in log.splitlines() if line.startswith("pocketbench ")]
    assert [call.split()[1] for call in calls] == ["history", "run", "check", "report"]
    assert all(flag in call if flag else "--branch" not in call for call in calls)
    assert stored(github, "index.html") == b"the page of refs/heads/main\n"
    assert github.api["builds"] == (1 if flag else 2)


@pytest.mark.parametrize("site", [None, {"source": {"branch": "docs"}}])
def test_pages_is_left_alone_unless_it_serves_the_report(github, site):
    really(github)
    github.api["pages"] = site
    assert github.run(WORKFLOW, "schedule", "refs/heads/main")["pages"].result == "success"
    assert github.api["builds"] == 0


def test_runs_that_overlap_cancel_nothing_and_keep_every_night_and_acceptance(github):
    assert "concurrency" not in yaml.safe_load(WORKFLOW.read_bytes())
    really(github, "history")
    night(github, [*STEADY, *SLOWER[:-2]])
    meanwhile = {KEEP: lambda _: night(github, [SLOWER[-2]])}
    assert night(github, [SLOWER[-1]], "refs/heads/main", SERIES, before=meanwhile).result == "success"
    db = stored_history(github)
    assert (len(history.read(db).rows), history.check(db).exit_code(False)) == (20, 0)


def test_the_clone_is_whole_and_keeps_no_earlier_history(github):
    really(github)
    checkout = yaml.safe_load(WORKFLOW.read_bytes())["jobs"]["benchmark"]["steps"][0]["with"]
    assert checkout == {"fetch-depth": 0, "lfs": True, "submodules": "recursive"}
    night(github, [1])
    earlier = git("-C", github.origin, "rev-parse", f"{HISTORY_BRANCH}:history.sqlite.gz")
    objects = git("-C", night(github, [2]).workspace, "cat-file", "--batch-all-objects", "--batch-check")
    assert earlier not in objects


@pytest.mark.parametrize("stop_code", [0, 1])
def test_a_farm_run_that_is_left_is_stopped_with_new_credentials_and_fetched(github, stop_code):
    commit_workflow("--farm")
    really(github, otherwise=f'case "$2" in run) exit 1;; stop) exit {stop_code};; esac')
    job = night(github)
    assert job.used.count("aws-actions/configure-aws-credentials") == 2
    assert job.codes["Stop the farm's billing"] == stop_code
    assert job.log.index("farm stop") < job.log.index("farm fetch") < job.log.index("pocketbench check")
    really(github)
    assert "farm stop" not in night(github).log
