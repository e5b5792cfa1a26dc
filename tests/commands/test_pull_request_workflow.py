"""The pull-request workflow's own steps, on a real repository, with the host in place of a phone."""

import os
from pathlib import Path

import pytest
import yaml

from orchestrator.commands.init import PULL_REQUEST_WORKFLOW
from tests import checkouts, models
from tests.checkouts import commit, git
from tests.command import pocketbench
from tests.github_runner import REPOSITORY, GitHub

pytestmark = pytest.mark.skipif(os.name == "nt", reason="runs a POSIX shell")
COMPARE = "Compare the change with its base"
BUILD = """
import torch
from app.sizes import LAYERS

def build():
    layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)]
    return torch.nn.Sequential(*layers), (torch.ones(64, WIDTH),)

WIDTH = int(open("width.txt").read())
"""
SUITE = """
[defaults]
device = "all"
rounds = 6
iter = 3
warmup = 1
threads = 1

[[benchmark]]
model = "mv2"

[[benchmark]]
model = "../models/net.py:build"

[[benchmark]]
model = "../models/other.pte"
"""


@pytest.fixture
def github(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    checkouts.isolate(monkeypatch, tmp_path / "project")
    git("init", "-q", "-b", "main")
    github = GitHub(tmp_path)
    github.variables["POCKETBENCH_DEVICE"] = "host"
    return github


def init(*arguments):
    return pocketbench("init", *arguments, "--pull-request", "github", format=None)


def pull_request(github, change, meanwhile=(), source=REPOSITORY):
    """Run the workflow for a branch with these files, while main gains those of `meanwhile`."""
    git("checkout", "-q", "-B", "topic", "main")
    head = commit(change)
    git("checkout", "-q", "main")
    commit(meanwhile)
    git("checkout", "-q", "--detach")
    git("merge", "-q", "--no-ff", "-m", "Merge", "topic")
    git("push", "-qf", "origin", "main", "HEAD:refs/pull/7/merge")
    event = {"pull_request": {"number": 7, "head": {"sha": head, "repo": {"full_name": source}}}}
    return github.run(PULL_REQUEST_WORKFLOW, "pull_request", "refs/pull/7/merge", event)


@pytest.mark.slow
def test_a_change_to_a_package_that_a_suite_s_model_imports_is_found_slower(github):
    Path("bench").mkdir()
    Path("bench/suite.toml").write_text(SUITE, "utf-8")
    assert init("bench/suite.toml").code == 0
    code = {"models/net.py": BUILD, "width.txt": "256", "app/__init__.py": "", "app/sizes.py": "LAYERS = 1"}
    commit(code | {"models/other.pte": models.pte("linear").read_bytes()})
    on_main = {"models/other.pte": models.pte("altered_linear").read_bytes()}
    jobs = pull_request(github, {"app/sizes.py": "LAYERS = 24"}, on_main)
    assert (jobs["compare"].codes[COMPARE], jobs["comment"].result) == (3, "success")
    [comment] = github.api["comments"]
    assert "1 slower, 2 unchanged" in comment["body"] and "net.build, threads=1: slower" in comment["body"]
    assert pocketbench("history", "list").json["rows"] == []


@pytest.mark.slow
def test_one_comment_follows_a_committed_model_through_each_push(github):
    model = "my models/it's $(x).pte"
    assert init("--model", model).code == 0 and not Path("pocketbench.toml").exists()
    workflow = PULL_REQUEST_WORKFLOW.read_text("utf-8")
    quick = workflow.replace("--fail-on-regression", "--rounds 2 --iter 2 --warmup 0")
    commit({PULL_REQUEST_WORKFLOW: quick, model: models.pte("linear").read_bytes()})
    others = [{"id": n, "user": {"login": "someone"}, "body": "<!-- pocketbench -->"} for n in range(31)]
    github.api["comments"] = list(others)

    def pushed(change):
        result = pull_request(github, change)["compare"].result
        *theirs, ours = github.api["comments"]
        assert theirs == others and git("rev-parse", "topic") in ours["body"]
        return result, ours["body"]

    result, body = pushed({model: models.pte("altered_linear").read_bytes()})
    assert result == "success" and "| inference_latency(ms) |" in body
    result, body = pushed({model: "no model"})
    assert result == "failure" and "1 failed" in body and "inference_latency" not in body
    github.program("pocketbench", "exit 137")
    assert "could not compare" in pushed({})[1]
    github.program("pocketbench", 'yes "| 日本語 |" | head -n 100000 > "$RUNNER_TEMP/summary.md"')
    assert "\ufffd" not in pushed({})[1]


def test_a_fork_reaches_no_runner_and_the_change_s_code_no_secret(github):
    assert init().code == 0
    commit()
    assert pull_request(github, {}, source="them/app") == {}
    text = PULL_REQUEST_WORKFLOW.read_text("utf-8")
    workflow = yaml.safe_load(text)
    assert (workflow[True], workflow["permissions"]) == ("pull_request", {})  # YAML reads `on` as true.
    compare, comment = workflow["jobs"].values()
    assert compare["permissions"] == {"contents": "read"} and "secrets." not in text
    assert comment["permissions"] == {"pull-requests": "write"} and comment["runs-on"] != "self-hosted"
    assert not [step for step in comment["steps"] if "uses" in step]
    clones = [step["with"] for step in compare["steps"] if "checkout" in step.get("uses", "")]
    assert [clone["persist-credentials"] for clone in clones] == [False, False]


@pytest.mark.parametrize("model", ["mv2", "hf:a/b", "../away.pte", "net.py", "${{ x }}.pte", ""])
def test_a_model_that_no_pull_request_can_change_is_refused(github, model):
    assert init("--model", model).code == 2
    assert not Path(".github").exists()
