import subprocess

import pytest

from orchestrator.base import revision
from orchestrator.base.revision import Revision


@pytest.fixture(autouse=True)
def outside_ci(tmp_path, monkeypatch):
    for commit, branches, tag in revision.CI_VARIABLES:
        for name in filter(None, (commit, *branches, tag)):
            monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.chdir(tmp_path)


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture
def head():
    git("init", "-q", "-b", "topic/x")
    git("commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "first")
    git("tag", "v1")
    return git("rev-parse", "HEAD")


def test_git_gives_the_commit_the_branch_and_the_tags(head):
    assert revision.detect() == Revision(head, "topic/x", ("v1",))


def test_ci_names_the_branch_of_a_detached_head(head, monkeypatch):
    git("checkout", "-q", "--detach")
    assert revision.detect() == Revision(head, None, ("v1",))
    monkeypatch.setenv("BUILDKITE_COMMIT", "HEAD")
    monkeypatch.setenv("BUILDKITE_BRANCH", "main")
    assert revision.detect() == Revision(head, "main", ("v1",))


def test_without_a_repository_or_git_nothing_is_known(monkeypatch):
    assert revision.detect() == Revision()
    monkeypatch.setenv("PATH", "")
    assert revision.detect() == Revision()


@pytest.mark.parametrize(
    ("commit", "others", "branch", "tags"),
    [
        ("GITHUB_SHA", {"GITHUB_REF": "refs/heads/a/b", "GITHUB_HEAD_REF": ""}, "a/b", ()),
        ("GITHUB_SHA", {"GITHUB_REF": "refs/pull/7/merge", "GITHUB_HEAD_REF": "fix"}, "fix", ()),
        ("GITHUB_SHA", {"GITHUB_REF": "refs/tags/v2"}, None, ("v2",)),
        ("CI_COMMIT_SHA", {"CI_COMMIT_TAG": "v2"}, None, ("v2",)),
        ("CIRCLE_SHA1", {"CIRCLE_BRANCH": "main"}, "main", ()),
        ("GIT_COMMIT", {"GIT_BRANCH": "origin/main"}, "main", ()),
        ("GIT_COMMIT", {"BRANCH_NAME": "v2", "TAG_NAME": "v2"}, None, ("v2",)),
    ],
)
def test_ci_variables(monkeypatch, commit, others, branch, tags):
    for name, value in (others | {commit: "abc123"}).items():
        monkeypatch.setenv(name, value)
    assert revision.detect() == Revision("abc123", branch, tags)
